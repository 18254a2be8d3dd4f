"""Correction by a stroke along the true pericardial line, which replaces that arc and propagates to nearby slices."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from ...errors import InputError
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.morphology import dilate_slice
from ...images.geometry.polygon import fill_polygon
from ...images.geometry.radial_surface import RadialSurface, compute_centroid_mm
from ...images.geometry.resampling import SamplingGrid, resample_array
from ...images.geometry.volume import Array, Grid, Mask
from .constraints import (
    SAME_LOCATION_TOLERANCE_MM,
    EditConstraint,
    compute_falloff,
    compute_slice_constraint_weight,
    compute_slice_offset_mm,
    create_constraints,
)
from .displacement import MIN_DISPLACEMENT_MM, apply_displacement, create_coarse_grid, get_grid_points_mm
from .view_plane import ViewPlane, resample_path, trace_outline

RADIUS_RANGE_MM = (10, 40)
MAX_CONTOUR_DISTANCE_MM = 15  # At least one point of a stroke must be this close to the contour.
_WIDTH_TO_RADIUS_RATIO = 1.3  # For the profile of `compute_falloff`, excluding its tails.
_RING_COUNT = 96  # The rings are about 2 mm apart on a typical heart.
_GRID_SPACING_MM = 1.5
_OUTLINE_TOLERANCE_MM = 1.0
_CONSTRAINT_SPACING_MM = 6
_RIM_WIDTH_MM = 8
_MIN_RIM_POINT_COUNT = 50


def fit_surface_to_stroke(
    pericardium_mask: CroppedMask, constraints: tuple[EditConstraint, ...], grid: Grid, stroke_mm: Array, normal: Array
) -> tuple[CroppedMask, tuple[EditConstraint, ...]]:
    """Move the surface of `pericardium_mask` on `grid` onto `stroke_mm` (LPS); return the mask and constraints.

    `normal` is that of the view in which the stroke was drawn. Earlier corrections in `constraints` are preserved
    unless the stroke retraces them. Errors tend to be as tall as they are wide, so the correction extends as far across
    the slices as along the stroke.
    """
    if not pericardium_mask:
        raise InputError("There is no pericardium to edit. Draw one first.")
    stroke_mm = resample_path(stroke_mm)
    center_mm = compute_centroid_mm(pericardium_mask, grid)
    # Shifting the center toward the view's plane makes the rays more nearly parallel to it.
    center_mm += 0.4 * normal * (normal @ (stroke_mm[0] - center_mm))
    surface = RadialSurface.from_mask(pericardium_mask, grid, _RING_COUNT, center_mm, is_open_ended=True).smooth_radii(
        1
    )
    distances_mm = surface.compute_center_distances_mm(stroke_mm)
    shifts_mm = distances_mm - surface.sample_by_direction(stroke_mm, surface.radii_mm)
    if np.abs(shifts_mm).min() > MAX_CONTOUR_DISTANCE_MM or (distances_mm < -shifts_mm / 2).any():
        raise InputError("The stroke is too far from the contour. Draw along the pericardial line.")
    constraints = tuple(
        constraint for constraint in constraints if not _is_superseded(constraint, surface, stroke_mm, normal, grid)
    )
    displacements_mm = _interpolate_displacements_mm(surface, stroke_mm, shifts_mm, constraints, normal, grid)
    pericardium_mask = _snap_outline_to_stroke(
        _displace_surface(pericardium_mask, grid, surface, displacements_mm), grid, stroke_mm, normal
    )
    return pericardium_mask, constraints + create_constraints(stroke_mm[::_CONSTRAINT_SPACING_MM], normal)


def _displace_surface(
    pericardium_mask: CroppedMask, grid: Grid, surface: RadialSurface, shifts_mm: Array
) -> CroppedMask:
    """Return `pericardium_mask` with its `surface` moved outward by `shifts_mm`. A zero shift changes no voxel."""
    is_displaced = np.abs(shifts_mm) > MIN_DISPLACEMENT_MM
    if not is_displaced.any():
        return pericardium_mask
    target_surface = replace(surface, radii_mm=surface.radii_mm + shifts_mm)
    end_indices = grid.to_index(np.vstack([surface.points_mm[is_displaced], target_surface.points_mm[is_displaced]]))
    low, high = (
        np.rint([end_indices.min(axis=0), end_indices.max(axis=0)]).astype(int).clip(0, np.array(grid.shape) - 1)
    )
    box = grid.pad_box(tuple(slice(first, last + 1) for first, last in zip(low, high, strict=True)), 4)

    # Both fields are smooth, so they are computed on a coarse grid and interpolated.
    voxel_grid = SamplingGrid.from_grid(grid, box)
    sampling_grid = create_coarse_grid(grid, box, _GRID_SPACING_MM)
    points_mm = get_grid_points_mm(sampling_grid, grid)
    signed_distance_mm = resample_array(
        surface.sample_by_direction(points_mm, target_surface.radii_mm)
        - surface.compute_center_distances_mm(points_mm),
        sampling_grid,
        voxel_grid,
    )
    shift_mm = resample_array(surface.sample_by_direction(points_mm, shifts_mm), sampling_grid, voxel_grid)
    return pericardium_mask.replace_box(
        box, apply_displacement(pericardium_mask.to_array(box), shift_mm, signed_distance_mm)
    )


def _snap_outline_to_stroke(pericardium_mask: CroppedMask, grid: Grid, stroke_mm: Array, normal: Array) -> CroppedMask:
    """Make the outline follow the stroke exactly in the stroke's slice.

    Where that slice is nearly tangent to the surface, a small radial error appears as a large in-plane error.
    """
    plane = ViewPlane(stroke_mm[0], np.linalg.svd(normal[None])[2][1:])
    view_slice = plane.find_slice(grid)
    outline = trace_outline(pericardium_mask, grid, plane)
    stroke = plane.from_lps(stroke_mm)
    if view_slice is None or outline is None:
        return pericardium_mask
    distances_mm = cdist(outline, stroke)
    if distances_mm.min(axis=0).max() < _OUTLINE_TOLERANCE_MM:
        return pericardium_mask
    start_index, end_index = distances_mm[:, [0, -1]].argmin(axis=0)
    forward_arc = np.roll(outline, -end_index, axis=0)[: (start_index - end_index) % len(outline) + 1]
    backward_arc = np.roll(outline[::-1], end_index + 1, axis=0)[: (end_index - start_index) % len(outline) + 1]
    axis, index = view_slice
    box = (*grid.box[:axis], slice(index, index + 1), *grid.box[axis + 1 :])

    def rasterize_polygon(polygon: Array) -> Mask:
        pixels = np.delete(grid.to_index(plane.to_lps(polygon)), axis, axis=1)
        return fill_polygon(pixels, (*grid.shape[:axis], *grid.shape[axis + 1 :]))

    # Close the stroke with whichever arc of the old outline changes fewer pixels.
    old_mask = rasterize_polygon(outline)
    new_mask = min(
        (rasterize_polygon(np.vstack([stroke, arc])) for arc in (forward_arc, backward_arc)),
        key=lambda candidate_mask: (candidate_mask ^ old_mask).sum(),
    )
    return pericardium_mask.replace_box(
        box,
        np.expand_dims(
            np.where(dilate_slice(new_mask ^ old_mask), new_mask, pericardium_mask.to_array(box).squeeze(axis)), axis
        ),
    )


def _interpolate_displacements_mm(
    surface: RadialSurface,
    stroke_mm: Array,
    shifts_mm: Array,
    constraints: tuple[EditConstraint, ...],
    normal: Array,
    grid: Grid,
) -> Array:
    """Return the radial shift of every point of `surface`: that of the nearby stroke, with a falloff by distance."""
    # Distances are measured on a smoothed surface, because the slopes of the contour error would lengthen them. Its
    # radii are bounded, because a pericardium that the scan truncates is treated as open-ended.
    bounded_surface = replace(
        surface, radii_mm=surface.radii_mm.clip(max=1.25 * surface.compute_center_distances_mm(stroke_mm).max())
    )
    smooth_surface = bounded_surface.smooth_radii(15)
    positions_mm = smooth_surface.points_mm.reshape(-1, 3)
    projected_stroke_mm = _project_to_surface(smooth_surface, stroke_mm)
    radius_mm = _estimate_radius_mm(projected_stroke_mm, shifts_mm)
    excess_distance_mm = cdist(positions_mm, projected_stroke_mm[::4]).min(axis=1) - radius_mm
    near_indices = np.flatnonzero(excess_distance_mm < 2)
    distances_mm = cdist(positions_mm[near_indices], projected_stroke_mm)
    stroke_distance_mm = distances_mm.min(axis=1)
    # Further from the stroke, a longer section of it is averaged, which suppresses hand tremor.
    weights = np.exp(
        -0.5 * (distances_mm**2 - stroke_distance_mm[:, None] ** 2) / (0.7 + 0.15 * stroke_distance_mm[:, None]) ** 2
    )
    near_shifts_mm = weights @ shifts_mm / weights.sum(axis=1)
    # Smaller shifts propagate less far, which makes the corrected patch round rather than square.
    peak_fraction = np.abs(near_shifts_mm) / max(np.abs(shifts_mm).max(), 1e-6)
    near_shifts_mm *= compute_falloff(stroke_distance_mm**2 / np.sqrt(peak_fraction).clip(min=0.05), radius_mm)
    # The falloff overshoots where the error ends earlier on one side, and a smooth patch misses the heart's own ridges.
    # Their mean is more accurate than either.
    radii_mm = surface.radii_mm.ravel()
    rim_mask = (
        (excess_distance_mm > 0) & (excess_distance_mm < _RIM_WIDTH_MM) & (radii_mm <= bounded_surface.radii_mm.ravel())
    )
    if rim_mask.sum() >= _MIN_RIM_POINT_COUNT:
        patch = _fit_smooth_patch(
            positions_mm[rim_mask],
            radii_mm[rim_mask],
            projected_stroke_mm,
            surface.compute_center_distances_mm(stroke_mm),
        )
        patch_shifts_mm = patch(positions_mm[near_indices]) - radii_mm[near_indices]
        near_shifts_mm = ((near_shifts_mm + patch_shifts_mm) / 2).clip(
            2 * near_shifts_mm.clip(max=0), 2 * near_shifts_mm.clip(min=0)
        )

    constraint_weights = np.ones(len(near_indices))
    surface_mm = surface.points_mm.reshape(-1, 3)[near_indices]
    for constraint in constraints:
        if slice_offset_mm := compute_slice_offset_mm(constraint, stroke_mm[0], normal, grid):
            constraint_weights = np.minimum(
                constraint_weights,
                compute_slice_constraint_weight(surface_mm, constraint, slice_offset_mm, normal, radius_mm),
            )
        elif not constraint.whole_slice:
            squared_distance_mm2 = np.square(
                positions_mm[near_indices] - _project_to_surface(smooth_surface, np.array([constraint.point_mm]))
            ).sum(axis=1)
            constraint_weights = np.minimum(
                constraint_weights, squared_distance_mm2 / (squared_distance_mm2 + (stroke_distance_mm / 3) ** 2 + 1e-6)
            )
    displacements_mm = np.zeros(surface.radii_mm.shape)
    displacements_mm.flat[near_indices] = near_shifts_mm * constraint_weights
    return displacements_mm


def _fit_smooth_patch(
    rim_mm: Array, rim_radii_mm: Array, projected_stroke_mm: Array, stroke_radii_mm: Array
) -> RBFInterpolator:
    """Return an interpolator for the radius of the surface with minimal bending through the stroke and the rim."""
    sample_indices = np.unique(rim_mm // 5, axis=0, return_index=True)[1]
    positions_mm = np.vstack([rim_mm[sample_indices], projected_stroke_mm[::3]])
    radii_mm = np.r_[rim_radii_mm[sample_indices], stroke_radii_mm[::3]]
    return RBFInterpolator(positions_mm, radii_mm, smoothing=1, kernel="cubic")


def _estimate_radius_mm(projected_stroke_mm: Array, shifts_mm: Array) -> float:
    """Estimate the radius of a circular bump whose cross-section is as wide as the arc that the stroke changes."""
    magnitudes_mm = np.abs(ndimage.gaussian_filter1d(shifts_mm, 2, mode="nearest"))
    # Retracing a correct arc must not increase the width.
    magnitudes_mm = (magnitudes_mm - 0.08 * magnitudes_mm.max()).clip(min=0)
    steps_mm = np.linalg.norm(np.gradient(projected_stroke_mm, axis=0), axis=1)
    width_mm = (magnitudes_mm @ steps_mm) ** 2 / (magnitudes_mm**2 @ steps_mm + 1e-9)
    changed_points_mm = projected_stroke_mm[magnitudes_mm >= 0.1 * magnitudes_mm.max()]
    width_mm = min(width_mm, cdist(changed_points_mm, changed_points_mm).max())  # A stroke may be a closed loop.
    return float(np.clip(width_mm / _WIDTH_TO_RADIUS_RATIO, *RADIUS_RANGE_MM))


def _project_to_surface(surface: RadialSurface, points_mm: Array) -> Array:
    """Project `points_mm` onto `surface` along the rays from its center."""
    distances_mm = surface.compute_center_distances_mm(points_mm).clip(min=1e-6)
    scale = surface.sample_by_direction(points_mm, surface.radii_mm) / distances_mm
    return np.asarray(surface.center_mm + (points_mm - surface.center_mm) * scale[:, None])


def _is_superseded(
    constraint: EditConstraint, surface: RadialSurface, stroke_mm: Array, normal: Array, grid: Grid
) -> bool:
    """Return whether `stroke_mm` revises the correction that `constraint` records."""
    if constraint.whole_slice or compute_slice_offset_mm(constraint, stroke_mm[0], normal, grid):
        return False
    is_same_slice = abs(normal @ constraint.normal) > 0.99
    distance_mm = cdist(
        _project_to_surface(surface, np.array([constraint.point_mm])), _project_to_surface(surface, stroke_mm)
    ).min()
    return bool(distance_mm < (2 * SAME_LOCATION_TOLERANCE_MM if is_same_slice else SAME_LOCATION_TOLERANCE_MM))

"""Contours drawn on axial slices, which either define a new pericardium or correct an existing one."""

from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from ...errors import InputError
from ...images.geometry.cropped_mask import CroppedMask, merge_boxes
from ...images.geometry.polygon import fill_polygon
from ...images.geometry.resampling import SamplingGrid, resample_array
from ...images.geometry.volume import Array, Grid, Mask
from .constraints import (
    EditConstraint,
    compute_falloff,
    compute_slice_constraint_weight,
    compute_slice_offset_mm,
    create_constraints,
)
from .displacement import apply_displacement, create_coarse_grid, get_grid_points_mm
from .drag import DEFAULT_EDIT_RADIUS_MM
from .spline import evaluate_spline
from .view_plane import ViewPlane, resample_path

_CONSTRAINT_SPACING_MM = 15


def draw_contour(
    pericardium_mask: CroppedMask,
    constraints: tuple[EditConstraint, ...],
    grid: Grid,
    points_mm: Array,
    radius_mm: float = DEFAULT_EDIT_RADIUS_MM,
) -> tuple[CroppedMask, tuple[EditConstraint, ...]]:
    """Set one slice of `pericardium_mask` to the spline through `points_mm` (LPS); return the mask and constraints.

    If the pericardium was drawn from scratch, the slices of `grid` between its contours are interpolated. Otherwise the
    change is blended into the slices within `radius_mm`, as far as the earlier corrections in `constraints` allow.
    """
    point_indices = grid.to_index(points_mm)
    slice_indices = set(np.floor(point_indices[:, 0] + 0.5).astype(int).tolist())
    if len(points_mm) < 3 or len(slice_indices) > 1 or not 0 <= min(slice_indices) < grid.shape[0]:
        raise InputError("A contour requires three or more points on one axial slice of the scan.")
    slice_index = slice_indices.pop()
    curve = evaluate_spline(point_indices[:, 1:])
    box = (slice(slice_index, slice_index + 1), *grid.box[1:])
    slice_mask = fill_polygon(curve, grid.shape[1:])[None]
    if not slice_mask.any():
        raise InputError("The contour encloses no voxel of the scan.")
    normal = ViewPlane.from_slice(grid, 0, slice_index).normal
    curve_mm = resample_path(grid.to_lps(np.insert(curve, 0, slice_index, axis=1)))
    if not pericardium_mask or any(constraint.whole_slice for constraint in constraints):
        constraints = (
            *constraints,
            EditConstraint(tuple(curve_mm[0].tolist()), tuple(normal.tolist()), whole_slice=True),
        )
        return _interpolate_contours(
            pericardium_mask.replace_box(box, slice_mask), constraints, grid, slice_index
        ), constraints
    constraints = tuple(
        constraint for constraint in constraints if round(grid.to_index(constraint.point_mm)[0]) != slice_index
    )
    contour = CroppedMask.from_mask(slice_mask, box)
    if pericardium_mask.select_slices(slice_index, slice_index):
        pericardium_mask = _blend_contour(pericardium_mask, contour, constraints, grid, radius_mm)
    else:
        pericardium_mask = _extend_to_contour(pericardium_mask, contour, grid, radius_mm)
    new_constraints = create_constraints(curve_mm[::_CONSTRAINT_SPACING_MM], normal)
    return pericardium_mask.replace_box(box, slice_mask), constraints + new_constraints


def _blend_contour(
    pericardium_mask: CroppedMask,
    contour: CroppedMask,
    constraints: tuple[EditConstraint, ...],
    grid: Grid,
    radius_mm: float,
) -> CroppedMask:
    """Apply the change that `contour` makes in its slice to the neighboring slices, with a falloff over `radius_mm`."""
    slice_index = contour.box[0].start
    slice_range = grid.pad_box(contour.box, radius_mm)[0]
    box = (slice_range, *grid.pad_box(merge_boxes(pericardium_mask.box, contour.box), 6)[1:])
    voxel_grid = SamplingGrid.from_grid(grid, box)
    sampling_grid = create_coarse_grid(grid, box, (0, 1, 1))

    def compute_slice_distances_mm(region: CroppedMask) -> Array:
        masks = resample_array(region.to_array(box), voxel_grid, sampling_grid) > 0.5
        distances_mm = [
            _compute_signed_distance_mm(mask, sampling_grid.spacing_mm[1:]) if mask.any() else np.full(mask.shape, -1e3)
            for mask in masks
        ]
        return np.asarray(ndimage.gaussian_filter(np.array(distances_mm, np.float32), (0, 1, 1)))

    old_distance_mm = compute_slice_distances_mm(pericardium_mask)
    local_index = slice_index - slice_range.start
    change_mm = compute_slice_distances_mm(contour)[local_index] - old_distance_mm[local_index]
    # The old or the new contour is too small to appear on the coarse grid.
    if min(old_distance_mm[local_index].max(), (old_distance_mm[local_index] + change_mm).max()) < 0:
        return pericardium_mask

    weight_grid = create_coarse_grid(grid, box, (0, 5, 5))
    points_mm = get_grid_points_mm(weight_grid, grid).reshape(-1, 3)
    view_plane = ViewPlane.from_slice(grid, 0, slice_index)
    falloff = compute_falloff(np.square((points_mm - view_plane.origin_mm) @ view_plane.normal), radius_mm)
    constraint_weights = np.ones(len(points_mm))
    for constraint in constraints:
        if (
            0
            < abs(slice_offset_mm := compute_slice_offset_mm(constraint, view_plane.origin_mm, view_plane.normal, grid))
            < radius_mm
        ):
            constraint_weights = np.minimum(
                constraint_weights,
                compute_slice_constraint_weight(
                    points_mm, constraint, slice_offset_mm, view_plane.normal, 2 * radius_mm
                ),
            )
    shift_mm = (
        resample_array((falloff * constraint_weights).reshape(weight_grid.shape), weight_grid, sampling_grid)
        * change_mm
    )
    shift_mm, signed_distance_mm = (
        resample_array(field, sampling_grid, voxel_grid) for field in (shift_mm, old_distance_mm + shift_mm)
    )
    return pericardium_mask.replace_box(
        box, apply_displacement(pericardium_mask.to_array(box), shift_mm, signed_distance_mm)
    )


def _extend_to_contour(
    pericardium_mask: CroppedMask, contour: CroppedMask, grid: Grid, radius_mm: float
) -> CroppedMask:
    """Join `pericardium_mask` to a `contour` beyond its end.

    The interpolation starts `radius_mm` / 2 inside the mask, because its last slice is only a small tip.
    """
    slice_index = contour.box[0].start
    occupied_indices = np.flatnonzero(pericardium_mask.count_voxels_by_slice(grid.shape[0]))
    distances_mm = np.abs(occupied_indices - slice_index) * grid.spacing_mm[0]
    start_index = int(occupied_indices[np.abs(distances_mm - distances_mm.min() - radius_mm / 2).argmin()])
    box = grid.pad_box(merge_boxes(pericardium_mask.box, contour.box), (0, 2, 2))
    mask = (pericardium_mask | contour).to_array(box)
    end_indices = sorted((start_index - box[0].start, slice_index - box[0].start))
    signed_distance_mm = PchipInterpolator(
        end_indices, [_compute_signed_distance_mm(mask[end_index], grid.spacing_mm[1:]) for end_index in end_indices]
    )
    for local_index in range(*end_indices):
        mask[local_index] |= signed_distance_mm(local_index) > 0
    return CroppedMask.from_mask(mask, box)


def _interpolate_contours(
    pericardium_mask: CroppedMask, constraints: tuple[EditConstraint, ...], grid: Grid, drawn_index: int
) -> CroppedMask:
    """Interpolate the signed distance between the slices that have `constraints`.

    A gap that borders a corrected slice is recomputed only if it also borders `drawn_index`, the new contour's slice.
    """
    box = grid.pad_box(pericardium_mask.box, (0, 2, 2))
    mask = pericardium_mask.to_array(box)
    index_by_constraint = {
        constraint: round(grid.to_index(constraint.point_mm)[0]) - box[0].start for constraint in constraints
    }
    key_indices = sorted(
        {
            local_index
            for local_index in index_by_constraint.values()
            if 0 <= local_index < len(mask) and mask[local_index].any()
        }
    )
    corrected_indices = {
        local_index for constraint, local_index in index_by_constraint.items() if not constraint.whole_slice
    }
    if len(key_indices) < 2:
        return pericardium_mask
    signed_distance_mm = PchipInterpolator(
        key_indices, [_compute_signed_distance_mm(mask[key_index], grid.spacing_mm[1:]) for key_index in key_indices]
    )
    for gap in pairwise(key_indices):
        if drawn_index - box[0].start in gap or not corrected_indices.intersection(gap):
            for local_index in range(gap[0] + 1, gap[1]):
                mask[local_index] = signed_distance_mm(local_index) > 0
    return CroppedMask.from_mask(mask, box)


def _compute_signed_distance_mm(mask: Mask, pixel_mm: Array) -> Array:
    """Return the distance to the outline of the 2D `mask`: positive inside and negative outside."""
    inside_mm, outside_mm = (ndimage.distance_transform_edt(side, pixel_mm) for side in (mask, ~mask))
    half_pixel_mm = pixel_mm.min() / 2  # The outline runs between pixel centers.
    return np.asarray(np.where(mask, inside_mm - half_pixel_mm, half_pixel_mm - outside_mm))

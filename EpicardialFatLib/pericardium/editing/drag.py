"""Deformation of the pericardium by dragging a point of its surface."""

import numpy as np
from scipy import ndimage

from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.resampling import SamplingGrid, resample_array
from ...images.geometry.volume import Array, Grid
from .constraints import (
    SAME_LOCATION_TOLERANCE_MM,
    EditConstraint,
    apply_smoothstep,
    compute_falloff,
    compute_slice_constraint_weight,
    compute_slice_offset_mm,
    create_constraints,
)

DEFAULT_EDIT_RADIUS_MM = 25.0
_GRID_SPACING_MM = 1.5


def drag_surface(
    pericardium_mask: CroppedMask,
    constraints: tuple[EditConstraint, ...],
    grid: Grid,
    *,
    start_mm: Array,
    end_mm: Array,
    normal: Array,
    radius_mm: float,
) -> tuple[CroppedMask, tuple[EditConstraint, ...]]:
    """Move the surface at `start_mm` to `end_mm`, and return the new mask and constraints.

    Args:
        pericardium_mask: The mask to deform.
        constraints: Earlier corrections, at which the surface does not move.
        grid: The grid of the scan.
        start_mm: The dragged point of the surface, in LPS.
        end_mm: Its destination, in LPS.
        normal: The normal of the view in which the drag was made.
        radius_mm: No voxel further than this from the drag's path changes.
    """
    drag_mm = end_mm - start_mm
    end_indices = np.rint(grid.to_index(np.array([start_mm, end_mm]))).astype(int).clip(0, np.array(grid.shape) - 1)
    box = grid.pad_box(
        tuple(slice(min(axis_indices), max(axis_indices) + 1) for axis_indices in end_indices.T), radius_mm + 2
    )
    local_grid = grid.crop_to_box(box)
    mask = pericardium_mask.to_array(box)
    constraints = tuple(
        constraint for constraint in constraints if not _is_superseded(constraint, start_mm, end_mm, normal, grid)
    )

    drag_fraction = _compute_displacement_fraction(local_grid, end_mm, drag_mm, radius_mm)
    # Smoothing keeps the voxel staircase from being displaced too. Clipping ensures that it alone changes no voxel.
    occupancy = ndimage.gaussian_filter(
        mask.astype(np.float32), (0.8 / grid.spacing_mm).clip(0.4, 2.5), mode="nearest", truncate=2.5
    )
    occupancy = np.where(mask, occupancy.clip(min=0.51), occupancy.clip(max=0.49))
    drag_voxels = np.linalg.solve(grid.steps_mm, drag_mm)
    filter_shape = 2 * np.ceil(np.abs(drag_voxels) + 0.5).astype(int) + 1
    near_surface = ndimage.maximum_filter(mask, filter_shape) != ndimage.minimum_filter(mask, filter_shape)
    moved_voxels = np.nonzero((drag_fraction > 1e-4) & near_surface)
    indices = np.column_stack(moved_voxels)
    fractions = drag_fraction[moved_voxels] * _compute_constraint_weights(
        local_grid.to_lps(indices), constraints, end_mm, normal, radius_mm, grid
    )
    mask[moved_voxels] = (
        ndimage.map_coordinates(occupancy, (indices - fractions[:, None] * drag_voxels).T, order=1, mode="nearest")
        > 0.5
    )
    return pericardium_mask.replace_box(box, mask), constraints + create_constraints(end_mm[None], normal)


def create_paint_constraints(painted_mask: CroppedMask, grid: Grid) -> tuple[EditConstraint, ...]:
    """Create a constraint every 15 mm of `painted_mask`, a mask on `grid`, with the normal along its thinnest axis."""
    if not painted_mask:
        return ()
    points_mm = grid.crop_to_box(painted_mask.box).to_lps(np.argwhere(painted_mask.mask))
    points_mm = points_mm[:: 1 + len(points_mm) // 20_000]
    normal = (grid.steps_mm / grid.spacing_mm)[:, np.argmin(painted_mask.mask.shape)]
    selected_indices = np.unique(points_mm // 15, axis=0, return_index=True)[1]
    return create_constraints(points_mm[selected_indices], normal)


def _compute_displacement_fraction(grid: Grid, end_mm: Array, drag_mm: Array, radius_mm: float) -> Array:
    """Return, for each voxel, the fraction of `drag_mm` by which its new content was displaced.

    The drag is integrated in many small steps, so that it cannot fold the surface.
    """
    voxel_grid = SamplingGrid.from_grid(grid, grid.box)
    step_mm = min(_GRID_SPACING_MM, radius_mm / 10)
    center_mm = grid.to_index(end_mm) * grid.spacing_mm
    lower_counts = np.ceil(center_mm / step_mm)
    counts = lower_counts + np.ceil((grid.shape * grid.spacing_mm - center_mm) / step_mm) + 1
    sampling_grid = SamplingGrid(
        center_mm - lower_counts * step_mm, np.full(3, step_mm), tuple(int(count) for count in counts)
    )
    # Where the sampling grid is finer than the voxels, use the voxel positions, since averaging would flatten the peak.
    uses_voxel_positions = grid.spacing_mm >= step_mm
    shape = tuple(np.where(uses_voxel_positions, grid.shape, sampling_grid.shape).tolist())
    sampling_grid = SamplingGrid(
        np.where(uses_voxel_positions, 0, sampling_grid.start_mm),
        np.where(uses_voxel_positions, grid.spacing_mm, step_mm),
        shape,
    )
    positions = np.stack(np.meshgrid(*map(sampling_grid.get_positions_mm, range(3)), indexing="ij"), axis=-1)
    offsets_mm = (grid.to_lps(positions / grid.spacing_mm) - end_mm).astype(np.float32)
    length_mm = float(np.linalg.norm(drag_mm))
    longitudinal_mm = offsets_mm @ (drag_mm / max(length_mm, 1e-9)).astype(np.float32)
    lateral_mm2 = np.square(offsets_mm).sum(axis=-1) - longitudinal_mm**2
    # Interpolation widens the support by one cell.
    effective_radius_mm = radius_mm - step_mm * np.sqrt(np.count_nonzero(~uses_voxel_positions))
    step_count = int(8 * length_mm / effective_radius_mm) + 1
    drag_fraction = np.zeros_like(longitudinal_mm)
    for _ in range(step_count):
        weight = compute_falloff(lateral_mm2 + longitudinal_mm**2, float(effective_radius_mm))
        longitudinal_mm += (1 - weight) * (length_mm / step_count)
        drag_fraction += weight / step_count
    return resample_array(drag_fraction, sampling_grid, voxel_grid)


def _is_superseded(constraint: EditConstraint, start_mm: Array, end_mm: Array, normal: Array, grid: Grid) -> bool:
    """Return whether a drag from `start_mm` to `end_mm` revises the correction that `constraint` records."""
    is_near = (
        np.linalg.norm(np.linspace(start_mm, end_mm, 12) - constraint.point_mm, axis=1).min()
        < SAME_LOCATION_TOLERANCE_MM
    )
    return (
        bool(is_near) and not constraint.whole_slice and not compute_slice_offset_mm(constraint, end_mm, normal, grid)
    )


def _compute_constraint_weights(
    points_mm: Array,
    constraints: tuple[EditConstraint, ...],
    end_mm: Array,
    normal: Array,
    radius_mm: float,
    grid: Grid,
) -> Array:
    """Return weights for `points_mm` that are 1 at `end_mm` and fall smoothly to 0 at each of `constraints`."""
    constraint_weights = np.ones(len(points_mm))
    extent_mm = np.linalg.norm(points_mm - end_mm, axis=1).max(initial=0)
    for constraint in constraints:
        distance_mm = float(np.linalg.norm(constraint.point_mm - end_mm))
        if distance_mm > extent_mm + 1.5 * radius_mm and not constraint.whole_slice:
            continue
        if slice_offset_mm := compute_slice_offset_mm(constraint, end_mm, normal, grid):
            weights = compute_slice_constraint_weight(points_mm, constraint, slice_offset_mm, normal, radius_mm)
        elif not constraint.whole_slice:
            weights = apply_smoothstep(
                (np.linalg.norm(points_mm - constraint.point_mm, axis=1) - 2) / (min(distance_mm, radius_mm) - 2)
            )
        else:
            continue
        # A product would approach 0 near the many constraints of a stroke.
        constraint_weights = np.minimum(constraint_weights, weights)
    return constraint_weights

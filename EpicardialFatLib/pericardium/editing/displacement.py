"""Smooth displacement fields for the surface, computed on a coarse grid and interpolated to the voxels."""

import numpy as np
from numpy.typing import ArrayLike

from ...images.geometry.resampling import SamplingGrid
from ...images.geometry.volume import Array, Box, Grid, Mask

MIN_DISPLACEMENT_MM = 0.15


def create_coarse_grid(grid: Grid, box: Box, step_mm: ArrayLike) -> SamplingGrid:
    """Return a sampling grid with spacing `step_mm` that covers `box` of `grid`.

    Along an axis whose voxel spacing is at least `step_mm`, it coincides with the voxels.
    """
    voxel_grid = SamplingGrid.from_grid(grid, box)
    steps_mm = np.maximum(grid.spacing_mm, step_mm)
    needs_margin = steps_mm > grid.spacing_mm  # Interpolation needs one point beyond each side.
    counts = np.ceil((np.array(voxel_grid.shape) - 1) * grid.spacing_mm / steps_mm - 1e-6) + 1 + 2 * needs_margin
    return SamplingGrid(voxel_grid.start_mm - needs_margin * steps_mm, steps_mm, tuple(int(count) for count in counts))


def get_grid_points_mm(sampling_grid: SamplingGrid, grid: Grid) -> Array:
    """Return the LPS position of every point of `sampling_grid`, which is defined relative to `grid`."""
    return sampling_grid.to_grid(grid).to_lps(np.moveaxis(np.indices(sampling_grid.shape), 0, -1))


def apply_displacement(mask: Mask, displacement_mm: Array, signed_distance_mm: Array) -> Mask:
    """Update `mask` to be true where the new `signed_distance_mm` is positive.

    Voxels are added only where `displacement_mm` is outward (positive), and removed only where it is inward.
    """
    return np.where(
        np.where(mask, -displacement_mm, displacement_mm) > MIN_DISPLACEMENT_MM, signed_distance_mm > 0, mask
    )

"""The plane in which a scan's slices were reconstructed, inferred from its voxel spacing."""

import numpy as np

from .volume import Grid


def find_slice_axis(grid: Grid) -> int:
    """Return the array axis of `grid` that is perpendicular to the acquisition plane.

    CT pixels are square, so this is the axis whose spacing differs from the other two, whether it is larger or smaller.
    Isotropic voxels are taken to be axial. If all three spacings differ, the largest is taken to be the slice spacing.

    Stored cases depend on the result, because it determines the voxels of the denoised image and of the fat.
    """
    spacing_mm = grid.spacing_mm.round(2)
    for axis in range(3):
        first_mm, second_mm = np.delete(spacing_mm, axis)
        if first_mm == second_mm:
            return axis
    return int(spacing_mm.argmax())


def get_acquisition_axis_order(grid: Grid) -> list[int]:
    """Return the array axes of `grid`, starting with the slice axis."""
    slice_axis = find_slice_axis(grid)
    return [slice_axis, *(axis for axis in range(3) if axis != slice_axis)]

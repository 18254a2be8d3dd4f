"""Correcting the shear of slices that were acquired with a tilted gantry."""

from collections.abc import Iterable

import numpy as np

from ..scan import OUTSIDE_FIELD_HU, check_volume_size
from .volume import Array, Box, Grid, Orientation, Volume

MIN_TILT_DEGREES = 1  # A smaller tilt is rounding error or negligible: a sheared grid still gives exact volumes.
# A point halfway between two voxels maps to the higher index, in both a scan and its mask, despite rounding errors.
TIE_BREAK_VOXELS = 1e-3


def is_tilted(grid: Grid) -> bool:
    """Return whether the slice axis of `grid` deviates from the slice normal by more than `MIN_TILT_DEGREES`."""
    axial_grid = Orientation.from_grid(grid).to_axial_grid(grid)
    shift_mm = np.linalg.norm(axial_grid.steps_mm[:, 1:] @ _compute_shift_per_slice(axial_grid))
    return bool(shift_mm > np.sin(np.radians(MIN_TILT_DEGREES)) * axial_grid.spacing_mm[0])


def correct_tilt(ct: Volume) -> Volume:
    """Return `ct` on an orthogonal grid. Slices are shifted by whole pixels: interpolation would change fat volumes."""
    if ct.voxels.ndim != 3 or not ct.grid.voxel_ml or not is_tilted(ct.grid):
        return ct
    axis_order = Orientation.from_grid(ct.grid).axis_order
    slices = ct.voxels.transpose(axis_order)
    stack_grid = Grid(slices.shape, ct.grid.steps_mm[:, axis_order], ct.grid.origin_mm)
    in_plane_mm = stack_grid.steps_mm[:, 1:]
    shift_per_slice = _compute_shift_per_slice(stack_grid)
    shifts = np.ceil(np.outer(range(len(slices)), shift_per_slice) - 0.5 - TIE_BREAK_VOXELS).astype(int)
    steps_mm = np.column_stack([stack_grid.steps_mm[:, 0] - in_plane_mm @ shift_per_slice, in_plane_mm])
    grid, pixel_offsets = expand_grid(Grid(slices.shape, steps_mm, stack_grid.origin_mm), shifts)

    inverse_order = np.argsort(axis_order)
    voxels = np.empty([grid.shape[axis] for axis in inverse_order], np.promote_types(slices.dtype, np.int16))
    copy_shifted_slices(slices, pixel_offsets, output=voxels.transpose(axis_order))
    return Volume(voxels, Grid(voxels.shape, grid.steps_mm[:, inverse_order], grid.origin_mm))


def expand_grid(grid: Grid, shifts: Array) -> tuple[Grid, Array]:
    """Enlarge `grid` in-plane so that it contains slices moved by `shifts`, in whole rows and columns.

    Return the new grid, and the row and column in it of each slice's first pixel.
    """
    shape = (grid.shape[0], *(int(size) for size in np.ptp(shifts, axis=0) + grid.shape[1:]))
    check_volume_size(shape)
    min_shift = shifts.min(axis=0)
    origin_mm = grid.origin_mm + grid.steps_mm[:, 1:] @ min_shift
    return Grid(shape, grid.steps_mm, origin_mm), (shifts - min_shift).astype(int)


def copy_shifted_slices(slices: Iterable[Array], pixel_offsets: Array, *, output: Array) -> None:
    """Copy `slices` into the planes of `output` at `pixel_offsets`, and fill the rest with `OUTSIDE_FIELD_HU`."""
    output.fill(OUTSIDE_FIELD_HU)
    for plane, pixels, pixel_offset in zip(output, slices, pixel_offsets, strict=True):
        plane[get_slice_box(pixel_offset, pixels.shape)] = pixels


def get_slice_box(pixel_offset: Array, shape: tuple[int, ...]) -> Box:
    """Return the rows and columns that a slice of `shape` covers if its first pixel is at `pixel_offset`."""
    return tuple(slice(start, start + size) for start, size in zip(pixel_offset, shape, strict=True))


def _compute_shift_per_slice(grid: Grid) -> Array:
    """Return the in-plane component of the slice step of `grid`, in rows and columns."""
    return np.asarray(np.linalg.lstsq(grid.steps_mm[:, 1:], grid.steps_mm[:, 0])[0])

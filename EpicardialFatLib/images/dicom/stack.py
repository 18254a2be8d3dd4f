"""Arranging DICOM slices on a regular grid.

Tilted slices are shifted by whole pixels, and unevenly spaced slices are repeated. Nothing is interpolated, because
that would change the noise and the edges, and therefore the volume of fat.
"""

from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from ..geometry.tilt import copy_shifted_slices, expand_grid, get_slice_box
from ..geometry.volume import Array, Grid
from ..scan import check_volume_size
from .headers import SliceHeader
from .overlap import POSITION_TOLERANCE_MM, is_typical_gap, sort_by_position

MAX_GAP_MM = 10.5


@dataclass(frozen=True)
class SliceStack:
    """The mapping between the slices of a DICOM series and a regular grid."""

    slices: list[SliceHeader]  # In spatial order.
    grid: Grid
    source_indices: Array  # For each grid slice, the index of the DICOM slice that fills it.
    grid_indices: Array  # For each DICOM slice, the index of the nearest grid slice.
    pixel_offsets: Array  # For each DICOM slice, the row and column of its first pixel.

    @property
    def max_gap_mm(self) -> float:
        return float(np.diff(self.grid_indices).max(initial=0) * self.grid.spacing_mm[0])

    def to_grid(self, voxels: Array) -> Array:
        """Arrange `voxels`, which has one plane per DICOM slice, on the grid."""
        if np.array_equal(self.source_indices, np.arange(len(voxels))) and not self.pixel_offsets.any():
            return voxels
        output = np.empty(self.grid.shape, voxels.dtype)
        planes = (voxels[index] for index in self.source_indices)
        copy_shifted_slices(planes, self.pixel_offsets[self.source_indices], output=output)
        return output

    def to_slices(self, voxels: Array) -> Array:
        """Extract one plane per DICOM slice from `voxels`, which is on the grid."""
        boxes = (get_slice_box(pixel_offset, self.slices[0].shape) for pixel_offset in self.pixel_offsets)
        return np.stack([voxels[grid_index][box] for grid_index, box in zip(self.grid_indices, boxes, strict=True)])


def stack_parallel_slices(slices: list[SliceHeader], *, join_slabs: bool = True) -> SliceStack:
    """Arrange the parallel `slices` on a regular grid. Raises `InputError` if slices are missing or duplicated.

    With `join_slabs`, slabs with slightly uneven seams are spaced evenly. Without it, any uneven gap gives a finer
    grid.
    """
    first_header = slices[0]
    check_volume_size((len(slices), *first_header.shape))
    row_direction, column_direction = np.reshape(first_header.orientation, (2, 3))
    normal = np.cross(row_direction, column_direction)
    in_plane_mm = column_direction * first_header.pixel_spacing_mm[0], row_direction * first_header.pixel_spacing_mm[1]
    if len(slices) == 1:
        steps_mm = np.column_stack([normal * (first_header.info.slice_thickness_mm or 1), *in_plane_mm])
        grid = Grid((1, *first_header.shape), steps_mm, np.array(first_header.position_mm))
        indices = np.zeros(1, int)
        return SliceStack(
            slices, grid, source_indices=indices, grid_indices=indices, pixel_offsets=np.zeros((1, 2), int)
        )
    slices = sort_by_position(slices)
    offsets_mm = np.array([header.position_mm for header in slices]) - slices[0].position_mm
    positions_mm = offsets_mm @ normal
    start_mm = 0.0
    if np.diff(positions_mm).min() < POSITION_TOLERANCE_MM:
        raise InputError("The series has duplicated slices.")
    if join_slabs and (regular_mm := _regularize_slab_positions(positions_mm)) is not None:
        positions_mm = regular_mm - regular_mm[0]
        start_mm = regular_mm[0]
    slice_count = round(positions_mm[-1] / _compute_spacing_mm(np.diff(positions_mm))) + 1
    spacing_mm = positions_mm[-1] / (slice_count - 1)
    shifts = np.rint(offsets_mm @ np.column_stack([column_direction, row_direction]) / first_header.pixel_spacing_mm)
    steps_mm = np.column_stack([normal * spacing_mm, *in_plane_mm])
    origin_mm = slices[0].position_mm + normal * start_mm
    grid, pixel_offsets = expand_grid(Grid((slice_count, *first_header.shape), steps_mm, origin_mm), shifts)
    return SliceStack(
        slices,
        grid,
        source_indices=np.searchsorted((positions_mm[1:] + positions_mm[:-1]) / 2, np.arange(slice_count) * spacing_mm),
        grid_indices=np.rint(positions_mm / spacing_mm).astype(int),
        pixel_offsets=pixel_offsets,
    )


def _regularize_slab_positions(positions_mm: Array) -> Array | None:
    """Return evenly spaced positions if the only irregular gaps are slightly narrow or wide seams between slabs.

    Return None for any other `positions_mm`.
    """
    gaps_mm = np.diff(positions_mm)
    indices = np.arange(len(positions_mm))
    is_seam = ~is_typical_gap(gaps_mm)
    typical_gap_mm = float(np.median(gaps_mm))
    if not is_seam.any() or is_seam.mean() > 0.35 or (is_seam[1:] & is_seam[:-1]).any():
        return None
    if np.abs(gaps_mm / typical_gap_mm - 1).max() > 0.55:
        return None
    # Keep the typical spacing if the errors at the seams nearly cancel. Otherwise divide the true length evenly.
    typical_gap_mm = float(gaps_mm[~is_seam].mean())
    drift_mm = positions_mm[-1] - indices[-1] * typical_gap_mm
    if abs(drift_mm) <= min(typical_gap_mm, 0.01 * positions_mm[-1]):
        return np.asarray(indices * typical_gap_mm + drift_mm / 2)
    regular_mm = indices * gaps_mm.mean()
    return np.asarray(regular_mm) if np.abs(regular_mm - positions_mm).max() <= max(typical_gap_mm, 1) else None


def _compute_spacing_mm(gaps_mm: Array) -> float:
    """Return the slice spacing of a grid for `gaps_mm`. Raises `InputError` if slices are missing."""
    median_mm = float(np.median(gaps_mm))
    if is_typical_gap(gaps_mm).all():
        return float(gaps_mm.mean())
    # A run of slices with a different spacing is part of the protocol; an isolated wide gap is a missing file.
    local_median_mm = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(gaps_mm, 3, "reflect"), 7), axis=1)
    is_missing = (gaps_mm > 1.9 * local_median_mm) | (gaps_mm > MAX_GAP_MM)
    if is_missing.any():
        raise InputError(f"The series has missing slices, which leave a gap of {gaps_mm[is_missing].max():.1f} mm.")
    return max(0.5, min(float(gaps_mm.min()), median_mm / 2))

"""Anti-aliased resampling along a volume's own axes, as three matrix products."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .volume import Array, Box, Grid, Volume

_VOXELS_PER_CHUNK = 1 << 19  # Keeps the float copy of a large scan in the CPU cache.


@dataclass(frozen=True, eq=False)
class SamplingGrid:
    """Sample points aligned with a scan's axes, in mm from the center of its first voxel."""

    start_mm: Array
    spacing_mm: Array
    shape: tuple[int, ...]

    @classmethod
    def from_grid(cls, grid: Grid, box: Box) -> "SamplingGrid":
        """Create the sampling grid of the voxel centers in `box` of `grid`."""
        start_mm = np.array([axis_range.start for axis_range in box]) * grid.spacing_mm
        return cls(start_mm, grid.spacing_mm, grid.crop_to_box(box).shape)

    @classmethod
    def from_bounds(cls, low_mm: Array, high_mm: Array, spacing_mm: Array) -> "SamplingGrid":
        """Create the smallest grid with `spacing_mm` that covers `low_mm` to `high_mm`, centered on that range."""
        shape = np.ceil((high_mm - low_mm) / spacing_mm + 1 - 1e-3)
        start_mm = (low_mm + high_mm - (shape - 1) * spacing_mm) / 2
        return cls(start_mm, spacing_mm, tuple(int(size) for size in shape))

    @classmethod
    def from_slice_range(
        cls, grid: Grid, slice_range: slice, spacing_mm: ArrayLike, margin_mm: float = 0
    ) -> "SamplingGrid":
        """Create a grid with `spacing_mm` that covers the slices `slice_range` of `grid`, padded by `margin_mm`."""
        low_mm, high_mm = (
            np.array([[slice_range.start, 0, 0], [slice_range.stop - 1, *np.subtract(grid.shape[1:], 1)]])
            * grid.spacing_mm
        )
        return cls.from_bounds(
            low_mm - margin_mm, high_mm + margin_mm, np.broadcast_to(np.asarray(spacing_mm, float), 3)
        )

    def to_grid(self, reference_grid: Grid) -> Grid:
        """Convert to a grid in patient space. `reference_grid` is the grid of the scan."""
        return Grid(
            self.shape,
            reference_grid.steps_mm / reference_grid.spacing_mm * self.spacing_mm,
            reference_grid.to_lps(self.start_mm / reference_grid.spacing_mm),
        )

    def get_positions_mm(self, axis: int) -> Array:
        """Return the sample positions along `axis`."""
        return np.asarray(self.start_mm[axis] + np.arange(self.shape[axis]) * self.spacing_mm[axis])

    def downsample_by(self, stride: Array) -> "SamplingGrid":
        """Return the grid of the centers of blocks of `stride` samples along each axis."""
        shape = tuple(int(size) for size in np.array(self.shape) // stride)
        return SamplingGrid(self.start_mm + (stride - 1) / 2 * self.spacing_mm, self.spacing_mm * stride, shape)


def resample_array(
    values: Array,
    source: SamplingGrid,
    target: SamplingGrid,
    *,
    preprocess: Callable[[Array], Array] = lambda chunk: chunk.astype(np.float32),
) -> Array:
    """Resample `values` from `source` to `target`: average where it is coarser, and interpolate linearly where finer.

    Outside `source`, the first and last slices are repeated (the body continues) and in-plane values are zero (air).
    `preprocess` converts the voxels to float32 first, a few slices at a time.
    """
    weights = [_compute_weights(source, target, axis) for axis in range(3)]
    used_indices = [np.flatnonzero(matrix.any(axis=0)) for matrix in weights]
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in used_indices)
    slice_weights, row_weights, column_weights = (
        matrix[:, axis_range] for matrix, axis_range in zip(weights, box, strict=True)
    )
    values = values[box]
    if len(slice_weights) > len(values):  # Resample across slices before or after in-plane, where they are smaller.
        values = np.tensordot(slice_weights, preprocess(values), 1)
        return np.asarray(row_weights @ values @ column_weights.T)
    planes = np.empty((len(values), *target.shape[1:]), np.float32)
    chunk_size = max(1, _VOXELS_PER_CHUNK // values[0].size)
    for start in range(0, len(values), chunk_size):
        planes[start : start + chunk_size] = (
            row_weights @ preprocess(values[start : start + chunk_size]) @ column_weights.T
        )
    return np.tensordot(slice_weights, planes, 1)


def resample_hu(ct: Volume, target: SamplingGrid, max_hu: int = 1000) -> Array:
    """Resample `ct` to `target`, with air outside the field of view.

    Values are first clipped to the range from -1000 to `max_hu`, so that metal and padding do not spread.
    """

    def subtract_air_hu(hu: Array) -> Array:
        return np.asarray(hu.clip(-1000, max_hu) + np.float32(1000))

    # Averaging more than two or three samples per axis would not change a coarse image.
    ct = subsample_volume(ct, target.spacing_mm / 2)
    return (
        resample_array(ct.voxels, SamplingGrid.from_grid(ct.grid, ct.grid.box), target, preprocess=subtract_air_hu)
        - 1000
    )


def subsample_volume(volume: Volume, spacing_mm: ArrayLike) -> Volume:
    """Return a strided view of `volume`, with the largest strides that give a spacing of at most `spacing_mm`."""
    strides = np.maximum(1, np.asarray(spacing_mm) // volume.grid.spacing_mm).astype(int)
    voxels = volume.voxels[:: strides[0], :: strides[1], :: strides[2]]
    return Volume(voxels, Grid(voxels.shape, volume.grid.steps_mm * strides, volume.grid.origin_mm))


def _compute_weights(source: SamplingGrid, target: SamplingGrid, axis: int) -> Array:
    """Return the (target, source) matrix of the overlaps between box windows and source voxels along `axis`."""
    source_mm = source.get_positions_mm(axis)
    target_mm = target.get_positions_mm(axis)
    voxel_mm = source.spacing_mm[axis]
    window_mm = max(voxel_mm, target.spacing_mm[axis])
    if axis == 0:
        target_mm = target_mm.clip(source_mm[0], source_mm[-1])
    overlap_mm = ((voxel_mm + window_mm) / 2 - np.abs(target_mm[:, None] - source_mm)).clip(0, voxel_mm)
    total_mm = overlap_mm.sum(axis=1, keepdims=True) if axis == 0 else window_mm
    return np.asarray(overlap_mm / total_mm, np.float32)

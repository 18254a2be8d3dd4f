"""Voxel arrays with their geometry in patient (LPS) space.

Shapes, spacings and indices are all in array order. The library works on *axial* volumes, whose axes point as nearly as
the grid allows to superior, posterior and left. `Orientation` converts to and from that order by transposing and
flipping, so no voxel is interpolated.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """The shape of a 3D array and the affine map from its indices to LPS coordinates."""

    shape: tuple[int, ...]
    steps_mm: Array  # Column n is the LPS vector of one step along array axis n.
    origin_mm: Array  # The LPS position of the first voxel's center.

    @classmethod
    def create_axial(cls, shape: tuple[int, ...], spacing_mm: ArrayLike) -> "Grid":
        """Create an axial grid with `shape` and `spacing_mm` whose first voxel is at the LPS origin."""
        return cls(shape, np.diag(np.asarray(spacing_mm, float))[::-1], np.zeros(3))

    @property
    def spacing_mm(self) -> Array:
        return np.asarray(np.linalg.norm(self.steps_mm, axis=0))

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.steps_mm))) / 1000

    @property
    def box(self) -> Box:
        return tuple(slice(0, size) for size in self.shape)

    @property
    def corners_mm(self) -> tuple[float, ...]:
        """The LPS coordinates of four corner voxels. They fix the geometry, whatever the order of the stored axes."""
        axial_grid = Orientation.from_grid(self).to_axial_grid(self)
        corner_indices = np.vstack([np.zeros(3), np.diag(np.subtract(axial_grid.shape, 1))])
        return tuple(axial_grid.to_lps(corner_indices).round(3).ravel().tolist())

    def to_lps(self, index: ArrayLike) -> Array:
        """Convert `index`, one array index or many, to LPS coordinates in mm."""
        return np.asarray(np.asarray(index) @ self.steps_mm.T + self.origin_mm)

    def to_index(self, lps_mm: ArrayLike) -> Array:
        """Convert `lps_mm`, one point or many, to fractional array indices."""
        return np.asarray((np.asarray(lps_mm) - self.origin_mm) @ np.linalg.inv(self.steps_mm).T)

    def crop_to_box(self, box: Box) -> "Grid":
        """Return the grid of the voxels in `box`."""
        shape = tuple(axis_range.stop - axis_range.start for axis_range in box)
        return Grid(shape, self.steps_mm, self.to_lps([axis_range.start for axis_range in box]))

    def get_slice_position_mm(self, slice_index: float) -> float:
        """Return the position of `slice_index` along the slice normal: the S coordinate, unless the scan is oblique."""
        return float(self.to_lps([slice_index, 0, 0]) @ self.steps_mm[:, 0] / self.spacing_mm[0])

    def get_slice_index(self, position_mm: float) -> int:
        """Return the index of the slice nearest to `position_mm`. It may be outside the grid."""
        return round((position_mm - self.get_slice_position_mm(0)) / float(self.spacing_mm[0]))

    def pad_box(self, box: Box, margin_mm: ArrayLike) -> Box:
        """Enlarge `box` by at least `margin_mm` on each side, and clip it to the grid."""
        margins = np.ceil(np.asarray(margin_mm) / self.spacing_mm).astype(int)
        return tuple(
            slice(max(0, int(axis_range.start - margin)), min(size, int(axis_range.stop + margin)))
            for axis_range, margin, size in zip(box, margins, self.shape, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """A voxel array and its grid."""

    voxels: Array
    grid: Grid

    def crop_to_box(self, box: Box) -> "Volume":
        """Return a view of the voxels in `box`."""
        return Volume(self.voxels[box], self.grid.crop_to_box(box))

    def to_axial(self) -> "Volume":
        """Return a view with the axes in axial order."""
        orientation = Orientation.from_grid(self.grid)
        return Volume(orientation.to_axial(self.voxels), orientation.to_axial_grid(self.grid))


@dataclass(frozen=True)
class Orientation:
    """The permutation and flips from a stored grid's axes to the axial order. Array conversions return views."""

    axis_order: tuple[int, ...]
    flipped_axes: tuple[int, ...]

    @classmethod
    def from_grid(cls, grid: Grid) -> "Orientation":
        """Find the orientation that brings the axes of `grid` closest to superior, posterior and left."""
        cosines = (grid.steps_mm / grid.spacing_mm)[::-1]
        axis_order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        return cls(axis_order, tuple(axis for axis in range(3) if cosines[axis, axis_order[axis]] < 0))

    def to_axial(self, stored_array: Array) -> Array:
        """Transpose and flip `stored_array` into axial order."""
        return np.flip(stored_array.transpose(self.axis_order), self.flipped_axes)

    def to_stored(self, axial_array: Array) -> Array:
        """Flip and transpose `axial_array` into the stored order."""
        return np.flip(axial_array, self.flipped_axes).transpose(np.argsort(self.axis_order).tolist())

    def to_stored_box(self, axial_box: Box, stored_grid: Grid) -> Box:
        """Convert `axial_box` to the indices of `stored_grid`."""
        sizes = [stored_grid.shape[axis] for axis in self.axis_order]
        axis_ranges = [
            slice(size - axis_range.stop, size - axis_range.start) if axis in self.flipped_axes else axis_range
            for axis, (axis_range, size) in enumerate(zip(axial_box, sizes, strict=True))
        ]
        return tuple(axis_ranges[axis] for axis in np.argsort(self.axis_order))

    def to_axial_grid(self, stored_grid: Grid) -> Grid:
        """Return the grid of the same voxels as `stored_grid`, in axial order."""
        shape = tuple(stored_grid.shape[axis] for axis in self.axis_order)
        steps_mm = stored_grid.steps_mm[:, self.axis_order]
        origin_mm = stored_grid.origin_mm
        for axis in self.flipped_axes:
            origin_mm = origin_mm + steps_mm[:, axis] * (shape[axis] - 1)
            steps_mm[:, axis] *= -1
        return Grid(shape, steps_mm, origin_mm)


def compute_bounding_box(values: Array, threshold: float = 0) -> Box | None:
    """Return the bounding box of the `values` above `threshold`, or None. No full-size temporary array is allocated."""
    if values.size == 0:
        return None
    projection = values.max(axis=0)
    profiles = values.max(axis=(1, 2)), projection.max(axis=1), projection.max(axis=0)
    indices_by_axis = [np.flatnonzero(profile > threshold) for profile in profiles]
    return (
        tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in indices_by_axis)
        if indices_by_axis[0].size
        else None
    )


def shift_box(box: Box, offset_box: Box, sign: int = 1) -> Box:
    """Add the start of `offset_box` to `box`, or subtract it if `sign` is -1."""
    return tuple(
        slice(axis_range.start + sign * offset_range.start, axis_range.stop + sign * offset_range.start)
        for axis_range, offset_range in zip(box, offset_box, strict=True)
    )

"""A mask that stores only its bounding box, so that memory and time scale with the heart and not the scan."""

from dataclasses import dataclass, field

import numpy as np

from .volume import Array, Box, Grid, Mask, compute_bounding_box, shift_box

_EMPTY_BOX = (slice(0, 0),) * 3


@dataclass(frozen=True, eq=False)
class CroppedMask:
    """A binary `mask` that covers `box` of a grid. It is immutable, so an undo history can share it."""

    box: Box = _EMPTY_BOX
    mask: Mask = field(default_factory=lambda: np.zeros((0, 0, 0), bool))

    @classmethod
    def from_mask(cls, mask: Mask, offset_box: Box = _EMPTY_BOX) -> "CroppedMask":
        """Crop `mask` to its true voxels. The first voxel of `mask` is at the start of `offset_box`."""
        bounding_box = compute_bounding_box(mask)
        return cls() if bounding_box is None else cls(shift_box(bounding_box, offset_box), mask[bounding_box].copy())

    def __bool__(self) -> bool:
        return bool(self.mask.any())

    def count_voxels(self) -> int:
        return int(np.count_nonzero(self.mask))

    def count_voxels_by_slice(self, slice_count: int) -> Array:
        """Count the true voxels in each slice of a grid with `slice_count` slices."""
        counts = np.zeros(slice_count, int)
        counts[self.box[0]] = [np.count_nonzero(plane) for plane in self.mask]
        return counts

    def compute_areas_cm2(self, grid: Grid) -> Array:
        """Return the area of the mask in each axial slice of `grid`."""
        return np.asarray(self.count_voxels_by_slice(grid.shape[0]) * grid.voxel_ml * 10 / grid.spacing_mm[0])

    def is_equal_to(self, other: "CroppedMask") -> bool:
        """Return whether `other` has the same box and the same voxels."""
        return self is other or (self.box == other.box and np.array_equal(self.mask, other.mask))

    def to_array(self, box: Box) -> Mask:
        """Return a new array that covers `box`."""
        result = np.zeros([axis_range.stop - axis_range.start for axis_range in box], bool)
        intersection = intersect_boxes(self.box, box)
        if intersection is not None:
            result[shift_box(intersection, box, sign=-1)] = self.mask[shift_box(intersection, self.box, sign=-1)]
        return result

    def to_box_coordinates(self, box: Box) -> "CroppedMask":
        """Return the part inside `box`, with indices relative to the start of `box`."""
        if (intersection := intersect_boxes(self.box, box)) is None:
            return CroppedMask()
        return CroppedMask(shift_box(intersection, box, sign=-1), self.mask[shift_box(intersection, self.box, sign=-1)])

    def replace_box(self, box: Box, mask: Mask) -> "CroppedMask":
        """Return a copy in which the voxels in `box` are replaced by `mask`."""
        merged_box = merge_boxes(self.box, box)
        result = self.to_array(merged_box)
        result[shift_box(box, merged_box, sign=-1)] = mask
        return CroppedMask.from_mask(result, merged_box)

    def select_slices(self, lower_index: int | None, upper_index: int | None) -> "CroppedMask":
        """Return the part in slices `lower_index` to `upper_index`, inclusive. None means no limit."""
        slice_range = slice(
            0 if lower_index is None else lower_index, self.box[0].stop if upper_index is None else upper_index + 1
        )
        intersection = intersect_boxes(self.box, (slice_range, *self.box[1:]))
        return (
            CroppedMask()
            if intersection is None
            else CroppedMask(intersection, self.mask[shift_box(intersection, self.box, sign=-1)])
        )

    def __or__(self, other: "CroppedMask") -> "CroppedMask":
        if not other:
            return self
        merged_box = merge_boxes(self.box, other.box)
        return CroppedMask(merged_box, self.to_array(merged_box) | other.to_array(merged_box))

    def __sub__(self, other: "CroppedMask") -> "CroppedMask":
        return CroppedMask.from_mask(self.mask & ~other.to_array(self.box), self.box) if other else self


def intersect_boxes(first: Box, second: Box) -> Box | None:
    """Return the intersection of `first` and `second`, or None if it is empty."""
    intersection = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return intersection if all(axis_range.start < axis_range.stop for axis_range in intersection) else None


def merge_boxes(first: Box, second: Box) -> Box:
    """Return the smallest box that contains `first` and `second`."""
    if _EMPTY_BOX in (first, second):
        return second if first == _EMPTY_BOX else first
    return tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True))

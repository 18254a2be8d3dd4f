"""Paracardial fat: outside the pericardium, inside the chest wall, above the diaphragm, in the pericardium's slices."""

from dataclasses import dataclass

import numpy as np

from ..images.geometry.cropped_mask import CroppedMask, intersect_boxes
from ..images.geometry.volume import Array, Volume, shift_box
from ..images.scan import AIR_HU

TRUNCATION_THRESHOLD_MM2 = 300  # The area of the fat's surface that lies on the edge of the field of view.
SAME_HEART_MIN_DICE = 0.8


@dataclass(frozen=True, eq=False)
class MediastinalFat:
    """All mediastinal fat, including the epicardial fat, so that a contour edit only requires a subtraction."""

    fat: CroppedMask
    truncated_areas_mm2: Array  # For each slice of the scan, the fat's surface area on the edge of the field of view.

    @classmethod
    def from_mask(cls, fat: CroppedMask, ct: Volume) -> "MediastinalFat":
        """Create an instance from the mask `fat`, measuring where the field of view of `ct` truncates it."""
        grid = ct.grid
        truncated_areas_mm2 = np.zeros(ct.grid.shape[0])
        slice_step = max(1, round(9 / grid.spacing_mm[0]))  # The edge is nearly the same in neighboring slices.
        for index in range(fat.box[0].start, fat.box[0].stop, slice_step):
            edge_pixel_count = _count_edge_pixels(fat.mask[index - fat.box[0].start], fat.box[1:], ct.voxels[index])
            truncated_areas_mm2[index : index + slice_step] = (
                edge_pixel_count * grid.spacing_mm[0] * grid.spacing_mm[1:].mean()
            )
        return cls(fat, truncated_areas_mm2)

    def is_truncated(self, slices: slice) -> bool:
        """Return whether the field of view truncates the fat within `slices`."""
        return bool(self.truncated_areas_mm2[slices].sum() > TRUNCATION_THRESHOLD_MM2)


def subtract_masks(fat: CroppedMask, slices: slice, *excluded_masks: CroppedMask) -> CroppedMask:
    """Return the part of `fat` that lies in `slices` and outside all `excluded_masks`.

    The result is not cropped to its bounding box, which would take longer than the subtraction.
    """
    selected_fat = fat.select_slices(slices.start, slices.stop - 1)
    mask = selected_fat.mask.copy()
    for excluded_mask in excluded_masks:
        if common_box := intersect_boxes(selected_fat.box, excluded_mask.box):
            view = mask[shift_box(common_box, selected_fat.box, -1)]
            np.greater(view, excluded_mask.mask[shift_box(common_box, excluded_mask.box, -1)], out=view)
    return CroppedMask(selected_fat.box, mask)


def is_same_heart(first_mask: CroppedMask, second_mask: CroppedMask) -> bool:
    """Return whether the mediastinum segmented around `first_mask` is also valid for `second_mask`.

    The criterion is the Dice coefficient of the two pericardium masks, estimated from every 16th voxel.
    """
    if first_mask is second_mask or not (common_box := intersect_boxes(first_mask.box, second_mask.box)):
        return first_mask is second_mask
    first_samples, second_samples = (
        region.mask[shift_box(common_box, region.box, -1)][:, ::4, ::4] for region in (first_mask, second_mask)
    )
    total_voxel_count = sum(np.count_nonzero(region.mask[:, ::4, ::4]) for region in (first_mask, second_mask))
    return bool(2 * np.count_nonzero(first_samples & second_samples) >= SAME_HEART_MIN_DICE * total_voxel_count)


def _count_edge_pixels(fat: Array, area: tuple[slice, ...], hu: Array) -> int:
    """Count the `fat` pixels adjacent to the image border or to the padding around a circular field of view.

    `fat` covers the part `area` of the slice `hu`. Padding is any pixel as dark as the corner, if that is air.
    """
    outside_mask = np.pad((hu <= hu[0, 0]) & (hu[0, 0] <= AIR_HU), 1, constant_values=True)
    rows, columns = area
    edge_mask = np.zeros(fat.shape, bool)
    for row_offset, column_offset in ((0, 1), (2, 1), (1, 0), (1, 2)):
        edge_mask |= outside_mask[
            rows.start + row_offset : rows.stop + row_offset,
            columns.start + column_offset : columns.stop + column_offset,
        ]
    return int(np.count_nonzero(fat & edge_mask))

"""Classification of fat: the HU threshold, minus isolated noise and the partial-volume rim between heart and lung.

Both exclusion rules operate in the acquisition plane, within `NEIGHBORHOOD_RADIUS_MM` regardless of the pixel size.
Neither is an erosion, so a fat layer that is one pixel thick is preserved.
"""

from typing import Any

import numpy as np

from ..images.geometry.acquisition_plane import find_slice_axis
from ..images.geometry.volume import Array, Box, Mask, Volume
from ..threads import run_concurrently
from .level_set import refine_slice
from .window import MIN_WINDOW_HU, STANDARD_WINDOW, HuWindow

NEIGHBORHOOD_RADIUS_MM = 1.1
MIN_FAT_AREA_MM2 = 0.75


class FatClassifier:
    """Classifies the fat of one volume for any threshold, and computes the threshold-independent parts only once."""

    def __init__(self, ct: Volume, slice_axis: int | None = None) -> None:
        """Prepare to classify `ct` in planes perpendicular to `slice_axis`; by default, in the acquisition plane."""
        self._slice_axis = find_slice_axis(ct.grid) if slice_axis is None else slice_axis
        self._pixel_mm = np.delete(ct.grid.spacing_mm, self._slice_axis)
        self._hu = np.ascontiguousarray(np.moveaxis(ct.voxels, self._slice_axis, 0))
        # The blurred edge between muscle and lung passes through the HU range of fat without being fat.
        self.non_rim_mask, no_muscle_mask = run_concurrently(
            lambda: self._count_neighbors(self._hu < MIN_WINDOW_HU) == 0,
            lambda: self._count_neighbors(self._hu > STANDARD_WINDOW.high) == 0,
        )
        self.non_rim_mask |= no_muscle_mask
        self._refined_slice_cache: dict[int, tuple[object, Mask, float]] = {}

    def compute_mask(self, window: HuWindow, box: Box | None = None) -> Mask:
        """Return the fat for the threshold `window`, in the whole volume or in `box`.

        The result is invalid within `NEIGHBORHOOD_RADIUS_MM` of the sides of `box`.
        """
        reordered_box = (
            () if box is None else (box[self._slice_axis], *box[: self._slice_axis], *box[self._slice_axis + 1 :])
        )
        fat: Mask = window.contains_hu(self._hu[reordered_box]) & self.non_rim_mask[reordered_box]
        min_pixel_count = int(np.ceil(MIN_FAT_AREA_MM2 / self._pixel_mm.prod()))
        if min_pixel_count > 1:
            fat &= self._count_neighbors(fat) >= min_pixel_count
        return np.moveaxis(fat, 0, self._slice_axis)

    def refine_mask(self, window: HuWindow, thresholded_mask: Mask, pericardium_mask: Mask) -> tuple[Mask, float]:
        """Refine `thresholded_mask`, the fat for `window`, with the level set inside `pericardium_mask`.

        Return the refined mask and its sub-voxel volume in voxels. Slices are cached, so an edit recomputes only those
        that it changed.
        """
        refined_mask = np.zeros(self._hu.shape, bool)
        voxel_count = 0.0
        thresholded_mask, pericardium_mask = (
            np.moveaxis(mask, self._slice_axis, 0) for mask in (thresholded_mask, pericardium_mask)
        )
        margins = np.ceil(NEIGHBORHOOD_RADIUS_MM / self._pixel_mm).astype(int)
        for index, slice_mask in enumerate(pericardium_mask):
            rows = np.flatnonzero(slice_mask.any(axis=1))
            columns = np.flatnonzero(slice_mask.any(axis=0))
            if not rows.size:
                continue
            indices_and_margins = zip((rows, columns), margins, strict=True)
            region: tuple[Any, ...] = (
                index,
                *(
                    slice(max(0, indices[0] - margin), indices[-1] + 1 + margin)
                    for indices, margin in indices_and_margins
                ),
            )
            cache_key = window, region, np.packbits(pericardium_mask[region]).tobytes()
            if index not in self._refined_slice_cache or self._refined_slice_cache[index][0] != cache_key:
                hu = self._hu[region]
                candidate_mask = self.non_rim_mask[region] & (hu >= MIN_WINDOW_HU)
                self._refined_slice_cache[index] = (
                    cache_key,
                    *refine_slice(
                        hu, thresholded_mask[region], pericardium_mask[region], candidate_mask, self._pixel_mm, window
                    ),
                )
            _, refined_mask[region], pixel_count = self._refined_slice_cache[index]
            voxel_count += pixel_count
        return np.moveaxis(refined_mask, 0, self._slice_axis), voxel_count

    def _count_neighbors(self, mask: Mask) -> Array:
        """Count the true pixels of `mask` within `NEIGHBORHOOD_RADIUS_MM` of each pixel, in the acquisition plane.

        Accumulating row sums is ten times faster than a convolution.
        """
        row_radius, column_radius = (NEIGHBORHOOD_RADIUS_MM // self._pixel_mm).astype(int)
        offsets = np.arange(-row_radius, row_radius + 1)
        half_widths = np.sqrt(NEIGHBORHOOD_RADIUS_MM**2 - (offsets * self._pixel_mm[0]) ** 2) // self._pixel_mm[1]
        _, height, width = mask.shape
        counts = np.zeros(mask.shape, np.min_scalar_type((2 * row_radius + 1) * (2 * column_radius + 1)))
        for first_index in range(0, len(mask), 4):  # Batches of four slices fit in the CPU cache.
            padded = np.pad(
                mask[first_index : first_index + 4], ((0, 0), (row_radius, row_radius), (column_radius, column_radius))
            ).astype(counts.dtype)
            row_sums = padded[..., column_radius : column_radius + width].copy()
            for half_width in range(column_radius + 1):
                if half_width:
                    row_sums += padded[..., column_radius - half_width : column_radius - half_width + width]
                    row_sums += padded[..., column_radius + half_width : column_radius + half_width + width]
                for row in np.flatnonzero(half_widths == half_width):
                    counts[first_index : first_index + 4] += row_sums[:, row : row + height]
        return counts

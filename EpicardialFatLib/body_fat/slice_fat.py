"""Fat thresholding of a whole slice, for thick deposits. `FatClassifier` preserves thin layers instead."""

import numpy as np

from ..fat.window import HuWindow
from ..images.geometry.morphology import dilate_slice
from ..images.geometry.volume import Array, Mask

GAS_HU = -250
MIN_SOFT_TISSUE_HU = -50
MEDIAN_FILTER_MAX_PIXEL_MM = 1.2  # Slices with smaller pixels are median-filtered.


def segment_slice_fat(hu: Array, pixel_mm: Array, window: HuWindow) -> Mask:
    """Return the pixels of `hu` within `window`, without partial-volume rims. `pixel_mm` is the pixel spacing."""
    # The blurred edge between tissue and gas, as at the skin and the lung, passes through the HU range of fat.
    non_rim_mask = ~(dilate_slice(hu < GAS_HU) & dilate_slice(hu > MIN_SOFT_TISSUE_HU))
    fat = window.contains_hu(hu) & non_rim_mask
    # A 3 x 3 majority vote equals the median filter of a mask, at a tenth of the cost.
    if pixel_mm.max() < MEDIAN_FILTER_MAX_PIXEL_MM:
        padded = np.pad(fat, 1).view(np.uint8)
        column_sums = padded[:-2] + padded[1:-1] + padded[2:]
        fat = column_sums[:, :-2] + column_sums[:, 1:-1] + column_sums[:, 2:] > 4
    return fat & non_rim_mask

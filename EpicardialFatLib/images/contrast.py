"""Detection of contrast enhancement: a scan is enhanced if enough of its soft tissue is brighter than blood.

The criterion depends on which tissue is sampled. Series selection has only a few whole slices, whereas a measured case
has a pericardium, much of whose volume is blood.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .geometry.volume import Array

BLOCK_MM = 4
MIN_BLOCK_COUNT = 50


class _Criterion(NamedTuple):
    """Tissue is enhanced if the `percentile` of its values exceeds `threshold_hu`."""

    percentile: float
    threshold_hu: float

    def is_met_by(self, tissue_hu: Array) -> bool:
        return bool(np.percentile(tissue_hu, self.percentile) > self.threshold_hu)


_SLICE_CRITERION = _Criterion(percentile=80, threshold_hu=85)  # Without contrast, this percentile stays below 75 HU.
_HEART_CRITERION = _Criterion(percentile=70, threshold_hu=90)


def detect_contrast_in_slices(hu: Array, pixel_mm: float) -> bool | None:
    """Return whether the slices `hu` are enhanced, or None if they show too little uniform tissue.

    `pixel_mm` is their pixel size. Only the means of uniform blocks are used, which excludes bone, edges and noise.
    """
    block_size = max(1, round(BLOCK_MM / pixel_mm))
    row_count = hu.shape[1] // block_size
    column_count = hu.shape[2] // block_size
    cropped_hu = hu[:, : row_count * block_size, : column_count * block_size]
    mean_hu = cropped_hu.reshape(len(hu), row_count, block_size, column_count, block_size).mean(axis=(2, 4))
    min_hu = ndimage.minimum_filter(mean_hu, (1, 3, 3))
    max_hu = ndimage.maximum_filter(mean_hu, (1, 3, 3))
    tissue_hu = mean_hu[(min_hu > 0) & (max_hu < 700) & (max_hu - min_hu < 25 + min_hu / 4)]
    return _SLICE_CRITERION.is_met_by(tissue_hu) if tissue_hu.size >= MIN_BLOCK_COUNT else None


def detect_contrast_in_heart(heart_hu: Array) -> bool:
    """Return whether the heart is enhanced, given `heart_hu`, the smoothed values inside the pericardium."""
    tissue_hu = heart_hu[heart_hu > 0]
    return tissue_hu.size > 0 and _HEART_CRITERION.is_met_by(tissue_hu)

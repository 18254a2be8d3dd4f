"""A pericardium derived from the output of a network that segments fat, so that its cases can be edited as usual."""

import numpy as np
from scipy import ndimage

from ...fat.window import STANDARD_WINDOW
from ...images.geometry.morphology import fill_holes
from ...images.geometry.volume import Array, Mask

MAX_HEART_DISTANCE_MM = 12


def derive_pericardium_from_fat(
    fat_logits: Array, hu: Array, coarse_heart_mask: Mask, spacing_mm: Array
) -> tuple[Array, Array]:
    """Return the logits of an envelope around the heart's soft tissue and fat, and `fat_logits` limited to the heart.

    `hu` is the CT, and `coarse_heart_mask` is the locator's result. All arrays share a grid with `spacing_mm`.
    """
    is_near_heart = ndimage.distance_transform_edt(~coarse_heart_mask, spacing_mm) < MAX_HEART_DISTANCE_MM
    fat_logits = np.where(is_near_heart, fat_logits, -np.abs(fat_logits))
    heart_and_fat_mask = (coarse_heart_mask & (hu > STANDARD_WINDOW.high)) | (fat_logits > 0)
    filled_mask = np.array([fill_holes(slice_mask) for slice_mask in heart_and_fat_mask], np.float32)
    return 8 * (ndimage.gaussian_filter(filled_mask, np.r_[0, 1.5 / spacing_mm[1:]]) - 0.5), fat_logits

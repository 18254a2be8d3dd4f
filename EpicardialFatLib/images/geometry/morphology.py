"""Morphological operations on binary masks."""

import numpy as np
from scipy import ndimage

from .volume import Mask


def fill_holes(mask: Mask) -> Mask:
    """Fill the holes of `mask`. Labeling the background once is several times faster than scipy's repeated dilation."""
    background_labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return np.asarray(background_labels[(slice(1, -1),) * mask.ndim] != background_labels.flat[0])


def keep_largest_component(mask: Mask) -> Mask:
    """Return the largest connected component of `mask`."""
    labels, _ = ndimage.label(mask)
    return np.asarray(labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax())


def dilate_slice(mask: Mask) -> Mask:
    """Dilate the 2D `mask` by one pixel with 4-connectivity, in a tenth of scipy's time."""
    dilated = mask.copy()
    dilated[1:] |= mask[:-1]
    dilated[:-1] |= mask[1:]
    dilated[:, 1:] |= mask[:, :-1]
    dilated[:, :-1] |= mask[:, 1:]
    return dilated

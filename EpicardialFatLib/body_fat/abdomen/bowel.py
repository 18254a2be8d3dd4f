"""Detection of bowel contents, which can have the attenuation of fat."""

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Array, Mask
from ..slice_fat import GAS_HU

MIN_TISSUE_HU = -30
GAS_MARGIN_MM = 9
MAX_LOOP_AREA_MM2 = 2500


def find_bowel_contents(hu: Array, pixel_mm: float) -> Mask:
    """Return the mask of bowel contents in the axial slice `hu`, whose pixel size is `pixel_mm`."""
    gas = hu < GAS_HU
    # Select the low-attenuation components that contain gas and are enclosed by a wall.
    labels, label_count = ndimage.label(hu <= MIN_TISSUE_HU)
    pixel_counts, gas_counts = (
        np.bincount(labels.ravel(), weights, label_count + 1) for weights in (None, gas.ravel())
    )
    is_enclosed = (pixel_counts * pixel_mm**2 < MAX_LOOP_AREA_MM2) & (gas_counts > 0.03 * pixel_counts)
    is_enclosed[0] = False
    # A round component is a lumen even if it is as homogeneous as fat. An irregular one may be mesentery next to a thin
    # wall.
    box_pixel_counts = np.array([1, *(labels[box].size for box in ndimage.find_objects(labels))])
    is_lumen = is_enclosed & (pixel_counts > 0.6 * box_pixel_counts)
    # Where the wall is too thin to resolve, feces are recognized as a mixture of gas and soft tissue.
    near_gas = ndimage.maximum_filter(hu < -200, 2 * round(GAS_MARGIN_MM / pixel_mm) + 1)
    return np.asarray(
        is_lumen[labels] | ((is_enclosed[labels] | near_gas) & ~ndimage.maximum_filter(_find_homogeneous_fat(hu), 5))
    )


def _find_homogeneous_fat(hu: Array) -> Mask:
    """Return the fat whose local HU range is typical of the fat in this slice, whatever the noise level."""
    min_hu = ndimage.minimum_filter(hu, 3)
    max_hu = ndimage.maximum_filter(hu, 3)
    in_window = (min_hu > -190) & (max_hu < MIN_TISSUE_HU)
    range_hu = max_hu - min_hu
    median_range_hu = float(np.median(range_hu[in_window])) if in_window.any() else 0
    return np.asarray(in_window & (range_hu < max(30, 1.5 * median_range_hu)) & (max_hu + min_hu < 2 * -65))

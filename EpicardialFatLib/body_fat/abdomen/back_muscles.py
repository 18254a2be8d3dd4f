"""Removal of back muscles that remain in the cavity mask because a fat plane separates them from the wall."""

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Mask
from .spine import Spine
from .tissues import TissueMaps
from .trunk import PIXEL_MM, Trunk

HEIGHT_RANGE_MM = (-125, 70)  # Relative to L3. Above this range, the tissue at that position is the diaphragm.
# Offsets from the center of the vertebral body.
MAX_LATERAL_OFFSET_MM = 105
MAX_ANTERIOR_OFFSET_MM = 10
MAX_WALL_DISTANCE_MM = 11


def remove_back_muscles(cavity: Mask, trunk: Trunk, spine: Spine, tissues: TissueMaps) -> Mask:
    """Return `cavity` without the quadratus lumborum, slips of the psoas, and the pixels posterior to them.

    These muscles lie flat on the posterior wall, whereas a kidney is round and the colon contains gas. `trunk` and
    `spine` give the positions, and `tissues` the attenuation.
    """
    posterior_mm, lateral_mm = trunk.compute_offsets_mm(spine.body_centers)
    cavity = cavity.copy()
    filter_size = 2 * round(MAX_WALL_DISTANCE_MM / PIXEL_MM) + 1
    is_in_range = (trunk.above_l3_mm > HEIGHT_RANGE_MM[0]) & (trunk.above_l3_mm < HEIGHT_RANGE_MM[1])
    for slice_index in np.flatnonzero(is_in_range):
        hu = tissues.relative_hu[slice_index]
        slice_cavity = cavity[slice_index]
        labels, label_count = ndimage.label(slice_cavity & ((hu > -55) | (hu < -250)))
        is_implausible = (
            (posterior_mm[slice_index] < -MAX_ANTERIOR_OFFSET_MM)
            | (np.abs(lateral_mm[slice_index]) > MAX_LATERAL_OFFSET_MM)
            | (hu > 65)
            | (hu < -250)
        )
        pixel_counts, implausible_counts, near_wall_counts = (
            np.bincount(labels[region], minlength=label_count + 1)
            for region in (
                slice_cavity,
                slice_cavity & is_implausible,
                slice_cavity & ndimage.maximum_filter(~slice_cavity, filter_size),
            )
        )
        is_muscle = (
            (implausible_counts < 0.05 * pixel_counts)
            & (near_wall_counts > 0.6 * pixel_counts)
            & (pixel_counts * PIXEL_MM**2 > 40)
        )
        is_muscle[0] = False
        cavity[slice_index] &= ~np.maximum.accumulate(is_muscle[labels], axis=0)
    return cavity

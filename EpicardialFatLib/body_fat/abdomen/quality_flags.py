"""The quality flags of an abdominal case that are derived from the image."""

import numpy as np

from ...flags import Flag
from .compartments import Compartments

MAX_TRUNCATED_FAT_MM = 70
MAX_TRUNCATED_TISSUE_MM = 100
MAX_TRUNCATED_OUTLINE_FRACTION = 1 / 3
MIN_WALL_DETECTION_FRACTION = 0.72
MIN_SPINE_SCORE = 0.15
PELVIS_BELOW_L3_MM = 125


def compute_quality_flags(
    compartments: Compartments, limits: slice, below_l3_mm: float, is_single_slice: bool
) -> dict[Flag, bool]:
    """Return whether each flag is raised for the slices of `compartments` within `limits`.

    `below_l3_mm` is the distance of the inferior limit below L3. The lumbar level is checked only if `is_single_slice`.
    """
    fat_mm, tissue_mm, outline_fractions = np.transpose(compartments.truncations[limits])
    is_wall_truncated = bool(np.median(tissue_mm) > MAX_TRUNCATED_TISSUE_MM)
    is_outline_missed = is_wall_truncated or bool(np.median(outline_fractions) > MAX_TRUNCATED_OUTLINE_FRACTION)
    return {
        Flag.OUTLINE_MISSED: is_outline_missed,
        Flag.CUT_OFF_WALL: is_wall_truncated,
        Flag.CUT_OFF_SIDE: not is_outline_missed and bool(np.mean(fat_mm > MAX_TRUNCATED_FAT_MM) > 0.1),
        Flag.WALL_UNSURE: bool(
            np.mean(compartments.wall_detection_fractions[limits] <= MIN_WALL_DETECTION_FRACTION) > 0.1
        ),
        Flag.SPINE_UNSURE: bool(np.median(compartments.spine_scores[limits]) < MIN_SPINE_SCORE),
        Flag.PELVIS_INCLUDED: below_l3_mm > PELVIS_BELOW_L3_MM,
        Flag.SLICE_NOT_LUMBAR: is_single_slice and not compartments.is_lumbar[0],
    }

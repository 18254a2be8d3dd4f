"""A check of a single slice's orientation. A slice converted from an array is often rotated or upside down."""

import numpy as np

from ...images.geometry.volume import Grid, Volume
from .spine import find_spine
from .trunk import find_trunk

SPINE_SCORE_MARGIN = 0.1  # How much higher a rotated slice must score than the original.


def compute_rotated_spine_scores(ct: Volume) -> list[float]:
    """Return the spine scores of the single slice `ct` when rotated by 0, 90, 180 and 270 degrees."""
    scores = []
    for quarter_turns in range(4):
        voxels = np.rot90(ct.voxels, quarter_turns, (1, 2))
        spacing_mm = ct.grid.spacing_mm[[0, 2, 1]] if quarter_turns % 2 else ct.grid.spacing_mm
        trunk = find_trunk(Volume(voxels, Grid.create_axial(voxels.shape, spacing_mm)), slice(0, 1), l3_mm=None)
        scores.append(float(find_spine(trunk).scores[0]))
    return scores


def is_rotated(ct: Volume) -> bool:
    """Return whether the spine in the single slice `ct` lies on a side other than the posterior one."""
    original_score, *rotated_scores = compute_rotated_spine_scores(ct)
    return max(rotated_scores) > original_score + SPINE_SCORE_MARGIN

"""The segmenter's uncertainty, expressed as the volume of fat whose classification it affects."""

import numpy as np

from ...fat.window import STANDARD_WINDOW
from ...images.geometry.volume import Array, Volume
from ..prediction.inference import Prediction

MAX_UNCERTAIN_SLICE_COUNT = 5
MIN_SLICE_SEPARATION_MM = 9
UNCERTAIN_LOGIT_LIMIT = 1.5  # This corresponds to probabilities between 18% and 82%.
MAX_UNCERTAIN_FAT_FRACTION = 0.7
CONFIDENT_AGREEMENT_DICE = 0.89


def compute_uncertain_fat_ml(ct: Volume, prediction: Prediction, upper_slice: int | None) -> Array:
    """Return, for each slice of `ct`, the volume of fat whose logit in `prediction` is near zero.

    Slices above the superior limit `upper_slice` get 0.
    """
    uncertain_fat_ml = np.zeros(ct.grid.shape[0])
    for index, (hu, logits) in enumerate(zip(ct.voxels[prediction.box], prediction.logits, strict=True)):
        uncertain_voxel_count = np.count_nonzero(
            STANDARD_WINDOW.contains_hu(hu[np.abs(logits) < UNCERTAIN_LOGIT_LIMIT])
        )
        uncertain_fat_ml[prediction.box[0].start + index] = uncertain_voxel_count * ct.grid.voxel_ml
    if upper_slice is not None:
        uncertain_fat_ml[upper_slice + 1 :] = 0
    return uncertain_fat_ml


def is_prediction_uncertain(prediction: Prediction, uncertain_fat_ml: Array, fat_ml: float) -> bool:
    """Return whether the networks disagree in `prediction`, or `uncertain_fat_ml` is too large a part of `fat_ml`."""
    # The 20 mL offset prevents always flagging a lean heart, whose fat lies entirely at the contour.
    return prediction.agreement_dice < CONFIDENT_AGREEMENT_DICE or bool(
        uncertain_fat_ml.sum() > MAX_UNCERTAIN_FAT_FRACTION * (fat_ml + 20)
    )


def find_uncertain_slices(uncertain_fat_ml: Array, slice_spacing_mm: float) -> list[int]:
    """Return the indices of the slices with the most `uncertain_fat_ml`, in descending order.

    They are at least `MIN_SLICE_SEPARATION_MM` apart, given `slice_spacing_mm`.
    """
    slice_indices: list[int] = []
    for index in np.argsort(-uncertain_fat_ml, kind="stable"):
        if uncertain_fat_ml[index] == 0 or len(slice_indices) == MAX_UNCERTAIN_SLICE_COUNT:
            break
        if all(
            abs(index - selected_index) * slice_spacing_mm >= MIN_SLICE_SEPARATION_MM
            for selected_index in slice_indices
        ):
            slice_indices.append(int(index))
    return slice_indices

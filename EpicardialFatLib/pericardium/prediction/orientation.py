"""Detection of scans whose header gives a wrong orientation, as opposed to scans without a heart."""

from contextlib import suppress

import numpy as np

from ...errors import InputError
from ...images.geometry.acquisition_plane import get_acquisition_axis_order
from ...images.geometry.resampling import subsample_volume
from ...images.geometry.volume import Grid, Volume
from ...images.scan import Scan
from ...networks.model import Model
from ...resources import DEFAULT_MODEL_DIRECTORY
from .inference import LOCATOR_SAMPLING_MM, NoHeartError, Prediction, compute_confident_heart_ml, predict_pericardium

# Thresholds for the Dice coefficient between the two networks. Misoriented scans reached 0.89, and correctly oriented
# scans with a whole heart at least 0.94.
ORIENTATION_CHECK_DICE = 0.9
REORIENTED_MIN_DICE = 0.93
MIN_CONFIDENT_HEART_ML = 300
_LEFT_RIGHT_AXIS = 2


def find_pericardium(scan: Scan, model: Model) -> Prediction:
    """Call `predict_pericardium` with `scan` and `model`, but raise `InputError` if the scan is misoriented.

    A scan is considered misoriented if the networks agree on a heart only after it is reoriented.
    """
    try:
        prediction = predict_pericardium(scan, model)
    except NoHeartError:
        _check_orientation(scan, model)
        raise
    # A custom model may have low agreement on a correctly oriented heart, which is flagged rather than rejected.
    if prediction.agreement_dice < ORIENTATION_CHECK_DICE and model.directory == DEFAULT_MODEL_DIRECTORY:
        _check_orientation(scan, model)
    return prediction


def _check_orientation(scan: Scan, model: Model) -> None:
    """Raise `InputError` if the networks agree on a heart in a reoriented copy of `scan`.

    The networks also find a mirrored heart, which is flagged later, so mirroring is tried only for the two best
    candidates.
    """
    ct = subsample_volume(scan.ct.crop_to_box(scan.body_box), LOCATOR_SAMPLING_MM)
    slice_axis, first_axis, second_axis = get_acquisition_axis_order(scan.ct.grid)
    axis_orders = dict.fromkeys(
        [(0, 1, 2), (slice_axis, first_axis, second_axis), (slice_axis, second_axis, first_axis)]
    )
    reorientations = [
        (axis_order, flipped_axes) for axis_order in axis_orders for flipped_axes in ((), (0,), (1,), (0, 1))
    ][1:]
    confident_ml = {
        reorientation: compute_confident_heart_ml(_reorient_volume(ct, *reorientation), model)
        for reorientation in reorientations
    }
    candidates = [
        reorientation
        for reorientation in sorted(reorientations, key=confident_ml.__getitem__, reverse=True)
        if confident_ml[reorientation] > MIN_CONFIDENT_HEART_ML
    ]
    for axis_order, flipped_axes in candidates[:2]:
        for mirrored_axes in ((), (_LEFT_RIGHT_AXIS,)):
            with suppress(NoHeartError):
                reoriented_scan = Scan(_reorient_volume(ct, axis_order, flipped_axes + mirrored_axes))
                if predict_pericardium(reoriented_scan, model).agreement_dice >= REORIENTED_MIN_DICE:
                    raise InputError(
                        "The scan's orientation is probably wrong: a heart is found after "
                        f"{_describe_reorientation(axis_order, flipped_axes)}. "
                        "Convert it again from DICOM, or correct its header."
                    )


def _reorient_volume(ct: Volume, axis_order: tuple[int, ...], flipped_axes: tuple[int, ...]) -> Volume:
    voxels = np.flip(ct.voxels.transpose(axis_order), flipped_axes)
    return Volume(voxels, Grid.create_axial(voxels.shape, ct.grid.spacing_mm[list(axis_order)]))


def _describe_reorientation(axis_order: tuple[int, ...], flipped_axes: tuple[int, ...]) -> str:
    if axis_order != (0, 1, 2):
        return "its axes are exchanged"
    return " and ".join(
        ("superior and inferior", "anterior and posterior")[axis] + " are swapped" for axis in flipped_axes
    )

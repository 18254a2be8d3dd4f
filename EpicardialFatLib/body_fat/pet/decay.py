"""Decay correction of the injected dose to the reference time of each PET slice."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from pydicom import Dataset

from ...errors import InputError
from .tags import (
    create_missing_tag_error,
    get_event_datetime,
    get_positive_value,
    get_private_text,
    get_required_value,
    parse_datetime,
)

GE_SCAN_TIME_TAG = 0x0009100D
MAX_DOSE_IN_MBQ = 1e4
DOSE_RANGE_BQ = (1e6, 1e10)
MAX_HALF_LIFE_COUNT = 6
_MINUTE = timedelta(minutes=1)
_DAY = timedelta(days=1)


def get_radiopharmaceutical(dataset: Dataset) -> Dataset:
    """Return the first item of the RadiopharmaceuticalInformationSequence of `dataset`."""
    radiopharmaceutical: Dataset = get_required_value(dataset, "RadiopharmaceuticalInformationSequence")[0]
    return radiopharmaceutical


def compute_decayed_doses_bq(slices: Sequence[Dataset]) -> list[float]:
    """Return the injected dose, decayed to the time to which the values of each of `slices` refer."""
    radiopharmaceutical = get_radiopharmaceutical(slices[0])
    correction = get_required_value(slices[0], "DecayCorrection")
    dose_bq = get_positive_value(radiopharmaceutical, "RadionuclideTotalDose")
    dose_bq *= 1e6 if dose_bq < MAX_DOSE_IN_MBQ else 1
    if not DOSE_RANGE_BQ[0] <= dose_bq <= DOSE_RANGE_BQ[1]:
        raise InputError("Cannot compute the SUV: RadionuclideTotalDose is plausible neither in Bq nor in MBq.")
    if correction == "ADMIN":
        return [dose_bq] * len(slices)
    half_life_s = get_positive_value(radiopharmaceutical, "RadionuclideHalfLife")
    if correction == "START":
        reference_times = [_get_scan_start_time(slices, half_life_s)] * len(slices)
    elif correction == "NONE":
        reference_times = [_compute_mean_activity_time(dataset, half_life_s) for dataset in slices]
    else:
        raise create_missing_tag_error("DecayCorrection")
    injection_time = _get_injection_time(radiopharmaceutical, min(reference_times))
    half_life_counts = [(time - injection_time).total_seconds() / half_life_s for time in reference_times]
    if min(half_life_counts) < 0 or max(half_life_counts) > MAX_HALF_LIFE_COUNT:
        raise InputError("Cannot compute the SUV: RadiopharmaceuticalStartTime is inconsistent with the scan time.")
    return [dose_bq / 2**count for count in half_life_counts]


def _get_scan_start_time(slices: Sequence[Dataset], half_life_s: float) -> datetime:
    """Return the start of the scan, in QIBA's order of precedence.

    A SeriesTime after the acquisition is the time of some post-processing, and is ignored.
    """
    first_slice = slices[0]
    acquisition_time = min(get_event_datetime(dataset, "Acquisition") for dataset in slices)
    if (
        first_slice.get("SeriesTime")
        and timedelta(seconds=-1) <= acquisition_time - get_event_datetime(first_slice, "Series") < _DAY / 4
    ):
        return get_event_datetime(first_slice, "Series")
    # GE defines FrameReferenceTime differently.
    if str(first_slice.get("Manufacturer", "")).upper().startswith("GE"):
        text = get_private_text(first_slice, GE_SCAN_TIME_TAG)
        if len(text) >= 12 and -_MINUTE <= acquisition_time - parse_datetime(text, "SeriesTime") < _DAY / 4:
            return parse_datetime(text, "SeriesTime")
        raise InputError("Cannot compute the SUV: SeriesTime and GE's scan time (0009,100D) are both implausible.")
    start_times = [
        _compute_mean_activity_time(dataset, half_life_s)
        - timedelta(milliseconds=get_positive_value(dataset, "FrameReferenceTime"))
        for dataset in slices
    ]
    if max(start_times) - min(start_times) > _MINUTE:
        raise InputError("Cannot compute the SUV: SeriesTime and FrameReferenceTime contradict AcquisitionTime.")
    return min(start_times)


def _compute_mean_activity_time(dataset: Dataset, half_life_s: float) -> datetime:
    """Return the time at which the activity equaled its mean over the frame."""
    decay_constant = math.log(2) / half_life_s
    decay_exponent = decay_constant * get_positive_value(dataset, "ActualFrameDuration") / 1000
    return get_event_datetime(dataset, "Acquisition") + timedelta(
        seconds=math.log(-decay_exponent / math.expm1(-decay_exponent)) / decay_constant
    )


def _get_injection_time(radiopharmaceutical: Dataset, scan_time: datetime) -> datetime:
    if text := radiopharmaceutical.get("RadiopharmaceuticalStartDateTime"):
        return parse_datetime(str(text), "RadiopharmaceuticalStartDateTime")
    keyword = "RadiopharmaceuticalStartTime"
    injection_time = parse_datetime(f"{scan_time:%Y%m%d}{get_required_value(radiopharmaceutical, keyword)}", keyword)
    # A later time of day means that the injection was before midnight.
    return injection_time if injection_time <= scan_time else injection_time - _DAY

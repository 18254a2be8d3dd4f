"""Separating patients who share a patient ID and a study UID, by their other demographic fields."""

import os

from .headers import SliceHeader
from .overlap import MIN_RUN_SLICE_COUNT, group_by
from .sampling import SliceSampler

_MIN_DIFFERENCE_COUNT = 2  # A single difference may be a name that was corrected between two exports.
_MAX_GROUP_COUNT = 200  # Every pair is compared. More groups imply one directory per file, not per patient.
Series = list[SliceHeader]


def group_by_demographics(all_series: list[Series], sampler: SliceSampler) -> tuple[list[list[Series]], bool]:
    """Group `all_series` by patient, comparing name, birth date, sex and study date with `sampler`.

    Return the series of each patient, and whether CT series that were grouped together differ in one of those fields.
    """
    groups = [
        (series_index, group)
        for series_index, headers in enumerate(all_series)
        for group in group_by(
            headers, lambda header: (os.path.dirname(header.path), header.info.study_date, header.info.sex)
        ).values()
    ]
    groups.sort(key=lambda pair: (pair[1][0].modality != "CT", -len(pair[1])))
    is_ct_volume = [group[0].modality == "CT" and len(group) >= MIN_RUN_SLICE_COUNT for _, group in groups]
    if sum(is_ct_volume) < 2 or len(groups) > _MAX_GROUP_COUNT:
        return [all_series], False
    differences = sampler.count_demographic_differences([group[0] for _, group in groups])
    patients: dict[int, dict[int, Series]] = {}  # By the patient's first group index, then by series index.
    is_ambiguous = False
    for group_index, (series_index, group) in enumerate(groups):
        nearest_index = min(patients, key=differences[group_index].__getitem__, default=group_index)
        if is_ct_volume[group_index] and differences[group_index][nearest_index] >= _MIN_DIFFERENCE_COUNT:
            nearest_index = group_index
        is_ambiguous |= is_ct_volume[group_index] and differences[group_index][nearest_index] > 0
        patients.setdefault(nearest_index, {}).setdefault(series_index, []).extend(group)
    return [
        [series_by_index[series_index] for series_index in sorted(series_by_index)]
        for series_by_index in patients.values()
    ], is_ambiguous

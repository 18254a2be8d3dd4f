"""Building the candidate volumes of a study from its DICOM headers."""

import os
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError
from ...flags import Flag
from ...messages import Message, MessageCode
from ..io.hashing import compute_short_hash
from ..source import Source, format_dicom_case_name
from .demographics import group_by_demographics
from .headers import SliceHeader
from .overlap import POSITION_TOLERANCE_MM, compute_slice_positions_mm, group_by, is_typical_gap
from .patient_clusters import cluster_by_patient, get_series_name
from .pixel_key import compute_pixel_key
from .sampling import SliceSampler
from .series import stack_part
from .series_parts import SeriesPart, split_series

MAX_PHASE_SPREAD_PERCENT = 15
_MIN_SINGLETON_COUNT = 10  # This many single-slice series are one series in which every file has a new UID.


@dataclass(frozen=True)
class SeriesCandidate:
    """A series, or one phase or pass of it."""

    slices: list[SliceHeader]
    source: Source
    error_message: str  # Set if it cannot be measured.

    @property
    def middle_header(self) -> SliceHeader:
        return self.slices[len(self.slices) // 2]


Study = list[SeriesCandidate]


def get_study_label(header: SliceHeader) -> str:
    """Return a label for `header` that is equal for all the files that may belong to one study."""
    info = header.info
    visit_id = info.series_uid or f"{os.path.dirname(header.path)}\\{info.study_date}"
    return info.study_key or f"{info.patient_id}\\{visit_id}"


def clear_per_file_uids(headers: Sequence[SliceHeader]) -> list[SliceHeader]:
    """Return `headers` with the study keys cleared where an anonymizer gave every file its own study UID.

    Such files are recognized by forming one evenly spaced stack.
    """
    file_counts = Counter(header.info.study_key for header in headers)
    singletons = [header for header in headers if file_counts[header.info.study_key] == 1 and header.pixel_spacing_mm]
    singletons = [header for header in singletons if (len(header.position_mm), len(header.orientation)) == (3, 6)]
    stacks = group_by(
        singletons,
        lambda header: (
            header.info.patient_id,
            header.info.study_date,
            get_series_name(header),
            header.pixel_spacing_mm,
            header.orientation,
        ),
    )
    cleared_by_path: dict[str, SliceHeader] = {}
    for stack in (stack for stack in stacks.values() if len(stack) >= _MIN_SINGLETON_COUNT):
        gaps_mm = np.diff(np.sort(compute_slice_positions_mm(stack)))
        is_numbered = len({header.instance_number for header in stack}) == len(stack)
        if is_numbered and np.median(gaps_mm) > POSITION_TOLERANCE_MM and is_typical_gap(gaps_mm).mean() > 0.8:
            series_uid = stack[0].info.series_uid if len({header.info.series_uid for header in stack}) == 1 else ""
            cleared_by_path |= {
                header.path: header._replace(info=replace(header.info, study_key="", series_uid=series_uid))
                for header in stack
            }
    return [cleared_by_path.get(header.path, header) for header in headers]


def build_studies(
    headers: Sequence[SliceHeader], unreadable_counts: Mapping[str, int], sampler: SliceSampler
) -> list[Study]:
    """Build the studies of `headers`, which have one study label. There are several if patients share the UIDs.

    `unreadable_counts` is the number of unreadable files by directory. `sampler` reads the pixels to compare.
    """
    patients, are_demographics_ambiguous = group_by_demographics(_group_by_series(headers), sampler)
    clusters = [cluster for series in patients for cluster in cluster_by_patient(series, sampler)]
    studies = []
    for scans, is_ambiguous in clusters:
        study_key = _compute_study_key(max(scans, key=len), sampler, is_shared=len(clusters) > 1)
        flags = (
            [Flag.MIXED_PATIENTS]
            if is_ambiguous or (are_demographics_ambiguous and len(clusters) == len(patients))
            else []
        )
        candidates = [
            candidate for scan in scans for candidate in _create_candidates(scan, study_key, unreadable_counts, sampler)
        ]
        studies.append([replace(candidate, source=candidate.source.copy_with_flags(flags)) for candidate in candidates])
    return studies


def _group_by_series(headers: Sequence[SliceHeader]) -> list[list[SliceHeader]]:
    slice_counts = Counter(header.info.series_uid for header in headers)
    singleton_uids = {
        header.info.series_uid for header in headers if slice_counts[header.info.series_uid] == 1 and header.position_mm
    }
    ignored_uids = {"", *singleton_uids} if len(singleton_uids) >= _MIN_SINGLETON_COUNT else {""}
    headers = [
        header._replace(info=replace(header.info, series_uid="")) if header.info.series_uid in ignored_uids else header
        for header in headers
    ]
    return list(group_by(headers, _get_series_key).values())


def _get_series_key(header: SliceHeader) -> Hashable:
    return header.info.series_uid or get_series_name(header)


def _compute_study_key(scan: list[SliceHeader], sampler: SliceSampler, *, is_shared: bool) -> str:
    """Return the study key of `scan`, from its pixels if the header is insufficient. Copying or moving preserves it."""
    info = scan[0].info
    if (info.study_key or info.series_uid) and not is_shared:
        return info.study_key or compute_short_hash(get_study_label(scan[0]), length=16)
    middle_header = sorted(scan, key=lambda header: header.position_mm)[len(scan) // 2]
    pixel_hash = sampler.hash_pixels(middle_header) if len(middle_header.shape) == 2 else ""
    return compute_short_hash(
        info.patient_id + info.study_date + (pixel_hash or sampler.get_file_signature(middle_header)), length=16
    )


def _create_candidates(
    scan: list[SliceHeader], study_key: str, unreadable_counts: Mapping[str, int], sampler: SliceSampler
) -> Study:
    is_ct = scan[0].modality == "CT"
    parts = split_series(scan, sampler) if is_ct else [SeriesPart(scan)]
    series_uid = scan[0].info.series_uid or f"2.25.{int(sampler.hash_series_label(scan[0], study_key), 16)}"
    candidates = []
    for part in parts:
        middle_header = part.slices[len(part.slices) // 2]
        pixel_key = (
            compute_pixel_key(part.slices, sampler) if is_ct and "LOCALIZER" not in middle_header.image_type else ""
        )
        info = replace(
            middle_header.info, series_uid=series_uid, study_key=study_key, phase=part.phase, pixel_key=pixel_key
        )
        paths = sorted({header.path for header in (part.slices if part.key.startswith("phase") else scan)})
        source = replace(Source.from_files(format_dicom_case_name(info), paths, info), part_key=part.key)
        error_message = ""
        try:
            if is_ct:
                source = replace(source, corners_mm=stack_part(part).grid.corners_mm)
                _check_phase_coverage(part, parts)
        except InputError as error:
            error_message = str(error)
        candidates.append(
            SeriesCandidate(part.slices, _add_part_warnings(source, part, unreadable_counts), error_message)
        )
    return candidates


def _check_phase_coverage(part: SeriesPart, parts: Sequence[SeriesPart]) -> None:
    if part.key.startswith("phase"):
        lengths_mm = [float(np.ptp(compute_slice_positions_mm(other.slices))) for other in (part, *parts)]
        if lengths_mm[0] < 0.8 * max(lengths_mm):
            raise InputError("This phase covers much less than the series' other phases.")


def _add_part_warnings(source: Source, part: SeriesPart, unreadable_counts: Mapping[str, int]) -> Source:
    if count := sum(
        unreadable_counts.get(directory, 0) for directory in {os.path.dirname(header.path) for header in part.slices}
    ):
        source = source.copy_with_flags([Flag.UNREADABLE_FILES], [Message(MessageCode.UNREADABLE_FILES, (count,))])
    if part.excluded_count:
        source = source.copy_with_flags(notes=[Message(MessageCode.EXCLUDED_IMAGES, (part.excluded_count,))])
    percents = [header.phase_percent for header in part.slices if header.phase_percent is not None]
    if percents and (spread_percent := max(percents) - min(percents)):
        note = Message(MessageCode.PHASE_RANGE, (min(percents), max(percents)))
        source = source.copy_with_flags(
            [Flag.MIXED_PHASES] if spread_percent > MAX_PHASE_SPREAD_PERCENT else [], [note]
        )
    return source

"""Ranking the series of a study, and selecting those to measure."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...flags import Flag
from ...messages import Message, MessageCode
from ..dicom.description import may_differ_in_phase
from ..dicom.headers import SliceHeader
from ..dicom.image_categories import (
    MONOENERGETIC,
    VIRTUAL_NON_CONTRAST,
    get_unsupported_category_message,
    normalize_words,
)
from ..dicom.overlap import compute_slice_positions_mm
from ..dicom.sampling import SampleStatistics, SliceSampler
from ..dicom.study import SeriesCandidate, Study
from ..source import Source
from .phases import compute_distance_from_diastole, select_phases

MIN_SCAN_LENGTH_MM = 90
NOISY_SERIES_HU = 30  # The noise of soft kernels is below this at typical doses.
CONVENTIONAL_KEV = 70  # At this energy, fat has about the same HU as at 120 kVp.
_SHARP_KERNEL_PATTERN = re.compile(
    r"lung|bone|edge|sharp|\b[BHIJQSU][a-z]?[5-9]\d|\bFC[358]\d|^Y?[DEL]$|^Y[ABCF]$", re.IGNORECASE
)
Rank = tuple[float, ...]


def select_best_series(
    study: Study, sampler: SliceSampler, *, body_region: str = "heart", series_uids: Sequence[str] = (), phase: str = ""
) -> list[Source]:
    """Select the volumes of `study` to measure, each with the study's other CT volumes as its alternatives.

    Args:
        study: The candidate volumes.
        sampler: Measures noise and contrast enhancement if several series are eligible.
        body_region: The region for which the best volume is selected: "heart" or "abdomen".
        series_uids: The series to select instead, if `study` contains any of them.
        phase: The requested cardiac phase; see `parse_phase_option`.
    """
    all_statistics = _sample_candidates(study, body_region, sampler)
    min_noise_hu = min((statistics.noise_hu for statistics in all_statistics if statistics.noise_hu), default=0)
    part_counts = Counter(candidate.source.info.series_uid for candidate in study)
    ranked = [
        (
            _rank_requirements(candidate, body_region)
            + _rank_preferences(
                candidate, statistics, min_noise_hu, body_region, part_counts[candidate.source.info.series_uid]
            ),
            replace(candidate, source=replace(candidate.source, summary=_format_summary(candidate, statistics))),
        )
        for candidate, statistics in zip(study, all_statistics, strict=True)
    ]
    # A broken series still outranks scouts, projections and other body regions, so the study fails with its error.
    ranked.sort(key=lambda pair: (pair[0][:4], not pair[1].error_message, pair[0], pair[1].source.name), reverse=True)
    usable_sources = [candidate.source for rank, candidate in ranked if rank[0]]
    selected = []
    for uid in dict.fromkeys(candidate.source.info.series_uid for _, candidate in ranked):
        if uid in series_uids:
            requested_sources = [
                replace(candidate.source, is_requested=True)
                for _, candidate in ranked
                if candidate.source.info.series_uid == uid
            ]
            selected += select_phases(requested_sources, phase)
    if not selected:
        selected = select_phases(
            [candidate.source for rank, candidate in ranked if rank[:4] == ranked[0][0][:4]], phase
        )
        best_rank, best_candidate = max(ranked, key=lambda pair: pair[0])
        if best_rank > ranked[0][0] and not phase:
            note = Message(
                MessageCode.SUBSTITUTED_SERIES, (best_candidate.source.summary, best_candidate.error_message)
            )
            selected = [selected[0].copy_with_flags([Flag.SUBSTITUTE_SERIES], [note])]
        if _is_phase_ambiguous(selected[0], [candidate for rank, candidate in ranked if rank[:4] == ranked[0][0][:4]]):
            selected[0] = selected[0].copy_with_flags([Flag.PHASE_ASSUMED])
    return [replace(source, alternatives=tuple(_get_alternatives(source, usable_sources))) for source in selected]


def _is_phase_ambiguous(source: Source, candidates: Sequence[SeriesCandidate]) -> bool:
    """Return whether a similar series differs from `source` by a percentage that was not parsed as the phase."""
    header = next(
        candidate.middle_header
        for candidate in candidates
        if candidate.source.info.series_uid == source.info.series_uid
    )
    return any(
        may_differ_in_phase(header.description, candidate.middle_header.description)
        for candidate in candidates
        if (candidate.source.info.kernel, candidate.source.info.slice_thickness_mm, candidate.source.info.phase)
        == (source.info.kernel, source.info.slice_thickness_mm, source.info.phase)
    )


def _get_alternatives(source: Source, sources: Sequence[Source]) -> list[Source]:
    return [
        other
        for other in sources
        if (other.info.series_uid, other.part_key) != (source.info.series_uid, source.part_key)
    ]


def _rank_requirements(candidate: SeriesCandidate, body_region: str) -> Rank:
    """Rank `candidate` by whether it is a CT volume, is in Hounsfield units, is long enough and shows `body_region`."""
    header = candidate.middle_header
    if header.modality != "CT" or "LOCALIZER" in header.image_type or len(header.orientation) != 6:
        return False, header.modality == "CT", len(candidate.slices), False
    positioned_slices = [
        slice_header
        for slice_header in candidate.slices
        if len(slice_header.position_mm) == 3 and len(slice_header.orientation) == 6
    ]
    length_mm = float(np.ptp(compute_slice_positions_mm(positioned_slices))) if positioned_slices else 0
    region_score: float = "cardiac" in header.hints or "chest" in header.hints or "elsewhere" not in header.hints
    if body_region == "abdomen":
        region_score = ("abdomen" in header.hints) + length_mm // 150 / 2
    return (
        True,
        not get_unsupported_category_message(header.image_category),
        length_mm >= MIN_SCAN_LENGTH_MM,
        region_score,
    )


def _rank_preferences(
    candidate: SeriesCandidate, statistics: SampleStatistics, min_noise_hu: float, body_region: str, phase_count: int
) -> Rank:
    """Rank `candidate` by the preferences among eligible series.

    In order of priority, they are: axial, conventional (not spectral), thin slices, non-contrast, soft kernel, cardiac,
    original, near 3 mm, and diastolic.
    """
    header = candidate.middle_header
    phase = candidate.source.info.phase
    if len(header.orientation) != 6:
        return ()
    thickness_mm = header.info.slice_thickness_mm or 3
    is_noisy = (statistics.noise_hu or 0) > max(NOISY_SERIES_HU, 1.5 * min_noise_hu)
    if phase:
        diastole_distance = compute_distance_from_diastole(phase, phase_count)
    else:
        diastole_distance = 0 if "diastole" in header.hints else 35 if "systole" in header.hints else 15
    return (
        bool(abs(np.cross(header.orientation[:3], header.orientation[3:])[2]) > 0.8),
        -_compute_spectral_penalty(header),
        thickness_mm <= 5,
        not (_has_contrast_in_header(header) if statistics.has_contrast is None else statistics.has_contrast),
        not _has_contrast_in_header(header),
        not _SHARP_KERNEL_PATTERN.search(header.info.kernel),
        not is_noisy,
        body_region == "heart" and "cardiac" in header.hints,
        "ORIGINAL" in header.image_type,
        diastole_distance <= 15,
        -abs(thickness_mm - 3),
        -diastole_distance,
        not candidate.source.part_key,
    )


def _compute_spectral_penalty(header: SliceHeader) -> float:
    if header.image_category == MONOENERGETIC:
        kev_match = re.search(r"(\d+) KE ?V", normalize_words(header.description))
        return 1 + (abs(int(kev_match[1]) - CONVENTIONAL_KEV) if kev_match else 10)
    return 20 if header.image_category == VIRTUAL_NON_CONTRAST else 0


def _has_contrast_in_header(header: SliceHeader) -> bool:
    return "unenhanced" not in header.hints and (header.has_contrast_agent or "enhanced" in header.hints)


def _sample_candidates(study: Study, body_region: str, sampler: SliceSampler) -> list[SampleStatistics]:
    """Return the pixel statistics of each candidate in `study`.

    Pixels are sampled only if several series are eligible, and only once for all the cardiac phases of a series.
    """
    ranks = [_rank_requirements(candidate, body_region) for candidate in study]
    eligible: dict[tuple[str, str], SeriesCandidate] = {}
    for candidate, rank in zip(study, ranks, strict=True):
        if rank == max(ranks) and rank[0] and rank[1] and not candidate.error_message:
            eligible.setdefault(_get_acquisition_key(candidate), candidate)
    statistics = (
        {key: sampler.compute_statistics(candidate.slices) for key, candidate in eligible.items()}
        if len(eligible) > 1
        else {}
    )
    return [statistics.get(_get_acquisition_key(candidate), SampleStatistics()) for candidate in study]


def _get_acquisition_key(candidate: SeriesCandidate) -> tuple[str, str]:
    return candidate.source.info.series_uid, re.sub(r"phase \d+%", "", candidate.source.part_key)


def _format_summary(candidate: SeriesCandidate, statistics: SampleStatistics) -> str:
    header = candidate.middle_header
    info = candidate.source.info
    if statistics.has_contrast is None:
        contrast = "with contrast" if _has_contrast_in_header(header) else "no contrast stated"
    else:
        contrast = "with contrast" if statistics.has_contrast else "no contrast seen"
    phrases = [
        f"series {info.series_number}".strip(),
        header.description and f'"{header.description}"',
        f"{len(candidate.slices)} slices",
        f"{info.slice_thickness_mm:g} mm" if info.slice_thickness_mm else "",
        info.kernel,
        contrast if header.modality == "CT" else header.modality,
        candidate.source.part_key or (info.phase and f"phase {info.phase}"),
        header.image_category.replace("_", " "),
        "broken" if candidate.error_message and not get_unsupported_category_message(header.image_category) else "",
    ]
    return ", ".join(filter(None, phrases))

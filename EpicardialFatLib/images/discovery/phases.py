"""Selecting among the cardiac phases of a scan.

A phase is named by its percentage of the cardiac cycle, such as "75%", or else by its 1-based number.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...errors import InputError
from ...flags import Flag
from ..source import Source

DIASTOLE_PERCENT = 75
SYSTOLE_PERCENT = 40
PHASE_TOLERANCE_PERCENT = 5


def parse_phase_option(text: str) -> str:
    """Validate the phase option `text`. Return "all", "systole", a number, a percentage, or "" for diastole."""
    text = text.strip().lower()
    if text in ("", "diastole", "systole", "all") or re.fullmatch(r"\d{1,3}%?", text):
        return "" if text == "diastole" else text
    raise InputError("A phase is diastole, systole, all, a percentage such as 75, or the phase's number from 1.")


def get_phase_percent(phase: str) -> float | None:
    """Return the percentage that the name `phase` states, or None if it is a phase number."""
    return float(phase[:-1]) if phase.endswith("%") else None


def estimate_diastolic_phase(phase_count: int) -> str:
    """Return the number of the diastolic phase, assuming `phase_count` phases spaced evenly from 0% of one cycle."""
    return str(min(phase_count, int(phase_count * DIASTOLE_PERCENT / 100) + 1))


def assign_phase_names(labels: Sequence[str]) -> list[str]:
    """Name the phases of a 4D file from its `labels`, which may be percentages, frame numbers, times or empty."""
    matches = [re.fullmatch(r"(\d+(?:\.\d+)?) ?%?", label) for label in labels]
    values = [round(float(match[1])) for match in matches if match]
    are_frame_numbers = values == list(range(min(values, default=0), max(values, default=0) + 1))
    if len(set(values)) == len(labels) and 30 <= max(values) <= 110 and not are_frame_numbers:
        return [f"{value}%" for value in values]
    return [str(number) for number in range(1, len(labels) + 1)]


def compute_distance_from_diastole(phase: str, phase_count: int) -> float:
    """Return the distance from diastole of `phase`, one of `phase_count`, in percent of the cardiac cycle."""
    if (percent := get_phase_percent(phase)) is None:
        return abs(int(phase) - int(estimate_diastolic_phase(phase_count))) * 100 / phase_count
    return min(distance := abs(percent - DIASTOLE_PERCENT), abs(100 - distance))


def select_phases(ranked_sources: Sequence[Source], requested_phase: str) -> list[Source]:
    """Select the volumes to measure from `ranked_sources`, which are those of one study or file, best first.

    `requested_phase` is a result of `parse_phase_option`. If no volume has that phase, the best one is returned with an
    error message.
    """
    best_source = ranked_sources[0]
    phased_sources = [source for source in ranked_sources if source.info.phase]
    if requested_phase == "all":
        phase_groups = (_get_reconstruction_phases(source, phased_sources) for source in phased_sources)
        return next((group for group in phase_groups if len(group) > 1), [best_source])
    if not requested_phase or not phased_sources:
        return [best_source.copy_with_flags([Flag.PHASE_ASSUMED]) if best_source.info.phase.isdigit() else best_source]
    requested_percent = SYSTOLE_PERCENT if requested_phase == "systole" else int(requested_phase.rstrip("%"))
    tolerance_percent = 2 * PHASE_TOLERANCE_PERCENT if requested_phase == "systole" else PHASE_TOLERANCE_PERCENT
    distances = [
        (abs(source_percent - requested_percent), source)
        for source in phased_sources
        if (source_percent := get_phase_percent(source.info.phase)) is not None
    ]
    if distances and (nearest := min(distances, key=lambda pair: pair[0]))[0] <= tolerance_percent:
        return [nearest[1]]
    if numbered_sources := [source for source in phased_sources if source.info.phase == requested_phase]:
        return numbered_sources[:1]
    names = ", ".join(sorted({source.info.phase for source in phased_sources}, key=lambda name: int(name.rstrip("%"))))
    return [replace(best_source, error_message=f"The scan has no phase {requested_phase}, only {names}.")]


def _get_reconstruction_phases(source: Source, phased_sources: Sequence[Source]) -> list[Source]:
    """Return one volume per phase with the kernel and slice thickness of `source`. They may be in several series."""
    sources_by_phase: dict[str, Source] = {}
    for other in phased_sources:
        if (other.info.kernel, other.info.slice_thickness_mm) == (source.info.kernel, source.info.slice_thickness_mm):
            sources_by_phase.setdefault(other.info.phase, other)
    return list(sources_by_phase.values())

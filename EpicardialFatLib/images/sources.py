"""The entry point for finding the scans in the user's input files and directories."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .discovery.phases import select_phases
from .discovery.search import ScanSearch
from .discovery.traversal import CASE_FILE
from .io.hashing import compute_short_hash
from .source import Source, format_dicom_case_name

if TYPE_CHECKING:  # pydicom is imported only where there is DICOM.
    from .dicom.sampling import SliceSampler
    from .dicom.study import Study

__all__ = [
    "CASE_FILE",
    "ScanSearch",
    "Source",
    "compute_short_hash",
    "find_sources",
    "format_dicom_case_name",
    "select_volume_phases",
]


def find_sources(
    inputs: Iterable[Path] | ScanSearch, *, series_uids: Sequence[str] = (), body_region: str = "heart"
) -> list[Source]:
    """Find every volume file in `inputs`, and select one series of each DICOM study.

    Args:
        inputs: Files and directories. Pass a `ScanSearch` to request a cardiac phase or to get the skipped inputs.
        series_uids: The series to select, in the studies that contain them.
        body_region: The region for which the best series of any other study is selected: "heart" or "abdomen".
    """
    search = ScanSearch.from_inputs(inputs)

    def select_series(study: "Study", sampler: "SliceSampler") -> list[Source]:
        from .discovery.series_selection import select_best_series

        return select_best_series(study, sampler, body_region=body_region, series_uids=series_uids, phase=search.phase)

    volumes, series = search.collect_sources(select_series)
    return select_volume_phases(volumes, search.phase) + series


def select_volume_phases(volumes: Iterable[Sequence[Source]], phase: str = "") -> list[Source]:
    """Select the requested `phase` of each file in `volumes`, with the file's other phases as its alternatives."""
    return [
        replace(source, alternatives=tuple(other for other in phases if other.part_key != source.part_key))
        for phases in volumes
        for source in select_phases(phases, phase)
    ]

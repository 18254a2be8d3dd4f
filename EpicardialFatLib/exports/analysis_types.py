"""The title, store and report content of each analysis type."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..body_fat.abdomen.case import AbdomenDelineation
from ..body_fat.abdomen.task import AbdomenStore
from ..body_fat.brown.case import BrownFatDelineation
from ..body_fat.brown.task import BrownFatStore
from ..cases.store import EpicardialStore
from ..errors import InputError
from ..results.record import AnalysisTypeError
from ..results.store import AnyStore
from .reports.content import ReportContent, create_body_fat_content, create_epicardial_content


@dataclass(frozen=True)
class AnalysisType:
    title: str
    store_type: type[AnyStore]
    create_report_content: Callable[[Any, AnyStore], ReportContent]


EPICARDIAL = AnalysisType("Epicardial fat", EpicardialStore, create_epicardial_content)
ANALYSIS_TYPES = (
    EPICARDIAL,
    AnalysisType(
        "Abdominal fat",
        AbdomenStore,
        lambda record, _: create_body_fat_content(record, list(AbdomenDelineation().get_masks())),
    ),
    AnalysisType(
        "Brown fat",
        BrownFatStore,
        lambda record, _: create_body_fat_content(record, list(BrownFatDelineation().get_masks())),
    ),
)


def open_results(results_directory: Path) -> tuple[AnalysisType, AnyStore]:
    """Return the analysis type of the cases in `results_directory`, and its store."""
    for analysis_type in ANALYSIS_TYPES if results_directory.is_dir() else ():
        with suppress(AnalysisTypeError):
            if (store := analysis_type.store_type(results_directory)).read_records():
                return analysis_type, store
    raise InputError("The results directory contains no cases, or cases of several analysis types.")

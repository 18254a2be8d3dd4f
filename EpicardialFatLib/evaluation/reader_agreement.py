"""Agreement between the first reading and a blinded second read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path

from .. import progress
from ..cases.record import Record
from ..cases.segments import FAT
from ..cases.store import EpicardialStore
from ..errors import InputError
from ..exports.reports.html import render_table
from ..exports.reports.methods_text import format_value_counts
from ..images.io.label_file import read_labels
from ..images.sources import Source
from ..results.csv_file import write_csv
from ..results.scan_lookup import locate_scan
from ..results.status import Status
from ..results.store import SEGMENTATION_FILE
from ..review.second_read import SecondRead, get_reading_stores
from .comparison import Comparison, compare_segmentations
from .report import ReportText, write_evaluation

MAX_DISCORDANT_CASE_COUNT = 10  # The number of cases listed for adjudication.
_HEADER = ("case_id", "first_reader", "second_reader", "first_ml", "second_ml", "difference_ml", "dice")


@dataclass(frozen=True)
class ReadingPair:
    """The two accepted readings of one case, and their comparison."""

    first: Record
    second: Record
    comparison: Comparison

    @property
    def difference_ml(self) -> float:
        return (self.second.primary_volume_ml or 0) - (self.first.primary_volume_ml or 0)

    @property
    def symmetric_difference_ml(self) -> float:
        """The volume of fat that only one reader included. Unlike in `difference_ml`, opposite errors do not cancel."""
        overlap = self.comparison.overlap
        return (1 - (overlap.dice or 0)) * (overlap.predicted_ml + overlap.reference_ml) if overlap else 0

    def to_row(self) -> list[str | float | None]:
        first = self.first
        second = self.second
        overlap = self.comparison.overlap
        values = (
            first.primary_volume_ml,
            second.primary_volume_ml,
            self.difference_ml,
            overlap.dice if overlap else None,
        )
        return [first.case_id, first.review.reader, second.review.reader, *values]


@dataclass(frozen=True)
class AgreementSummary:
    """The summary table as text, and the cases to adjudicate."""

    text: str
    # A line of metrics by case ID, in descending order of the symmetric difference.
    discordant_cases: dict[str, str]


def write_agreement(
    results_directory: Path, second_read: SecondRead, output_directory: Path, sources: Sequence[Source] = ()
) -> AgreementSummary:
    """Compare `second_read` with the first readings in `results_directory`.

    The files of `write_evaluation` and `readers.csv` are written to `output_directory`. `sources` are searched for
    scans that have moved, which are the background of the error images.
    """
    store = EpicardialStore(results_directory)
    pairs = []
    comparisons = []
    for case_index, case_id in enumerate(record.case_id for record in second_read.read_sampled_records(store)):
        progress.report_progress("Comparing the readings", case_index / len(second_read.scans))
        try:
            pairs.append(_compare_readings(store, second_read, case_id, sources))
            comparisons.append(pairs[-1].comparison)
        except InputError as error:
            comparisons.append(Comparison(case_id, message=str(error)))
    if not pairs:
        raise InputError("No case of the second read has been accepted by both readers yet.")
    pairs.sort(key=lambda pair: -pair.symmetric_difference_ml)
    discordant_pairs = [pair for pair in pairs[:MAX_DISCORDANT_CASE_COUNT] if pair.symmetric_difference_ml > 0]
    summary = write_evaluation(
        output_directory, comparisons, report_text=_create_report_text(second_read, pairs, discordant_pairs)
    )
    write_csv(output_directory / "readers.csv", _HEADER, (pair.to_row() for pair in pairs), decimal_places=6)
    line_template = "{}: {:.1f} and {:.1f} mL ({:+.1f}), Dice {:.3f}"
    return AgreementSummary(
        summary,
        {pair.first.case_id: line_template.format(pair.first.case_id, *pair.to_row()[3:]) for pair in discordant_pairs},
    )


def _compare_readings(
    store: EpicardialStore, second_read: SecondRead, case_id: str, sources: Sequence[Source]
) -> ReadingPair:
    reading_stores = get_reading_stores(store, second_read, case_id)
    records = []
    for ordinal, reading_store in zip(("first", "second"), reading_stores, strict=True):
        record = reading_store.read_record(case_id)
        if record is None or record.status != Status.ACCEPTED:
            decision = "rejected" if record and record.status == Status.REJECTED else "not accepted"
            raise InputError(f"Excluded, because the {ordinal} reader has {decision} the case.")
        records.append(record)
    first, second = (
        read_labels(reading_store.get_file_path(case_id, SEGMENTATION_FILE), FAT.name)
        for reading_store in reading_stores
    )
    ct = None
    should_render = records[0].measurements != records[1].measurements  # Equal readings need no error image.
    if should_render:
        with suppress(InputError, OSError):  # The background of the error image is optional.
            ct = locate_scan(records[0], store.path, sources).read(store.read_saved_grid(case_id)).ct
    return ReadingPair(
        records[0], records[1], compare_segmentations(case_id, second, first, ct, should_render=should_render)
    )


def _create_report_text(
    second_read: SecondRead, pairs: Sequence[ReadingPair], discordant_pairs: Sequence[ReadingPair]
) -> ReportText:
    unedited_count = sum(not (pair.first.review.corrected or pair.second.review.corrected) for pair in pairs)
    introduction = (
        f"A blinded second read of {len(second_read.scans)} cases "
        f"({second_read.share_pct:g}% of the list, seed {second_read.seed}), "
        f"begun on {second_read.started[:10]}. Both readers accepted {len(pairs)}. "
        f"First reader: {format_value_counts(pair.first.review.reader for pair in pairs)}. "
        f"Second reader: {format_value_counts(pair.second.review.reader for pair in pairs)}. "
        f"Both began from the automatic contour, and in {unedited_count} cases neither changed it."
    )
    rows = [
        [
            pair.first.case_id,
            *(f"{value:.{digits}f}" for value, digits in zip(pair.to_row()[3:], (1, 1, 1, 3), strict=True)),
        ]
        for pair in discordant_pairs
    ]
    header = ("", "First, mL", "Second, mL", "Difference, mL", "Dice")
    details_html = f"<h2>The cases that differ most</h2>{render_table(rows, header)}" if rows else ""
    color_legend = "Green: only the second reader. Blue: only the first. Yellow: both."
    return ReportText(
        "Agreement of two readings",
        "second reader",
        "first reader",
        color_legend,
        f"<p>{escape(introduction)}</p>",
        details_html,
    )

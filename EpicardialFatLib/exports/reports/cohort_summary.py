"""The page `summary.html`: the flow of cases, distributions, readers' corrections and a methods paragraph."""

import csv
from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np

from ...cases.record import Record
from ...images.scan import is_anonymous
from ...results.status import Status
from ...results.store import SKIPPED_FILE
from ..tables.columns import describe_column
from .drawing import GRAY, Drawing, TextStyle
from .html import RESEARCH_USE_NOTICE, render_inline_drawing, render_table, write_page
from .methods_text import create_methods_paragraph, format_value_counts

_DISTRIBUTION_COLUMNS = (
    "eat_volume_ml",
    "eat_index_ml_m2",
    "eat_mean_hu",
    "pericardium_volume_ml",
    "paracardial_volume_ml",
    "age_years",
    "bsa_m2",
)
_STATISTICS_HEADER = ("", "Cases", "Mean \u00b1 SD", "Median (quartiles)", "Range")
_LARGE_CORRECTION_PCT = 5


def write_cohort_summary(
    path: Path, results_directory: Path, records: Sequence[Record], *, accepted_only: bool
) -> None:
    """Write the summary of all `records` in `results_directory` to `path`.

    The statistics cover the cases with reportable measurements; with `accepted_only`, only the accepted ones.
    """
    included_records = [
        record
        for record in records
        if record.has_reportable_measurements and (record.status == Status.ACCEPTED or not accepted_only)
    ]
    rows = [record.to_row() for record in included_records]
    values = {name: [float(row[name] or 0) for row in rows if row[name] is not None] for name in _DISTRIBUTION_COLUMNS}
    statistics_rows = [
        [_format_column_title(name), *_format_statistics(values[name], decimal_places=2 if name == "bsa_m2" else 1)]
        for name in values
        if values[name]
    ]
    histograms = Drawing()
    for index, name in enumerate(name for name in _DISTRIBUTION_COLUMNS[:3] if values[name]):
        _draw_histogram(histograms, 62 * index, _format_column_title(name), values[name])
    sexes = format_value_counts(
        {"F": "female", "M": "male"}.get(record.scan.sex, "unknown") for record in included_records
    )
    content = (
        f"<h2>Flow of cases</h2>{render_table(_create_case_flow_rows(results_directory, records, included_records))}"
    )
    if included_records:
        content += (
            f"<h2>Distributions</h2>{render_table(statistics_rows, _STATISTICS_HEADER)}"
            f"<p>Sex: {escape(sexes)}. {_describe_repeated_patients(included_records)}</p>"
            f"{render_inline_drawing(histograms, width_mm=182, height_mm=40)}"
            f"<h2>Corrections</h2>{_render_corrections(included_records)}"
            f"<h2>Methods</h2><p>{escape(create_methods_paragraph(included_records))}</p>"
        )
    write_page(path, "Epicardial fat: cohort summary", f"{content}<p><small>{RESEARCH_USE_NOTICE}</small></p>")


def _create_case_flow_rows(
    results_directory: Path, all_records: Sequence[Record], included_records: Sequence[Record]
) -> list[tuple[str, int]]:
    status_counts = Counter(record.status for record in all_records)

    def count_reasons(texts: list[str]) -> list[tuple[str, int]]:
        return [(f"\u2003\u2003{text}", count) for text, count in Counter(texts).most_common()]

    skip_reasons = _read_skip_reasons(results_directory)
    return [
        *(
            [("Inputs skipped in the last run", len(skip_reasons)), *count_reasons(skip_reasons)]
            if skip_reasons
            else []
        ),
        ("Cases", len(all_records)),
        ("Failed", status_counts[Status.FAILED]),
        *count_reasons([record.error for record in all_records if record.status == Status.FAILED]),
        ("Rejected by a reader", status_counts[Status.REJECTED]),
        *count_reasons([record.review.reason for record in all_records if record.status == Status.REJECTED]),
        ("Not reviewed, with a flag", status_counts[Status.NEEDS_REVIEW]),
        ("Not reviewed, without a flag", status_counts[Status.AUTOMATIC]),
        ("Accepted", status_counts[Status.ACCEPTED]),
        ("Included below", len(included_records)),
        *count_reasons([f"with the flag {flag}" for record in included_records for flag in record.flags]),
    ]


def _describe_repeated_patients(included_records: Sequence[Record]) -> str:
    patient_ids = [record.scan.patient_id for record in included_records if not is_anonymous(record.scan.patient_id)]
    repeat_count = len(patient_ids) - len(set(patient_ids))
    return f"Each case counts once; {repeat_count} of them repeat a patient's ID." if repeat_count else ""


def _read_skip_reasons(results_directory: Path) -> list[str]:
    if not (path := results_directory / SKIPPED_FILE).exists():
        return []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return [row.get("reason") or "" for row in csv.DictReader(file)]


def _render_corrections(included_records: Sequence[Record]) -> str:
    reviewed_records = [
        record for record in included_records if record.status == Status.ACCEPTED or record.review.corrected
    ]
    corrected_records = [record for record in reviewed_records if record.review.corrected]
    if not reviewed_records:
        return "<p>No reader has accepted or corrected a case.</p>"
    pairs_ml = [(record.automatic.eat_volume_ml, record.primary_volume_ml or 0) for record in corrected_records]
    changes_ml = [corrected_ml - automatic_ml for automatic_ml, corrected_ml in pairs_ml if automatic_ml]
    changes_pct = [
        100 * abs(corrected_ml - automatic_ml) / automatic_ml for automatic_ml, corrected_ml in pairs_ml if automatic_ml
    ]
    large_count = sum(change_pct > _LARGE_CORRECTION_PCT for change_pct in changes_pct)
    text = (
        f"Readers corrected {len(corrected_records)} of the {len(reviewed_records)} cases that they read "
        f"({len(corrected_records) / len(reviewed_records):.0%}), "
        f"{large_count} of them by more than {_LARGE_CORRECTION_PCT}%. "
        f"Readers: {format_value_counts(record.review.reader for record in reviewed_records)}."
    )
    rows = (
        [["Change, mL", *_format_statistics(changes_ml)], ["Absolute change, %", *_format_statistics(changes_pct)]]
        if changes_ml
        else []
    )
    return f"<p>{escape(text)}</p>{render_table(rows, _STATISTICS_HEADER) if rows else ''}"


def _format_column_title(name: str) -> str:
    return f"{describe_column(name).title}, {describe_column(name).unit}"


def _format_statistics(values: Sequence[float], decimal_places: int = 1) -> list[str]:
    percentiles = np.percentile(values, (0, 25, 50, 75, 100))
    minimum, lower_quartile, median, upper_quartile, maximum = (
        f"{percentile:.{decimal_places}f}" for percentile in percentiles
    )
    deviation = f" \u00b1 {np.std(values, ddof=1):.{decimal_places}f}" if len(values) > 1 else ""
    mean = f"{np.mean(values):.{decimal_places}f}{deviation}"
    return [str(len(values)), mean, f"{median} ({lower_quartile} to {upper_quartile})", f"{minimum} to {maximum}"]


def _draw_histogram(drawing: Drawing, x_mm: float, title: str, values: Sequence[float]) -> None:
    counts, edges = np.histogram(values, "sturges")
    width_mm = 56
    baseline_mm = 33
    max_height_mm = 24
    bar_width_mm = width_mm / len(counts)
    drawing.add_text(x_mm, 0, width_mm, title, TextStyle(8.5))
    for index, count in enumerate(counts.tolist()):
        height_mm = max_height_mm * count / counts.max()
        drawing.add_rectangle(
            x_mm + index * bar_width_mm, baseline_mm - height_mm, bar_width_mm - 0.3, height_mm, "#8fa9c9"
        )
        drawing.add_text(
            x_mm + index * bar_width_mm,
            baseline_mm - height_mm - 3.2,
            bar_width_mm,
            str(count),
            TextStyle(6.5, GRAY, alignment="center"),
        )
    drawing.add_line(x_mm, baseline_mm, width_mm, color=GRAY)
    for edge, alignment in ((edges[0], "left"), (edges[-1], "right")):
        drawing.add_text(x_mm, baseline_mm + 0.5, width_mm, f"{edge:.0f}", TextStyle(7.5, GRAY, alignment=alignment))

"""The output files of an evaluation: `metrics.csv`, `summary.csv` and `report.html`."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields
from html import escape
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from ..exports.reports.html import RESEARCH_USE_NOTICE, render_inline_image, write_page
from ..results.csv_file import Cell, write_csv
from .comparison import Comparison
from .overlap import OverlapMetrics
from .statistics import compute_volume_agreement
from .summary import SummaryRow, collect_warnings, compute_summary, get_volumes_ml

MAX_IMAGE_COUNT = 50
_METRIC_TITLES = {
    "dice": "Dice",
    "iou": "IoU",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "hausdorff_mm": "Hausdorff, mm",
    "hausdorff_95_mm": "Hausdorff, 95th percentile, mm",
    "absolute_volume_error_pct": "Absolute volume error, %",
    "pearson_r": "Pearson r of the volumes",
    "icc": "ICC(2,1) of the volumes",
    "icc_low": "ICC, lower end of its 95% interval",
    "icc_high": "ICC, upper end of its 95% interval",
    "bias_ml": "Bias, mL",
    "lower_limit_ml": "Lower limit of agreement, mL",
    "upper_limit_ml": "Upper limit of agreement, mL",
}


@dataclass(frozen=True)
class ReportText:
    """The parts of `report.html` that depend on what is compared."""

    title: str = "Evaluation"
    predicted_name: str = "predicted"
    reference_name: str = "reference"
    color_legend: str = "Green: false positive. Blue: false negative. Yellow: agreed."
    introduction_html: str = ""
    details_html: str = ""


def write_evaluation(
    output_directory: Path,
    comparisons: Sequence[Comparison],
    other_comparisons: Sequence[Comparison] = (),
    prediction_names: tuple[str, str] = ("predicted", "other"),
    report_text: ReportText | None = None,
) -> str:
    """Write the three files, and return the summary table as text.

    Args:
        output_directory: The directory to write to, which is created if necessary.
        comparisons: One comparison per case.
        other_comparisons: The comparisons of a second prediction of the same cases, in the same order.
        prediction_names: The names of the two predictions in the tables.
        report_text: Replaces the default text of the report, and the first prediction's name.
    """
    if report_text:
        prediction_names = report_text.predicted_name, prediction_names[1]
    report_text = report_text or ReportText()
    output_directory.mkdir(parents=True, exist_ok=True)
    metric_names = [field.name for field in fields(OverlapMetrics)]
    header = ["case_id", *metric_names, "message"]
    rows: list[list[Cell]] = [
        [comparison.case_id, *_get_metric_cells(comparison, metric_names)] for comparison in comparisons
    ]
    if other_comparisons:
        header += [f"{prediction_names[1]}_{name}" for name in header[1:]]
        rows = [
            row + _get_metric_cells(other_comparison, metric_names)
            for row, other_comparison in zip(rows, other_comparisons, strict=True)
        ]
    write_csv(output_directory / "metrics.csv", header, rows, decimal_places=6)
    summary = compute_summary(comparisons, other_comparisons)
    column_count = len(SummaryRow._fields) if other_comparisons else 4
    header = [name.replace("other", prediction_names[1]) for name in SummaryRow._fields[:column_count]]
    write_csv(output_directory / "summary.csv", header, (row[:column_count] for row in summary), decimal_places=9)

    table = [["", "Cases", *(name.title() for name in prediction_names), "t-test, p", "Wilcoxon, p"]]
    summary.sort(key=lambda row: list(_METRIC_TITLES).index(row.metric))
    table = [line[: 6 if other_comparisons else 3] for line in table + [_format_summary_row(row) for row in summary]]
    cells = "".join("<tr><th>" + "<td>".join(line) for line in table).replace("+/-", "&plusmn;")
    warnings = "".join(f"<li>{escape(warning)}" for warning in collect_warnings([*comparisons, *other_comparisons]))
    write_page(
        output_directory / "report.html",
        report_text.title,
        f"{report_text.introduction_html}<p>Each case counts once, in 3D; mean &plusmn; SD. {RESEARCH_USE_NOTICE}</p>"
        f"<table class=figures>{cells}</table>"
        f"<ul class=warning>{warnings}</ul>{_render_plots(comparisons, report_text)}"
        f"{report_text.details_html}{_render_error_images(comparisons, report_text)}",
    )
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)


def _get_metric_cells(comparison: Comparison, metric_names: list[str]) -> list[Cell]:
    return [*(getattr(comparison.overlap, name, None) for name in metric_names), comparison.message]


def _format_summary_row(row: SummaryRow) -> list[str]:
    digits = 1 if row.metric.endswith(("_mm", "_ml", "_pct")) else 4 if row.metric == "specificity" else 3

    def format_mean_and_sd(*values: float | None) -> str:
        return " +/- ".join(f"{value:.{digits}f}" for value in values if value is not None)

    p_values = ("" if p_value is None else f"{p_value:.2g}" for p_value in (row.t_test_p, row.wilcoxon_p))
    return [
        _METRIC_TITLES[row.metric],
        str(row.cases),
        format_mean_and_sd(row.value, row.sd),
        format_mean_and_sd(row.other_value, row.other_sd),
        *p_values,
    ]


def _render_plots(comparisons: Sequence[Comparison], report_text: ReportText) -> str:
    """Return the HTML of a scatter plot and a Bland-Altman plot of the volumes, or "" if there are too few cases."""
    predicted_ml, reference_ml = get_volumes_ml(comparisons)
    if (agreement := compute_volume_agreement(predicted_ml, reference_ml)) is None:
        return ""
    predicted_label = report_text.predicted_name.capitalize()
    figure = Figure((9, 4), layout="constrained")
    scatter_axes, difference_axes = figure.subplots(1, 2)
    scatter_axes.axline((reference_ml.mean(),) * 2, slope=1, color="grey", linewidth=1)
    scatter_axes.scatter(reference_ml, predicted_ml)
    scatter_axes.set(
        title="Volumes", xlabel=f"{report_text.reference_name.capitalize()}, mL", ylabel=f"{predicted_label}, mL"
    )
    difference_axes.scatter((predicted_ml + reference_ml) / 2, predicted_ml - reference_ml)
    for difference_ml, style in (
        (agreement.bias_ml, "-"),
        (agreement.lower_limit_ml, "--"),
        (agreement.upper_limit_ml, "--"),
    ):
        difference_axes.axhline(difference_ml, color="grey", linestyle=style, linewidth=1)
    difference_axes.set(
        title="Bland-Altman",
        xlabel="Mean of both, mL",
        ylabel=f"{predicted_label} minus {report_text.reference_name}, mL",
    )
    figure.savefig(content := io.BytesIO(), format="png", dpi=120)
    return render_inline_image(Image.open(content), "Plots of the volumes", "png")


def _render_error_images(comparisons: Sequence[Comparison], report_text: ReportText) -> str:
    entries = [
        (comparison.overlap.dice or 0, comparison.case_id, comparison.error_image)
        for comparison in comparisons
        if comparison.overlap and comparison.error_image
    ]
    figures = (
        f"<figure><figcaption><b>{escape(case_id)}</b> Dice {dice:.3f}</figcaption>"
        f"{render_inline_image(error_image, 'Errors')}</figure>"
        for dice, case_id, error_image in sorted(entries, key=lambda entry: entry[:2])[:MAX_IMAGE_COUNT]
    )
    return (
        f"<h2>The slices that differ most, worst case first (at most {MAX_IMAGE_COUNT})</h2>"
        f"<p>{report_text.color_legend}</p>{''.join(figures)}"
    )

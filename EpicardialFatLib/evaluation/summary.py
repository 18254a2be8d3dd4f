"""Summary statistics over all cases, as the rows of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ..images.geometry.volume import Array
from .comparison import Comparison
from .statistics import compute_volume_agreement, run_paired_tests

PER_CASE_METRICS = (
    "dice",
    "iou",
    "sensitivity",
    "specificity",
    "hausdorff_mm",
    "hausdorff_95_mm",
    "absolute_volume_error_pct",
)


class SummaryRow(NamedTuple):
    """One row of `summary.csv`."""

    metric: str
    cases: int
    value: float | None
    sd: float | None = None
    other_value: float | None = None  # This field and those below are set if a second prediction is compared.
    other_sd: float | None = None
    paired_cases: int | None = None
    mean_difference: float | None = None
    t_test_p: float | None = None
    wilcoxon_p: float | None = None


def get_metric_values(comparisons: Sequence[Comparison], metric_name: str) -> Array:
    """Return `metric_name` for each of `comparisons`, with NaN where a case has no value."""
    values = np.array(
        [getattr(comparison.overlap, metric_name.removeprefix("absolute_"), None) for comparison in comparisons], float
    )
    return np.abs(values) if metric_name.startswith("absolute_") else values


def compute_summary(
    comparisons: Sequence[Comparison], other_comparisons: Sequence[Comparison] = ()
) -> list[SummaryRow]:
    """Return one row per metric of `comparisons`. `other_comparisons` are of the same cases, in the same order."""
    rows = []
    for metric_name in PER_CASE_METRICS:
        values = get_metric_values(comparisons, metric_name)
        other_values = get_metric_values(other_comparisons, metric_name)
        row = SummaryRow(
            metric_name,
            int(np.isfinite(values).sum()),
            *_compute_mean_and_sd(values),
            *_compute_mean_and_sd(other_values),
        )
        if other_comparisons and (is_paired := np.isfinite(values + other_values)).any():
            row = row._replace(
                paired_cases=int(is_paired.sum()),
                **asdict(run_paired_tests(values[is_paired], other_values[is_paired])),
            )
        rows.append(row)
    agreement = compute_volume_agreement(*get_volumes_ml(comparisons))
    other_agreement = compute_volume_agreement(*get_volumes_ml(other_comparisons))
    case_count = len(get_volumes_ml(comparisons)[0])
    for metric_name, value in asdict(agreement).items() if agreement else ():
        rows.append(SummaryRow(metric_name, case_count, value, other_value=getattr(other_agreement, metric_name, None)))
    return rows


def collect_warnings(comparisons: Iterable[Comparison]) -> list[str]:
    """Return each distinct message of `comparisons`, prefixed with the IDs of the cases that have it."""
    case_ids_by_message: dict[str, dict[str, None]] = {}
    for comparison in comparisons:
        case_ids_by_message.setdefault(comparison.message, {})[comparison.case_id] = None
    return [f"{', '.join(case_ids)}: {message}" for message, case_ids in case_ids_by_message.items() if message]


def get_volumes_ml(comparisons: Sequence[Comparison]) -> tuple[Array, Array]:
    """Return the predicted and the reference volumes of those `comparisons` that have metrics."""
    valid_comparisons = [comparison for comparison in comparisons if comparison.overlap]
    return get_metric_values(valid_comparisons, "predicted_ml"), get_metric_values(valid_comparisons, "reference_ml")


def _compute_mean_and_sd(values: Array) -> tuple[float | None, float | None]:
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None, float(values.std(ddof=1)) if len(values) > 1 else None

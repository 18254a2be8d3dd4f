"""Statistics over many cases: agreement of volumes, and paired tests between two models."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from ..images.geometry.volume import Array

MIN_CASE_COUNT = 3


@dataclass(frozen=True)
class VolumeAgreement:
    """The correlation and the Bland-Altman statistics of predicted and reference volumes."""

    pearson_r: float | None
    icc: float | None
    bias_ml: float  # The mean of predicted minus reference. The limits are 1.96 SD to either side.
    lower_limit_ml: float
    upper_limit_ml: float
    icc_low: float | None = None  # The 95% confidence interval of the ICC.
    icc_high: float | None = None


@dataclass(frozen=True)
class PairedTestResult:
    """The mean paired difference and its p-values, which are None if there are too few cases or no variance."""

    mean_difference: float
    t_test_p: float | None
    wilcoxon_p: float | None


def compute_volume_agreement(predicted_ml: Array, reference_ml: Array) -> VolumeAgreement | None:
    """Return the agreement of `predicted_ml` with `reference_ml`, or None below `MIN_CASE_COUNT` cases."""
    if len(predicted_ml) < MIN_CASE_COUNT:
        return None
    differences_ml = predicted_ml - reference_ml
    bias_ml = float(differences_ml.mean())
    half_width_ml = 1.96 * float(differences_ml.std(ddof=1))
    has_variance = np.ptp(predicted_ml) > 0 and np.ptp(reference_ml) > 0
    ratings = np.column_stack([predicted_ml, reference_ml])
    return VolumeAgreement(
        float(stats.pearsonr(predicted_ml, reference_ml).statistic) if has_variance else None,
        compute_icc(ratings) if has_variance else None,
        bias_ml,
        bias_ml - half_width_ml,
        bias_ml + half_width_ml,
        *(compute_icc_interval(ratings) if has_variance else (None, None)),
    )


def compute_icc(ratings: Array) -> float:
    """Return ICC(2,1) of `ratings` (cases, raters): two-way random effects, absolute agreement, single rating."""
    case_count, rater_count = ratings.shape
    case_mean_square, rater_mean_square, error_mean_square = _compute_mean_squares(ratings)
    denominator = (
        case_mean_square
        + (rater_count - 1) * error_mean_square
        + rater_count * (rater_mean_square - error_mean_square) / case_count
    )
    return float((case_mean_square - error_mean_square) / denominator)


def compute_icc_interval(ratings: Array) -> tuple[float | None, float | None]:
    """Return the 95% confidence interval of ICC(2,1) of `ratings` (McGraw and Wong); None for full agreement."""
    case_count, rater_count = ratings.shape
    case_mean_square, rater_mean_square, error_mean_square = _compute_mean_squares(ratings)
    icc = compute_icc(ratings)
    if icc > 1 - 1e-12:
        return None, None
    weight = rater_count * icc / (case_count * (1 - icc))
    rater_term = weight * rater_mean_square
    error_term = (1 + weight * (case_count - 1)) * error_mean_square
    degrees_of_freedom = (
        (rater_term + error_term) ** 2 / (rater_term**2 + error_term**2 / (case_count - 1)) * (rater_count - 1)
    )
    variance_term = (
        rater_count * rater_mean_square + (rater_count * case_count - rater_count - case_count) * error_mean_square
    )
    low, high = (
        float(
            case_count
            * (case_mean_square - f_quantile * error_mean_square)
            / (f_quantile * variance_term + case_count * case_mean_square)
        )
        for f_quantile in stats.f.ppf((0.975, 0.025), case_count - 1, degrees_of_freedom)
    )
    return (low, high) if np.isfinite(low + high) else (None, None)


def _compute_mean_squares(ratings: Array) -> tuple[float, float, float]:
    """Return the mean squares between cases, between raters, and of the error."""
    case_count, rater_count = ratings.shape
    case_means = ratings.mean(axis=1, keepdims=True)
    rater_means = ratings.mean(axis=0)
    error_mean_square = np.square(ratings - case_means - rater_means + ratings.mean()).sum() / (
        (case_count - 1) * (rater_count - 1)
    )
    return rater_count * case_means.var(ddof=1), case_count * rater_means.var(ddof=1), error_mean_square


def run_paired_tests(first: Array, second: Array) -> PairedTestResult:
    """Run the two-sided paired t-test and Wilcoxon signed-rank test of `first` minus `second`."""
    differences = first - second
    if len(differences) < MIN_CASE_COUNT or np.ptp(differences) < 1e-12:
        return PairedTestResult(float(differences.mean()), None, None)
    return PairedTestResult(
        float(differences.mean()),
        float(stats.ttest_rel(first, second).pvalue),
        float(stats.wilcoxon(differences).pvalue),
    )

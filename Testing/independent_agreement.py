"""Inter-reader agreement, computed from the readers' files independently of the library."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk


def check_agreement(first_paths, second_paths, summary_path):
    """Assert that the CSV at `summary_path` holds the agreement of `first_paths` with `second_paths`.

    Returns the expected metrics by name.
    """
    volumes_ml = []
    dice_scores = []
    for paths in zip(first_paths, second_paths, strict=True):
        images = [sitk.ReadImage(path) for path in paths]
        first_mask, second_mask = (sitk.GetArrayFromImage(image)[..., 1] > 0 for image in images)
        volumes_ml.append(np.array([first_mask.sum(), second_mask.sum()]) * np.prod(images[0].GetSpacing()) / 1000)
        dice_scores.append(2 * (first_mask & second_mask).sum() / (first_mask.sum() + second_mask.sum()))
    first_ml, second_ml = np.array(volumes_ml).T
    differences_ml = second_ml - first_ml
    # For two raters, ICC(2,1) follows from the variances and the covariance alone.
    rater_variance = differences_ml.mean() ** 2 - differences_ml.var(ddof=1) / len(first_ml)
    expected = {
        "dice": np.mean(dice_scores),
        "icc": 2 * np.cov(first_ml, second_ml)[0, 1] / (first_ml.var(ddof=1) + second_ml.var(ddof=1) + rater_variance),
        "bias_ml": differences_ml.mean(),
        "lower_limit_ml": differences_ml.mean() - 1.96 * differences_ml.std(ddof=1),
        "upper_limit_ml": differences_ml.mean() + 1.96 * differences_ml.std(ddof=1),
    }
    with open(summary_path, newline="") as file:
        actual = {row["metric"]: row["value"] for row in csv.DictReader(file)}
    assert {name: float(actual[name]) for name in expected} == pytest.approx(expected, abs=1e-4)
    return expected

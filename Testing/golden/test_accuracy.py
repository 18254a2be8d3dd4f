"""The epicardial fat's Dice coefficient and volume, measured through the command line.

The shipped model was trained on the calcium-score scans, so these thresholds guard against regressions. They do not
estimate the accuracy on other scans.
"""

import numpy as np
import pytest
import SimpleITK as sitk
from golden.outputs import read_row, read_segments

from EpicardialFatLib.cli.main import main

CALCIUM_CASE_IDS = ("ca01", "ca04", "ca07", "ca10", "ca13")
EPICARDIAL_LABEL = 1
UNDECIDED_LABEL = 3
UNLABELED = 255
# The phantom's fat lies between two ellipsoids with these semi-axes in mm.
PHANTOM_FAT_VOLUME_ML = 4 / 3 * np.pi * (52 * 50 * 64 - 48.5 * 46.5 * 60) / 1000


def test_the_phantom_volume_matches_the_analytic_volume(demo_directory):
    assert float(read_row(demo_directory)["eat_volume_ml"]) == pytest.approx(PHANTOM_FAT_VOLUME_ML, rel=0.03)


def test_the_fat_matches_the_calcium_labels(tmp_path, data_directory):
    scan_paths = [str(data_directory / f"calcium/ct/{case_id}.nii.gz") for case_id in CALCIUM_CASE_IDS]
    # The labels run to the last slice, so the upper limit is disabled.
    assert main(["measure", *scan_paths, "--upper-limit", "none", "--jobs", "1", "--out", str(tmp_path)]) == 0
    scores = [score_case(tmp_path / case_id, data_directory / "calcium") for case_id in CALCIUM_CASE_IDS]
    dice, strict_dice, volume_error_pct = np.transpose(scores)
    assert dice.mean() > 0.955 and dice.min() > 0.93
    assert strict_dice.mean() > 0.885
    assert np.abs(volume_error_pct).mean() < 2.5 and np.abs(volume_error_pct).max() < 5


def score_case(case_directory, reference_directory):
    """Return the fat's Dice coefficient, its strict Dice coefficient and its volume error in percent.

    The strict coefficient counts the labels' undecided band as background. The other two figures exclude the band.
    """
    file_name = f"{case_directory.name}.nii.gz"
    hu = sitk.GetArrayFromImage(sitk.ReadImage(reference_directory / "ct" / file_name))
    labels = sitk.GetArrayFromImage(sitk.ReadImage(reference_directory / "fat" / file_name))
    is_in_window = (hu >= -190) & (hu <= -30)
    reference_mask = is_in_window & (labels == EPICARDIAL_LABEL)
    fat_mask = read_segments(case_directory)["Epicardial fat"] & (labels != UNLABELED)
    decided_fat_mask = fat_mask & ~(is_in_window & (labels == UNDECIDED_LABEL))
    return (
        compute_dice(decided_fat_mask, reference_mask),
        compute_dice(fat_mask, reference_mask),
        100 * (decided_fat_mask.sum() / reference_mask.sum() - 1),
    )


def compute_dice(first_mask, second_mask):
    return 2 * (first_mask & second_mask).sum() / (first_mask.sum() + second_mask.sum())

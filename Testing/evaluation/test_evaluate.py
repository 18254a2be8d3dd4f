"""Tests of the overlap metrics, the statistics and the `evaluate` command."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, stats
from support import read_table, run_command, write_mask, write_volume

from EpicardialFatLib.evaluation.overlap import measure_overlap
from EpicardialFatLib.evaluation.statistics import compute_icc, compute_volume_agreement, run_paired_tests
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Grid, Volume

GRID = Grid.create_axial((20, 40, 36), (3, 0.8, 1.1))


def create_random_mask(seed, threshold=0.02):
    """Return a smooth random mask for `seed`, which shrinks as `threshold` increases."""
    return ndimage.gaussian_filter(np.random.RandomState(seed).normal(size=GRID.shape), 2.5) > threshold


# The expected values were computed with `monai.metrics` 1.6.2. numpy keeps the stream of `RandomState` fixed.
@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (0, (0.726007, 0.569867, 0.795743, 0.820589, 10.186756, 5.011986)),
        (1, (0.735899, 0.582152, 0.803566, 0.803371, 10.117806, 3.395585)),
        (2, (0.720423, 0.563016, 0.818053, 0.810422, 13.2, 4.8)),
    ],
)
def test_the_metrics_match_monai_and_itk(seed, expected):
    reference = create_random_mask(seed)
    predicted = np.roll(create_random_mask(seed, 0.015), 2, axis=1) | create_random_mask(seed + 9, 0.08)
    metrics = measure_overlap(CroppedMask.from_mask(predicted), CroppedMask.from_mask(reference), GRID, CroppedMask())
    metric_names = ("dice", "iou", "sensitivity", "specificity", "hausdorff_mm", "hausdorff_95_mm")
    assert [getattr(metrics, name) for name in metric_names] == pytest.approx(expected, rel=1e-5)
    itk_filter = sitk.LabelOverlapMeasuresImageFilter()
    itk_filter.Execute(*(to_itk(Volume(mask.astype(np.uint8), GRID)) for mask in (predicted, reference)))
    assert (metrics.dice, metrics.iou) == pytest.approx(
        (itk_filter.GetDiceCoefficient(), itk_filter.GetJaccardCoefficient())
    )


def test_the_statistics_match_published_values():
    shrout_and_fleiss = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_icc(np.array(shrout_and_fleiss)) == pytest.approx(0.29, abs=0.005)
    agreement = compute_volume_agreement(np.array([11.0, 22, 33]), np.array([10.0, 20, 30]))
    assert (agreement.pearson_r, agreement.bias_ml, agreement.upper_limit_ml) == pytest.approx((1, 2, 3.96))
    test_result = run_paired_tests(np.arange(1.0, 6), np.zeros(5))
    assert (test_result.t_test_p, test_result.wilcoxon_p) == pytest.approx((2 * stats.t.sf(3 / 0.5**0.5, 4), 2 / 2**5))


def write_segmentation_sets(directory, case_count=4):
    """Write `case_count` masks to each of the subdirectories reference, good and bad of `directory`."""
    for case_index in range(case_count):
        for name, threshold in (("reference", 0.02), ("good", 0.021 + case_index / 3000), ("bad", 0.04)):
            write_volume(
                directory / name / f"c{case_index}.nii.gz",
                Volume(create_random_mask(case_index, threshold).astype(np.uint8), GRID),
            )


def test_two_models_are_compared_in_pairs(tmp_path):
    write_segmentation_sets(tmp_path)
    arguments = [tmp_path / "good", tmp_path / "reference", "--compare", tmp_path / "bad"]
    assert run_command("evaluate", *arguments, "--out", tmp_path / "out") == 0
    rows = read_table(tmp_path / "out/metrics.csv")
    assert all(float(row["other_dice"]) < 0.9 < float(row["dice"]) < 1 for row in rows.values()) and len(rows) == 4
    summary = {row["metric"]: row for row in csv.DictReader((tmp_path / "out/summary.csv").open())}
    assert float(summary["dice"]["t_test_p"]) < 0.05 and float(summary["bias_ml"]["value"]) < 0
    assert (tmp_path / "out/report.html").read_text().count("<img") == 5


def test_masks_match_regardless_of_orientation_cropping_and_label_value(tmp_path):
    mask = np.pad(create_random_mask(0)[4:-4, 4:-4, 4:-4], 4)
    for name in ("flipped", "cropped", "white"):
        write_volume(tmp_path / f"a/{name}.nrrd", Volume(mask.astype(np.uint8), GRID))
    write_volume(tmp_path / "b/flipped.nii", Volume(mask.astype(np.float32), GRID), "SAR")
    write_volume(
        tmp_path / "b/cropped.mha", Volume(mask.astype(np.uint8), GRID).crop_to_box(CroppedMask.from_mask(mask).box)
    )
    write_volume(tmp_path / "b/white.nii.gz", Volume(mask * np.uint8(255), GRID))
    assert run_command("evaluate", tmp_path / "a", tmp_path / "b", "--out", tmp_path) == 0
    assert {(row["dice"], row["hausdorff_mm"]) for row in read_table(tmp_path / "metrics.csv").values()} == {("1", "0")}


def test_cases_that_cannot_be_compared_have_an_error_and_no_metrics(tmp_path, capsys):
    write_segmentation_sets(tmp_path)
    (tmp_path / "good/c0.nii.gz").unlink()
    write_volume(tmp_path / "good/c1.nii.gz", Volume(create_random_mask(1) * np.uint8(7) + create_random_mask(2), GRID))
    write_volume(
        tmp_path / "good/c2.nii.gz",
        Volume(create_random_mask(2).view(np.uint8), GRID.crop_to_box(np.s_[90:110, 0:40, 0:36])),
    )
    assert run_command("evaluate", tmp_path / "good", tmp_path / "reference", "--out", tmp_path) == 1
    rows = read_table(tmp_path / "metrics.csv")
    for name, cause in (("c0", "no predicted"), ("c1", "3 labels"), ("c2", "do not overlap")):
        assert rows[name]["dice"] == "" and cause in rows[name]["message"]
    assert run_command("evaluate", tmp_path / "good", tmp_path, "--out", tmp_path) == 2
    assert "no case ID in common" in capsys.readouterr().err


def test_a_failed_case_in_a_results_directory_scores_zero(tmp_path, phantom, phantom_case):
    for name in ("fine", "failed"):
        write_volume(tmp_path / f"scans/{name}.nrrd", phantom.scan.ct)
        labels = phantom_case.segmentation.fat.to_array(phantom.scan.ct.grid.box).astype(np.uint8)
        labels[30] = 255
        labels[31] = 3
        labels[32][labels[32] == 0] = 2
        write_volume(tmp_path / f"truth/{name}.nrrd", Volume(labels, phantom.scan.ct.grid))
    write_mask(tmp_path / "masks/fine.nrrd", phantom.scan, phantom.pericardium)
    assert (
        run_command("measure", tmp_path / "scans", "--pericardium", tmp_path / "masks", "--out", tmp_path / "out") == 1
    )
    assert run_command("evaluate", tmp_path / "out", tmp_path / "truth", "--ignore", 3, "--out", tmp_path) == 0
    assert {name: row["dice"] for name, row in read_table(tmp_path / "metrics.csv").items()} == {
        "failed": "0",
        "fine": "1",
    }

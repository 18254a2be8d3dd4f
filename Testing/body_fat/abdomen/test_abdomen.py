"""Tests of abdominal fat segmentation and of the `abdomen` command, on phantoms."""

import csv
import itertools
from dataclasses import replace

import numpy as np
import pytest
from body_phantoms import create_abdomen_phantom
from support import PATIENT_NAME, create_uid, read_scan, read_table, run_command, write_dicom, write_volume

from EpicardialFatLib.body_fat.abdomen import graph_cut
from EpicardialFatLib.body_fat.abdomen.bowel import find_bowel_contents
from EpicardialFatLib.body_fat.abdomen.compartments import find_compartments
from EpicardialFatLib.body_fat.abdomen.outliers import compute_local_outlier_probabilities
from EpicardialFatLib.body_fat.abdomen.segments import VISCERAL
from EpicardialFatLib.body_fat.abdomen.task import AbdomenStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask


def compute_dice(region, expected):
    """Return the Dice coefficient of the cropped mask `region` and the array `expected`."""
    predicted = region.to_array(tuple(slice(0, size) for size in expected.shape))
    return 2 * (predicted & expected).sum() / (predicted.sum() + expected.sum())


@pytest.fixture(scope="module")
def abdomen():
    return create_abdomen_phantom(subcutaneous_mm=20, pixel_mm=1.5, slice_count=8)


@pytest.mark.parametrize(
    ("subcutaneous_mm", "pixel_mm", "noise_hu"), [(6, 1, 15), (10, 0.8, 25), (25, 1.5, 12), (48, 1, 15)]
)
def test_fat_is_segmented_despite_wall_gaps_arms_table_and_bowel(subcutaneous_mm, pixel_mm, noise_hu):
    ct, subcutaneous, visceral = create_abdomen_phantom(
        subcutaneous_mm=subcutaneous_mm, pixel_mm=pixel_mm, noise_hu=noise_hu, slice_count=6, seed=1
    )
    compartments = find_compartments(ct, ct.grid.box[0], STANDARD_WINDOW)
    assert (
        compute_dice(compartments.subcutaneous, subcutaneous) >= 0.97
        and compute_dice(compartments.visceral, visceral) >= 0.95
    )


def test_fatty_contents_under_gas_in_a_loop_of_bowel_are_not_fat():
    rows, columns = np.indices((60, 60)) - 30
    radii = np.hypot(rows, columns)
    hu = np.select([(radii < 12) & (rows < -6), radii < 12, radii < 14], [-900.0, -90, 40], -100)
    contents = find_bowel_contents(hu, 1.5)
    assert contents[radii < 12].all() and not contents[radii > 16].any()


def test_the_graph_cut_minimizes_the_energy_over_all_labelings():
    rng = np.random.default_rng(0)
    probability = rng.uniform(0.1, 0.9, (2, 5))
    features = rng.uniform(0, 2, (2, 5, 2))

    def compute_energy(on_wall):
        energy = -np.log(np.where(on_wall, 1 - probability, probability)).sum()
        for labels_a, labels_b, features_a, features_b in (
            (on_wall, np.roll(on_wall, 1, 1), features, np.roll(features, 1, 1)),
            (on_wall[0], on_wall[1], features[0], features[1]),
        ):
            energy += (
                (labels_a != labels_b) * graph_cut.NEIGHBOR_WEIGHT / (1 + np.abs(features_a - features_b).sum(axis=-1))
            ).sum()
        return energy

    min_energy = min(
        compute_energy(np.reshape(labels, (2, 5))) for labels in itertools.product([False, True], repeat=10)
    )
    assert compute_energy(graph_cut.classify_wall_candidates(probability, features)) == pytest.approx(
        min_energy, abs=0.03
    )


def test_an_outlier_has_the_highest_outlier_probability():
    features = np.arange(16) + np.random.default_rng(0).normal(size=(180, 16))
    features[7] = features[7, ::-1]
    probabilities = compute_local_outlier_probabilities(features)
    assert probabilities[7] > 0.95 and np.delete(probabilities, 7).max() < 0.3


def test_the_command_reports_volumes_ratio_and_areas(tmp_path, abdomen):
    ct, subcutaneous, visceral = abdomen
    write_volume(tmp_path / "belly.nii.gz", ct, "RAI")
    assert run_command("abdomen", tmp_path / "belly.nii.gz", "--out", tmp_path / "out") == 0
    row = read_table(tmp_path / "out")["belly"]
    assert (row["flags"], row["vat_area_cm2"]) == ("region_not_found", "")
    expected_ml = [mask.sum() * ct.grid.voxel_ml for mask in (visceral, subcutaneous)]
    assert [float(row[name]) for name in ("vat_volume_ml", "sat_volume_ml")] == pytest.approx(expected_ml, rel=0.04)
    options = ["--limits", 3, 12, "--slice", 6]
    assert run_command("abdomen", tmp_path / "belly.nii.gz", "--out", tmp_path / "out", *options) == 0
    row = read_table(tmp_path / "out")["belly"]
    slice_rows = list(csv.DictReader((tmp_path / "out/slices.csv").open()))
    assert row["status"] == "automatic"
    assert float(row["vat_area_cm2"]) == pytest.approx(visceral[2].sum() * 0.0225, rel=0.04)
    total_area_cm2 = sum(float(slice_row["vat_area_cm2"]) for slice_row in slice_rows)
    assert total_area_cm2 * 0.3 == pytest.approx(float(row["vat_volume_ml"]), rel=1e-4)
    assert len(slice_rows) == 4
    assert float(row["vat_sat_ratio"]) == pytest.approx(expected_ml[0] / expected_ml[1], rel=0.05)


def test_corrections_are_saved_and_survive_a_rerun(tmp_path, abdomen):
    write_volume(tmp_path / "belly.nrrd", abdomen[0])
    arguments = ["abdomen", tmp_path / "belly.nrrd", "--out", tmp_path / "out", "--limits", 3, 12]
    assert run_command(*arguments) == 0
    store = AbdomenStore(tmp_path / "out")
    scan = read_scan(tmp_path / "belly.nrrd")
    case = store.load_case("belly", scan)
    visceral, subcutaneous, *other_masks = case.get_segments().values()
    stroke = CroppedMask.from_mask(
        subcutaneous.to_array(scan.ct.grid.box) & STANDARD_WINDOW.contains_hu(scan.ct.voxels)
    ).select_slices(2, 2)
    painted_case = case.apply_edit(case.apply_paint(visceral | stroke, subcutaneous, *other_masks))
    moved_ml = painted_case.record.primary_volume_ml - case.record.primary_volume_ml
    assert moved_ml == pytest.approx(stroke.count_voxels() * scan.ct.grid.voxel_ml)
    assert not painted_case.delineation.subcutaneous.select_slices(2, 2)
    assert case.apply_paint(visceral | CroppedMask(), subcutaneous, *other_masks) is None
    intermuscular, muscle, thoracic = other_masks
    # Fat voxels lie outside the HU range of muscle, so painting them as muscle changes nothing.
    assert case.apply_paint(visceral, subcutaneous - stroke, intermuscular, muscle | stroke, thoracic) is None
    widened_case = painted_case.apply_edit(replace(painted_case.delineation, upper_slice=6, area_slice=5))
    with pytest.raises(InputError, match="below the inferior limit"):
        widened_case.apply_edit(replace(widened_case.delineation, lower_slice=7))
    assert store.save_case(widened_case) and run_command(*arguments, "--hu", -150, -50) == 0
    reloaded_case = store.load_case("belly", scan)
    assert (
        reloaded_case.measure_delineation(reloaded_case.delineation).record.measurements
        == widened_case.record.measurements
    )
    assert widened_case.record.measurements.vat_mean_hu == pytest.approx(
        widened_case.compute_mean_hu(widened_case.get_segments()[VISCERAL])
    )


def test_the_abdominal_series_is_selected_and_another_analysis_cannot_overwrite_it(tmp_path, abdomen, phantom, capsys):
    study_uid = create_uid()
    write_dicom(tmp_path / "scans/a", phantom.scan.ct, StudyInstanceUID=study_uid, SeriesDescription="Thorax")
    ct = create_abdomen_phantom(subcutaneous_mm=20, pixel_mm=3, slice_count=34)[0]
    write_dicom(tmp_path / "scans/b", ct, StudyInstanceUID=study_uid, SeriesDescription="Abdomen", SeriesNumber=7)
    assert run_command("abdomen", tmp_path / "scans", "--whole-scan", "--out", tmp_path / "out") == 0
    table = (tmp_path / "out/results.csv").read_text()
    assert [row["series_number"] for row in read_table(tmp_path / "out").values()] == ["7"]
    assert run_command("measure", tmp_path / "scans", "--out", tmp_path / "out") == 2
    output = capsys.readouterr()
    assert "results of abdomen" in output.err and (tmp_path / "out/results.csv").read_text() == table
    assert PATIENT_NAME.split("^")[0] not in table + output.out

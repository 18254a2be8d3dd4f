"""Tests of the abdominal compartments on a phantom with a spine: single slices, truncation, noise and stored cases."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from body_phantoms import create_lumbar_phantom
from support import read_scan, read_table, run_command, write_dicom, write_volume

import EpicardialFatLib as ef
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.body_fat.abdomen.task import AbdomenStore, AbdomenTask
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.results.scan_lookup import locate_scan

SEGMENTS_BY_AREA_COLUMN = {
    "vat_area_cm2": "Visceral fat",
    "sat_area_cm2": "Subcutaneous fat",
    "muscle_area_cm2": "Skeletal muscle",
}


def measure_whole_scan(ct, **options):
    """Measure the abdomen in all of `ct` with `options`, and return the result and its masks as arrays by name."""
    result = ef.measure_abdomen(to_itk(ct), whole_scan=True, **options)
    return result, {name: sitk.GetArrayFromImage(mask) == 1 for name, mask in result.masks.items()}


def compute_dice(predicted, expected):
    """Return the Dice coefficient of the arrays `predicted` and `expected`."""
    return 2 * (predicted & expected).sum() / (predicted.sum() + expected.sum())


@pytest.mark.parametrize(("pixel_mm", "organ_hu"), [(1, 50), (1.5, 110), (3, 50)])
def test_every_compartment_is_segmented_and_no_organ_is_labeled_as_muscle(pixel_mm, organ_hu):
    ct, expected_masks = create_lumbar_phantom(pixel_mm=pixel_mm, organ_hu=organ_hu)
    result, masks = measure_whole_scan(ct)
    assert not result.flags and sum(mask.astype(int) for mask in masks.values()).max() == 1
    assert min(compute_dice(masks[name], expected_masks[name]) for name in SEGMENTS_BY_AREA_COLUMN.values()) > 0.93
    assert compute_dice(masks["Intermuscular fat"], expected_masks["Intermuscular fat"]) > 0.6
    assert (masks["Skeletal muscle"] & expected_masks["Organs"]).sum() < 0.06 * expected_masks["Organs"].sum()
    intermuscular = expected_masks["Intermuscular fat"]
    assert (masks["Visceral fat"] & intermuscular).sum() < 0.2 * intermuscular.sum()
    row = result.row()
    assert row["internal_fat_volume_ml"] == pytest.approx(row["vat_volume_ml"] + row["imat_volume_ml"])


@pytest.mark.parametrize("input_name", ["l3.nii.gz", "dicom"])
def test_a_single_slice_has_areas_and_no_volumes(tmp_path, input_name):
    ct, expected_masks = create_lumbar_phantom(slice_count=1)
    (write_dicom if input_name == "dicom" else write_volume)(tmp_path / input_name, ct)
    assert (
        run_command("abdomen", tmp_path / input_name, "--height", 200, "--weight", 80, "--out", tmp_path / "out") == 0
    )
    (row,) = read_table(tmp_path / "out").values()
    assert [row[name] for name in ("status", "area_slice_source", "vat_volume_ml")] == ["automatic", "only slice", ""]
    assert [float(row[name]) for name in SEGMENTS_BY_AREA_COLUMN] == pytest.approx(
        [expected_masks[name].sum() / 100 for name in SEGMENTS_BY_AREA_COLUMN.values()], rel=0.05
    )
    assert float(row["muscle_index_cm2_m2"]) == pytest.approx(float(row["muscle_area_cm2"]) / 4, rel=1e-3)
    assert float(row["muscle_mean_hu"]) == pytest.approx(45, abs=4)
    formats = ["csv", "report", "pdf", "xlsx", *(["dicom"] if input_name == "dicom" else [])]
    assert run_command("export", tmp_path / "out", "--out", tmp_path / "exported", "--format", *formats) == 0


def test_the_area_slice_is_visible_and_editable_outside_the_limits():
    case = AbdomenTask(whole_scan=True).measure_case("a", None, Scan(create_lumbar_phantom()[0]), BodySize())
    case = case.apply_edit(replace(case.delineation, lower_slice=3, area_slice=1))
    visceral, *other_masks = case.get_visible_segments().values()
    assert visceral.select_slices(1, 1) and not visceral.select_slices(2, 2)
    erased = case.apply_paint(visceral - visceral.select_slices(1, 1), *other_masks)
    measurements = case.apply_edit(erased).record.measurements
    assert (measurements.vat_area_cm2, measurements.vat_volume_ml) == (0, case.record.primary_volume_ml)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_single_slice_with_the_wrong_orientation_is_rejected(tmp_path, quarter_turns):
    ct = create_lumbar_phantom(slice_count=1)[0]
    voxels = np.rot90(ct.voxels, quarter_turns, (1, 2))
    write_volume(tmp_path / "a.nrrd", Volume(voxels, Grid.create_axial(voxels.shape, ct.grid.spacing_mm)))
    assert run_command("abdomen", tmp_path / "a.nrrd", "--out", tmp_path / "out") == 1
    assert "orientation" in read_table(tmp_path / "out")["a"]["message"]


@pytest.mark.parametrize("is_round", [False, True])
def test_a_spine_field_of_view_has_no_subcutaneous_measurements(is_round):
    ct = create_lumbar_phantom()[0].crop_to_box(np.s_[0:6, 90:260, 105:275])
    if is_round:
        ct = Volume(np.where(np.hypot(*np.indices((170, 170)) - 84.5) < 85, ct.voxels, np.int16(-3024)), ct.grid)
    result, masks = measure_whole_scan(ct, area_slice_mm=6)
    assert {"outline_missed", "cut_off_wall"} <= set(result.flags) and "Subcutaneous fat" not in masks
    empty_columns = "sat_volume_ml", "sat_area_cm2", "sat_mean_hu", "vat_sat_ratio", "muscle_area_cm2"
    assert [result.row()[name] for name in empty_columns] == [None] * len(empty_columns)


def test_noise_is_removed_before_fat_and_muscle_are_counted():
    clean_row, noisy_row = (
        measure_whole_scan(create_lumbar_phantom(slice_count=3, noise_hu=noise_hu)[0])[0].row() for noise_hu in (10, 55)
    )
    assert (
        clean_row["noise_treatment"] == "none"
        and "denoised" in noisy_row["noise_treatment"]
        and noisy_row["noise_hu"] > 45
    )
    for name in ("vat_volume_ml", "sat_volume_ml", "muscle_volume_ml"):
        assert noisy_row[name] == pytest.approx(clean_row[name], rel=0.05)


def test_a_case_with_the_outer_wall_definition_keeps_its_measurements_and_reports_the_definition(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "cases/format_2", tmp_path / "copy")
    store = AbdomenStore(tmp_path / "copy/abdomen")
    case = store.open_case("belly", locate_scan(store.read_record("belly"), store.path))
    row = case.measure_delineation(case.delineation).record.to_row()
    assert (row["vat_definition"], row["muscle_volume_ml"], len(case.get_segments())) == ("within outer wall", None, 2)
    assert row["vat_volume_ml"] == row["internal_fat_volume_ml"] == pytest.approx(325.755)
    assert "earlier definition" in row["message"] and row["noise_hu"] is not None


def test_the_fat_around_a_real_heart_is_not_visceral_and_a_chest_slice_is_not_l3(data_directory):
    ct = read_scan(data_directory / "abdomen/acrin-flt-001.nii.gz").ct
    _, masks = measure_whole_scan(ct.crop_to_box(np.s_[70:99, 0:223, 0:308]))
    assert masks["Thoracic fat"][-2:].sum() > 10 * masks["Visceral fat"][-2:].sum()
    assert masks["Visceral fat"][:10].sum() > 100 * masks["Thoracic fat"][:10].sum()
    flags = [measure_whole_scan(ct.crop_to_box(np.s_[index : index + 1, 0:223, 0:308]))[0].flags for index in (50, 90)]
    assert not flags[0] and "slice_not_lumbar" in flags[1]

"""Tests of brown fat detection on real PET/CT with simulated depots, and of its numerical components."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from body_phantoms import write_pet_ct_with_depots
from scipy import stats
from support import read_scan, read_table, run_command, write_dicom, write_volume

from EpicardialFatLib.body_fat.brown import histogram_distance
from EpicardialFatLib.body_fat.brown.case import BROWN_FAT
from EpicardialFatLib.body_fat.brown.random_walk import compute_random_walk_probability
from EpicardialFatLib.body_fat.brown.task import BrownFatStore
from EpicardialFatLib.body_fat.pet.pairing import find_pet_source
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.review.reading_list import open_reading_list


@pytest.fixture(scope="module")
def pet_ct_pair(tmp_path_factory, data_directory, pet_directory):
    directory = tmp_path_factory.mktemp("pair")
    depot_mask = write_pet_ct_with_depots(directory, data_directory, pet_directory)
    return SimpleNamespace(directory=directory, depot_mask=depot_mask, scan=read_scan(directory / "ct.nii.gz"))


def test_tumour_and_myocardium_are_not_brown_fat(tmp_path, data_directory, pet_directory):
    inputs = data_directory / "chest/ct/acrin-nsclc-042.nii.gz", pet_directory / "acrin-nsclc-042"
    assert run_command("brown-fat", *inputs, "--out", tmp_path) == 0
    row = read_table(tmp_path)["acrin-nsclc-042"]
    assert "other_patient" not in row["flags"]
    assert (row["bat_volume_ml"], row["depots"], row["suv_max"]) == ("0", "0", "")
    assert max(float(depot["suv_max"]) for depot in csv.DictReader((tmp_path / "depots.csv").open())) > 20


@pytest.mark.parametrize(("rule", "min_dice"), [("co-segmentation", 0.85), ("barcist", 0.7)])
def test_simulated_depots_are_found_and_can_be_rejected(tmp_path, pet_ct_pair, rule, min_dice):
    assert run_command("brown-fat", pet_ct_pair.directory, "--rule", rule, "--out", tmp_path) == 0
    case = BrownFatStore(tmp_path).load_case("ct", pet_ct_pair.scan)
    predicted = case.get_segments()[BROWN_FAT].to_array(pet_ct_pair.scan.ct.grid.box)
    expected = pet_ct_pair.depot_mask
    assert 2 * (predicted & expected).sum() / (predicted.sum() + expected.sum()) >= min_dice
    measurements = case.record.measurements
    assert measurements.bat_volume_ml == pytest.approx(predicted.sum() * pet_ct_pair.scan.ct.grid.voxel_ml)
    assert measurements.activity_suv_ml == pytest.approx(measurements.suv_mean * measurements.bat_volume_ml)
    assert measurements.suv_max == pytest.approx(7.5 * (0.73 if rule == "barcist" else 1), rel=0.2)
    depot = next(depot for depot in case.depots if depot.is_included)
    edited_case = case.apply_edit(case.toggle_depot(depot))
    assert edited_case.record.measurements.depots == measurements.depots - 1 and len(edited_case.depots) == len(
        case.depots
    )


def test_a_dicom_study_is_paired_by_its_frame_of_reference(tmp_path, pet_ct_pair):
    pet = find_pet_source(pet_ct_pair.directory / "pet")
    header = pet.read_headers()[0]
    ct = pet_ct_pair.scan.ct.crop_to_box(np.s_[100:135, 60:230, 0:314])
    study_tags = {"StudyInstanceUID": header.study_uid, "PatientID": header.info.patient_id}
    write_dicom(tmp_path / "other", ct, **study_tags, SeriesNumber=5)
    assert [source.pet for source in BrownFatStore.find_scans([tmp_path, pet.directory])] == [None]
    write_dicom(tmp_path / "own", ct, **study_tags, FrameOfReferenceUID=header.frame_of_reference_uid, SeriesNumber=6)
    open_reading_list(BrownFatStore, tmp_path / "results", [tmp_path, pet.directory])
    (entry,) = open_reading_list(BrownFatStore, tmp_path / "results").entries.values()
    assert (entry.source.info.series_number, entry.source.pet.info) == ("6", pet.info)


def test_a_mismatched_ct_a_missing_pet_and_another_nuclide_are_rejected(tmp_path, pet_ct_pair, pet_directory):
    gallium_series = pet_directory / "suv-dro-oncoray/DRO/DRO_5_0/PT"
    assert (
        run_command("brown-fat", pet_ct_pair.directory / "ct.nii.gz", gallium_series, "--out", tmp_path / "gallium")
        == 1
    )
    assert "not fluorine-18" in read_table(tmp_path / "gallium")["ct"]["message"]
    ct = pet_ct_pair.scan.ct
    write_volume(
        tmp_path / "ct.nrrd", Volume(ct.voxels, Grid(ct.grid.shape, ct.grid.steps_mm, ct.grid.origin_mm + 130))
    )
    assert run_command("brown-fat", tmp_path / "ct.nrrd", pet_ct_pair.directory / "pet", "--out", tmp_path / "out") == 1
    assert "not a pair" in read_table(tmp_path / "out")["ct"]["message"]
    assert run_command("brown-fat", tmp_path / "ct.nrrd", "--out", tmp_path / "out") == 1
    assert "needs a CT and a PET" in read_table(tmp_path / "out")["ct"]["message"]


def test_an_aligned_ct_of_another_patient_is_flagged(tmp_path, pet_ct_pair, data_directory):
    matching_ct = pet_ct_pair.scan.ct
    other_ct = read_scan(data_directory / "chest/ct/lidc-0003.nii.gz").ct
    centers_mm = [ct.grid.to_lps(np.argwhere(ct.voxels[60:90] > -400).mean(axis=0)) for ct in (matching_ct, other_ct)]
    grid = Grid(other_ct.grid.shape, other_ct.grid.steps_mm, other_ct.grid.origin_mm + centers_mm[0] - centers_mm[1])
    write_volume(tmp_path / "ct.nrrd", Volume(other_ct.voxels, grid))
    assert run_command("brown-fat", tmp_path / "ct.nrrd", pet_ct_pair.directory / "pet", "--out", tmp_path / "out") == 0
    assert "other_patient" in read_table(tmp_path / "out")["ct"]["flags"]


def test_the_histogram_distance_matches_scipy():
    fat_distribution = stats.norm(histogram_distance.FAT_MEAN_HU, histogram_distance.FAT_SD_HU)
    assert histogram_distance.compute_distance_from_fat(fat_distribution.rvs(20_000, random_state=0)) < 0.03
    dense_hu = stats.norm(200, 10).rvs(500, random_state=0)
    assert histogram_distance.compute_distance_from_fat(dense_hu) == pytest.approx(
        np.sqrt(1 + stats.cramervonmises(dense_hu, fat_distribution.cdf).statistic / 500), rel=1e-3
    )


def test_the_random_walk_probability_is_linear_in_homogeneous_tissue():
    shape = (8, 41, 41)
    foreground, unlabeled = np.zeros((2, *shape), bool)
    foreground[0] = True
    unlabeled[1:-1, 1:-1, 1:-1] = True
    probability = compute_random_walk_probability(np.ones(shape), np.zeros(shape), foreground, unlabeled)
    assert probability[:, 20, 20] == pytest.approx(np.linspace(1, 0, 8), abs=0.01)

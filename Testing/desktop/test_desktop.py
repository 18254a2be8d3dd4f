"""End-to-end scenarios in desktop Slicer. A scenario passes only if it logs no warning or error."""

import json
import shutil

import numpy as np
import pytest
from body_phantoms import write_pet_ct_with_depots
from desktop.launcher import MISSING_PROGRAMS, SKIP_REASON, launch_scenario
from scipy import ndimage
from support import read_scan, read_table, run_command, write_dicom

from EpicardialFatLib.images.geometry.volume import Grid, Volume

pytestmark = pytest.mark.skipif(bool(MISSING_PROGRAMS), reason=SKIP_REASON)


def test_single_case_from_segmentation_to_export(tmp_path, data_directory):
    launch_scenario("single_case", tmp_path, data_directory)
    assert run_command("measure", data_directory / "calcium/ct/ca05.nii.gz", "--out", tmp_path / "command") == 0
    assert read_table(tmp_path / "automatic.csv") == read_table(tmp_path / "command")
    row = read_table(tmp_path / "corrected.csv")["ca05"]
    assert float(row["eat_volume_ml"]) == pytest.approx(float((tmp_path / "displayed.txt").read_text()), abs=0.051)
    assert (row["status"], row["corrected"], row["bsa_m2"], row["hu_low"]) == ("accepted", "yes", "2", "-180")


def test_ventricles_thickness_and_level_set(tmp_path, data_directory):
    launch_scenario("ventricles", tmp_path, data_directory)
    assert read_table(tmp_path / "unconfirmed.csv")["ca12"]["eat_ventricular_ml"] == ""
    plane_arguments = ["--planes", tmp_path / "av.mrk.json", tmp_path / "iv.mrk.json"]
    assert (
        run_command(
            "measure", data_directory / "calcium/ct/ca12.nii.gz", *plane_arguments, "--out", tmp_path / "command"
        )
        == 0
    )
    panel_row, command_row = (read_table(tmp_path / name)["ca12"] for name in ("planes.csv", "command"))
    for column in ("eat_left_ventricular_ml", "eat_right_ventricular_ml", "eat_thickness_mean_mm"):
        assert float(panel_row[column]) == pytest.approx(float(command_row[column]), abs=0.01)


def test_paracardial_fat_is_shown_and_painted(tmp_path, data_directory):
    launch_scenario("paracardial", tmp_path, data_directory)


def test_body_fat_module_measures_abdomen_and_brown_fat(tmp_path, data_directory, pet_directory):
    shutil.copytree(data_directory / "abdomen", tmp_path / "abdomen", copy_function=shutil.copyfile)
    (tmp_path / "abdomen").chmod(0o755)
    write_pet_ct_with_depots(tmp_path / "pet-ct", data_directory, pet_directory)
    launch_scenario("body_fat", tmp_path, data_directory)
    row = read_table(tmp_path / "abdomen.csv")["acrin-flt-001"]
    assert (row["status"], row["corrected"], row["area_slice_source"]) == ("accepted", "yes", "chosen")
    assert read_table(tmp_path / "abdomen.csv") == read_table(tmp_path / "abdomen/Abdominal fat results")
    assert read_table(tmp_path / "pet-ct/Brown fat results")["ct"]["depots"] == "2"


def test_slicer_integration_with_segments_dicom_and_reload(tmp_path, data_directory):
    ct = read_scan(data_directory / "chest/ct/lidc-0002.nii.gz").ct.crop_to_box(np.s_[15:95, 10:190, 30:230])
    shear = np.eye(3)
    shear[1, 0] = 0.3  # Rows per slice, which gives a gantry tilt of 9 degrees.
    tilted_voxels = ndimage.affine_transform(ct.voxels, shear, offset=(0, -12, 0), order=0, cval=-1000)
    volumes = {
        "straight": ct,
        "tilted": Volume(tilted_voxels, Grid(ct.grid.shape, ct.grid.steps_mm @ shear, ct.grid.origin_mm)),
    }
    for name, volume in volumes.items():
        write_dicom(
            tmp_path / "dicom" / name, volume, PatientID=name, PatientName=name, PatientSize=1.8, PatientWeight=80
        )
    write_dicom(tmp_path / "dicom/gap", ct, PatientID="with-a-gap", PatientName="with-a-gap")[30].unlink()
    launch_scenario("slicer_integration", tmp_path, data_directory)


def test_reading_list_is_reviewed_by_keyboard_and_resumes_after_crash(tmp_path, data_directory):
    (tmp_path / "scans").mkdir()
    for path in [*data_directory.glob("calcium/ct/ca0[1-8].nii.gz"), *data_directory.glob("chest/ct/lidc-*.nii.gz")]:
        shutil.copyfile(path, tmp_path / "scans" / path.name)
    launch_scenario("reading_list", tmp_path, data_directory)
    displayed = json.loads((tmp_path / "displayed.json").read_text())
    table = read_table(tmp_path / "scans/EpicardialFat results")
    assert [row["status"] for row in table.values()].count("accepted") == 10
    assert table.pop("ca06")["reject_reason"]
    assert table[displayed["last_case_id"]]["corrected"] == "yes"
    for case_id, row in table.items():
        assert float(row["eat_volume_ml"]) == pytest.approx(displayed["volumes_ml"][case_id], abs=0.051)
    launch_scenario("resume", tmp_path, data_directory)

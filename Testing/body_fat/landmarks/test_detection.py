"""Tests of landmark detection on patients other than the exemplars'. The expected slices are model-labelled."""

import numpy as np
import pytest
from support import read_scan, read_table, run_command, write_volume

from EpicardialFatLib.body_fat.landmarks.detection import find_landmarks
from EpicardialFatLib.body_fat.landmarks.weights import WEIGHTS_FILE, find_weights
from EpicardialFatLib.errors import InputError


@pytest.fixture(params=["tissue", "cnn"])
def weights_path(request):
    if request.param == "cnn" and not find_weights():
        pytest.skip("timm/resnet18.a1_in1k has not been downloaded")
    return find_weights() if request.param == "cnn" else None


@pytest.mark.parametrize(
    ("scan_name", "region", "expected_slices"),
    [
        ("abdomen/acrin-flt-001", "abdomen", {"liver_dome": 98, "l3": 51, "aortic_bifurcation": 40}),
        ("chest/ct/lidc-0002", "abdomen", {"liver_dome": 35}),
        ("chest/ct/lctsc-s1-101", "neck-thorax", {"lung_apex": 100, "lung_base": 24}),
    ],
)
def test_landmarks_lie_near_the_expected_slices(data_directory, weights_path, scan_name, region, expected_slices):
    scan = read_scan(data_directory / f"{scan_name}.nii.gz")
    landmarks_mm = find_landmarks(scan, region, weights_path)
    expected_mm = {name: scan.ct.grid.get_slice_position_mm(index) for name, index in expected_slices.items()}
    assert {name: landmarks_mm[name] for name in expected_slices} == pytest.approx(expected_mm, abs=22)


def test_a_partial_abdomen_is_flagged_and_a_scan_without_one_does_not_pass(tmp_path, data_directory):
    ct = read_scan(data_directory / "chest/ct/lctsc-s1-101.nii.gz").ct
    write_volume(tmp_path / "part.nrrd", ct.crop_to_box(np.s_[25:70, 0:273, 0:321]))
    write_volume(tmp_path / "none.nrrd", ct.crop_to_box(np.s_[68:130, 0:273, 0:321]))
    run_command("abdomen", tmp_path, "--out", tmp_path / "out")
    table = read_table(tmp_path / "out")
    assert table["part"]["flags"] == "region_partial" and table["none"]["status"] in ("failed", "needs_review")


def test_weights_with_another_checksum_are_rejected(tmp_path):
    (tmp_path / WEIGHTS_FILE).write_bytes(b"something else")
    with pytest.raises(InputError, match="does not contain"):
        find_weights(tmp_path)

"""Finding and reading pericardium masks from other tools."""

import struct

import numpy as np
import pytest
from support import write_mask, write_volume

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.pericardium.prediction.external_mask import find_mask_file, read_pericardium_mask


@pytest.fixture
def grid(phantom):
    return phantom.scan.ct.grid


def create_label_volume(phantom, label):
    grid = phantom.scan.ct.grid
    return Volume(np.where(phantom.pericardium.to_array(grid.box), label, 2).astype(np.uint8), grid)


def test_binary_mask_in_other_orientation_is_read(tmp_path, phantom, grid):
    path = write_mask(tmp_path / "pericardium.nii.gz", phantom.scan, phantom.pericardium, "SRA")
    assert read_pericardium_mask(path, grid).is_equal_to(phantom.pericardium)


def test_slicer_segmentation_is_read(tmp_path, phantom, phantom_case, grid):
    EpicardialStore(tmp_path).save_case(phantom_case)
    assert read_pericardium_mask(tmp_path / "phantom/segmentation.seg.nrrd", grid).is_equal_to(phantom.pericardium)


@pytest.mark.parametrize("name", ["body-regions", "body_regions"])
def test_boa_body_regions_are_read(tmp_path, phantom, grid, name):
    write_volume(tmp_path / f"case/{name}.nii.gz", create_label_volume(phantom, 7))
    assert read_pericardium_mask(find_mask_file(tmp_path, "case"), grid).is_equal_to(phantom.pericardium)


def test_mask_is_matched_by_directory_name_only_if_directory_is_unique_to_scan(tmp_path):
    for name in ("scans/P1/ct", "scans/P2/a", "scans/P2/b", "scans/P3/CT/ct", "scans/P4/CT/ct", "P1", "P2", "CT"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.nii").touch()
    assert find_mask_file(tmp_path, "ct_1", tmp_path / "scans/P1/ct.nii") == tmp_path / "P1.nii"
    for name in ("P2/a.nii", "P3/CT/ct.nii"):
        with pytest.raises(InputError, match="none named"):
            find_mask_file(tmp_path, "ct_1", tmp_path / "scans" / name)


def test_totalsegmentator_label_names_are_read_from_header(tmp_path, phantom, grid):
    path = write_volume(tmp_path / "all.nii", create_label_volume(phantom, 3))
    with pytest.raises(InputError, match="several labels"):
        read_pericardium_mask(path, grid)
    assert read_pericardium_mask(path, grid, 3).is_equal_to(phantom.pericardium)
    table = b'<Label Key="2" Red="1"><![CDATA[thoracic_cavity]]></Label>'
    table += b'<Label Key="3" Red="1"><![CDATA[pericardium]]></Label>'
    content = bytearray(path.read_bytes())
    content[348:352] = b"\1\0\0\0" + struct.pack("<ii", 256, 0) + table.ljust(248)
    content[108:112] = struct.pack("<f", 352 + 256)
    path.write_bytes(content)
    assert read_pericardium_mask(path, grid).is_equal_to(phantom.pericardium)


def test_mask_of_other_scan_is_rejected(tmp_path, phantom, grid):
    translated_grid = Grid(grid.shape, grid.steps_mm, grid.origin_mm + 90)
    path = write_volume(
        tmp_path / "a.nrrd", Volume(phantom.pericardium.to_array(grid.box).astype(np.uint8), translated_grid)
    )
    with pytest.raises(InputError, match="outside the scan"):
        read_pericardium_mask(path, grid)

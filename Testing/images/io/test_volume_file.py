"""Volume files with sheared axes, several phases, detached data or unusual names."""

import os
import struct
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.itk import from_itk, is_same_grid, to_itk
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.io.detached_data import find_data_files
from EpicardialFatLib.images.io.volume_file import read_grid, read_phase_names, read_volume, write_volume
from EpicardialFatLib.pericardium.prediction.external_mask import read_pericardium_mask

GRID = Grid((12, 40, 30), np.diag([2.5, 0.8, 0.8])[::-1], np.array([-90.0, -80, 300]))
CT = Volume(np.random.default_rng(0).integers(-500, 500, GRID.shape, np.int16), GRID)
MASK = np.zeros(GRID.shape, np.uint8)
MASK[2:9, 8:30, 5:20] = CT.voxels[2:9, 8:30, 5:20] > 0
TRANSLATED_GRID = Grid(GRID.shape, GRID.steps_mm, np.add(GRID.origin_mm, (3, -2, 1)))
FLIPPED_GRID = Grid(GRID.shape, GRID.steps_mm * (-1, 1, -1), TRANSLATED_GRID.origin_mm)
CROP_BOX = np.s_[1:10, 4:35, 3:25]


def create_sheared_grid(shear_rows, axis=0):
    """Return `GRID` sheared so that each step along `axis` also moves by `shear_rows` rows."""
    steps_mm = GRID.steps_mm.copy()
    steps_mm[:, axis] += shear_rows * GRID.steps_mm[:, 1]
    return Grid(GRID.shape, steps_mm, GRID.origin_mm)


def write_nifti(path, voxels, sform, qform=None):
    write_volume(path, Volume(voxels, qform or Grid(voxels.shape, GRID.steps_mm, GRID.origin_mm)))
    content = bytearray(path.read_bytes())
    struct.pack_into("<2h", content, 252, bool(qform), 2)
    to_ras = np.column_stack([sform.steps_mm[:, ::-1], sform.origin_mm]) * [[-1], [-1], [1]]
    struct.pack_into("<12f", content, 280, *to_ras.ravel())
    path.write_bytes(content)
    return path


def assert_mask_covers_its_voxels(scan_file, mask_file):
    ct = read_volume(scan_file).to_axial()
    mask = read_pericardium_mask(mask_file, ct.grid, scan_file=scan_file)
    assert np.array_equal(np.sort(ct.voxels[mask.to_array(ct.grid.box)]), np.sort(CT.voxels[MASK > 0]))


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("qform", [None, GRID])
def test_axes_that_are_non_orthogonal_by_rounding_are_accepted(tmp_path, axis, qform):
    volume = read_volume(write_nifti(tmp_path / "a.nii", CT.voxels, create_sheared_grid(1e-3, axis), qform))
    assert np.array_equal(volume.voxels, CT.voxels)
    assert np.allclose(volume.grid.steps_mm, GRID.steps_mm, atol=1e-3)
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ


@pytest.mark.parametrize("shear_rows", [1, -0.5, 0.37])
@pytest.mark.parametrize("variant", ["sform", "both forms", "nrrd"])
def test_tilt_is_corrected_by_whole_pixel_shifts(tmp_path, shear_rows, variant):
    grid = create_sheared_grid(shear_rows)
    for name, voxels in (("ct", CT.voxels), ("mask", MASK)):
        if variant == "nrrd":
            write_volume(tmp_path / f"{name}.nrrd", Volume(voxels, grid))
        else:
            write_nifti(tmp_path / f"{name}.nii", voxels, grid, GRID if variant == "both forms" else None)
    scan_file, mask_file = sorted(tmp_path.iterdir())
    volume = read_volume(scan_file)
    assert np.allclose(volume.grid.steps_mm, GRID.steps_mm, atol=1e-5)
    for slice_index, pixels in enumerate(CT.voxels):
        first_row = volume.grid.to_index(grid.to_lps([slice_index, 0, 0]))[1]
        start_rows = {round(first_row - 0.01), round(first_row + 0.01)} - {-1}
        assert any(
            np.array_equal(volume.voxels[slice_index, start_row : start_row + len(pixels)], pixels)
            for start_row in start_rows
        )
    assert_mask_covers_its_voxels(scan_file, mask_file)


def test_a_stored_case_gets_the_grid_that_it_was_measured_on(tmp_path):
    write_volume(tmp_path / "a.nrrd", Volume(CT.voxels, create_sheared_grid(1)))
    write_nifti(tmp_path / "a.nii", CT.voxels, create_sheared_grid(0.15), GRID)
    for path in tmp_path.iterdir():
        grid = from_itk(sitk.ReadImage(path)).grid
        assert np.array_equal(read_volume(path, grid=grid).voxels, CT.voxels)
        corrected_volume = read_volume(path)
        assert corrected_volume.grid.shape != GRID.shape
        assert np.array_equal(read_volume(path, grid=corrected_volume.grid).voxels, corrected_volume.voxels)


@pytest.mark.parametrize(
    "sform", [TRANSLATED_GRID, FLIPPED_GRID, create_sheared_grid(0.37)], ids=["translated", "flipped", "tilted"]
)
@pytest.mark.parametrize("mask_transform", ["sform", "qform", "both"])
@pytest.mark.parametrize("box", [GRID.box, CROP_BOX], ids=["whole", "cropped"])
def test_scan_and_mask_are_read_alike_where_sform_and_qform_disagree(tmp_path, sform, mask_transform, box):
    scan_file = write_nifti(tmp_path / "ct.nii", CT.voxels, sform, GRID)
    mask_grids = {"sform": [sform], "qform": [GRID, GRID], "both": [sform, GRID]}[mask_transform]
    mask_file = write_nifti(tmp_path / "mask.nii", MASK[box], *(grid.crop_to_box(box) for grid in mask_grids))
    assert_mask_covers_its_voxels(scan_file, mask_file)


def test_a_mask_that_could_belong_to_either_form_is_refused(tmp_path):
    scan_file = write_nifti(tmp_path / "ct.nii", CT.voxels, TRANSLATED_GRID, GRID)
    write_volume(tmp_path / "mask.nii", Volume(MASK, Grid(GRID.shape, GRID.steps_mm * 0.9, GRID.origin_mm)))
    with pytest.raises(InputError, match="sform and qform disagree"):
        read_pericardium_mask(tmp_path / "mask.nii", GRID, scan_file=scan_file)


def test_the_qform_is_used_unless_the_sform_flips_the_volume(tmp_path):
    scaled_grid = Grid(GRID.shape, create_sheared_grid(1).steps_mm * 1.2, GRID.origin_mm)
    for sform, expected in ((TRANSLATED_GRID, GRID), (scaled_grid, GRID), (FLIPPED_GRID, FLIPPED_GRID)):
        assert is_same_grid(read_grid(write_nifti(tmp_path / "a.nii", CT.voxels, sform, GRID)), expected)


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha", ".seq.nrrd"])
def test_each_phase_of_a_4d_file_is_read(tmp_path, extension):
    path = tmp_path / f"a{extension}"
    phases = [CT.voxels + np.int16(phase_index) for phase_index in range(3)]
    if extension == ".seq.nrrd":
        write_volume(path, Volume(np.stack(phases, -1), GRID), {"axis 0 index values": "35 70%25 90"})
        path.write_bytes(path.read_bytes().replace(b"kinds: vector", b"kinds: list"))
    else:
        sitk.WriteImage(sitk.JoinSeries([to_itk(Volume(voxels, GRID)) for voxels in phases]), path)
    assert read_phase_names(path) == (["35", "70%", "90"] if extension == ".seq.nrrd" else ["", "", ""])
    for phase_index, voxels in enumerate(phases):
        volume = read_volume(path, phase_index=phase_index)
        assert np.array_equal(volume.voxels, voxels) and is_same_grid(volume.grid, GRID)
    with pytest.raises(InputError, match="no phase 4"):
        read_volume(path, phase_index=3)


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("name", ["Müller 心", "caf\udce9", "back\\slash", "100%d", "long" * 55])
def test_any_name_is_written_and_read(tmp_path, name, extension):
    if ("\\" in name and sys.platform == "win32") or ("\udce9" in name and sys.platform != "linux"):
        pytest.skip("this system has no such names")
    path = tmp_path / name / f"{name}{extension}"
    path.parent.mkdir()
    write_volume(path, CT)
    assert np.array_equal(read_volume(path).voxels, CT.voxels)
    assert {path, *find_data_files(path)} == set(path.parent.iterdir())


@pytest.mark.parametrize("extension", [".Nii.gz", ".NRRD", ".MHA"])
def test_uppercase_extensions_are_read(tmp_path, extension):
    write_volume(tmp_path / f"a{extension.lower()}", CT)
    path = (tmp_path / f"a{extension.lower()}").rename(tmp_path / f"b{extension}")
    assert np.array_equal(read_volume(path).voxels, CT.voxels)


def test_a_compressed_nifti_is_not_confused_with_an_uncompressed_one_of_the_same_name(tmp_path):
    write_volume(tmp_path / "a.nii", Volume(-CT.voxels, GRID))
    write_volume(tmp_path / "a.nii.gz", CT)
    assert np.array_equal(read_volume(tmp_path / "a.nii.gz").voxels, CT.voxels)


METAIMAGE_HEADER_PREFIX = "NDims = 3\nDimSize = 30 40 12\nElementType = MET_SHORT\nElementDataFile = "
NRRD_HEADER_PREFIX = "NRRD0004\ntype: short\ndimension: 3\nsizes: 30 40 12\nendian: little\nencoding: raw\ndata file: "
SLICE_FILE_NAMES = [f"s{slice_number:02}.bin" for slice_number in range(1, 13)]


@pytest.mark.parametrize("directory_name", ["plain", "Müller" if sys.platform != "linux" else "caf\udce9"])
@pytest.mark.parametrize(
    ("header_name", "header_prefix"),
    [("a.mhd", METAIMAGE_HEADER_PREFIX), ("a.nhdr", NRRD_HEADER_PREFIX)],
    ids=["mhd", "nhdr"],
)
@pytest.mark.parametrize(
    ("data_file_field", "names"),
    [
        ("other name.img", ["other name.img"]),
        ("data/Größe.raw", ["data/Größe.raw"]),
        ("s%02d.bin 1 12 1", SLICE_FILE_NAMES),
        ("\n".join(["LIST", *SLICE_FILE_NAMES]), SLICE_FILE_NAMES),
    ],
    ids=["renamed", "elsewhere", "numbered", "listed"],
)
def test_the_data_files_of_a_detached_header_are_found_and_read(
    tmp_path, directory_name, header_name, header_prefix, data_file_field, names
):
    (tmp_path / directory_name / "data").mkdir(parents=True)
    path = tmp_path / directory_name / header_name
    data_paths = [tmp_path / directory_name / name for name in names]
    path.write_bytes(f"{header_prefix}{data_file_field}\n".encode("cp1252"))
    for data_path, voxels in zip(data_paths, np.split(CT.voxels, len(data_paths)), strict=True):
        data_path.write_bytes(voxels.tobytes())
    assert find_data_files(path) == data_paths
    assert np.array_equal(read_volume(path).voxels, CT.voxels)
    data_paths[-1].unlink()
    with pytest.raises(InputError, match=r"data file .* missing"):
        read_volume(path)


@pytest.mark.parametrize("extension", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("dimension_count", [2, 3])
def test_a_single_slice_is_read(tmp_path, extension, dimension_count):
    path = tmp_path / f"a{extension}"
    slice_volume = CT.crop_to_box(np.s_[4:5, 0:40, 0:30])
    write_volume(path, slice_volume)
    if dimension_count == 2 and extension == ".nii":
        path.write_bytes((content := path.read_bytes())[:40] + b"\2" + content[41:])
    elif dimension_count == 2:
        sitk.WriteImage(to_itk(slice_volume)[:, :, 0], path)
        slice_volume = Volume(
            slice_volume.voxels, Grid((1, 40, 30), GRID.steps_mm / (2.5, 1, 1), GRID.origin_mm * (1, 1, 0))
        )
    volume = read_volume(path)
    assert np.array_equal(volume.voxels, slice_volume.voxels) and is_same_grid(volume.grid, slice_volume.grid)

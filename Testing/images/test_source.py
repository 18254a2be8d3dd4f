"""Reading volume files as scans, and refusing those that are damaged or are not CT."""

import gzip

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_builders import assert_scan_equal
from support import read_scan, write_volume

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.io.volume_file import read_volume
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.threads import map_in_threads


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("orientation", ["LPS", "RAI", "SLA"])
def test_every_format_and_orientation_reads_the_same(tmp_path, coarse_ct, extension, orientation):
    write_volume(tmp_path / "Größe 心臓" / f"a.1{extension}", coarse_ct, orientation)
    (source,) = find_sources([tmp_path])
    assert source.name == "a.1"
    assert_scan_equal(source.read(), coarse_ct)


def test_a_float_4d_file_with_one_phase_is_read(tmp_path, coarse_ct):
    image = to_itk(Volume(coarse_ct.voxels + np.float32(0.2), coarse_ct.grid))
    sitk.WriteImage(sitk.JoinSeries([image]), tmp_path / "one.nrrd")
    assert_scan_equal(read_scan(tmp_path / "one.nrrd"), coarse_ct)


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept_fraction", [0, 0.001, 0.9])
def test_a_truncated_file_is_refused(tmp_path, coarse_ct, extension, kept_fraction):
    path = write_volume(tmp_path / f"a{extension}", coarse_ct)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha"])
def test_a_compressed_file_with_one_wrong_bit_is_refused(tmp_path, coarse_ct, extension):
    sitk.WriteImage(to_itk(coarse_ct), path := tmp_path / f"a{extension}", useCompression=True)
    assert_scan_equal(read_scan(path), coarse_ct)
    content = path.read_bytes()
    for offset in np.linspace(len(content) // 4, len(content) - 20, 12).astype(int):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :])
        with pytest.raises(InputError, match="damaged"):
            read_scan(path)


def test_a_nifti_with_several_gzip_members_is_read_completely(tmp_path, coarse_ct):
    content = write_volume(tmp_path / "a.nii", coarse_ct).read_bytes()
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(content[:9000]) + gzip.compress(content[9000:]))
    assert_scan_equal(read_scan(tmp_path / "b.nii.gz"), coarse_ct)


@pytest.mark.parametrize(
    ("transform_hu", "expected_message"),
    [
        (lambda hu: hu + 1024, "offset"),
        (lambda hu: np.where(hu < -900, -2000, hu + 1024), "offset"),
        (lambda hu: ((hu.clip(-160, 240) + 160) * 0.63).astype(np.uint8), "not in Hounsfield"),
        (lambda hu: hu / np.float32(1000), "not in Hounsfield"),
        (lambda hu: np.where(hu < -900, np.nan, hu), "not numbers"),
        (lambda hu: hu[:, :1], "2D"),
        (lambda hu: np.stack([hu] * 3, -1), "several values"),
    ],
)
def test_an_image_that_is_not_ct_in_hounsfield_units_is_refused(tmp_path, coarse_ct, transform_hu, expected_message):
    sitk.WriteImage(to_itk(Volume(transform_hu(coarse_ct.voxels), coarse_ct.grid)), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=expected_message):
        read_scan(tmp_path / "a.nrrd")


@pytest.mark.parametrize("factor", [0.001, 0.1, 1000])
def test_lengths_not_in_millimeters_are_refused(tmp_path, coarse_ct, factor):
    write_volume(
        tmp_path / "a.nrrd",
        Volume(coarse_ct.voxels, Grid.create_axial(coarse_ct.grid.shape, coarse_ct.grid.spacing_mm * factor)),
    )
    with pytest.raises(InputError, match="not in mm"):
        read_scan(tmp_path / "a.nrrd")


def test_an_oversized_header_is_refused_before_reading_the_voxels(tmp_path):
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    with pytest.raises(InputError, match="limit"):
        read_scan(tmp_path / "a.nrrd")


def test_damaged_nrrd_files_are_refused_on_several_threads_at_once(tmp_path):
    path = tmp_path / "a.nrrd"
    path.write_bytes(b"NRRD0004\ntype: short\ndimension: 3\n")

    def read_damaged_file(_):
        with pytest.raises(InputError, match="damaged"):
            read_volume(path)

    assert len(map_in_threads(read_damaged_file, range(500), thread_count=4)) == 500

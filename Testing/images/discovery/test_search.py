"""Hidden files, rare NIfTI variants and deep directories are found, flagged or refused with their cause."""

import os
import struct
import zipfile

import pytest
from support import write_dicom, write_volume

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.io.file_names import to_long_path
from EpicardialFatLib.images.sources import ScanSearch, find_sources


def test_a_scan_whose_name_starts_with_a_dot_is_found_but_system_files_are_ignored(tmp_path, coarse_ct):
    write_dicom(tmp_path / ".B_20240105", coarse_ct)
    for name in (".003.nrrd", "._003.nrrd", ".git/a.nrrd", ".Trash-1000/a.nrrd", ".staging-1/a.nrrd"):
        write_volume(tmp_path / name, coarse_ct)
    (tmp_path / ".idea").mkdir()
    search = ScanSearch([tmp_path])
    assert [source.location.name for source in find_sources(search)] == [".003.nrrd", ".B_20240105"]
    assert not search.skipped_inputs


def test_a_nifti_with_two_voxel_sizes_is_flagged(tmp_path, coarse_ct):
    path = write_volume(tmp_path / "a.nii", coarse_ct)
    assert not find_sources([path])[0].info.flags
    content = bytearray(path.read_bytes())
    struct.pack_into("<f", content, 88, 4)  # The qform's slice spacing.
    path.write_bytes(content)
    assert find_sources([path])[0].read().info.flags == ("spacing_conflict",)


def test_nifti_2_and_hdr_img_pairs_are_refused_with_their_format(tmp_path, coarse_ct):
    (tmp_path / "a.nii").write_bytes(struct.pack("<i8s", 540, b"n+2\0\r\n\x1a\n").ljust(2000, b"\0"))
    write_volume(tmp_path / "pair.hdr", coarse_ct)
    search = ScanSearch([tmp_path])
    with pytest.raises(InputError, match="NIfTI-2"):
        find_sources(search)[0].read()
    assert [".hdr and .img pair" in skipped.reason for skipped in search.skipped_inputs] == [True]


def test_directories_beyond_the_depth_limit_are_skipped(tmp_path, coarse_ct):
    write_volume(tmp_path / "b.nrrd", coarse_ct)
    directories = [str(to_long_path(tmp_path, reserved_length=3000))]
    try:
        for _ in range(1100):
            os.mkdir(directory := os.path.join(directories[-1], "a"))
            directories.append(directory)
        search = ScanSearch([tmp_path])
        assert [source.name for source in find_sources(search)] == ["b"]
    finally:
        for directory in reversed(directories[1:]):  # `shutil.rmtree` is recursive in Python 3.12.
            os.rmdir(directory)
    (skipped,) = search.skipped_inputs
    assert skipped.may_be_scan
    assert "limit of 100 levels" in skipped.reason


def test_zip_members_beyond_the_depth_limit_are_skipped(tmp_path, coarse_ct):
    content = write_volume(tmp_path / "a.nrrd", coarse_ct).read_bytes()
    with zipfile.ZipFile(tmp_path / "1.zip", "w") as archive:
        for depth in (100, 101, 20_000):
            archive.writestr("xy/" * depth + f"{depth}.nrrd", content)
    search = ScanSearch([tmp_path / "1.zip"])
    assert [source.name for source in find_sources(search)] == ["100"]
    (skipped,) = search.skipped_inputs
    assert "limit of 100 levels" in skipped.reason

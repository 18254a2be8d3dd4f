"""Patients and visits are distinguished, however an anonymizer changed their UIDs."""

import sqlite3
import zlib
from contextlib import closing
from dataclasses import replace

import pytest
from dicom_builders import add_hu_offset, assert_scan_equal, create_series_uids
from support import create_uid, write_dicom

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.sources import ScanSearch, find_sources


def write_to_one_directory(directory, volumes, **fields):
    """Write `volumes` to `directory` with the same `fields` and identical UIDs, including the SOP instance UIDs."""
    fields |= create_series_uids()
    for volume_index, volume in enumerate(volumes):
        paths = write_dicom(
            directory,
            volume,
            modify_dataset=lambda dataset, slice_index: dataset.update({"SOPInstanceUID": f"1.2.{slice_index}"}),
            **fields,
        )
        for path in paths:
            path.rename(directory / f"{volume_index}_{path.name}")


def test_two_patients_with_the_same_uids_in_one_directory_are_separated_or_refused(tmp_path, coarse_ct):
    other_ct = Volume(add_hu_offset(coarse_ct).voxels, replace(coarse_ct.grid, origin_mm=coarse_ct.grid.origin_mm + 12))
    write_to_one_directory(tmp_path / "translated", [coarse_ct, other_ct], PatientID="Anonymous")
    scans = sorted(
        (source.read() for source in find_sources([tmp_path / "translated"])), key=lambda scan: scan.ct.voxels.sum()
    )
    for scan, expected in zip(scans, (coarse_ct, other_ct), strict=True):
        assert_scan_equal(scan, expected)
    write_to_one_directory(tmp_path / "same-grid", [coarse_ct, add_hu_offset(coarse_ct)], PatientID="Anonymous")
    with pytest.raises(InputError, match="several patients"):
        find_sources([tmp_path / "same-grid"])[0].read()


@pytest.mark.parametrize(
    ("fields", "expected_flags"),
    [
        ({"PatientName": "Roe", "PatientBirthDate": "19600101"}, [(), ()]),
        ({"PatientName": "Roe"}, [("mixed_patients",)]),
        ({"PatientBirthDate": ""}, [()]),
    ],
)
def test_two_patients_with_one_id_and_study_uid_are_separated_or_flagged(tmp_path, coarse_ct, fields, expected_flags):
    study_uid = create_uid()
    results_directory = tmp_path / "results"
    write_dicom(tmp_path / "in/a", coarse_ct, StudyInstanceUID=study_uid)
    write_dicom(tmp_path / "in/b", add_hu_offset(coarse_ct), StudyInstanceUID=study_uid, **fields)
    for _ in range(2):
        assert [
            source.info.flags
            for source in find_sources(ScanSearch([tmp_path / "in"], results_directory=results_directory))
        ] == expected_flags
    with closing(sqlite3.connect(results_directory / ".headers.sqlite")) as database:
        assert not any(b"roe" in zlib.decompress(row[1]).lower() for row in database.execute("SELECT * FROM entries"))


def test_anonymous_slabs_that_are_each_numbered_from_1_stay_one_scan(tmp_path, coarse_ct):
    write_dicom(
        tmp_path,
        coarse_ct,
        PatientID="Anonymous",
        modify_dataset=lambda dataset, slice_index: dataset.update({"InstanceNumber": slice_index % 17 + 1}),
    )
    (source,) = find_sources([tmp_path])
    assert_scan_equal(source.read(), coarse_ct)


def test_two_visits_without_uids_in_one_directory_are_separated(tmp_path, coarse_ct):
    for year in (0, 1):
        write_dicom(
            tmp_path,
            add_hu_offset(coarse_ct, year),
            StudyDate=f"202{year}0101",
            **dict.fromkeys(create_series_uids(), ""),
        )
    for year, source in zip((0, 1), find_sources([tmp_path]), strict=True):
        assert_scan_equal(source.read(), add_hu_offset(coarse_ct, year))


def test_a_different_study_uid_in_every_file_gives_one_scan(tmp_path, coarse_ct):
    write_dicom(tmp_path, coarse_ct, modify_dataset=lambda dataset, _: dataset.update(create_series_uids()))
    (source,) = find_sources([tmp_path])
    assert_scan_equal(source.read(), coarse_ct)

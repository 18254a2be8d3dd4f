"""Different scans with the same IDs and UIDs stay separate, and one scan with several UIDs is flagged."""

import shutil
from types import SimpleNamespace

import pydicom
import pytest
from dicom_builders import add_hu_offset, create_series_uids
from support import read_table, write_dicom, write_mask

from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.cli.cohort import run_cohort
from EpicardialFatLib.cli.options.parser import build_parser
from EpicardialFatLib.phantom import create_thorax_phantom


@pytest.fixture
def cohort(tmp_path):
    coarse_phantom = create_thorax_phantom(pixel_mm=3, slice_spacing_mm=5)
    task = EpicardialTask(
        pericardium=write_mask(tmp_path / "mask.nrrd", coarse_phantom.scan, coarse_phantom.pericardium)
    )

    def run_batch(name, *extra_arguments):
        arguments = ["measure", tmp_path / name, "--out", tmp_path / "out", "--jobs", 1, *extra_arguments]
        return run_cohort(build_parser().parse_args(list(map(str, arguments))), task)

    def read_column(name):
        return sorted(row[name] for row in read_table(tmp_path / "out").values())

    return SimpleNamespace(ct=coarse_phantom.scan.ct, run_batch=run_batch, read_column=read_column)


@pytest.mark.parametrize(
    ("patient_id", "is_first_kept", "expected_flags"),
    [("Anonymous", True, ""), ("Anonymous", False, ""), ("7", True, "same_study")],
)
def test_a_second_batch_with_the_same_uids_overwrites_no_case(
    cohort, tmp_path, patient_id, is_first_kept, expected_flags
):
    fields = create_series_uids() | {"PatientID": patient_id}
    write_dicom(tmp_path / "first", cohort.ct, **fields)
    write_dicom(tmp_path / "second", add_hu_offset(cohort.ct), **fields)
    cohort.run_batch("first", "--height", 160)
    if not is_first_kept:
        shutil.rmtree(tmp_path / "first")
    for _ in range(2):
        assert cohort.run_batch("second")
        assert (cohort.read_column("height_cm"), cohort.read_column("flags")) == (["", "160"], ["", expected_flags])


def test_two_fields_of_view_under_one_patient_and_series_are_flagged(cohort, tmp_path):
    fields = create_series_uids() | {"PatientID": "7"}
    write_dicom(tmp_path / "in/a", cohort.ct, **fields)
    write_dicom(tmp_path / "in/b", add_hu_offset(cohort.ct), **fields, PixelSpacing=[3.01, 3.01])
    for _ in range(2):
        cohort.run_batch("in")
        assert cohort.read_column("flags") == ["", "same_study"]


def test_a_complete_copy_supersedes_a_partial_copy_in_either_order(cohort, tmp_path, capsys):
    paths = write_dicom(tmp_path / "whole", cohort.ct)
    (tmp_path / "part").mkdir()
    for path in paths[: len(paths) * 2 // 3]:
        shutil.copy(path, tmp_path / "part")
    volumes_ml = []
    for name in ("part", "whole", "part"):
        cohort.run_batch(name)
        volumes_ml += cohort.read_column("eat_volume_ml")
    assert len(volumes_ml) == 3 and volumes_ml[0] != volumes_ml[1] == volumes_ml[2]
    assert "incomplete copy" in capsys.readouterr().err


def test_a_corrected_patient_id_keeps_one_row_without_the_wrong_patients_height(cohort, tmp_path):
    paths = write_dicom(tmp_path / "in", cohort.ct, PatientID="WRONG7")
    cohort.run_batch("in", "--height", 160)
    for path in paths:
        dataset = pydicom.dcmread(path)
        dataset.PatientID = "RIGHT8"
        dataset.save_as(path)
    assert cohort.run_batch("in")
    assert (cohort.read_column("patient_id"), cohort.read_column("height_cm")) == (["RIGHT8"], [""])


def test_a_duplicate_scan_with_new_uids_is_flagged(cohort, tmp_path):
    for name in ("a", "b"):
        write_dicom(tmp_path / "in" / name, cohort.ct)
    cohort.run_batch("in/a")
    for name in ("in/b", "in/a", "in"):
        cohort.run_batch(name)
        assert cohort.read_column("flags") == ["", "duplicate_scan"]


def test_a_missing_phase_also_fails_on_a_rerun(cohort, tmp_path):
    write_dicom(tmp_path / "in", cohort.ct, SeriesDescription="75%")
    assert cohort.run_batch("in") and not cohort.run_batch("in", "--phase", 60)
    assert cohort.read_column("flags") == ["rerun_failed"]
    assert cohort.run_batch("in") and cohort.read_column("flags") == [""]

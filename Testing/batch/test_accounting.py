"""No patient is lost or counted twice, however the files change between runs."""

import os
import random
import re
import shutil
import sys
from argparse import Namespace

import numpy as np
import pydicom
import pytest
from dicom_builders import add_hu_offset, create_series_uids
from support import create_uid, read_table, write_dicom, write_mask, write_volume

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.cli.cohort import run_cohort
from EpicardialFatLib.cli.options.parser import build_parser
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.dicom import batches
from EpicardialFatLib.phantom import create_thorax_phantom
from EpicardialFatLib.review.reading_list import has_other_phases, open_reading_list


@pytest.fixture(scope="module")
def coarse_phantom():
    return create_thorax_phantom(pixel_mm=3, slice_spacing_mm=5)


@pytest.fixture
def cohort(tmp_path, coarse_phantom):
    """Return an empty cohort. Tests add a different HU offset to each scan, so a row's mean HU identifies it."""
    scans_directory = tmp_path / "scans"
    output_directory = tmp_path / "out"
    ct = coarse_phantom.scan.ct
    mask_path = write_mask(tmp_path / "mask.nrrd", coarse_phantom.scan, coarse_phantom.pericardium)

    def run_batch(*extra_arguments):
        # The task is built directly, because the command line refuses one mask for several cases.
        task = EpicardialTask(pericardium=mask_path)
        arguments = build_parser().parse_args(
            list(map(str, ["measure", scans_directory, "--out", output_directory, "--jobs", 1, *extra_arguments]))
        )
        return run_cohort(arguments, task)

    return Namespace(
        scans_directory=scans_directory,
        output_directory=output_directory,
        ct=ct,
        run_batch=run_batch,
        read_table=lambda: read_table(output_directory),
    )


def accept_case(cohort, case_id):
    store = EpicardialStore(cohort.output_directory)
    store.save_case(store.read_record(case_id).apply_review("accepted", reader="R"))


@pytest.mark.parametrize("seed", range(3))
def test_moved_copied_renamed_and_damaged_scans_keep_one_row_per_patient(cohort, seed):
    rng = random.Random(seed)
    scan_paths = {}
    intact_files = {}
    for patient in range(5):
        volume = add_hu_offset(cohort.ct, 4 * patient)
        directory = cohort.scans_directory / f"P{patient}"
        if patient < 3:
            write_dicom(directory, volume, PatientID=["Anonymous", "Anonymous", "7"][patient])
            scan_paths[patient] = directory
        else:
            scan_paths[patient] = write_volume(directory / "ct.nrrd", volume)

    def create_destination_path(old_path, *, rename):
        directory = cohort.scans_directory / rng.choice(["", "a", "b/c"]) / f"{rng.getrandbits(32):x}"
        directory.mkdir(parents=True)
        return directory / (f"{rng.getrandbits(16):x}{old_path.suffix}" if rename else old_path.name)

    def mutate_scan(patient, action):
        scan_path = scan_paths[patient]
        if patient in intact_files:
            path, content = intact_files.pop(patient)
            path.write_bytes(content)
        elif action in ("move", "rename"):
            scan_paths[patient] = scan_path.rename(create_destination_path(scan_path, rename=action == "rename"))
        elif action == "copy":
            (shutil.copytree if scan_path.is_dir() else shutil.copy)(
                scan_path, create_destination_path(scan_path, rename=rng.random() < 0.5)
            )
        else:
            path = rng.choice(sorted(scan_path.iterdir())) if scan_path.is_dir() else scan_path
            intact_files[patient] = path, path.read_bytes()
            path.write_bytes(path.read_bytes()[: rng.choice([0, 300, -50])])

    cohort.run_batch()
    expected_means_hu = sorted(float(row["eat_mean_hu"]) for row in cohort.read_table().values())
    assert np.diff(expected_means_hu) == pytest.approx(4, abs=1.5)
    for _ in range(5):
        for patient in rng.sample(range(5), 3):
            mutate_scan(patient, rng.choice(["move", "rename", "copy", "damage"]))
        cohort.run_batch()
        actual_means_hu = sorted(
            float(row["eat_mean_hu"]) for row in cohort.read_table().values() if row["eat_mean_hu"]
        )
        assert actual_means_hu == pytest.approx(expected_means_hu, abs=1)
        # If an intact copy has taken over a case, the damaged file has a row of its own.
        assert len(cohort.read_table()) <= 5 + len(intact_files)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a link, and a name that is not UTF-8")
def test_every_possible_scan_is_measured_or_reported_as_skipped(cohort, capsys):
    write_dicom(cohort.scans_directory / "P1", cohort.ct)
    write_dicom(cohort.scans_directory / "P2", cohort.ct, PatientID="2")
    (cohort.scans_directory / "P2/case.json").write_text('{"someone": "else"}')
    for path in write_dicom(cohort.scans_directory / "Müller 1950", cohort.ct):
        path.write_bytes(path.read_bytes()[:200])
    (cohort.scans_directory / "P4.tar.gz").write_bytes(b"archive")
    (cohort.scans_directory / "P5").mkdir()
    (cohort.scans_directory / "P6.nii").symlink_to("nowhere")
    write_volume(cohort.scans_directory / "x.nrrd", cohort.ct).rename(
        cohort.scans_directory / os.fsdecode(b"gro\xdf.nrrd")
    )
    assert not cohort.run_batch()
    stdout, stderr = capsys.readouterr()
    assert "groß" in cohort.read_table() and "7 found: 3 measured" in stdout and "0 failed; 4 skipped" in stdout
    for text in (stderr, (cohort.output_directory / "skipped.csv").read_text("utf-8-sig")):
        assert (
            all(f"Input 1/{redacted_name}" in text for redacted_name in ("#2", "P4.tar.gz", "P5", "P6.nii"))
            and "ller" not in text
        )


def test_a_renamed_file_keeps_its_review_and_its_old_name_is_erased(cohort):
    write_volume(cohort.scans_directory / "Müller.nrrd", cohort.ct)
    write_volume(cohort.scans_directory / "b.nrrd", add_hu_offset(cohort.ct))
    cohort.run_batch()
    accept_case(cohort, "Müller")
    open_reading_list(EpicardialStore, cohort.output_directory).save_bookmark("Müller", "R")
    (cohort.scans_directory / "b.nrrd").rename(cohort.scans_directory / "c.nrrd")
    (cohort.scans_directory / "Müller.nrrd").rename(cohort.scans_directory / "b.nrrd")
    assert cohort.run_batch()
    assert {name: row["status"] for name, row in cohort.read_table().items()} == {"b": "accepted", "c": "automatic"}
    assert not any(
        re.search(rb"(\xbc|fc)ller", path.name.encode() + path.read_bytes())
        for path in cohort.output_directory.rglob("*.*")
        if path.is_file()
    )


def test_duplicate_files_are_flagged(cohort):
    shutil.copy(write_volume(cohort.scans_directory / "a.nrrd", cohort.ct), cohort.scans_directory / "b.nrrd")
    for _ in range(2):
        cohort.run_batch()
        assert [row["flags"] for row in cohort.read_table().values()] == ["", "duplicate_scan"]


@pytest.mark.parametrize(("first_run", "series_number"), [("automatic", "3"), ("accepted", "2"), ("requested", "2")])
def test_a_study_that_gains_a_better_series_keeps_one_row(cohort, first_run, series_number):
    study_uid = create_uid()
    sharp_series_uid = create_uid()
    write_dicom(
        cohort.scans_directory / "sharp",
        cohort.ct,
        StudyInstanceUID=study_uid,
        SeriesInstanceUID=sharp_series_uid,
        ConvolutionKernel="B70f",
    )
    cohort.run_batch(
        "--height", 180, "--weight", 80, *(["--series", sharp_series_uid] if first_run == "requested" else [])
    )
    if first_run == "accepted":
        accept_case(cohort, *cohort.read_table())
    write_dicom(cohort.scans_directory / "soft", cohort.ct, StudyInstanceUID=study_uid, SeriesNumber=3)
    assert cohort.run_batch()
    (row,) = cohort.read_table().values()
    assert (row["series_number"], row["bsa_m2"], row["flags"]) == (series_number, "2", "")


def test_a_failed_rerun_keeps_the_earlier_result_until_the_scan_is_restored(cohort):
    path = write_volume(cohort.scans_directory / "a.nrrd", cohort.ct)
    cohort.run_batch("--height", 180, "--weight", 80)
    original_row = cohort.read_table()["a"]
    content = path.read_bytes()
    path.write_bytes(content[:900])
    assert not cohort.run_batch()
    row = cohort.read_table()["a"]
    assert (row["eat_index_ml_m2"], row["flags"]) == (original_row["eat_index_ml_m2"], "rerun_failed")
    path.write_bytes(content)
    assert cohort.run_batch() and cohort.read_table()["a"] == original_row


def test_a_rerun_detects_a_cleared_weight_a_corrected_header_and_different_voxels(cohort, tmp_path):
    paths = write_dicom(cohort.scans_directory / "dicom", cohort.ct, PatientWeight=70)
    table_path = tmp_path / "patients.csv"
    for index in (1, 2):
        header_path = write_volume(cohort.scans_directory / f"P{index}/ct.mhd", add_hu_offset(cohort.ct, 9 * index))
        header_path.write_text(header_path.read_text().replace("ct.raw", "voxels.bin"))
        header_path.with_name("ct.raw").rename(header_path.with_name("voxels.bin"))

    def run_and_read_weights(rows):
        table_path.write_text(f"patient_id,height,weight\n{rows}")
        assert cohort.run_batch("--patients", table_path)
        return sorted(row["weight_kg"] for row in cohort.read_table().values())

    assert run_and_read_weights("P1,180,81\nP2,180,82") == ["70", "81", "82"]
    for path in paths:
        dataset = pydicom.dcmread(path)
        dataset.PatientWeight = 98
        dataset.save_as(path)
    assert run_and_read_weights("P1,180,") == ["", "82", "98"]
    assert len({row["eat_mean_hu"] for row in cohort.read_table().values()}) == 3


def test_anonymous_patients_do_not_share_a_height(cohort):
    for index in (1, 2):
        write_dicom(cohort.scans_directory / str(index), cohort.ct, PatientID="Anonymous")
    with pytest.raises(InputError, match="one patient"):
        cohort.run_batch("--height", 180)


def test_the_phase_option_and_the_reading_list_select_the_measured_phases(cohort):
    series_uids = create_series_uids()
    for percent in (40, 75, 90):
        write_dicom(
            cohort.scans_directory,
            add_hu_offset(cohort.ct, percent // 10),
            NominalPercentageOfCardiacPhase=percent,
            **series_uids,
        )

    def run_and_read_phases(*extra_arguments):
        assert cohort.run_batch(*extra_arguments)
        return sorted(row["phase"] for row in cohort.read_table().values())

    assert run_and_read_phases() == ["75%"]
    assert run_and_read_phases("--phase", "40") == ["40%"]
    assert run_and_read_phases("--phase", "all") == ["40%", "75%", "90%"]
    assert run_and_read_phases() == ["75%"]
    reading_list = open_reading_list(EpicardialStore, cohort.output_directory)
    (entry,) = reading_list.entries.values()
    assert has_other_phases(entry.record)
    added_case_ids = reading_list.add_all_phases(entry.case_id)
    assert sorted(reading_list.entries[name].source.info.phase for name in added_case_ids) == ["40%", "90%"]


def test_a_rerun_opens_no_header(cohort, monkeypatch):
    for index in range(4):
        write_dicom(cohort.scans_directory / str(index), add_hu_offset(cohort.ct, index), PatientID=str(index + 1))
    calls = []
    read_headers = batches.read_headers

    def track_read_headers(*arguments):
        calls.append(arguments)
        return read_headers(*arguments)

    monkeypatch.setattr(batches, "read_headers", track_read_headers)
    assert cohort.run_batch() and len(cohort.read_table()) == 4 and calls
    calls.clear()
    assert cohort.run_batch() and not calls


def test_a_scattered_series_with_a_gap_gets_no_measurement(cohort):
    paths = write_dicom(cohort.scans_directory / "1", cohort.ct)
    write_dicom(cohort.scans_directory / "2", add_hu_offset(cohort.ct), PatientID="2")
    (cohort.scans_directory / "3").mkdir()
    for path in paths[len(paths) // 2 :]:
        path.rename(cohort.scans_directory / "3" / path.name)
    paths[len(paths) // 2 - 1].unlink()
    assert not cohort.run_batch()
    assert [row["status"] for row in cohort.read_table().values()] == ["failed", "automatic"]


def test_a_series_split_across_directories_is_measured_completely(cohort):
    paths = write_dicom(cohort.scans_directory / "1", cohort.ct)
    write_dicom(cohort.scans_directory / "2", cohort.ct, PatientID="2")
    (cohort.scans_directory / "3").mkdir()
    for path in paths[len(paths) // 2 :]:
        path.rename(cohort.scans_directory / "3" / path.name)
    assert cohort.run_batch()
    first_row, second_row = cohort.read_table().values()
    assert first_row["eat_volume_ml"] == second_row["eat_volume_ml"]

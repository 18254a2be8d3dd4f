"""Specific histories in which a patient, a reader's work or a user's file could be lost."""

import gzip
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
from bone_analysis import BoneStore, BoneTask
from bone_cohort import create_scan, decide_case, get_patient_index, read_patient_indices, run_batch, write_weight_table
from support import read_table, write_dicom, write_volume

from EpicardialFatLib.api.execution import measure_input
from EpicardialFatLib.batch import planning
from EpicardialFatLib.batch.job import Job, run_job
from EpicardialFatLib.batch.planning import plan_cases
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.source import Source
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.results.history import EditHistory
from EpicardialFatLib.results.scan_lookup import locate_scan
from EpicardialFatLib.review.background_store import BackgroundStore
from EpicardialFatLib.review.reading_list import open_reading_list


@pytest.fixture
def scans_directory(tmp_path):
    for index, name in enumerate("ab"):
        write_volume(tmp_path / f"scans/{name}.nii.gz", create_scan(index))
    return tmp_path / "scans"


@pytest.fixture
def results_directory(tmp_path):
    return tmp_path / "results"


def swap_files(scans_directory):
    (scans_directory / "a.nii.gz").rename(scans_directory / "swap")
    (scans_directory / "b.nii.gz").rename(scans_directory / "a.nii.gz")
    (scans_directory / "swap").rename(scans_directory / "b.nii.gz")


def gunzip_file(path):
    path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    path.unlink()


def update_headers(paths, **fields):
    for path in paths:
        dataset = pydicom.dcmread(path)
        dataset.update(fields)
        dataset.save_as(path)


def save_result(path, results_directory):
    return measure_input(BoneTask(), path, BodySize(), None).save(results_directory)


def test_a_patient_directory_is_never_taken_for_a_case(tmp_path):
    path = write_volume(tmp_path / "P1/P1.nii.gz", create_scan(0))
    assert run_batch(tmp_path, tmp_path)
    assert list(path.parent.iterdir()) == [path]
    assert list(read_patient_indices(tmp_path).values()) == [0]


def test_renaming_a_case_that_shares_a_directory_with_user_files_leaves_them(
    tmp_path, scans_directory, results_directory
):
    run_batch(scans_directory, results_directory)
    for path in (results_directory / "a/notes.txt", results_directory / "a/x.case.json"):
        path.write_text("mine")
    (scans_directory / "a.nii.gz").rename(results_directory / "a/c.nii.gz")
    assert run_batch(results_directory, results_directory)
    assert sorted(path.name for path in (results_directory / "a").iterdir()) == ["c.nii.gz", "notes.txt", "x.case.json"]
    assert read_patient_indices(results_directory) == {"b": 1, "c": 0}


@pytest.mark.parametrize("name", ["results.csv", "skipped.csv"])
def test_a_users_table_is_not_overwritten(scans_directory, name):
    (scans_directory / name).write_text("case_id,outcome\na,1\n")
    with pytest.raises(InputError, match=name):
        run_batch(scans_directory, scans_directory)
    assert (scans_directory / name).read_text() == "case_id,outcome\na,1\n"


def test_a_column_that_a_user_added_is_not_overwritten(scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    path = results_directory / "results.csv"
    content = path.read_bytes().replace(b"\r\n", b",ldl\r\n")
    path.write_bytes(content)
    with pytest.raises(InputError, match="column was added"):
        run_batch(scans_directory, results_directory)
    assert path.read_bytes() == content


@pytest.mark.parametrize("is_first_deleted", [False, True])
def test_two_batches_with_the_same_file_names_keep_every_patient(tmp_path, results_directory, is_first_deleted):
    if sys.platform == "win32":  # Unlike NTFS, Wine would give the second directory the ID of the deleted first one.
        (tmp_path / "batch1").mkdir()
    for batch in range(2):
        for index in range(3):
            write_volume(tmp_path / f"batch{batch}/case{index}.nrrd", create_scan(3 * batch + index))
        table_path = write_weight_table(
            tmp_path / "weights.csv", {f"case{index}": 50 + 3 * batch + index for index in range(3)}
        )
        assert run_batch(tmp_path / f"batch{batch}", results_directory, "--patients", table_path)
        decide_case(results_directory, "case0", "accepted")
        if is_first_deleted:
            shutil.rmtree(tmp_path / f"batch{batch}")
    records = BoneStore(results_directory).read_records()
    assert sorted((get_patient_index(record), record.body.weight_kg) for record in records) == [
        (index, 50 + index) for index in range(6)
    ]


def test_a_job_whose_id_another_batch_claimed_gets_a_case_of_its_own(tmp_path, scans_directory, results_directory):
    store = BoneStore(results_directory)
    store.prepare_directory()
    (planned,) = plan_cases(find_sources([write_volume(tmp_path / "other/a.nrrd", create_scan(7))]), store).cases
    run_batch(scans_directory, results_directory)
    decide_case(results_directory, "a", "accepted")
    outcome = run_job(Job(planned, results_directory, BoneTask()))
    assert (get_patient_index(outcome.record), outcome.record.status) == (7, "automatic")
    assert sorted(read_patient_indices(results_directory).values()) == [0, 1, 7]


def test_a_case_that_another_batch_saves_during_planning_is_not_duplicated(
    scans_directory, results_directory, monkeypatch
):
    def identify_then_run_other_batch(*arguments):
        monkeypatch.undo()
        identities = planning.identify_scans(*arguments)
        run_batch(scans_directory, results_directory)
        return identities

    monkeypatch.setattr(planning, "identify_scans", identify_then_run_other_batch)
    assert run_batch(scans_directory, results_directory)
    assert read_patient_indices(results_directory) == {"a": 0, "b": 1}


def test_threads_that_save_files_of_one_name_keep_every_patient(tmp_path, results_directory):
    paths = [write_volume(tmp_path / f"P{index}/ct.nii.gz", create_scan(index)) for index in range(6)]
    with ThreadPoolExecutor(6) as pool:
        case_directories = list(pool.map(lambda path: save_result(path, results_directory), paths))
    assert read_patient_indices(results_directory) == {
        directory.name: index for index, directory in enumerate(case_directories)
    }
    assert len(read_table(results_directory)) == 6


def test_saving_a_copy_adds_no_case(tmp_path, scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    assert save_result(write_volume(tmp_path / "copy.nrrd", create_scan(0), "RAS"), results_directory).name == "a"
    assert read_patient_indices(results_directory) == {"a": 0, "b": 1}


def test_saving_refuses_a_file_that_changed_after_measuring(scans_directory, results_directory):
    result = measure_input(BoneTask(), scans_directory / "a.nii.gz", BodySize(), None)
    swap_files(scans_directory)
    with pytest.raises(InputError, match="changed"):
        result.save(results_directory)


@pytest.mark.parametrize("decision", ["accepted", "rejected"])
def test_a_decision_survives_another_file_format_and_another_tag(scans_directory, results_directory, decision):
    paths = write_dicom(scans_directory / "dicom", create_scan(2))
    run_batch(scans_directory, results_directory)
    for case_id in read_patient_indices(results_directory):
        decide_case(results_directory, case_id, decision)
    gunzip_file(scans_directory / "a.nii.gz")
    update_headers(paths, InstitutionName="Elsewhere")
    for record in BoneStore(results_directory).read_records():
        assert locate_scan(record, results_directory).name == record.case_id
    assert run_batch(scans_directory, results_directory)
    assert [row["status"] for row in read_table(results_directory).values()] == [decision] * 3


def test_a_corrected_patient_id_renames_an_accepted_case(tmp_path, results_directory):
    paths = write_dicom(tmp_path / "dicom", create_scan(0), PatientID="WRONG")
    run_batch(tmp_path / "dicom", results_directory, "--weight", 80)
    decide_case(results_directory, *read_patient_indices(results_directory), "accepted")
    update_headers(paths, PatientID="RIGHT")
    run_batch(tmp_path / "dicom", results_directory)
    (row,) = read_table(results_directory).values()
    assert (row["case_id"][:5], row["patient_id"], row["status"], row["weight_kg"]) == (
        "RIGHT",
        "RIGHT",
        "accepted",
        "",
    )


def test_a_directory_that_is_exported_anew_keeps_its_case_ids(tmp_path, scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    shutil.rmtree(scans_directory)
    for index, name in ((0, "a"), (5, "b")):
        write_volume(tmp_path / f"new/{name}.nii.gz", create_scan(index))
    run_batch(tmp_path / "new", results_directory)
    assert read_patient_indices(results_directory) == {"a": 0, "b": 5}


def test_a_corrected_spacing_is_measured_again(scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    scan = create_scan(0)
    write_volume(
        scans_directory / "a.nii.gz", replace(scan, grid=replace(scan.grid, steps_mm=scan.grid.steps_mm * (1.5, 1, 1)))
    )
    run_batch(scans_directory, results_directory)
    assert float(read_table(results_directory)["a"]["bone_ml"]) == pytest.approx(0.24)


def test_names_that_are_swapped_and_swapped_back_after_an_interruption(scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    swap_files(scans_directory)
    plan_cases(find_sources([scans_directory]), BoneStore(results_directory))
    assert read_patient_indices(results_directory) == {"a": 1, "b": 0}
    swap_files(scans_directory)
    run_batch(scans_directory, results_directory)
    assert read_patient_indices(results_directory) == {"a": 0, "b": 1}


@pytest.mark.parametrize(("has_table", "expected"), [(True, ["60", "70"]), (False, ["", ""])])
def test_accepted_cases_do_not_keep_each_others_size_after_a_swap(
    tmp_path, scans_directory, results_directory, has_table, expected
):
    options = ["--patients", write_weight_table(tmp_path / "weights.csv", {"a": 60, "b": 70})]
    run_batch(scans_directory, results_directory, *options)
    for case_id in "ab":
        decide_case(results_directory, case_id, "accepted")
    swap_files(scans_directory)
    run_batch(scans_directory, results_directory, *(options if has_table else []))
    assert [row["weight_kg"] for row in read_table(results_directory).values()] == expected


def test_a_scan_that_takes_the_name_of_a_damaged_scan_does_not_replace_its_case(scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    (scans_directory / "b.nii.gz").write_bytes(b"")
    swap_files(scans_directory)
    for _ in range(2):
        run_batch(scans_directory, results_directory)
        assert sorted(read_patient_indices(results_directory).values()) == [0, 1]


def test_renumbered_files_do_not_keep_the_size_of_their_old_id(tmp_path, scans_directory, results_directory):
    table_path = write_weight_table(tmp_path / "weights.csv", {"a": 60, "b": 70})
    run_batch(scans_directory, results_directory, "--patients", table_path)
    (scans_directory / "b.nii.gz").rename(scans_directory / "c.nii.gz")
    (scans_directory / "a.nii.gz").rename(scans_directory / "b.nii.gz")
    run_batch(scans_directory, results_directory, "--patients", table_path)
    assert {name: row["weight_kg"] for name, row in read_table(results_directory).items()} == {"b": "70", "c": ""}


def test_files_that_swap_directories_do_not_keep_each_others_size(tmp_path, results_directory):
    first, second = (write_volume(tmp_path / f"scans/P{index}/ct.nii.gz", create_scan(index)) for index in (0, 1))
    table_path = write_weight_table(tmp_path / "weights.csv", {"P0": 60, "P1": 70})
    run_batch(tmp_path / "scans", results_directory, "--patients", table_path)
    assert sorted(row["weight_kg"] for row in read_table(results_directory).values()) == ["60", "70"]
    first.rename(tmp_path / "swap")
    second.rename(first)
    (tmp_path / "swap").rename(second)
    run_batch(tmp_path / "scans", results_directory)
    assert [row["weight_kg"] for row in read_table(results_directory).values()] == ["", ""]


def test_a_corrected_weight_reaches_an_accepted_case_unless_a_reader_entered_one(
    tmp_path, scans_directory, results_directory, capsys
):
    run_batch(
        scans_directory,
        results_directory,
        "--patients",
        write_weight_table(tmp_path / "weights.csv", {"a": 60, "b": 70}),
    )
    decide_case(results_directory, "a", "accepted")
    store = BoneStore(results_directory)
    history = EditHistory(store.open_case("b", locate_scan(store.read_record("b"), results_directory)))
    history.set_body_size(BodySize(weight_kg=75))
    store.save_case(history.case)
    run_batch(
        scans_directory,
        results_directory,
        "--patients",
        write_weight_table(tmp_path / "weights.csv", {"a": 61, "b": 71}),
    )
    assert [row["weight_kg"] for row in read_table(results_directory).values()] == ["61", "75"]
    assert "b: The given height or weight differs" in capsys.readouterr().err


def test_a_readers_save_follows_a_case_that_a_batch_renamed(scans_directory, results_directory):
    run_batch(scans_directory, results_directory)
    background_store = BackgroundStore(BoneStore(results_directory))
    case = background_store.open_case(open_reading_list(BoneStore, results_directory).entries["a"])
    swap_files(scans_directory)
    run_batch(scans_directory, results_directory)
    background_store.schedule_save(case.apply_review("accepted"))
    background_store.close()
    assert read_patient_indices(results_directory) == {"a": 1, "b": 0}
    assert [row["status"] for row in read_table(results_directory).values()] == ["automatic", "accepted"]


def test_each_scan_is_decoded_once_unless_it_resembles_another(tmp_path, results_directory, monkeypatch):
    for index in range(3):
        write_volume(tmp_path / f"scans/{index}.nrrd", create_scan(index, offset_mm=index))
    decoded_names = []
    read_source = Source.read
    monkeypatch.setattr(Source, "read", lambda source: decoded_names.append(source.name) or read_source(source))
    for _ in range(2):
        run_batch(tmp_path / "scans", results_directory)
    assert decoded_names == ["0", "1", "2"]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("new_name", ["phantom.nrrd", "phantom.nii.gz", "renamed.mha"])
def test_an_accepted_case_of_an_old_format_keeps_its_converted_scan(tmp_path, version, new_name):
    directory = shutil.copytree(Path(__file__).parents[1] / f"cases/format_{version}", tmp_path / "copy")
    store = EpicardialStore(directory / "results")
    (before,) = store.read_records()
    volume = find_sources([directory / "phantom.nrrd"])[0].read().stored_volume
    if new_name != "phantom.nrrd":
        (directory / "phantom.nrrd").unlink()
        write_volume(directory / new_name, volume)
    store.prepare_directory()
    (planned,) = plan_cases(find_sources([directory / new_name]), store).cases
    after = run_job(Job(planned, store.path, EpicardialTask())).record
    assert [record.case_id for record in store.read_records()] == [new_name.partition(".")[0]]
    assert (after.review, after.primary_volume_ml) == (before.review, pytest.approx(before.primary_volume_ml))
    assert after.origin.fingerprint == before.origin.fingerprint
    assert after.origin.slice_hashes

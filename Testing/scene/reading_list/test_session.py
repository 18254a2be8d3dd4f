"""Tests of the reading session: navigation, decisions and saving in the background."""

import errno
import shutil
from dataclasses import replace

import pytest
from EpicardialFatSlicer.scene.reading_list.session import ReadingSession
from support import create_uid, read_scan, read_table, run_command, write_dicom, write_mask, write_volume

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.review.reading_list import open_reading_list


@pytest.fixture
def reading_list_app(app, tmp_path, phantom):
    """Provide `app` with the scans "a", "b" and "c", stored in another orientation than the one displayed.

    `open_list` closes the current reading session and returns a new one. `open_all_scans` calls it with
    `results_directory` and `scan_directory`.
    """
    app.scan_directory = tmp_path / "study/scans"
    app.results_directory = tmp_path / "study/results"
    app.mask_path = write_mask(tmp_path / "mask.nrrd", phantom.scan, phantom.pericardium)
    for hu_offset, case_id in enumerate("abc"):
        write_volume(
            app.scan_directory / f"{case_id}.nrrd",
            Volume(phantom.scan.ct.voxels + hu_offset, phantom.scan.ct.grid),
            "RAI",
        )
    open_sessions = []

    def run_deferred(function, arguments, on_finished):
        app.defer(lambda: on_finished(function(*arguments), ""))

    def open_list(results_directory, *input_paths, should_measure=True):
        if open_sessions:
            open_sessions.pop().close()
        reading_list = open_reading_list(EpicardialStore, results_directory, input_paths)
        open_sessions.append(
            ReadingSession(
                app.workspace,
                reading_list,
                lambda: EpicardialTask(pericardium=app.mask_path),
                run_deferred if should_measure else lambda *_: None,
            )
        )
        open_sessions[0].go_to_case(reading_list.get_initial_case_id(""))
        app.process_events()
        return open_sessions[0]

    def open_all_scans(**options):
        return open_list(app.results_directory, app.scan_directory, **options)

    app.open_list = open_list
    app.open_all_scans = open_all_scans
    yield app
    open_sessions.pop().close()


def apply_correction(app, session):
    """Lower the superior limit of the open case, wait until `session` has saved it, and return the fat volume in mL."""
    app.workspace.apply_edit(lambda case: replace(case.delineation, upper_slice=40))
    app.workspace.flush_edits()
    session.background_store.wait_for_saves()
    return app.get_fat_volume_ml()


def load_stored_record(app, case_id):
    scan = read_scan(app.scan_directory / f"{case_id}.nrrd")
    return EpicardialStore(app.results_directory).load_case(case_id, scan).record


def read_statuses(results_directory):
    return [row["status"] for row in read_table(results_directory).values()]


def test_a_decision_advances_and_wraps_around_to_skipped_cases(reading_list_app):
    session = reading_list_app.open_all_scans()
    node_count = reading_list_app.scene.GetNumberOfNodes()
    session.go_to_adjacent_case(1)
    session.record_decision("accepted")
    session.record_decision("rejected", "motion")
    session.background_store.wait_for_saves()
    assert session.current_entry.case_id == "a"
    assert reading_list_app.scene.GetNumberOfNodes() == node_count
    assert read_statuses(reading_list_app.results_directory) == ["automatic", "accepted", "rejected"]


def test_a_correction_is_saved_immediately_and_clears_the_acceptance(reading_list_app):
    session = reading_list_app.open_all_scans()
    reading_list_app.workspace.reader = "R"
    session.record_decision("accepted")
    session.go_to_adjacent_case(-1)
    corrected_ml = apply_correction(reading_list_app, session)
    row = read_table(reading_list_app.results_directory)["a"]
    assert row["status"] != "accepted"
    assert (row["corrected"], row["reader"]) == ("yes", "R")
    assert float(row["eat_volume_ml"]) == pytest.approx(corrected_ml, abs=1e-3)
    assert float(row["eat_volume_automatic_ml"]) > corrected_ml + 20
    assert load_stored_record(reading_list_app, "a").measurements.eat_volume_ml == pytest.approx(corrected_ml)


def test_an_edit_immediately_before_navigation_is_saved(reading_list_app):
    session = reading_list_app.open_all_scans()
    reading_list_app.workspace.apply_edit(lambda case: replace(case.delineation, window=HuWindow(-150, -50)))
    session.go_to_adjacent_case(1)
    assert reading_list_app.workspace.case.delineation.window == HuWindow()
    session.go_to_adjacent_case(-1)
    assert reading_list_app.workspace.case.delineation.window == HuWindow(-150, -50)


def test_a_list_resumes_with_its_unmeasured_scans_after_the_study_directory_has_moved(reading_list_app, tmp_path):
    reading_list_app.open_all_scans(should_measure=False).go_to_case("b")
    shutil.move(tmp_path / "study", tmp_path / "moved")
    session = reading_list_app.open_list(tmp_path / "moved/results")
    assert session.reading_list.ordered_case_ids == ["a", "b", "c"]
    assert reading_list_app.workspace.case.record.case_id == "b"


def test_moved_scans_are_relocated_and_a_modified_scan_is_never_displayed(reading_list_app, tmp_path, phantom):
    reading_list_app.open_all_scans()
    shutil.move(reading_list_app.scan_directory, tmp_path / "elsewhere")
    write_volume(reading_list_app.scan_directory / "a.nrrd", Volume(phantom.scan.ct.voxels + 9, phantom.scan.ct.grid))
    session = reading_list_app.open_list(reading_list_app.results_directory)
    assert session.has_missing_scan
    assert reading_list_app.workspace.case is None
    session.relocated_sources += find_sources([tmp_path / "elsewhere"])
    session.go_to_case("a")
    session.record_decision("accepted")
    reading_list_app.open_list(reading_list_app.results_directory).go_to_case("a")
    assert reading_list_app.workspace.case.record.status == "accepted"


def test_accepting_saves_the_displayed_measurement_despite_a_concurrent_batch_run(reading_list_app):
    session = reading_list_app.open_all_scans()
    displayed_ml = reading_list_app.get_fat_volume_ml()
    for case_id in "ab":
        run_command(
            "measure",
            reading_list_app.scan_directory / f"{case_id}.nrrd",
            "--pericardium",
            reading_list_app.mask_path,
            "--hu",
            -190,
            -95,
            "--out",
            reading_list_app.results_directory,
        )
    session.record_decision("accepted")
    session.background_store.wait_for_saves()
    stored_record = load_stored_record(reading_list_app, "a")
    assert (stored_record.status, stored_record.measurements.eat_volume_ml) == ("accepted", pytest.approx(displayed_ml))
    assert reading_list_app.workspace.case.delineation.window == HuWindow(-190, -95)


def test_another_readers_review_is_not_overwritten(reading_list_app):
    session = reading_list_app.open_all_scans()
    EpicardialStore(reading_list_app.results_directory).save_case(
        reading_list_app.workspace.case.apply_review("rejected", "theirs", reader="Other").record
    )
    apply_correction(reading_list_app, session)
    assert session.background_store.conflicting_case_ids == {"a"}
    assert read_table(reading_list_app.results_directory)["a"]["reader"] == "Other"


def test_a_failed_save_is_reported_retained_and_retried(reading_list_app, monkeypatch):
    session = reading_list_app.open_all_scans()

    def raise_disk_full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", raise_disk_full)
        corrected_ml = apply_correction(reading_list_app, session)
        session.record_decision("accepted")
        session.go_to_adjacent_case(-1)
        assert "No space" in session.background_store.error_message
        assert reading_list_app.get_fat_volume_ml() == corrected_ml
    session.background_store.retry_saves()
    session.background_store.wait_for_saves()
    assert not session.background_store.error_message
    assert read_statuses(reading_list_app.results_directory)[0] == "accepted"


def test_a_case_that_cannot_be_saved_blocks_no_other_case(reading_list_app):
    session = reading_list_app.open_all_scans()
    (reading_list_app.results_directory / "a/case.json").write_text("damaged")
    session.record_decision("accepted")
    session.record_decision("accepted")
    session.background_store.wait_for_saves()
    assert "damaged" in session.background_store.error_message
    assert read_statuses(reading_list_app.results_directory)[:2] == ["failed", "accepted"]


def test_an_unreadable_scan_can_be_rejected(reading_list_app):
    (reading_list_app.scan_directory / "a.nrrd").write_bytes(b"broken")
    session = reading_list_app.open_all_scans()
    assert reading_list_app.workspace.case is None
    assert "damaged" in str(session.case_error)
    session.record_decision("rejected", "unreadable")
    session.background_store.wait_for_saves()
    assert session.current_entry.case_id == "b"
    assert read_statuses(reading_list_app.results_directory)[0] == "rejected"


def test_selecting_another_series_counts_the_study_once(reading_list_app, tmp_path, phantom):
    study_uid = create_uid()
    for series_index, kernel in enumerate(("B35f", "B70f")):
        write_dicom(
            tmp_path / f"dicom/{series_index}", phantom.scan.ct, StudyInstanceUID=study_uid, ConvolutionKernel=kernel
        )
    run_command(
        "measure",
        tmp_path / "dicom",
        "--pericardium",
        reading_list_app.mask_path,
        "--out",
        reading_list_app.results_directory,
    )
    session = reading_list_app.open_list(reading_list_app.results_directory)
    session.select_series(0)
    reading_list_app.process_events()
    session.record_decision("accepted")
    session.background_store.wait_for_saves()
    rows = read_table(reading_list_app.results_directory).values()
    assert {row["kernel"]: row["status"] for row in rows} == {"B35f": "rejected", "B70f": "accepted"}
    session.select_series(0)
    reading_list_app.process_events()
    session.background_store.wait_for_saves()
    rows = read_table(reading_list_app.results_directory).values()
    assert {row["kernel"]: bool(row["eat_volume_ml"]) for row in rows} == {"B35f": True, "B70f": False}


def test_a_decision_can_be_undone_from_the_next_case_until_that_case_is_edited(reading_list_app):
    session = reading_list_app.open_all_scans()
    session.record_decision("accepted")
    assert session.current_entry.case_id == "b"
    assert session.can_undo_decision
    session.undo_decision()
    session.background_store.wait_for_saves()
    assert session.current_entry.case_id == "a"
    assert read_statuses(reading_list_app.results_directory) == ["automatic"] * 3
    session.record_decision("accepted")
    apply_correction(reading_list_app, session)
    reading_list_app.workspace.undo_edit()
    assert not session.can_undo_decision


def test_navigation_respects_the_search_and_visits_deferred_cases_last(reading_list_app):
    session = reading_list_app.open_all_scans()
    session.go_to_adjacent_case(1)
    session.annotate_case("Ask about the STENT", is_deferred=True)
    session.go_to_adjacent_case(-1)
    assert session.list_view.find_next_undecided("a") == "c"
    session.list_view.search_text = "stent"
    assert session.list_view.find_adjacent_case("a", 1) == "b"
    assert session.list_view.find_adjacent_case("b", 1) is None
    session.list_view.search_text = ""
    session.list_view.filter_name = "accepted"
    assert session.list_view.find_next_undecided("a") is None
    session.list_view.sort_cases("remarks")
    assert session.reading_list.ordered_case_ids == ["b", "a", "c"]


def test_setting_body_sizes_updates_every_case_and_keeps_decisions_and_omitted_values(reading_list_app):
    session = reading_list_app.open_all_scans()
    reading_list_app.workspace.set_body_size(BodySize(150, 50))
    session.record_decision("accepted")
    error_messages = session.set_body_sizes({"a": BodySize(None, 60), "b": BodySize(180, 80), "c": BodySize(170, 70)})
    rows = read_table(reading_list_app.results_directory).values()
    assert [(row["height_cm"], row["weight_kg"]) for row in rows] == [("150", "60"), ("180", "80"), ("170", "70")]
    assert not error_messages
    assert read_statuses(reading_list_app.results_directory)[0] == "accepted"
    assert "implausible" in session.set_body_sizes({"a": BodySize(None, 300)})["a"]


def test_closing_a_list_writes_every_measured_case_to_the_table(reading_list_app):
    reading_list_app.open_all_scans()
    reading_list_app.open_list(
        reading_list_app.results_directory, should_measure=False
    )  # This closes the first session.
    assert list(read_table(reading_list_app.results_directory)) == ["a", "b", "c"]

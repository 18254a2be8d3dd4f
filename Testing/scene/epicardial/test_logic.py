"""Tests that every way of replacing a volume's pericardium preserves the case's provenance and review."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from EpicardialFatSlicer.scene.common.observers import remove_node
from EpicardialFatSlicer.scene.common.segments import add_segmentation, write_segment
from EpicardialFatSlicer.scene.epicardial import logic
from EpicardialFatSlicer.scene.reading_list.session import ReadingSession
from support import read_table, run_command, write_mask, write_volume

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.segments import PERICARDIUM
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.results.scan_lookup import locate_scan
from EpicardialFatLib.review.reading_list import open_reading_list

SAVED_CASES_DIRECTORY = Path(__file__).parents[2] / "cases"


@pytest.fixture
def session_app(app, tmp_path, phantom):
    """Provide `app` with a reading session on the measured cases "a" and "b". Case "a" is open."""
    app.mask_directory = tmp_path / "masks"
    for hu_offset, case_id in enumerate("ab"):
        write_mask(app.mask_directory / f"{case_id}.nrrd", phantom.scan, phantom.pericardium)
        write_volume(
            tmp_path / f"scans/{case_id}.nrrd", replace(phantom.scan.ct, voxels=phantom.scan.ct.voxels + hu_offset)
        )
    app.store = EpicardialStore(tmp_path / "out")
    app.run_measure = lambda *options: run_command(
        "measure", tmp_path / "scans", "--pericardium", app.mask_directory, "--out", app.store.path, *options
    )
    assert app.run_measure() == 0
    reading_list = open_reading_list(EpicardialStore, app.store.path)
    app.session = ReadingSession(app.workspace, reading_list, EpicardialTask, lambda *_: None)
    app.session.go_to_case("a")
    yield app
    app.session.close()


def read_saved_row(app, case_id="a"):
    """Wait for pending edits and saves in `app`, then return the row of `case_id` in the results table."""
    app.workspace.flush_edits()
    app.session.background_store.wait_for_saves()
    return read_table(app.store.path)[case_id]


def test_an_imported_segment_is_a_correction_that_survives_a_rerun_and_can_be_undone(session_app, phantom):
    workspace = session_app.workspace
    original_row = read_saved_row(session_app)
    external_segmentation = add_segmentation(workspace.volume, "another tool's")
    write_segment(external_segmentation, PERICARDIUM, phantom.pericardium.select_slices(None, 38), workspace.volume)
    logic.import_pericardium_segment(
        workspace, *logic.prepare_scan(workspace, None), external_segmentation, PERICARDIUM.id
    )
    row = read_saved_row(session_app)
    assert row["corrected"] == "yes"
    assert row["eat_volume_automatic_ml"] == original_row["eat_volume_ml"]
    assert float(row["eat_volume_ml"]) < 0.8 * float(original_row["eat_volume_ml"])
    session_app.run_measure("--hu", -150, -50)
    assert read_saved_row(session_app)["eat_volume_ml"] == row["eat_volume_ml"]
    workspace.undo_edit()
    restored_row = read_saved_row(session_app)
    assert restored_row["eat_volume_ml"] == original_row["eat_volume_ml"]
    assert restored_row["corrected"] == "no"


def test_resegmenting_after_deleting_the_segmentation_reports_reader_changes_and_keeps_the_provenance(session_app):
    workspace = session_app.workspace
    workspace.set_body_size(BodySize(180, 80))
    workspace.apply_edit(lambda case: replace(case.delineation, upper_slice=40))
    remove_node(workspace.nodes.segmentation)
    session_app.process_events()
    assert workspace.case is None
    assert logic.has_reader_changes(workspace)
    scan, known_record = logic.prepare_scan(workspace, None)
    stored_case, denoised_patch = EpicardialTask(pericardium=session_app.mask_directory).measure_volume(
        scan.stored_volume, known_record
    )
    workspace.open_case(Case.from_stored(stored_case, scan, denoised_patch))
    row = read_saved_row(session_app)
    assert (row["corrected"], row["bsa_m2"]) == ("no", "2")
    assert locate_scan(session_app.store.read_record("a"), session_app.store.path).name == "a"


def test_a_case_without_provenance_does_not_overwrite_the_stored_case(session_app, phantom_case):
    original_record = session_app.store.read_record("a")
    session_app.workspace.open_case(
        replace(phantom_case, record=replace(phantom_case.record, case_id="a")).apply_review("accepted")
    )
    session_app.session.background_store.wait_for_saves()
    assert session_app.store.read_record("a") == original_record
    assert "not saved" in str(session_app.session.case_error)


@pytest.mark.parametrize("is_saved_before_opening", [True, False])
def test_rejecting_a_case_without_its_scan_never_saves_a_stale_record(session_app, tmp_path, is_saved_before_opening):
    store = session_app.store
    case = store.open_case("b", locate_scan(store.read_record("b"), store.path))
    other_readers_case = case.apply_edit(replace(case.delineation, window=HuWindow(-150, -95)), "Other")
    shutil.rmtree(tmp_path / "scans")
    if is_saved_before_opening:
        store.save_case(other_readers_case)
    session_app.session.go_to_case("b")
    if not is_saved_before_opening:
        store.save_case(other_readers_case)
    session_app.session.record_decision("rejected", "no scan")
    session_app.session.background_store.wait_for_saves()
    stored_case = store.load_case("b", case.scan)
    assert (
        store.read_record("b").measurements == stored_case.record.measurements == other_readers_case.record.measurements
    )
    assert stored_case.record.review.corrected
    assert (stored_case.record.status == "rejected") == is_saved_before_opening


def test_measuring_a_reviewed_volume_requires_overwrite(measured_app, tmp_path):
    workspace = measured_app.workspace
    task = EpicardialTask()
    workspace.record_decision("accepted")
    with pytest.raises(InputError, match="overwrite"):
        logic.measure_selected_volume(workspace, None, task, BodySize(), overwrite=False)
    result = logic.measure_selected_volume(workspace, None, task, BodySize(180, 80), overwrite=True)
    assert result.row()["eat_index_ml_m2"] == pytest.approx(measured_app.get_fat_volume_ml() / 2)
    assert workspace.case.record.automatic.model_version
    assert result.save(tmp_path / "out").is_dir()


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_scene_of_format_1_or_2_loads_completely(app, format_version):
    assert app.scene.ReadFromMRB(str(SAVED_CASES_DIRECTORY / f"format_{format_version}/scene.mrb"), True)
    app.workspace.select_volume(app.workspace.find_measured_volumes()[0])
    app.process_events()
    case = app.workspace.case
    delineation = case.delineation
    assert (case.record.status, case.record.primary_volume_ml) == ("accepted", pytest.approx(98.320))
    assert (delineation.window, delineation.lower_slice, delineation.upper_slice) == (HuWindow(-150, -50), 11, 30)
    assert delineation.pericardium_mask.count_voxels() == 43275
    assert delineation.fat_added.count_voxels() == 16
    assert delineation.fat_erased.count_voxels() == 275
    assert len(delineation.constraints) == 1
    assert delineation.level_set == (format_version == 2)
    assert (delineation.planes is not None) == (format_version == 2)


def test_a_scene_of_format_3_loads_completely(app):
    assert app.scene.ReadFromMRB(str(SAVED_CASES_DIRECTORY / "format_3/scene.mrb"), True)
    app.workspace.select_volume(app.workspace.find_measured_volumes()[0])
    app.process_events()
    case = app.workspace.case
    assert (case.record.status, case.record.primary_volume_ml) == ("accepted", pytest.approx(122.79375))
    assert case.measure_delineation(case.automatic_delineation).record.primary_volume_ml == pytest.approx(158.83875)

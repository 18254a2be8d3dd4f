"""Editing, storing and batch processing of an analysis type that is defined outside the library."""

from dataclasses import replace

import pytest
from bone_analysis import BoneDelineation, BoneStore, BoneTask
from support import read_table, write_volume

from EpicardialFatLib.batch.job import Job, run_job
from EpicardialFatLib.batch.planning import plan_single_case
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.results.history import EditHistory


@pytest.fixture
def history(phantom):
    return EditHistory(BoneTask().measure_case("a", None, phantom.scan, BodySize()))


def set_upper_limit(history, upper_slice, reader="Ann", **options):
    history.apply_edit(replace(history.case.delineation, upper_slice=upper_slice), reader, **options)


def test_a_new_analysis_type_is_measured_edited_stored_and_kept_by_a_rerun(tmp_path, phantom):
    (source,) = find_sources([write_volume(tmp_path / "a.nrrd", phantom.scan.ct)])
    store = BoneStore(tmp_path / "out")
    store.prepare_directory()
    job = Job(plan_single_case(source, store), store.path, BoneTask())
    automatic_ml = run_job(job).record.measurements
    history = EditHistory(store.open_case("a", source))
    bone_mask = history.case.delineation.bone
    history.apply_edit(BoneDelineation(bone_mask - bone_mask.select_slices(0, 9), upper_slice=30), "Ann")
    assert store.save_case(history.case) and run_job(job).is_kept
    store.rebuild_tables()
    case = store.open_case("a", source)
    assert not case.delineation.get_changed_fields(history.case.delineation)
    assert case.measure_delineation(case.automatic_delineation).record.measurements == automatic_ml
    assert float(read_table(store.path)["a"]["bone_ml"]) == pytest.approx(history.case.record.measurements, abs=1e-3)


def test_corrected_means_that_the_delineation_differs_from_the_automatic(history):
    set_upper_limit(history, 30)
    assert history.case.record.review.corrected
    history.undo_step("Ann")
    assert not history.case.record.review.corrected
    history.redo_step("Ann")
    set_upper_limit(history, None)
    assert not history.case.record.review.corrected


def test_a_decision_is_undoable_and_is_restored_by_undoing_a_later_edit(history):
    history.set_decision("accepted", reader="Ann")
    accepted_record = history.case.record
    set_upper_limit(history, 30, "Bob")
    assert (history.case.record.status, history.case.record.review.reader) == ("automatic", "Bob")
    history.undo_step("Bob")
    assert history.case.record == accepted_record
    history.undo_step("Bob")
    assert history.case.record.status == "automatic"


def test_body_size_and_notes_keep_the_decision_and_survive_undo(history):
    set_upper_limit(history, 30)
    history.set_decision("accepted", reader="Ann")
    review = history.case.record.review
    history.set_body_size(BodySize(180, 80), "Bob")
    assert history.case.record.review == review
    history.set_note("motion", is_deferred=True, reader="Bob")
    history.undo_step()
    history.undo_step()
    record = history.case.record
    assert (record.body.bsa_m2, record.review.note, record.has_review) == (2, "motion", True)


def test_a_gesture_is_one_undo_step_and_an_unchanged_edit_adds_none(history):
    for upper_slice in (40, 35, 30, 30):
        set_upper_limit(history, upper_slice, gesture_id="slider")
    set_upper_limit(history, 30)
    assert len(history.undo_steps) == 1


def test_a_case_without_a_measurement_cannot_be_accepted(history):
    history.apply_edit(BoneDelineation())
    with pytest.raises(InputError, match="no number"):
        history.set_decision("accepted")

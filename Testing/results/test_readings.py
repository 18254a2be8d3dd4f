"""No reading is ever lost, and a blinded second read reveals nothing of the first."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support import read_scan, read_table, run_command, write_mask, write_volume

from EpicardialFatLib.cases.second_read import open_second_read
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.results.provenance import Provenance
from EpicardialFatLib.results.record import Review
from EpicardialFatLib.review.background_store import BackgroundStore
from EpicardialFatLib.review.reading_list import ReadingListEntry
from EpicardialFatLib.review.second_read import create_second_read, load_second_reads


def allow_overwrite(_record):
    return True


@pytest.fixture(scope="module")
def measured_directory(tmp_path_factory, phantom):
    directory = tmp_path_factory.mktemp("readings")
    mask_path = write_mask(directory / "mask.nrrd", phantom.scan, phantom.pericardium)
    scan_path = write_volume(directory / "Smith.nrrd", phantom.scan.ct)
    assert run_command("measure", scan_path, "--pericardium", mask_path, "--out", directory / "results") == 0
    return directory


@pytest.fixture
def store(measured_directory, tmp_path):
    return EpicardialStore(shutil.copytree(measured_directory / "results", tmp_path / "results"))


@pytest.fixture(scope="module")
def case(measured_directory):
    return EpicardialStore(measured_directory / "results").load_case(
        "Smith", read_scan(measured_directory / "Smith.nrrd")
    )


def apply_upper_limit(case, upper_slice, reader):
    return case.apply_edit(replace(case.delineation, upper_slice=upper_slice), reader).complete_measurements()


def summarize_readings(store, case_id="Smith"):
    return [
        (reading.record.review.reader, reading.record.status, reading.role) for reading in store.load_readings(case_id)
    ]


def test_another_readers_edit_preserves_the_first_reading(store, case):
    first_case = apply_upper_limit(case, 45, "A").apply_review("accepted", reader="A")
    for edited_case in (
        apply_upper_limit(case, 46, "A"),
        first_case,
        apply_upper_limit(first_case, 44, "B"),
        apply_upper_limit(first_case, 43, "B"),
    ):
        store.save_case(edited_case, allow_overwrite)
    assert summarize_readings(store) == [("A", "accepted", "replaced"), ("B", "automatic", "counts")]
    preserved_case = store.select_reading(store.load_readings("Smith")[0].name).load_case("Smith", case.scan)
    assert preserved_case.record == first_case.record and preserved_case.segmentation.fat.is_equal_to(
        first_case.segmentation.fat
    )
    store.rebuild_tables()
    assert [row["reader"] for row in read_table(store.path).values()] == ["B"]


def test_every_decision_and_an_overwritten_note_stay_in_the_log(store, case):
    accepted_record = case.record.apply_note("calcified", is_deferred=False, reader="A").apply_review(
        "accepted", reader="A"
    )
    for record in (
        accepted_record,
        accepted_record.apply_note("clear", is_deferred=False, reader="B"),
        accepted_record.apply_review("rejected", "x", reader="A"),
    ):
        store.save_case(record, allow_overwrite)
    reviews = [reading.record.review for reading in store.load_readings("Smith")]
    assert {(review.decision, review.note) for review in reviews} == {
        ("accepted", "calcified"),
        ("accepted", "clear"),
        ("rejected", "calcified"),
    }


def test_concurrent_readers_each_keep_their_reading(store):
    background_stores = {reader: BackgroundStore(EpicardialStore(store.path)) for reader in "AB"}
    open_cases = {
        reader: background_store.open_case(ReadingListEntry("Smith"))
        for reader, background_store in background_stores.items()
    }
    for reader, upper_slice in (("A", 45), ("B", 44), ("B", 43), ("A", 42)):
        open_cases[reader] = apply_upper_limit(open_cases[reader], upper_slice, reader)
        background_stores[reader].schedule_save(open_cases[reader])
        background_stores[reader].wait_for_saves()
    assert background_stores["B"].conflicting_case_ids == {"Smith"} and not background_stores["A"].conflicting_case_ids
    assert {reading.record.review.reader: reading.record.measurements for reading in store.load_readings("Smith")} == {
        reader: case.record.measurements for reader, case in open_cases.items()
    }
    assert read_table(store.path)["Smith"]["reader"] == "A"
    for background_store in background_stores.values():
        background_store.close()


def test_readings_survive_a_renaming_and_a_failure_without_the_old_name(store, case):
    for reader in "AB":
        store.save_case(apply_upper_limit(case, 45, reader).apply_review("accepted", reader=reader), allow_overwrite)
    record = store.read_record("Smith")
    assert store.move_cases([(record, replace(record, case_id="P1"))])
    record = store.read_record("P1")
    store.save_case(
        replace(record, origin=replace(record.origin, name="P1"), measurements=None, review=Review()), allow_overwrite
    )
    assert summarize_readings(store, "P1") == [("A", "accepted", "replaced"), ("B", "accepted", "replaced")]
    assert not any(b"Smith" in path.read_bytes() for path in (store.path / "P1").iterdir())
    assert (
        store.select_reading(store.load_readings("P1")[1].name).load_case("P1", case.scan).delineation.upper_slice == 45
    )
    assert not store.move_cases([(store.read_record("P1"), None)])


def test_a_blinded_read_starts_from_the_automatic_contour_and_does_not_modify_the_first(store, case):
    first_case = apply_upper_limit(case, 40, "A").apply_review("accepted", reader="A")
    store.save_case(replace(first_case, record=first_case.record.apply_note("a leak", is_deferred=True, reader="A")))
    original_content = (store.path / "Smith/case.json").read_bytes()
    second_read = create_second_read(store, "B", sample_pct=20, seed=1)
    reading_list, warnings = open_second_read(store.path, second_read, EpicardialTask())
    background_store = BackgroundStore(reading_list.create_store(reading_list.results_directory))
    entry = reading_list.entries["Smith"]
    assert not warnings and entry.record == case.record
    blinded_case = background_store.open_case(entry)
    assert not blinded_case.delineation.get_changed_fields(case.delineation) and blinded_case.record.review == Review()
    background_store.schedule_save(apply_upper_limit(blinded_case, 44, "B").apply_review("accepted", reader="B"))
    background_store.close()
    assert (store.path / "Smith/case.json").read_bytes() == original_content
    assert read_table(store.path)["Smith"]["reader"] == "A"
    assert summarize_readings(store) == [("A", "accepted", "counts"), ("B", "accepted", "blinded second read")]
    repeated_read = create_second_read(store, "B", sample_pct=20, seed=1)
    assert open_second_read(store.path, repeated_read, EpicardialTask())[0].entries["Smith"].record == case.record
    assert load_second_reads(store.path) == [second_read, repeated_read]
    assert (second_read.count_decided_cases(store), repeated_read.count_decided_cases(store)) == (1, 0)


def test_a_blinded_read_segments_a_case_corrected_in_an_earlier_release_again(tmp_path):
    directory = Path(shutil.copytree(Path(__file__).parents[1] / "cases/format_2", tmp_path / "old"))
    store = EpicardialStore(directory / "results")
    sources = find_sources([directory / "phantom.nrrd"])
    first_case = store.open_case("phantom", sources[0])
    assert first_case.automatic_delineation is None
    reading_list, warnings = open_second_read(
        store.path,
        create_second_read(store, "B", sample_pct=100, seed=1),
        EpicardialTask(),
        [directory / "phantom.nrrd"],
    )
    blinded_case = reading_list.create_store(reading_list.results_directory).open_case("phantom", sources[0])
    assert not warnings and blinded_case.record.review == Review() and blinded_case.record.automatic.model_version
    assert (
        not blinded_case.delineation.pericardium_mask.is_equal_to(first_case.delineation.pericardium_mask)
        and blinded_case.delineation.planes is None
    )


def test_the_sample_depends_on_the_seed_and_has_only_reportable_cases(tmp_path, case):
    store = EpicardialStore(tmp_path)
    for index in range(25):
        record = replace(case.record, case_id=f"c{index}", origin=Provenance(fingerprint=str(index)))
        store.save_case(record.apply_review("rejected", "x") if index >= 20 else record)
    sample, same_seed_sample, other_seed_sample = (
        create_second_read(store, "B", sample_pct=25, seed=seed).scans for seed in (7, 7, 8)
    )
    assert (
        len(sample) == 5
        and sample == same_seed_sample != other_seed_sample
        and all(int(content_hash) < 20 for content_hash in sample + other_seed_sample)
    )
    with pytest.raises(InputError, match="share"):
        create_second_read(store, "B", sample_pct=0, seed=1)


def test_opening_an_older_case_adds_its_noise_to_the_table_without_adding_a_reading(tmp_path):
    directory = Path(shutil.copytree(Path(__file__).parents[1] / "cases/format_2", tmp_path / "old"))
    store = EpicardialStore(directory / "results")
    original_record = store.read_record("phantom")
    background_store = BackgroundStore(store)
    background_store.open_case(ReadingListEntry("phantom"), find_sources([directory / "phantom.nrrd"]))
    background_store.close()
    assert read_table(store.path)["phantom"]["noise_hu"] and not store.list_secondary_readings("phantom")
    assert (store.read_record("phantom").review, store.read_record("phantom").primary_volume_ml) == (
        original_record.review,
        original_record.primary_volume_ml,
    )

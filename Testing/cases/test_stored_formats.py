"""Results directories saved in each format. The fixtures are never regenerated; each new format adds one."""

import shutil
from pathlib import Path

import pytest
from support import write_volume

from EpicardialFatLib.body_fat.abdomen.task import AbdomenStore
from EpicardialFatLib.body_fat.brown.task import BrownFatStore
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.results.readings import get_replaced_name
from EpicardialFatLib.results.scan_lookup import locate_scan


def test_format_1_corrected_case_is_restored(tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "copy")
    store = EpicardialStore(tmp_path / "copy/results")
    (record,) = store.read_records()
    case = store.open_case("phantom", locate_scan(record, store.path))
    delineation = case.delineation
    assert (case.record.status, case.record.review.corrected, case.record.body.bsa_m2) == ("accepted", True, 2)
    assert case.record.measurements.eat_volume_ml == pytest.approx(98.320)
    assert (delineation.window, delineation.lower_slice, delineation.upper_slice, len(delineation.constraints)) == (
        HuWindow(-150, -50),
        11,
        30,
        1,
    )
    assert [
        mask.count_voxels() for mask in (delineation.pericardium_mask, delineation.fat_added, delineation.fat_erased)
    ] == [43275, 16, 275]


def open_case(tmp_path, store_type, directory_name, version=2):
    shutil.copytree(Path(__file__).with_name(f"format_{version}"), tmp_path / "copy")
    store = store_type(tmp_path / "copy" / directory_name)
    (record,) = store.read_records()
    return record, store.open_case(record.case_id, locate_scan(record, store.path))


def test_format_2_planes_and_level_set_are_restored(tmp_path):
    record, case = open_case(tmp_path, EpicardialStore, "results")
    assert case.delineation.level_set and case.delineation.planes and case.record.status == "accepted"
    assert case.record.measurements.get_regional_volumes_ml() == pytest.approx(
        record.measurements.get_regional_volumes_ml()
    )
    assert len(record.measurements.get_regional_volumes_ml()) == 3 and case.record.thickness == record.thickness


@pytest.mark.parametrize(
    ("store_type", "directory_name", "expected_ml"),
    [(AbdomenStore, "abdomen", 325.755), (BrownFatStore, "brown", 1.944)],
)
def test_format_2_body_fat_cases_are_restored(tmp_path, store_type, directory_name, expected_ml):
    record, case = open_case(tmp_path, store_type, directory_name)
    recomputed_record = case.measure_delineation(case.delineation).record
    added_cells = {"noise_hu": recomputed_record.noise_hu, "noise_treatment": "none"}
    assert recomputed_record.primary_volume_ml == pytest.approx(expected_ml)
    assert recomputed_record.to_row() == pytest.approx(record.to_row() | added_cells)
    assert len(record.get_detail_rows()) > 1
    assert recomputed_record.get_detail_rows() == [pytest.approx(row) for row in record.get_detail_rows()]


def test_format_3_denoised_case_and_readings_are_restored(tmp_path):
    record, case = open_case(tmp_path, EpicardialStore, "results", version=3)
    assert case.record.to_row() == pytest.approx(record.to_row())
    assert record.primary_volume_ml == pytest.approx(122.79375)
    assert (record.status, record.review.note, case.delineation.denoising.strength_pct) == ("accepted", "a note", 100)
    assert [mask.count_voxels() for mask in case.delineation.get_masks().values()] == [69612, 16, 629, 0, 2243]
    assert case.measure_delineation(case.automatic_delineation).record.primary_volume_ml == pytest.approx(158.83875)
    readings = EpicardialStore(tmp_path / "copy/results").load_readings("phantom")
    assert [reading.record.review.reader for reading in readings] == ["first", "second"]
    assert get_replaced_name("", readings[0].record) == readings[0].name == "replaced-a5d34c6f"


@pytest.mark.parametrize(
    ("version", "store_type", "directory_name", "expected_ml"),
    [
        (3, AbdomenStore, "abdomen", 311.634),
        (3, BrownFatStore, "brown", 3.888),
        (4, AbdomenStore, "abdomen", 374.787),
        (4, BrownFatStore, "brown", 3.888),
    ],
)
def test_format_3_and_4_body_fat_cases_are_restored(tmp_path, version, store_type, directory_name, expected_ml):
    record, case = open_case(tmp_path, store_type, directory_name, version)
    recomputed_record = case.measure_delineation(case.delineation).record
    assert recomputed_record.primary_volume_ml == pytest.approx(expected_ml)
    assert recomputed_record.to_row() == pytest.approx(record.to_row())
    assert case.measure_delineation(case.automatic_delineation).record.primary_volume_ml == pytest.approx(
        record.automatic_ml
    )


def test_format_4_scan_identity_notes_and_filter_axis_are_restored(tmp_path):
    record, case = open_case(tmp_path, EpicardialStore, "results", version=4)
    assert case.record.to_row() == pytest.approx(record.to_row())
    assert (record.status, record.body.bsa_m2, record.is_size_from_reader) == ("accepted", 2, True)
    assert record.primary_volume_ml == pytest.approx(141.53625)
    assert [str(note) for note in record.notes] == ["Of 2 phases, this is 75%."]
    delineation = case.delineation
    assert (delineation.window, delineation.upper_slice, delineation.filter_axis) == (HuWindow(-180, -40), 26, 1)

    # The stored voxel hashes identify the scan in another file format.
    write_volume(tmp_path / "converted/phantom.nii", case.scan.ct)
    (tmp_path / "copy/phantom.nrrd").unlink()
    sources = find_sources([tmp_path / "converted"])
    assert locate_scan(record, tmp_path / "copy/results", sources) == sources[0]

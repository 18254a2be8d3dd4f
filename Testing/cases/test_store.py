"""Saving and loading epicardial cases, and writing their table."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from support import read_scan, write_volume

from EpicardialFatLib.cases.edits import apply_drag
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.results import atomic


@pytest.fixture
def corrected_case(phantom_case):
    start_mm = np.array([100.0, 100, 137])
    edited = apply_drag(phantom_case, start_mm, start_mm - (0, 0, 6), np.array([0.0, 1, 0]), 25)
    patch = CroppedMask(np.s_[30:32, 95:99, 95:99], np.ones((2, 4, 4), bool))
    erased = phantom_case.segmentation.fat.select_slices(20, 21)
    edited = replace(
        edited, window=HuWindow(-150, -50), lower_slice=16, upper_slice=50, fat_added=patch, fat_erased=erased
    )
    return phantom_case.apply_edit(edited, "reader").run_quality_checks().apply_review("accepted")


def read_saved_fat_ml(case_directory):
    image = sitk.ReadImage(case_directory / "segmentation.seg.nrrd")
    return sitk.GetArrayFromImage(image)[..., 1].sum() * np.prod(image.GetSpacing()) / 1000


def test_corrected_case_round_trips(tmp_path, corrected_case):
    EpicardialStore(tmp_path).save_case(corrected_case)
    loaded_case = EpicardialStore(tmp_path).load_case("phantom", corrected_case.scan)
    assert loaded_case.record == corrected_case.record
    assert loaded_case.delineation.pericardium_mask.is_equal_to(corrected_case.delineation.pericardium_mask)
    assert read_saved_fat_ml(tmp_path / "phantom") == pytest.approx(corrected_case.record.measurements.eat_volume_ml)


def test_saved_segmentation_uses_source_file_grid(tmp_path, phantom):
    path = write_volume(tmp_path / "a.nrrd", phantom.scan.ct, "SRA")
    EpicardialStore(tmp_path).save_case(measure_scan(read_scan(path), pericardium=phantom.pericardium))
    ct = sitk.ReadImage(path)
    segmentation = sitk.ReadImage(tmp_path / "scan/segmentation.seg.nrrd")
    assert ct.IsSameImageGeometryAs(segmentation)
    hu = sitk.GetArrayFromImage(ct)[sitk.GetArrayFromImage(segmentation)[..., 1] == 1]
    assert hu.size > 10_000 and hu.min() >= -190 and hu.max() <= -30


@pytest.mark.parametrize("completed_rename_count", range(5))
def test_interrupt_at_any_rename_leaves_old_or_new_case(
    tmp_path, phantom_case, corrected_case, monkeypatch, completed_rename_count
):
    EpicardialStore(tmp_path).save_case(phantom_case)
    remaining_renames = iter(range(completed_rename_count))

    def wrap_with_interrupt(function):
        def call_or_interrupt(*arguments):
            if next(remaining_renames, None) is None:
                raise KeyboardInterrupt
            return function(*arguments)

        return call_or_interrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("rename", "replace"):
            patch.setattr(Path, name, wrap_with_interrupt(getattr(Path, name)))
        EpicardialStore(tmp_path).save_case(corrected_case)
    record = EpicardialStore(tmp_path).read_record("phantom")
    assert record == (corrected_case if completed_rename_count else phantom_case).record
    assert read_saved_fat_ml(tmp_path / "phantom") == pytest.approx(record.measurements.eat_volume_ml)
    assert not atomic.has_unfinished_commit(tmp_path / "phantom")


def test_case_from_newer_release_is_reported_as_failed(tmp_path, phantom_case):
    store = EpicardialStore(tmp_path)
    store.save_case(phantom_case)
    shutil.copytree(tmp_path / "phantom", tmp_path / "newer")
    (tmp_path / "newer/case.json").write_text(json.dumps({"format_version": 99}))
    assert [(record.status, "newer release" in record.error) for record in store.read_records()] == [
        ("failed", True),
        ("automatic", False),
    ]


def test_table_escapes_formulas_and_leaves_unknown_values_empty(tmp_path, phantom_case):
    record = phantom_case.record
    formula_record = replace(record, case_id='=cmd|" /c"!A1', scan=replace(record.scan, patient_id="Ü,\n心"))
    rejected_record = phantom_case.apply_review("rejected", "@why").record
    EpicardialStore.write_tables(tmp_path / "t.csv", [formula_record, rejected_record])
    formula_row, rejected_row = pd.read_csv(tmp_path / "t.csv").itertuples()
    assert (formula_row.case_id, formula_row.patient_id, formula_row.hu_low) == (
        "'" + formula_record.case_id,
        "Ü,\n心",
        -190,
    )
    assert formula_row.eat_volume_ml == pytest.approx(record.measurements.eat_volume_ml, abs=1e-3) and np.isnan(
        formula_row.bsa_m2
    )
    assert np.isnan(rejected_row.eat_volume_ml) and rejected_row.reject_reason == "'@why"

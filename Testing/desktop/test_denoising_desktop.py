"""Denoising in desktop Slicer, and cases that older releases stored with other filter settings."""

import json
from dataclasses import replace

import pytest
from desktop.launcher import (
    MISSING_PROGRAMS,
    SKIP_REASON,
    launch_scenario,
)
from support import read_table, write_volume

import EpicardialFatLib as ef
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.denoising.parameters import DenoisingParameters
from EpicardialFatLib.images.sources import find_sources

pytestmark = pytest.mark.skipif(bool(MISSING_PROGRAMS), reason=SKIP_REASON)


def test_denoising_from_console_and_on_legacy_cases(tmp_path, data_directory, phantom):
    scan_path = data_directory / "native/ct/lidc-0306.nii.gz"
    store = EpicardialStore(tmp_path / "legacy")
    result = ef.measure(scan_path, height_cm=175, weight_kg=80)
    case = store.open_case(result.save(store.path).name, find_sources([scan_path])[0])
    case = case.measure_delineation(replace(case.delineation, denoising=DenoisingParameters())).apply_review("accepted")
    store.save_case(replace(case, record=replace(case.record, noise_measured=False, needs_denoising=False)))

    coronal_store = EpicardialStore(tmp_path / "coronal")
    phantom_path = write_volume(tmp_path / "phantom.nrrd", phantom.scan.ct)
    case_id = ef.measure(phantom_path).save(coronal_store.path).name
    case = coronal_store.open_case(case_id, find_sources([phantom_path])[0])
    coronal_store.save_case(case.measure_delineation(replace(case.delineation, filter_axis=1)).apply_review("accepted"))

    launch_scenario("denoising", tmp_path, data_directory)
    assert json.loads((tmp_path / "console.json").read_text()) == pytest.approx(result.row())
    assert read_table(store.path)["lidc-0306"]["corrected"] == "yes"

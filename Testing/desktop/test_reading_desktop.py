"""Review, contour editing and decisions in desktop Slicer, on results directories that the tests create."""

import json
from dataclasses import replace

import numpy as np
import pytest
from body_phantoms import create_abdomen_phantom
from contour_errors import inject_contour_error, simulate_stroke
from desktop.launcher import MISSING_PROGRAMS, SKIP_REASON, launch_scenario
from support import read_scan, read_table, run_command, write_volume

from EpicardialFatLib.batch.job import attach_source
from EpicardialFatLib.batch.planning import plan_single_case
from EpicardialFatLib.body_fat.abdomen.task import AbdomenStore
from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.pericardium.editing.stroke import fit_surface_to_stroke
from EpicardialFatLib.phantom import create_thorax_phantom

pytestmark = pytest.mark.skipif(bool(MISSING_PROGRAMS), reason=SKIP_REASON)


def add_case(work_directory, name, ct, measure_case):
    """Write `ct` as the scan `name` in `work_directory`, and store the case that `measure_case(scan)` returns."""
    (source,) = find_sources([write_volume(work_directory / "scans" / f"{name}.nrrd", ct)])
    store = EpicardialStore(work_directory / "results")
    case = measure_case(source.read())
    store.prepare_directory()
    planned_case = plan_single_case(source, store)
    origin = planned_case.origin.add_content(source, case.scan)
    store.save_case(replace(case, record=attach_source(case.record, planned_case, origin, store.path)))


def add_phantom(work_directory, name, slice_mm, pixel_mm=1.5, noise_hu=10):
    """Store a thorax phantom with `slice_mm`, `pixel_mm` and `noise_hu` as the case `name` in `work_directory`."""
    phantom = create_thorax_phantom(
        pixel_mm=pixel_mm, slice_spacing_mm=slice_mm, noise_hu=noise_hu, field_of_view_mm=200
    )
    add_case(work_directory, name, phantom.scan.ct, lambda scan: measure_scan(scan, pericardium=phantom.pericardium))


def test_injected_bulge_is_shown_first_and_corrected_with_mouse(tmp_path, data_directory, model):
    def measure_with_bulge(scan):
        case = measure_scan(scan, model=model)
        rng = np.random.default_rng(1)
        faulty_delineation = replace(
            case.delineation, pericardium_mask=inject_contour_error(case, "bulge", rng).pericardium_mask
        )
        pericardium_mask = faulty_delineation.pericardium_mask
        constraints = ()
        normal = None
        strokes = []
        for _ in range(2):
            stroke_mm, normal = simulate_stroke(case, pericardium_mask, rng, normal)
            pericardium_mask, constraints = fit_surface_to_stroke(
                pericardium_mask, constraints, scan.ct.grid, stroke_mm, normal
            )
            strokes.append([("Yellow", "Green", "Red")[np.abs(normal).argmax()], stroke_mm.tolist()])
        (tmp_path / "strokes.json").write_text(
            json.dumps({"expected_ml": case.record.primary_volume_ml, "strokes": strokes})
        )
        return Case.from_delineation(scan, faulty_delineation, case.record, faulty_delineation).run_quality_checks()

    add_case(tmp_path, "bulge", read_scan(data_directory / "calcium/ct/ca12.nii.gz").ct, measure_with_bulge)
    thin_phantom = create_thorax_phantom(pixel_mm=1.5, slice_spacing_mm=1, noise_hu=2, field_of_view_mm=200)
    ct = thin_phantom.scan.ct
    striped_ct = Volume(ct.voxels + np.resize(np.int16([30, 0, -30]), len(ct.voxels))[:, None, None], ct.grid)
    add_case(tmp_path, "thin", striped_ct, lambda scan: measure_scan(scan, pericardium=thin_phantom.pericardium))
    launch_scenario("contour_review", tmp_path, data_directory)


def test_input_guards_prevent_accidental_decisions_and_edits(tmp_path, data_directory):
    for index, name in enumerate(("a", "b", "c-flagged", "d", "e")):
        # Vary the noise, because identical scans would be planned as copies of one case.
        add_phantom(tmp_path, name, slice_mm=6 if "flagged" in name else 3, noise_hu=10 - 0.5 * index)
    write_volume(
        tmp_path / "other.nrrd", create_thorax_phantom(pixel_mm=1.5, slice_spacing_mm=4, field_of_view_mm=200).scan.ct
    )
    launch_scenario("input_guards", tmp_path, data_directory)
    table = read_table(tmp_path / "results")
    assert [row["status"] for row in table.values()] == ["accepted"] * 3 + ["automatic"] * 2
    assert [row["height_cm"] for row in table.values()] == ["180", "170", "", "160", ""]
    assert (table["b"]["reader"], table["d"]["reader_note"]) == ("Dr Ö", "[Dr Ö] ask about the stent")
    assert table["d"]["corrected"] == table["e"]["corrected"] == "no"


SLICE_MM_BY_PATIENT = {"p": 3, "q": 3.5, "r": 4, "s": 4.5}


def launch_random_walk(scenario_name, store_type, column, work_directory, data_directory):
    """Run `scenario_name`, and check that every saved case still belongs to its own patient.

    Args:
        scenario_name: The random walk to run.
        store_type: The class that loads the saved cases.
        column: The table column of the primary volume.
        work_directory: The directory that contains `scans` and `results`.
        data_directory: The directory of the real scans.
    """
    (work_directory / "patients.json").write_text(json.dumps(SLICE_MM_BY_PATIENT))
    launch_scenario(scenario_name, work_directory, data_directory)
    table = read_table(work_directory / "results")
    assert any(row["reader"] for row in table.values())
    for name, slice_mm in SLICE_MM_BY_PATIENT.items():
        case = store_type(work_directory / "results").load_case(
            name, read_scan(work_directory / "scans" / f"{name}.nrrd")
        )
        assert float(table[name]["slice_thickness_mm"]) == slice_mm
        assert float(table[name][column]) == pytest.approx(case.record.primary_volume_ml, abs=0.01)


def test_epicardial_random_walk_never_mixes_patients(tmp_path, data_directory):
    for name, slice_mm in SLICE_MM_BY_PATIENT.items():
        add_phantom(tmp_path, name, slice_mm, pixel_mm=2)
    launch_random_walk("random_walk", EpicardialStore, "eat_volume_ml", tmp_path, data_directory)


def test_body_fat_random_walk_never_mixes_patients(tmp_path, data_directory):
    ct = create_abdomen_phantom(subcutaneous_mm=20, pixel_mm=2)[0]
    for name, slice_mm in SLICE_MM_BY_PATIENT.items():
        write_volume(
            tmp_path / f"scans/{name}.nrrd", Volume(ct.voxels, Grid.create_axial(ct.grid.shape, (slice_mm, 2, 2)))
        )
    assert run_command("abdomen", tmp_path / "scans", "--out", tmp_path / "results") == 0
    launch_random_walk("random_walk_body_fat", AbdomenStore, "vat_volume_ml", tmp_path, data_directory)

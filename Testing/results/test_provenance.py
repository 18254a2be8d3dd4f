"""Scans are located again, although nothing stored depends on a directory name."""

import json
import shutil
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from support import write_dicom, write_volume

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.sources import compute_short_hash, find_sources
from EpicardialFatLib.results.location import get_parent_id
from EpicardialFatLib.results.migration import migrate_waiting_reference
from EpicardialFatLib.results.provenance import Provenance, SeriesReference
from EpicardialFatLib.results.scan_lookup import locate_scan

PATIENT_NAMES = ["Müller", "心", "Smith"]


def create_ct(seed):
    voxels = np.random.default_rng(seed).integers(-1000, 100, (3, 100, 100), np.int16)
    return Volume(voxels, Grid.create_axial(voxels.shape, (3, 1, 1)))


@pytest.fixture(params=["volumes", "dicom"])
def study_directory(request, tmp_path):
    for seed, name in enumerate(PATIENT_NAMES):
        if request.param == "dicom":
            write_dicom(tmp_path / "study/scans" / name / "CT", create_ct(seed), PatientID=str(seed))
        else:
            write_volume(tmp_path / "study/scans" / name / "ct.nrrd", create_ct(seed))
    (tmp_path / "study/results").mkdir()
    return tmp_path / "study"


def collect_provenance(study_directory):
    """Return the provenance, series UID and relative path of each scan in `study_directory`."""
    sources = find_sources([study_directory / "scans"])
    return [
        (
            Provenance.from_source(source, study_directory / "results").add_content(source),
            source.info.series_uid,
            source.location.relative_to(study_directory),
        )
        for source in sources
    ]


def test_stored_provenance_is_independent_of_directory_names(study_directory):
    before = [provenance for provenance, *_ in collect_provenance(study_directory)]
    for index, name in enumerate(PATIENT_NAMES):
        (study_directory / "scans" / name).rename(study_directory / "scans" / f"renamed {index}")
    after = [
        provenance for provenance, *_ in collect_provenance(study_directory.rename(study_directory.with_name("other")))
    ]
    assert set(map(astuple, after)) == set(map(astuple, before))


@pytest.mark.parametrize("move", [Path.rename, shutil.copytree])
def test_scans_are_found_after_moving_with_the_results(tmp_path, study_directory, move):
    entries = collect_provenance(study_directory)
    moved_directory = tmp_path / "deeper/elsewhere"
    references = [
        SeriesReference.from_source(source, study_directory / "results")
        for source in find_sources([study_directory / "scans"])
    ]
    moved_directory.parent.mkdir()
    move(study_directory, moved_directory)
    for (provenance, series_uid, relative_path), reference in zip(entries, references, strict=True):
        assert (
            provenance.find_source(moved_directory / "results", series_uid).location == moved_directory / relative_path
        )
        assert reference.find_source(moved_directory / "results").location == moved_directory / relative_path


def test_scans_are_found_when_the_results_move_alone_but_no_other_scan_is(tmp_path, study_directory):
    (deleted_provenance, deleted_uid, relative_path), *entries = collect_provenance(study_directory)
    shutil.rmtree(study_directory / Path(*relative_path.parts[:2]))
    results_directory = tmp_path / "far/away/results"
    results_directory.mkdir(parents=True)
    assert deleted_provenance.find_source(results_directory, deleted_uid) is None
    assert all(
        provenance.find_source(results_directory, series_uid).location == study_directory / relative_path
        for provenance, series_uid, relative_path in entries
    )


def test_scans_are_found_by_their_depth_alone(study_directory):
    for provenance, series_uid, relative_path in collect_provenance(study_directory):
        legacy_location = "|".join([".", "..", *(compute_short_hash(name, 10) for name in relative_path.parts)])
        relative_location = migrate_waiting_reference(
            ["", "", "", legacy_location], study_directory / "elsewhere/results"
        )[3]
        depth_only_provenance = replace(provenance, absolute="", relative=relative_location, stamp="")
        assert relative_location == ".|..|*|*|*"
        assert (
            depth_only_provenance.find_source(study_directory / "results", series_uid).location
            == study_directory / relative_path
        )


def test_a_replaced_file_has_the_same_parent_id_and_a_file_in_another_directory_does_not(tmp_path):
    (source,) = find_sources([write_volume(tmp_path / "first/ct.nrrd", create_ct(0))])
    provenance = Provenance.from_source(source, tmp_path).add_content(source)
    write_volume(tmp_path / "new.nrrd", create_ct(1)).replace(source.location)
    assert get_parent_id(provenance.absolute) == get_parent_id(Provenance.from_source(source, tmp_path).absolute)
    assert not provenance.matches_source(source)
    (later_source,) = find_sources([write_volume(tmp_path / "second/ct.nrrd", create_ct(2))])
    assert get_parent_id(provenance.absolute) != get_parent_id(Provenance.from_source(later_source, tmp_path).absolute)


def test_a_case_of_an_earlier_release_loses_its_name_hashes_and_keeps_its_scan(tmp_path):
    copy_directory = shutil.copytree(Path(__file__).parents[1] / "cases/format_2", tmp_path / "copy")
    name_hash = compute_short_hash("phantom.nrrd", 10)
    record_path = copy_directory / "results/phantom/case.json"
    (before,) = EpicardialStore(copy_directory / "results").read_records()
    assert name_hash in record_path.read_text() and name_hash not in before.to_json()
    store = EpicardialStore(copy_directory / "results")
    store.prepare_directory()
    (after,) = store.read_records()
    assert name_hash not in record_path.read_text() and json.loads(record_path.read_text())["origin"]["relative"]
    assert replace(after, origin=before.origin) == before
    case = store.open_case("phantom", locate_scan(after, store.path))
    assert case.delineation.planes and case.record.primary_volume_ml == pytest.approx(before.primary_volume_ml)

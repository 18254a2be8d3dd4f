"""The header cache saves work, stores no names, and never changes the result of a search."""

import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from support import write_dicom

from EpicardialFatLib import progress
from EpicardialFatLib.images.dicom import headers
from EpicardialFatLib.images.discovery.contents import read_contents
from EpicardialFatLib.images.discovery.traversal import walk_path
from EpicardialFatLib.images.io.archives import FileReader
from EpicardialFatLib.images.io.cache import CACHE_FILE, HeaderCache
from EpicardialFatLib.images.sources import ScanSearch, find_sources


@pytest.fixture
def dicom_paths(tmp_path, coarse_ct):
    paths = write_dicom(tmp_path / "scans/Ivanov", coarse_ct, SeriesDescription="Ivanov Thorax 70 keV")
    return [path.rename(path.with_name(f"Petrov{index}")) for index, path in enumerate(paths)]


def search_with_cache(directory):
    headers._get_memoized_headers.cache_clear()
    return find_sources(ScanSearch([directory / "scans"], results_directory=directory / "results"))


def read_cache_text(directory):
    with closing(sqlite3.connect(directory / CACHE_FILE)) as database:
        return "".join(zlib.decompress(content).decode() for _, content in database.execute("SELECT * FROM entries"))


def test_a_rerun_opens_no_file_until_one_changes(tmp_path, dicom_paths, monkeypatch):
    expected = search_with_cache(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(FileReader, "open_file")
        assert search_with_cache(tmp_path) == expected
    dicom_paths[-1].write_bytes(b"")
    assert "unreadable_files" in search_with_cache(tmp_path)[0].info.flags


def test_cached_contents_equal_parsed_contents(tmp_path, dicom_paths):
    dicom_paths[0].write_bytes(dicom_paths[0].read_bytes()[:300])
    dicom_paths[0].with_name("other.rar").write_bytes(b"Rar!")
    (batch,) = walk_path(str(dicom_paths[0].parent), FileReader())
    expected = read_contents(batch, HeaderCache(tmp_path))
    assert (len(expected.headers), expected.damaged_count, len(expected.read_errors)) == (33, 1, 1)
    assert read_contents(batch, HeaderCache(tmp_path)) == expected


def test_a_study_is_parsed_once_in_a_process(dicom_paths, monkeypatch):
    (source,) = find_sources([dicom_paths[0].parent])
    monkeypatch.delattr(headers, "read_partial")
    assert len(source.read().ct.voxels) == 34


def test_the_cache_stores_no_name(tmp_path, dicom_paths):
    search_with_cache(tmp_path)
    text = read_cache_text(tmp_path / "results")
    assert "Thorax 70 keV" in text
    assert not any(name in text for name in ("Ivanov", "ller", "19500203", "scans", "Petrov"))


def test_a_corrupt_cache_changes_no_result_and_is_rebuilt(tmp_path, dicom_paths):
    expected = search_with_cache(tmp_path)
    path = tmp_path / "results" / CACHE_FILE
    content = path.read_bytes()
    corruptions = [b"", content[:5000], b"not a database" * 100]
    for index in np.random.default_rng(0).choice(np.flatnonzero(list(content)), 12):
        corruptions.append(content[:index] + b"\xff" + content[index + 1 :])
    for corruption in reversed(corruptions):
        path.write_bytes(corruption)
        assert search_with_cache(tmp_path) == expected
    assert "Thorax" in read_cache_text(path.parent)


def test_a_locked_cache_is_a_miss_and_times_out_once(tmp_path):
    cache = HeaderCache(tmp_path, timeout_s=0.01)
    cache.put_value("subject", "state", 1)
    with closing(sqlite3.connect(tmp_path / CACHE_FILE)) as database:
        database.execute("BEGIN EXCLUSIVE")
        cache.put_value("subject", "state", 2)
        assert cache.get_value("subject", "state") is None
    assert cache.timeout_s == 0
    assert cache.get_value("subject", "state") == 1


def test_a_cache_that_cannot_be_created_changes_no_result(tmp_path, dicom_paths):
    (tmp_path / "results").write_text("a file")
    assert search_with_cache(tmp_path) == find_sources([tmp_path / "scans"])


def test_concurrent_writers_keep_every_entry(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: HeaderCache(tmp_path, timeout_s=60).put_value(str(index), "", index), range(40)))
    assert [HeaderCache(tmp_path).get_value(str(index), "") for index in range(40)] == list(range(40))


@pytest.mark.parametrize("user_names", [[], ["notes.txt"]])
def test_only_legacy_entries_are_deleted(tmp_path, user_names):
    (tmp_path / ".headers").mkdir()
    for name in ["0123456789abcdef01234567", *user_names]:
        (tmp_path / ".headers" / name).touch()
    find_sources(ScanSearch([], results_directory=tmp_path))
    assert [path.name for path in tmp_path.glob(".headers/*")] == user_names
    assert (tmp_path / ".headers").exists() == bool(user_names)


def test_progress_counts_each_file_but_not_the_cache(tmp_path, dicom_paths, monkeypatch):
    for name in [CACHE_FILE, f"{CACHE_FILE}-journal", *(f"{index}.txt" for index in range(1200))]:
        (tmp_path / name).touch()
    stages = []
    monkeypatch.setattr(progress, "listeners", [lambda stage, _: stages.append(stage)])
    file_counts = []
    find_sources(ScanSearch([tmp_path], report_progress=file_counts.append))
    assert sum(file_counts) == 1234
    assert stages == ["Searched 1,000 files"]

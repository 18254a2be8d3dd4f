"""A repeated export removes the stale files, and no others."""

import json
import shutil
from dataclasses import replace

import pytest

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.exports.export import export_results
from EpicardialFatLib.exports.reports import contact_sheet
from EpicardialFatLib.messages import Message
from EpicardialFatLib.results.provenance import Provenance

SIGNATURE = b"signature\n%%EOF\n"


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory, phantom_case):
    store = EpicardialStore(tmp_path_factory.mktemp("template"))
    for case_id in "ab":
        record = replace(phantom_case.record, case_id=case_id, origin=Provenance(fingerprint=f"scan-{case_id}"))
        store.save_case(replace(phantom_case, record=record))
    return store.path


@pytest.fixture
def store(template_directory, tmp_path):
    return EpicardialStore(shutil.copytree(template_directory, tmp_path / "Jane Roe"))


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


def list_files(directory):
    return sorted(path.name for path in directory.iterdir() if path.suffix in (".html", ".pdf", ".dcm"))


def rename_case(store, case_id, new_id):
    (store.path / case_id).rename(store.path / new_id)


def update_record(store, case_id, **fields):
    store.save_case(replace(store.read_record(case_id), **fields), precondition=lambda _: True)


def swap_cases(store):
    for case_id, new_id in ("ac", "ba", "cb"):
        rename_case(store, case_id, new_id)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda store: None, ["a-report.html", "b-report.html", "contact-sheet.html"]),
        (lambda store: rename_case(store, "a", "c"), ["b-report.html"]),
        (lambda store: shutil.rmtree(store.path / "a"), ["b-report.html"]),
        (lambda store: store.save_case(store.read_record("a").apply_review("rejected", "Motion")), ["b-report.html"]),
        (lambda store: update_record(store, "a", origin=Provenance(fingerprint="other")), ["b-report.html"]),
        (swap_cases, []),
    ],
    ids=["unchanged", "renamed", "removed", "rejected", "scan-changed", "swapped"],
)
def test_any_export_removes_the_stale_files(store, output_directory, change, expected):
    assert export_results(store.path, output_directory, ["report", "sheet"]) == []
    change(store)
    assert export_results(store.path, output_directory, ["csv"]) == []
    assert list_files(output_directory) == expected
    assert not any(b"Roe" in path.read_bytes() for path in output_directory.glob(".*"))


def test_surplus_pages_are_removed(store, output_directory, monkeypatch):
    monkeypatch.setattr(contact_sheet, "CASES_PER_SHEET", 1)
    export_results(store.path, output_directory, ["sheet"])
    assert list_files(output_directory) == ["contact-sheet-2.html", "contact-sheet.html"]
    shutil.rmtree(store.path / "a")
    assert export_results(store.path, output_directory, ["sheet"]) == []
    assert list_files(output_directory) == ["contact-sheet.html"]


def test_a_modified_file_is_neither_overwritten_nor_deleted(store, output_directory):
    export_results(store.path, output_directory, ["report"])
    path = output_directory / "a-report.html"
    path.write_bytes(SIGNATURE)
    assert export_results(store.path, output_directory, ["report"]) == []
    for change in (lambda: update_record(store, "a", notes=[Message.from_text("Changed.")]), lambda: swap_cases(store)):
        change()
        (error_message,) = export_results(store.path, output_directory, ["report"])
        assert "a-report.html" in error_message and "modified" in error_message
        assert path.read_bytes() == SIGNATURE
    path.unlink()
    assert export_results(store.path, output_directory, ["report"]) == [] and path.exists()


def test_the_files_of_another_results_directory_are_kept(store, output_directory, tmp_path):
    export_results(store.path, output_directory, ["report"])
    copied_store = EpicardialStore(shutil.copytree(store.path, tmp_path / "copy"))
    shutil.rmtree(copied_store.path / "b")
    rename_case(copied_store, "a", "c")
    export_results(copied_store.path, output_directory, ["report"])
    export_results(store.path, output_directory, ["report"])
    assert list_files(output_directory) == ["a-report.html", "b-report.html", "c-report.html"]


def test_a_renamed_results_directory_keeps_its_files(store, output_directory, tmp_path):
    export_results(store.path, output_directory, ["report"])
    shutil.rmtree(store.path / "a")
    export_results(store.path.rename(tmp_path / "renamed"), output_directory, ["csv"])
    assert list_files(output_directory) == ["b-report.html"]


def test_stale_files_of_release_0_3_1_are_moved_unless_signed(store, output_directory):
    output_directory.mkdir()
    inode = store.path.stat().st_ino
    legacy_manifest = {"wrong": f"{inode} old-study", "b": f"{inode} scan-b", "foreign": f"{inode + 1} scan-a"}
    (output_directory / ".exported.json").write_text(json.dumps(legacy_manifest))
    stale_names = ["contact-sheet-2.html", "wrong-seg.dcm", "wrong-sr.dcm"]
    for name in (*stale_names, "b-seg.dcm", "b-report.html", "foreign-sr.dcm"):
        (output_directory / name).write_bytes(b"<body class=sheet>")
    (output_directory / "wrong-report.pdf").write_bytes(b"%PDF Matplotlib\n%%EOF\n" + SIGNATURE)
    (error_message,) = export_results(store.path, output_directory, ["sheet", "report"])
    assert "wrong-report.pdf" in error_message
    assert list_files(output_directory / "superseded") == stale_names
    assert list_files(output_directory) == [
        *("a-report.html", "b-report.html", "b-seg.dcm"),
        *("contact-sheet.html", "foreign-sr.dcm", "wrong-report.pdf"),
    ]
    assert (output_directory / "b-report.html").read_bytes().startswith(b"<!doctype html>")


@pytest.mark.parametrize("content", ["", "[1]", '{"a": 1}'])
def test_a_damaged_legacy_manifest_is_ignored(store, output_directory, content):
    output_directory.mkdir()
    (output_directory / ".exported.json").write_text(content)
    assert export_results(store.path, output_directory, ["csv"]) == []


def test_a_damaged_manifest_is_reported(store, output_directory):
    output_directory.mkdir()
    (output_directory / ".export-manifest.sqlite").write_text("not a database" * 100)
    with pytest.raises(InputError, match="damaged"):
        export_results(store.path, output_directory, ["csv"])


@pytest.mark.parametrize(("format_name", "name"), [("report", "a-report.html"), ("csv", "results.csv")])
def test_a_users_file_with_the_name_of_an_export_is_preserved(store, output_directory, format_name, name):
    output_directory.mkdir()
    (output_directory / name).write_bytes(SIGNATURE)
    for _ in range(2):
        assert export_results(store.path, output_directory, [format_name]) == []
    assert [path.read_bytes() for path in (output_directory / "superseded").iterdir()] == [SIGNATURE]
    assert (output_directory / name).read_bytes() != SIGNATURE


def test_every_modified_version_of_a_table_is_preserved(store, output_directory):
    for content in (b"first", b"second"):
        export_results(store.path, output_directory, ["csv"])
        (output_directory / "results.csv").write_bytes(content)
    assert export_results(store.path, output_directory, ["csv"]) == []
    preserved = {path.name: path.read_bytes() for path in (output_directory / "superseded").iterdir()}
    assert preserved == {"results.csv": b"first", "results-2.csv": b"second"}


def test_a_users_table_in_the_results_directory_is_not_overwritten(store):
    (store.path / "results.csv").write_bytes(SIGNATURE)
    with pytest.raises(InputError, match="move it"):
        export_results(store.path, store.path, ["csv"])
    assert (store.path / "results.csv").read_bytes() == SIGNATURE


@pytest.mark.parametrize("change", [lambda store: rename_case(store, "b", "c"), swap_cases], ids=["renamed", "swapped"])
def test_a_table_is_removed_after_a_renaming_but_not_after_a_rejection(store, output_directory, change):
    export_results(store.path, output_directory, ["xlsx"])
    store.save_case(store.read_record("a").apply_review("rejected", "Motion"))
    assert export_results(store.path, output_directory, ["csv"]) == []
    assert (output_directory / "results.xlsx").exists()
    change(store)
    assert export_results(store.path, output_directory, ["csv"]) == []
    assert sorted(path.name for path in output_directory.glob("results.*")) == ["results.csv"]

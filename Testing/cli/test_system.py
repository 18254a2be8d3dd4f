"""Behaviour that depends on the operating system: file names, code pages, locked files and processes."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import read_table, run_command, write_dicom, write_volume

from EpicardialFatLib.cli import worker
from EpicardialFatLib.images.io.file_names import strip_long_path_prefix, to_long_path
from EpicardialFatLib.phantom import create_thorax_phantom
from EpicardialFatLib.results import atomic

REPOSITORY_ROOT = Path(__file__).parents[2]


def run_process(*arguments, command_prefix=(), **environment):
    command = [*command_prefix, sys.executable, "-m", "EpicardialFatLib", *map(str, arguments)]
    return subprocess.run(
        command, cwd=REPOSITORY_ROOT, env=os.environ | environment, stdin=subprocess.DEVNULL, capture_output=True
    )


def test_two_jobs_handle_non_ascii_paths_and_a_legacy_code_page(tmp_path, phantom):
    write_volume(tmp_path / "Müller/Łódź.nii.gz", phantom.scan.ct)
    write_dicom(tmp_path / "Müller/心", phantom.scan.ct)
    arguments = "measure", tmp_path / "Müller", "--out", tmp_path / "結果", "--jobs", 2
    process = run_process(*arguments, PYTHONIOENCODING="cp1252")
    assert process.returncode == 0, process.stderr
    rows = read_table(tmp_path / "結果")
    first_ml, second_ml = (float(row["eat_volume_ml"]) for row in rows.values())
    assert "Łódź" in rows and first_ml == pytest.approx(second_ml, rel=0.01) and first_ml > 50
    assert (
        run_command("export", tmp_path / "結果", "--out", tmp_path / "Bücher", "--format", "report", "locations") == 0
    )


def test_paths_beyond_the_windows_length_limit_are_supported(tmp_path, cohort):
    long_directory = to_long_path(tmp_path / ("a" * 120) / ("b" * 120))
    shutil.copytree(cohort.scans_directory, long_directory / "scans")
    unprefixed_directory = strip_long_path_prefix(long_directory)
    assert (
        run_command(
            "measure",
            unprefixed_directory / "scans",
            "--pericardium",
            cohort.masks_directory,
            "--out",
            unprefixed_directory / "out",
        )
        == 0
    )
    assert (
        run_command("export", unprefixed_directory / "out", "--out", tmp_path / "export", "--format", "locations") == 0
    )
    assert read_table(tmp_path / "export/locations.csv")["a"]["path"] == str(unprefixed_directory / "scans/a.nrrd")


@contextmanager
def hold_file_open(path, monkeypatch):
    """Hold `path` open, as another program would. Outside Windows, `monkeypatch` simulates the sharing violation."""

    def wrap_with_permission_error(operation):
        def call_unless_locked(source, target):
            if Path(target) == path and not file.closed:
                raise PermissionError(13, "Access is denied")
            return operation(source, target)

        return call_unless_locked

    with path.open("rb") as file, monkeypatch.context() as patch:
        if sys.platform != "win32":
            patch.setattr(os, "rename", wrap_with_permission_error(os.rename))
            patch.setattr(os, "replace", wrap_with_permission_error(os.replace))
        yield file


@pytest.mark.parametrize("is_detected_before_writing", [True, False])
def test_a_locked_file_is_reported_and_fails_only_its_case(
    tmp_path, cohort, monkeypatch, capsys, is_detected_before_writing
):
    monkeypatch.setattr(atomic, "RETRY_TIMEOUT_S", 0.1)
    assert cohort.run_batch() == 0
    original_rows = read_table(cohort.output_directory)
    if not is_detected_before_writing:
        monkeypatch.setattr(atomic, "_check_not_locked", lambda _: None)
    with hold_file_open(cohort.output_directory / "a/preview.png", monkeypatch):
        assert cohort.run_batch("--hu", -150, -50) == 1
        assert "a/preview.png is locked" in capsys.readouterr().err
        rows = read_table(cohort.output_directory)
        assert rows["b"]["hu_low"] == "-150"
        assert rows["a"] == original_rows["a"] if is_detected_before_writing else "preview.png" in rows["a"]["message"]
        run_command("export", cohort.output_directory, "--out", tmp_path / "export")
        assert (tmp_path / "export/b-report.html").exists()
    assert cohort.run_batch("--hu", -150, -50) == 0
    assert read_table(cohort.output_directory)["a"]["hu_low"] == "-150"


def test_replacing_a_briefly_locked_file_is_retried(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "RETRY_TIMEOUT_S", 60)
    (path := tmp_path / "results.csv").write_text("old")
    with hold_file_open(path, monkeypatch) as file, atomic.replace_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        threading.Timer(0.2, file.close).start()
    assert path.read_text() == "new"


def test_a_directory_is_writable_only_if_writing_succeeds(tmp_path):
    assert atomic.is_writable(tmp_path) and not any(tmp_path.iterdir())
    assert not atomic.is_writable(tmp_path / "missing")


def test_the_panel_worker_responds_and_exits_during_a_call_when_stdin_closes(tmp_path):
    script = (
        "import pathlib, sys; from EpicardialFatLib.cli.worker import run_worker; run_worker(pathlib.Path(sys.argv[1]))"
    )
    (worker_directory := tmp_path / "Müller").mkdir()
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", script, worker_directory], cwd=REPOSITORY_ROOT, bufsize=0, **pipes
    ) as process:
        try:
            worker.write_request(worker_directory, create_thorax_phantom)
            process.stdin.write(b"\n")
            assert process.stdout.readline().strip() == worker.DONE_MARKER.encode()
            assert worker.read_response(worker_directory)[0].pericardium
            worker.write_request(worker_directory, time.sleep, 600)
            process.stdin.write(b"\n")
            process.stdin.close()
            assert process.wait(60) == 0 and not worker_directory.exists()
        finally:
            process.kill()


def test_a_run_writes_nothing_to_the_home_directory_and_opens_no_connection(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (home_directory := tmp_path / "home").mkdir()
    home_variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "USERPROFILE", "LOCALAPPDATA", "TMPDIR", "TEMP"], str(home_directory)
    )
    # The command is traced in a namespace without a network, so nothing is sent even if this test fails.
    trace_command = [
        "unshare",
        "--map-root-user",
        "--net",
        "strace",
        "-f",
        "-e",
        "trace=network",
        "-o",
        tmp_path / "calls",
    ]
    if not all(map(shutil.which, ["unshare", "strace"])) or subprocess.run([*trace_command, "true"]).returncode:
        pytest.skip("needs Linux's unshare and strace")
    assert (
        run_process("demo", "--out", tmp_path / "demo", command_prefix=trace_command, **home_variables).returncode == 0
    )
    assert not list(home_directory.iterdir())
    assert "AF_INET" not in (tmp_path / "calls").read_text()

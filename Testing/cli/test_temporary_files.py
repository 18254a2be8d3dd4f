"""Temporary files have generic names, and are removed when a run ends."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import read_scan, run_command, write_volume

from EpicardialFatLib.cli.worker import RESPONSE_FILE
from EpicardialFatLib.images.io.itk_files import open_image_reader

# Spawned workers import this script too. Each read blocks while its scan is unpacked.
BLOCKING_COMMAND = """
import os, signal, sys, time
from pathlib import Path
from EpicardialFatLib.cli.main import main
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images import source

def block_reading(*arguments, **options):
    Path(f"reading-{os.getpid()}").touch()
    while not Path("resume").exists():
        time.sleep(0.05)
    raise InputError("Not read.")

source.read_volume = block_reading
if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.exit(main())
"""
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def start_process(directory, *arguments):
    arguments = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(arguments, cwd=directory, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_batch(directory, ct, job_count):
    """Start a batch on copies of `ct` in `directory`; yield its process once `job_count` scans are unpacked."""
    for index, name in enumerate(["Roe-1.nrrd", "Roe-2.mha"]):
        # With the same geometry, the planner would read the scans to compare them, before any worker starts.
        grid = replace(ct.grid, origin_mm=ct.grid.origin_mm + 20 * index)
        write_volume(directory / "scans/Jane Roe" / name, type(ct)(ct.voxels + np.int16(index), grid))
    archive = shutil.make_archive(directory / "scans", "zip", directory / "scans")
    (directory / "command.py").write_text(BLOCKING_COMMAND)
    arguments = ["measure", archive, "--out", "results", "--device", "cpu", "--jobs", job_count]
    with start_process(directory, "command.py", *arguments) as process:
        wait_until(lambda: len(list(directory.glob("reading-*"))) == job_count, process)
        yield process


def list_paths(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


@requires_posix
@pytest.mark.parametrize(
    ("signal_number", "job_count", "is_sent_to_group"),
    [(signal.SIGTERM, 1, False), (signal.SIGTERM, 2, False), (signal.SIGTERM, 2, True), (signal.SIGINT, 2, True)],
)
def test_a_signal_leaves_the_table_and_no_temporary_file(
    tmp_path, temporary_directory, phantom, signal_number, job_count, is_sent_to_group
):
    with start_batch(tmp_path, phantom.scan.ct, job_count) as process:
        assert len(list(temporary_directory.rglob("image.*"))) == job_count
        assert "Roe" not in str(list_paths(temporary_directory))
        (os.killpg if is_sent_to_group else os.kill)(process.pid, signal_number)
        if job_count == 1:  # The process waits for its reading thread.
            (tmp_path / "resume").touch()
        assert process.wait(120) == 128 + signal_number
    assert list_paths(temporary_directory) == []
    assert (tmp_path / "results/results.csv").exists()


def test_the_next_run_removes_the_files_of_a_killed_run_only(tmp_path, temporary_directory, phantom):
    (temporary_directory / "epicardial-fat-notes").mkdir()
    with start_batch(tmp_path, phantom.scan.ct, job_count=1) as process:
        paths = list_paths(temporary_directory)
        run_command("export", tmp_path / "missing", "--out", tmp_path)
        assert list_paths(temporary_directory) == paths
        process.kill()
        process.wait()
    assert list_paths(temporary_directory) == paths
    run_command("export", tmp_path / "missing", "--out", tmp_path)
    assert list_paths(temporary_directory) == ["epicardial-fat-notes"]


@requires_posix
def test_the_panel_worker_removes_its_directory_on_sigterm(tmp_path, temporary_directory):
    directory = temporary_directory / "epicardial-fat-worker"
    directory.mkdir()
    script = (
        "import pathlib, sys; from EpicardialFatLib.cli import worker; directory = pathlib.Path(sys.argv[1]); "
        "worker.write_request(directory, str); worker.run_worker(directory)"
    )
    with start_process(tmp_path, "-c", script, directory) as process:
        process.stdin.write(b"\n")
        process.stdin.flush()
        wait_until((directory / RESPONSE_FILE).exists, process)
        process.terminate()
        process.wait(120)
    assert list_paths(temporary_directory) == []


def test_a_temporary_alias_does_not_link_to_the_users_path(tmp_path, temporary_directory, phantom):
    path = write_volume(tmp_path / "Jane Roe/ct.nii", phantom.scan.ct).rename(tmp_path / "Jane Roe/ct.NII")
    with open_image_reader(path) as reader:
        assert Path(reader.GetFileName()).resolve().is_relative_to(temporary_directory.resolve())
    assert list_paths(temporary_directory) == []


@pytest.mark.parametrize("extension", [".nii.gz", ".nhdr", ".mhd"])
def test_a_zipped_volume_is_read_under_generic_names(tmp_path, phantom, extension):
    write_volume(tmp_path / f"scans/Jane Roe/Roe{extension}", phantom.scan.ct)
    archive = Path(shutil.make_archive(tmp_path / "scans", "zip", tmp_path / "scans"))
    assert np.array_equal(read_scan(archive).ct.voxels, phantom.scan.ct.voxels)

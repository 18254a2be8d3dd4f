"""A batch recovers from killed processes, a full disk and a locked table."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import read_scan, read_table, run_command

from EpicardialFatLib.cases.store import EpicardialStore

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
CASE_COUNT = 14


def start_process(stack, *arguments):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], env=ENVIRONMENT)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def count_saved_cases(cohort):
    return len(list(cohort.output_directory.glob("[!.]*/case.json")))


@pytest.fixture
def expected_table(cohort, tmp_path):
    """Accept case `a`, leave the other cases unmeasured, and return the table of an uninterrupted run."""
    run_command(
        "measure",
        cohort.scans_directory / "a.nrrd",
        "--pericardium",
        cohort.masks_directory,
        "--out",
        cohort.output_directory,
    )
    store = EpicardialStore(cohort.output_directory)
    store.save_case(store.load_case("a", read_scan(cohort.scans_directory / "a.nrrd")).apply_review("accepted"))
    store.rebuild_tables()
    for index in range(2, CASE_COUNT):
        cohort.add_scan(f"c{index}", offset_hu=index)
    assert cohort.run_batch("--out", tmp_path / "clean") == 0
    return read_table(tmp_path / "clean") | read_table(cohort.output_directory)


def test_a_killed_batch_is_completed_by_a_rerun(cohort, expected_table):
    with ExitStack() as stack:
        start_process(stack, "EpicardialFatLib", *cohort.build_arguments("--jobs", 2))
        wait_until(lambda: count_saved_cases(cohort) >= 3)
    assert count_saved_cases(cohort) < CASE_COUNT
    assert not (cohort.output_directory / "results.csv").exists()  # The table would be stale.
    assert cohort.run_batch("--jobs", 2) == 0
    assert read_table(cohort.output_directory) == expected_table


def test_a_dask_cluster_survives_a_killed_worker(cohort, expected_table, tmp_path):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        loopback_options += ["--scheduler-file", tmp_path / "scheduler.json"]
        start_process(stack, "dask", "scheduler", "--port", 0, *loopback_options)
        worker = start_process(stack, "dask", "worker", "--no-nanny", "--nthreads", 1, *loopback_options)
        wait_until(lambda: (tmp_path / "scheduler.json").exists() and (tmp_path / "scheduler.json").stat().st_size)
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        batch = start_process(stack, "EpicardialFatLib", *cohort.build_arguments("--scheduler", address))
        wait_until(lambda: count_saved_cases(cohort) >= 3)
        worker.send_signal(signal.SIGKILL)
        assert count_saved_cases(cohort) < CASE_COUNT
        start_process(stack, "dask", "worker", "--no-nanny", "--nthreads", 2, *loopback_options)
        assert batch.wait(120) == 0
    assert read_table(cohort.output_directory) == expected_table


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a disk")
def test_a_full_or_read_only_disk_loses_nothing(cohort, expected_table, tmp_path, capsys):
    mount_directory = tmp_path / "disk"
    mount_directory.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", mount_directory], capture_output=True, check=False
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        subprocess.run(["cp", "-r", cohort.output_directory, mount_directory], check=True)
        for free_kb in (0, 20, 70, 150, 700):
            (mount_directory / "filler").unlink(missing_ok=True)
            disk_status = os.statvfs(mount_directory)
            (mount_directory / "filler").write_bytes(
                bytes(disk_status.f_bavail * disk_status.f_frsize - 1024 * free_kb)
            )
            assert cohort.run_batch("--out", mount_directory / "out") in (1, 2)
            for record in EpicardialStore(mount_directory / "out").read_records():  # Every saved case is complete.
                scan = read_scan(cohort.scans_directory / f"{record.case_id}.nrrd")
                assert EpicardialStore(mount_directory / "out").load_case(record.case_id, scan).record == record
                assert record.status == expected_table[record.case_id]["status"]
        assert "space" in capsys.readouterr().err
        (mount_directory / "filler").unlink()
        assert cohort.run_batch("--out", mount_directory / "out") == 0
        assert read_table(mount_directory / "out") == expected_table
        subprocess.run(["mount", "-o", "remount,ro", mount_directory], check=True)
        assert cohort.run_batch("--out", mount_directory / "out") == 2 and "Read-only" in capsys.readouterr().err
    finally:
        subprocess.run(["umount", "--lazy", mount_directory], check=True)


def test_a_table_locked_by_a_spreadsheet_loses_nothing(cohort, expected_table, monkeypatch, capsys):
    def replace_unless_locked(source, target, original_replace=Path.replace):
        if Path(target).name == "results.csv":  # Windows raises this while Excel has the file open.
            raise PermissionError(13, "Access is denied")
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_locked)
        assert cohort.run_batch() == 1
    assert "results.csv is locked" in capsys.readouterr().err and count_saved_cases(cohort) == CASE_COUNT
    assert cohort.run_batch() == 0
    assert read_table(cohort.output_directory) == expected_table

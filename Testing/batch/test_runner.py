"""Worker processes: thread limits, parallel header reading and crash isolation."""

import os

from support import write_dicom, write_volume
from worker_tasks import ThreadReportTask

from EpicardialFatLib.batch import runner
from EpicardialFatLib.batch.job import Job
from EpicardialFatLib.batch.planning import plan_cases
from EpicardialFatLib.batch.runner import JobRunner
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.dicom import batches
from EpicardialFatLib.images.sources import ScanSearch, find_sources
from EpicardialFatLib.phantom import create_thorax_phantom


def test_workers_limit_their_threads_and_a_crash_fails_only_its_case(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    monkeypatch.setattr(runner, "count_usable_cores", lambda: 2)
    for name in ("a", "crash", "b"):
        write_volume(tmp_path / f"{name}.nrrd", create_thorax_phantom(pixel_mm=4, slice_spacing_mm=8).scan.ct)
    store = EpicardialStore(tmp_path)
    jobs = [
        Job(planned_case, tmp_path, ThreadReportTask())
        for planned_case in plan_cases(find_sources([tmp_path]), store).cases
    ]
    with JobRunner(2) as job_runner:
        errors = {outcome.record.case_id: outcome.record.error for outcome in job_runner.run_jobs(jobs)}
    assert errors["a"] == errors["b"] == "BLAS 1, ITK 1" and "crashed" in errors["crash"]
    # The crashed case also has a record.
    assert {record.case_id: record.error for record in store.read_records()} == errors
    assert "OPENBLAS_NUM_THREADS" not in os.environ


def test_in_a_long_search_the_workers_read_the_headers(tmp_path, monkeypatch):
    for patient_id in "12":
        write_dicom(
            tmp_path / patient_id, create_thorax_phantom(pixel_mm=4, slice_spacing_mm=5).scan.ct, PatientID=patient_id
        )
    expected = find_sources([tmp_path])
    monkeypatch.setattr(runner, "PARALLEL_SEARCH_DELAY_S", 0)
    monkeypatch.delattr(batches, "read_headers")  # In this process only.
    with JobRunner(2) as job_runner:
        assert find_sources(ScanSearch([tmp_path], read_batches=job_runner.read_batches)) == expected

"""Running jobs in this process, in a process pool, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from ..diagnostics import ErrorReport
from ..errors import InputError
from ..images.discovery.contents import BatchContents, is_slow_to_read, read_contents
from ..images.discovery.traversal import FileBatch
from ..images.io.archives import FileReader
from ..images.io.cache import HeaderCache
from ..images.io.temporary_files import create_temporary_directory
from .job import Job, JobOutcome, describe_error, needs_voxels, run_job
from .system_resources import count_usable_cores, get_default_process_count

PARALLEL_SEARCH_DELAY_S = 2
_MIN_CASES_PER_PROCESS = 4  # Starting a process takes about as long as measuring two cases.
_MAX_CLUSTER_JOBS = 2000
_MAX_CLUSTER_BATCHES = 64
_THREAD_ENVIRONMENT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_CRASH_MESSAGE = "The worker process crashed or was killed, possibly for lack of memory."


class JobRunner(ExitStack):
    """Runs jobs and parses headers, and starts worker processes only when there is work for them.

    A `process_count` of None is chosen from the cores and memory. `scheduler_address` selects a Dask cluster instead.
    """

    def __init__(self, process_count: int | None = 1, scheduler_address: str | None = None) -> None:
        super().__init__()
        self._process_count = process_count or get_default_process_count()
        self._is_process_count_automatic = process_count is None
        self._scheduler_address = scheduler_address
        self._executor: Executor | None = None
        self._running_jobs: dict[Future[JobOutcome], Job] = {}
        self._start_time_s = time.monotonic()

    @property
    def has_search_delay_elapsed(self) -> bool:
        return time.monotonic() - self._start_time_s > PARALLEL_SEARCH_DELAY_S

    def read_batches(
        self, batches: Iterator[FileBatch], cache: HeaderCache, file_reader: FileReader
    ) -> Iterator[BatchContents]:
        """Yield the contents of `batches` in order, using `cache` and `file_reader`.

        This implements `ScanSearch.read_batches`. A cluster's workers parse the headers from the start; local workers
        only after `PARALLEL_SEARCH_DELAY_S`.
        """
        pending: deque[tuple[FileBatch, Future[BatchContents] | None]] = deque()

        def take_next_result() -> BatchContents:
            batch, future = pending.popleft()
            return future.result() if future and not future.exception() else read_contents(batch, cache, file_reader)

        for batch in batches:
            use_workers = self._scheduler_address or (self._process_count > 1 and self.has_search_delay_elapsed)
            if use_workers and is_slow_to_read(batch, cache):
                pending.append((batch, self._get_executor().submit(read_contents, batch, cache)))
            else:
                pending.append((batch, None))
            max_pending_count = _MAX_CLUSTER_BATCHES if self._scheduler_address else 4 * self._process_count
            while pending and (len(pending) > max_pending_count or pending[0][1] is None or pending[0][1].done()):
                yield take_next_result()
        while pending:
            yield take_next_result()

    def run_jobs(self, jobs: Iterable[Job]) -> Iterator[JobOutcome]:
        """Run `jobs`, and yield their outcomes in order of completion."""
        worker_jobs: deque[Job] = deque()
        for job in jobs:
            if (self._process_count == 1 and not self._scheduler_address) or not needs_voxels(job):
                yield run_job(job)
            else:
                worker_jobs.append(job)
        if not self._executor:
            useful_process_count = (
                len(worker_jobs) // _MIN_CASES_PER_PROCESS if self._is_process_count_automatic else len(worker_jobs)
            )
            self._process_count = max(1, min(self._process_count, useful_process_count))
            if self._process_count == 1 and not self._scheduler_address:
                yield from map(run_job, worker_jobs)
                return
        interrupted_jobs: deque[Job] = deque()
        max_running_count = _MAX_CLUSTER_JOBS if self._scheduler_address else self._process_count
        yield from self._run_on_workers(worker_jobs, max_running_count, interrupted_jobs)
        # A crash aborts every running job. Rerunning them one at a time isolates the job that caused it.
        while interrupted_jobs:
            crashed_jobs: deque[Job] = deque()
            yield from self._run_on_workers(
                deque([interrupted_jobs.popleft()]), max_running_count=1, crashed_jobs=crashed_jobs
            )
            yield from (run_job(job, _CRASH_MESSAGE) for job in crashed_jobs)

    def _run_on_workers(
        self, jobs: deque[Job], max_running_count: int, crashed_jobs: deque[Job]
    ) -> Iterator[JobOutcome]:
        """Yield the outcomes of `jobs`, and append those that a worker crash aborted to `crashed_jobs`."""
        while jobs or self._running_jobs:
            while jobs and len(self._running_jobs) < max_running_count:
                self._submit_job(jobs.popleft())
            for future in wait(self._running_jobs, return_when=FIRST_COMPLETED).done:
                job = self._running_jobs.pop(future)
                error = future.exception()
                if isinstance(error, BrokenExecutor):
                    crashed_jobs.append(job)
                elif error:
                    yield replace(run_job(job, describe_error(error)), error_report=ErrorReport.from_exception(error))
                else:
                    yield future.result()

    def _submit_job(self, job: Job) -> None:
        thread_count = 1 if self._scheduler_address else max(1, count_usable_cores() // self._process_count)
        job = replace(job, task=replace(job.task, thread_count=thread_count))
        try:
            self._running_jobs[self._get_executor().submit(_run_in_worker, job)] = job
        except BrokenExecutor:
            self._executor = None
            self._running_jobs[self._get_executor().submit(_run_in_worker, job)] = job

    def _get_executor(self) -> Executor:
        if self._executor is None:
            self._executor = self.enter_context(
                _connect_to_cluster(self._scheduler_address)
                if self._scheduler_address
                else _create_process_pool(self._process_count)
            )
        return self._executor


def _run_in_worker(job: Job) -> JobOutcome:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(job.task.thread_count)
    return run_job(job)


@contextmanager
def _create_process_pool(process_count: int) -> Iterator[Executor]:
    """Yield a pool of `process_count` workers whose BLAS libraries are single-threaded.

    By default, each would start one thread per core. BLAS reads the limit on import, so the workers must inherit it
    from this process's environment.
    """
    unset_variables = [name for name in _THREAD_ENVIRONMENT_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(unset_variables, "1"))
    try:
        # A worker that is killed removes nothing, so its temporary files go in a directory that this process owns.
        with create_temporary_directory() as directory:
            context = multiprocessing.get_context("spawn")
            executor = ProcessPoolExecutor(process_count, context, _initialize_worker, (directory,))
            try:
                yield executor
            finally:
                executor.shutdown(cancel_futures=True)
    finally:
        for name in unset_variables:
            del os.environ[name]


def _initialize_worker(temporary_directory: Path) -> None:
    """Set the worker's `temporary_directory`, and make it exit with its parent instead of blocking indefinitely."""
    tempfile.tempdir = str(temporary_directory)
    # Only the parent reports Ctrl+C. Terminating a worker is safe, because saving a case is atomic.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
        from distributed.client import ClosedClientError

        client = Client(address, timeout=10)
    except ImportError as error:
        raise InputError('A scheduler needs Dask: install EpicardialFat with the "cluster" extra.') from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler responds at {address}.") from error
    with client:
        if not client.scheduler_info()["workers"]:
            print("The scheduler has no workers yet; waiting for them.", file=sys.stderr)
        try:
            yield client.get_executor(pure=False)
        except (CancelledError, ClosedClientError) as error:
            raise ConnectionError("the Dask scheduler was lost. Run the same command again to resume") from error

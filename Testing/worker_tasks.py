"""A task for tests, in a module that a worker process can import."""

import os

import SimpleITK as sitk

from EpicardialFatLib.batch.task import Task
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError


class ThreadReportTask(Task):
    """Fails with the worker's thread settings as its message, or crashes the worker."""

    store_type = EpicardialStore

    def get_settings(self, case_id, source):
        return {}

    def measure_case(self, case_id, source, scan, body_size):
        if case_id == "crash":
            os._exit(3)
        thread_count = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        raise InputError(f"BLAS {os.environ.get('OPENBLAS_NUM_THREADS')}, ITK {thread_count}")

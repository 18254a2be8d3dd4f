"""The worker process that runs the panel's long operations.

For each line on its standard input, it runs the call that is pickled in a directory private to the two processes. It
prints `PROGRESS_MARKER` with the completed fraction and the stage, and `DONE_MARKER` when the response is written. The
process exits as soon as its standard input is closed.
"""

import logging
import os
import pickle
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO, NoReturn

from .. import progress
from ..diagnostics import ErrorReport, configure_logging
from ..errors import InputError
from ..images.io.temporary_files import (
    interrupt_on_signals,
    lock_directory,
    remove_abandoned_directories,
    remove_directory,
)
from ..threads import disable_blas_spinning

DONE_MARKER = "epicardial-fat-done"
PROGRESS_MARKER = "epicardial-fat-progress"
REQUEST_FILE = "request"
RESPONSE_FILE = "answer"


def write_request(directory: Path, function: Callable[..., Any], *arguments: Any) -> None:
    """Store the call of `function` with `arguments` in `directory`, for the worker to run."""
    _write_pickle(directory / REQUEST_FILE, (function, arguments))


def read_response(directory: Path) -> tuple[Any, str]:
    """Read and delete the response in `directory`: the result and an empty string, or None and an error message."""
    response: tuple[Any, str] = _read_and_delete_pickle(directory / RESPONSE_FILE)
    return response


def run_worker(directory: Path) -> None:
    """Serve the requests in `directory`, and remove it on exit. After a kill, the next run or worker removes it."""
    lock = lock_directory(directory)
    remove_abandoned_directories()
    try:
        with interrupt_on_signals():
            _serve_requests(directory, lock)
    except KeyboardInterrupt:
        _exit_process(directory, lock)


def _serve_requests(directory: Path, lock: sqlite3.Connection) -> None:
    disable_blas_spinning()
    configure_logging(logging.INFO)  # The panel copies standard error to Slicer's log.
    from ..networks.model import Model

    Model.is_persistent_process = True
    progress.listeners.append(lambda stage, fraction: print(PROGRESS_MARKER, f"{fraction:.2f}", stage, flush=True))
    tempfile.tempdir = str(directory)  # A canceled call's temporary files are removed with the directory.
    requests: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_forward_requests, args=(_detach_stdin(), requests, directory, lock), daemon=True).start()
    while requests.get():
        try:
            function, arguments = _read_and_delete_pickle(directory / REQUEST_FILE)
            response: Any = function(*arguments), ""
        except InputError as error:
            ErrorReport.from_exception(error).log_traceback()
            response = None, str(error)
        except OSError as error:
            ErrorReport.from_exception(error).log_traceback()
            response = None, f"A file could not be read or written: {error.strerror or error}."
        except Exception as error:
            ErrorReport.from_exception(error).log_traceback()
            response = None, f"The operation stopped unexpectedly ({type(error).__name__}); see the error log."
        _write_pickle(directory / RESPONSE_FILE, response)
        function = arguments = response = None  # Release the scan's memory while idle.
        print(DONE_MARKER, flush=True)


def _detach_stdin() -> BinaryIO:
    """Return a duplicate of the standard input, and redirect the original to the null device.

    On Windows, loading NumPy's libraries hangs while another thread is blocked on the standard input.
    """
    input_stream = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as null_device:
        os.dup2(null_device.fileno(), 0)
    return input_stream


def _forward_requests(lines: BinaryIO, requests: SimpleQueue[bytes], directory: Path, lock: sqlite3.Connection) -> None:
    """Queue each of `lines` in `requests`, and exit the process when the input is closed.

    The panel cancels a call by closing the input, because it can kill only the launcher that started this process.
    """
    with suppress(OSError):
        for line in lines:
            requests.put(line)
    _exit_process(directory, lock)


def _exit_process(directory: Path, lock: sqlite3.Connection) -> NoReturn:
    lock.close()
    for _ in range(50):  # Windows cannot delete the request, which may contain a scan, while it is being read.
        remove_directory(directory)
        if not directory.exists():
            break
        time.sleep(0.1)
    os._exit(0)


def _write_pickle(path: Path, value: object) -> None:
    with path.open("wb") as file:
        pickle.dump(value, file, protocol=5)


def _read_and_delete_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        value = pickle.load(file)
    path.unlink()
    return value

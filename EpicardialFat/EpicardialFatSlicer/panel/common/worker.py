"""A worker process for long-running calls, so that the user interface stays responsive."""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

import EpicardialFatLib
from EpicardialFatLib.cli import worker

from ...scene.common.observers import Signal

_BOOTSTRAP_CODE = (
    "import pathlib, sys; sys.path.insert(0, sys.argv[1]); "
    "from EpicardialFatLib.cli.worker import run_worker; run_worker(pathlib.Path(sys.argv[2]))"
)


class WorkerProcess:
    """Runs one call at a time. The process persists between calls, to keep its imports and model loaded."""

    def __init__(self) -> None:
        self.activity = ""  # The description of the running call; empty when idle.
        self.stage = ""
        self.progress_fraction = 0.0
        self.changed = Signal()
        self._process: Any = None
        self._exchange_directory = Path()
        self._on_done: Callable[[Any, str], object] | None = None

    def submit_call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        on_done: Callable[[Any, str], object],
        activity: str = "...",
    ) -> None:
        """Run `function(*arguments)` in the worker process, after canceling any running call.

        `on_done` receives the result and an empty string, or None and an error message. `activity` describes the call
        to the reader.
        """
        if self._on_done:
            self.stop_process()
        self.start_process()
        worker.write_request(self._exchange_directory, function, *arguments)
        self._on_done = on_done
        self.activity = activity
        self.stage = ""
        self.progress_fraction = 0.0
        self._process.write(qt.QByteArray(b"\n"))
        self.changed.emit()

    def start_process(self) -> None:
        if self._process is None:
            self._exchange_directory = Path(tempfile.mkdtemp(prefix="epicardial-fat-"))
            process = qt.QProcess()
            self._process = process
            process.connect("readyReadStandardOutput()", self._read_output)
            process.connect("finished(int,QProcess::ExitStatus)", self._on_process_exited)
            process.connect("errorOccurred(QProcess::ProcessError)", self._on_process_exited)
            library_root = Path(EpicardialFatLib.__file__).parents[1]
            process.start(
                shutil.which("PythonSlicer") or sys.executable,
                ["-c", _BOOTSTRAP_CODE, str(library_root), str(self._exchange_directory)],
            )

    def stop_process(self) -> None:
        """Stop the process, and cancel the running call without calling its callback."""
        process = self._process
        self._process = None
        self._on_done = None
        self.activity = ""
        if process is not None:
            process.blockSignals(True)
            # PythonSlicer is only a launcher; closing the input ends the interpreter that it started.
            process.closeWriteChannel()
            if not process.waitForFinished(200):
                process.kill()
                process.waitForFinished(2000)
            process.deleteLater()
            shutil.rmtree(self._exchange_directory, ignore_errors=True)
        self.changed.emit()

    def _read_output(self) -> None:
        while self._process is not None and self._process.canReadLine():
            line = self._process.readLine().data().decode(errors="replace").strip()
            if line.startswith(worker.PROGRESS_MARKER):
                fraction, _space, self.stage = line.removeprefix(worker.PROGRESS_MARKER).lstrip().partition(" ")
                self.progress_fraction = float(fraction)
                self.changed.emit()
            elif worker.DONE_MARKER in line:
                self._log_errors()
                self._finish_call(*worker.read_response(self._exchange_directory))

    def _on_process_exited(self, *_details: object) -> None:
        self._log_errors()
        on_done = self._on_done
        self.stop_process()
        if on_done:
            on_done(None, _("The worker process stopped, perhaps for lack of memory."))

    def _finish_call(self, result: object, error: str) -> None:
        on_done = self._on_done
        self._on_done = None
        self.activity = ""
        # Update first, because `on_done` may open a modal dialog that would freeze the progress bar.
        self.changed.emit()
        if on_done:
            on_done(result, error)
        self.changed.emit()

    def _log_errors(self) -> None:
        if text := self._process.readAllStandardError().data().decode(errors="replace").strip():
            logging.info("EpicardialFat worker: %s", text)

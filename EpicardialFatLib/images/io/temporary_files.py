"""Temporary directories that are removed however the process ends.

A directory is removed when its `with` block exits, and `interrupt_on_signals` makes a signal exit the block. The owner
holds a lock that the operating system releases after a kill, so a later run can detect an abandoned directory.
"""

import multiprocessing
import os
import secrets
import shutil
import signal
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "epicardial-fat-"
_LOCK_FILE = ".owner-lock"
_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # SIGHUP is POSIX only, and SIGBREAK Windows only.


class SignalInterrupt(KeyboardInterrupt):
    """Raised by a termination signal. `exit_status` follows the shell convention of 128 plus the signal number."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory. Give its files generic names, because a user's file name can identify a patient."""
    _remove_abandoned_directories_once()
    directory = Path(tempfile.gettempdir(), _PREFIX + secrets.token_hex(8))
    try:
        directory.mkdir(mode=0o700)
        with closing(lock_directory(directory)):
            yield directory
    finally:
        remove_directory(directory)


def lock_directory(directory: Path) -> sqlite3.Connection:
    """Lock `directory` until the returned connection is closed or the process ends. After that, any run removes it.

    The lock file is empty until the lock is held, so a directory is never removed before it is locked.
    """
    try:
        connection = sqlite3.connect(directory / _LOCK_FILE, check_same_thread=False)
        connection.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "PRAGMA user_version = 1"
        )
    except sqlite3.OperationalError as error:
        raise OSError(0, f"the temporary directory could not be locked ({error})") from error
    return connection


def remove_directory(directory: Path) -> None:
    """Remove `directory`, with its lock file last, so that a later run retries files that Windows cannot delete yet."""
    with suppress(OSError):
        for path in directory.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != _LOCK_FILE:
                with suppress(OSError):
                    path.unlink()
        if set(os.listdir(directory)) <= {_LOCK_FILE}:
            shutil.rmtree(directory)


def remove_abandoned_directories() -> None:
    """Remove the temporary directories whose owner was killed. Those of concurrent runs are locked."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, sqlite3.Error):
            if not directory.is_symlink() and (directory / _LOCK_FILE).stat().st_size:
                with closing(sqlite3.connect(directory / _LOCK_FILE, timeout=0)) as connection:
                    connection.execute("PRAGMA user_version")  # Raises while the owner holds the lock.
                remove_directory(directory)


_remove_abandoned_directories_once = cache(remove_abandoned_directories)


@contextmanager
def interrupt_on_signals() -> Iterator[None]:
    """Make each termination signal end the child processes and raise `SignalInterrupt`.

    A signal that is ignored, as under `nohup`, or that the host program handles, keeps its handler.
    """
    is_interrupted = False

    def handle_signal(signal_number: int, _frame: object) -> None:
        nonlocal is_interrupted
        if is_interrupted and signal_number != signal.SIGINT:  # `timeout` and schedulers send SIGTERM twice.
            return
        is_interrupted = True
        for child in multiprocessing.active_children():
            child.kill()
        raise SignalInterrupt(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, handle_signal)
        for number in signal.Signals
        if is_main_thread
        and number.name in _SIGNAL_NAMES
        and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)

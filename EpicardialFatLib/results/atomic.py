"""Atomic file replacement: after a crash or on a full disk, either all old files or all new files remain."""

import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

LOCK_FILE = ".lock"
LOCK_TIMEOUT_S = 60
RETRY_TIMEOUT_S = 2  # A virus scanner or a concurrent reader releases a file within this time.
_COMMITTED_DIRECTORY = ".committed"


class FileLockedError(OSError):
    """A file is open in another program, so Windows can neither replace nor delete it."""


def retry_on_permission_error[Result](operation: Callable[[], Result], file_name: str) -> Result:
    """Return the result of `operation`, retrying on `PermissionError` for up to `RETRY_TIMEOUT_S`.

    Raises `FileLockedError`, which names `file_name`, after the timeout.
    """
    deadline_s = time.monotonic() + RETRY_TIMEOUT_S
    while True:
        try:
            return operation()
        except PermissionError as error:
            if time.monotonic() > deadline_s:
                raise FileLockedError(f"{file_name} is locked; close the program that has it open") from error
            time.sleep(0.02)


@contextmanager
def acquire_lock(directory: Path, lock_file_name: str = LOCK_FILE) -> Iterator[None]:
    """Hold an exclusive inter-process lock on `lock_file_name` in `directory`.

    SQLite provides the only portable file lock in the standard library, and it is released when its process exits.
    """
    try:
        with closing(
            sqlite3.connect(directory / lock_file_name, timeout=LOCK_TIMEOUT_S, isolation_level=None)
        ) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            yield
    except sqlite3.OperationalError as error:
        raise OSError(f"the directory could not be locked ({error})") from error


@contextmanager
def create_staging_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory in `parent_directory`, and remove it on exit.

    `mkdtemp` is unsuitable: its owner-only permissions would deny other users access to the committed files.
    """
    staging_directory = parent_directory / f".staging-{uuid.uuid4().hex[:12]}"
    staging_directory.mkdir()
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def is_writable(directory: Path) -> bool:
    """Return whether `directory` is writable, by creating a directory in it.

    On Windows, `os.access` reports write access even on an optical disc or a read-only network share.
    """
    try:
        with create_staging_directory(directory):
            return True
    except OSError:
        return False


def remove_abandoned_staging_directories(parent_directory: Path) -> None:
    """Remove the staging directories in `parent_directory` that have not been modified for an hour."""
    for staging_directory in parent_directory.glob(".staging-*"):
        with suppress(OSError):  # Another process may remove it concurrently.
            if time.time() - staging_directory.stat().st_mtime > 3600:
                shutil.rmtree(staging_directory)


def commit_files(staging_directory: Path, target_directory: Path) -> None:
    """Move all files of `staging_directory` into `target_directory`, or none. The caller must hold the lock.

    A single rename is the commit point. `finish_commit` then moves the files, immediately or after a crash.
    """
    for path in staging_directory.iterdir():
        _flush_file(path)
    if not target_directory.exists():
        retry_on_permission_error(partial(staging_directory.rename, target_directory), target_directory.name)
        return
    finish_commit(target_directory)
    for path in staging_directory.iterdir():  # Fail before the commit point if a target file is locked.
        retry_on_permission_error(
            partial(_check_not_locked, target_directory / path.name), f"{target_directory.name}/{path.name}"
        )
    retry_on_permission_error(
        partial(staging_directory.rename, target_directory / _COMMITTED_DIRECTORY), target_directory.name
    )
    finish_commit(target_directory)


def commit_directories(staging_directory: Path, parent_directory: Path) -> None:
    """Commit each subdirectory of `staging_directory` to the one of the same name in `parent_directory`.

    All are committed, or none. The caller must hold the lock.
    """
    for path in staging_directory.glob("*/*"):
        _flush_file(path)
        relative_path = f"{path.parent.name}/{path.name}"
        retry_on_permission_error(partial(_check_not_locked, parent_directory / relative_path), relative_path)
    retry_on_permission_error(
        partial(staging_directory.rename, parent_directory / _COMMITTED_DIRECTORY), _COMMITTED_DIRECTORY
    )
    finish_directory_commit(parent_directory)


def finish_directory_commit(parent_directory: Path) -> None:
    """Complete a pending `commit_directories` in `parent_directory`, and remove the directories that it empties.

    The caller must hold the lock.
    """
    if not has_unfinished_commit(parent_directory):
        return
    for staged_directory in list((parent_directory / _COMMITTED_DIRECTORY).iterdir()):
        target_directory = parent_directory / staged_directory.name
        target_directory.mkdir(exist_ok=True)
        for path in list(staged_directory.iterdir()):
            retry_on_permission_error(
                partial(_apply_staged_file, path, target_directory), f"{target_directory.name}/{path.name}"
            )
        with suppress(OSError):  # It still contains a case, or the user's own files.
            target_directory.rmdir()
        retry_on_permission_error(staged_directory.rmdir, staged_directory.name)
    retry_on_permission_error((parent_directory / _COMMITTED_DIRECTORY).rmdir, _COMMITTED_DIRECTORY)


def has_unfinished_commit(directory: Path) -> bool:
    """Return whether `directory` has a commit whose files have not all been moved yet."""
    return (directory / _COMMITTED_DIRECTORY).exists()


def finish_commit(target_directory: Path) -> None:
    """Complete a pending `commit_files` in `target_directory`. The caller must hold the lock.

    An empty staged file deletes the target file of the same name.
    """
    if has_unfinished_commit(target_directory):
        for path in list((target_directory / _COMMITTED_DIRECTORY).iterdir()):
            retry_on_permission_error(
                partial(_apply_staged_file, path, target_directory), f"{target_directory.name}/{path.name}"
            )
        retry_on_permission_error((target_directory / _COMMITTED_DIRECTORY).rmdir, target_directory.name)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file path, which replaces `path` only if the block completes without an exception."""
    with create_staging_directory(path.parent) as staging_directory:
        yield staging_directory / path.name
        _flush_file(staging_directory / path.name)
        retry_on_permission_error(partial((staging_directory / path.name).replace, path), path.name)


def _check_not_locked(path: Path) -> None:
    """Raise `PermissionError` if `path` is locked. Renaming a file to itself needs the same access as replacing it."""
    with suppress(FileNotFoundError):
        os.rename(path, path)


def _apply_staged_file(path: Path, target_directory: Path) -> None:
    if path.stat().st_size:
        path.replace(target_directory / path.name)
    else:
        (target_directory / path.name).unlink(missing_ok=True)
        path.unlink()


def _flush_file(path: Path) -> None:
    with retry_on_permission_error(partial(path.open, "r+b"), path.name) as stream:
        os.fsync(stream.fileno())

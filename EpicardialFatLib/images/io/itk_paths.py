"""Converting paths to a form that SimpleITK can open.

SimpleITK aborts the process on a path that is not UTF-8, and on Windows it may be unable to open a long path. Such a
file is copied to a temporary directory, under a generic name.
"""

import locale
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .file_names import MAX_PATH, strip_long_path_prefix
from .temporary_files import create_temporary_directory


def to_itk_path(path: Path) -> str | None:
    """Return `path` as a string that SimpleITK can open, or None if there is none."""
    itk_path = str(strip_long_path_prefix(path))
    if re.search("[\ud800-\udfff]", itk_path):
        return None
    if sys.platform == "win32":
        return itk_path if len(itk_path) <= MAX_PATH and (itk_path.isascii() or _enable_utf_8_paths()) else None
    return None if "\\" in itk_path else itk_path  # ITK treats a backslash as a directory separator.


@contextmanager
def create_itk_directory() -> Iterator[Path]:
    """Yield a private temporary directory whose path SimpleITK can open."""
    with create_temporary_directory() as directory:
        if not to_itk_path(directory):
            raise OSError("SimpleITK cannot use the temporary directory's path; set TMPDIR to a short ASCII path")
        yield directory


@cache
def _enable_utf_8_paths() -> bool:
    """Make the Windows C runtime decode paths as UTF-8, as SimpleITK passes them. Return whether it succeeded.

    The default is the legacy code page. The setting is process-wide and is never restored, because another thread may
    still be reading a file.
    """
    try:
        locale.setlocale(locale.LC_CTYPE, "en-US.UTF-8")
    except locale.Error:  # Before Windows 10 of April 2018.
        return False
    return True

"""File system IDs, which identify a file or directory independently of its name."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

# From Linux's statx(2).
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800
_STATX_BUFFER_BYTES = 256
_BIRTH_TIME_SLICE = slice(80, 92)


def get_file_id(path: Path) -> str:
    """Return the ID of `path`, or an empty string if the file system has none.

    It is unchanged by a rename or a move within one disk, and differs for a copy.
    """
    try:
        inode = os.lstat(path).st_ino
    except OSError:
        return ""
    return f"{inode} {_get_linux_birth_time(path)}" if inode else ""


def _get_linux_birth_time(path: Path) -> str:
    """Return the creation time of `path` in hexadecimal, or an empty string if it is unavailable.

    Linux reuses the inode number of a deleted directory, so the ID needs this time too. `os.stat` does not report it.
    """
    buffer = ctypes.create_string_buffer(_STATX_BUFFER_BYTES)
    statx = _load_statx()
    if not statx or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer):
        return ""
    has_birth_time = int.from_bytes(buffer.raw[:4], sys.byteorder) & _STATX_BTIME
    return buffer.raw[_BIRTH_TIME_SLICE].hex() if has_birth_time else ""


@cache
def _load_statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None

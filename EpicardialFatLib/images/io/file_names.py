"""File names and paths that are valid on Windows."""

import os
import re
import sys
from pathlib import Path

MAX_PATH = 259  # Windows' limit, unless an administrator has disabled it or the path has the long-path prefix.
MAX_NAME_BYTES = 200  # Leaves room for a suffix and an extension within the file systems' limit of 255.
_LONG_PREFIX = "\\\\?\\"
_LONG_UNC_PREFIX = "\\\\?\\UNC\\"
_DEVICE_NAME_PATTERN = re.compile(
    r"^(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]|conin\$|conout\$)(?= *(\.|$))", re.IGNORECASE
)


def to_long_path(path: Path, reserved_length: int = 100) -> Path:
    """Return `path` as an absolute path that stays valid when `reserved_length` more characters are appended."""
    absolute_path = os.path.abspath(path)
    if (
        sys.platform != "win32"
        or len(absolute_path) + reserved_length <= MAX_PATH
        or absolute_path.startswith(_LONG_PREFIX)
    ):
        return Path(absolute_path)
    return Path(
        _LONG_UNC_PREFIX + absolute_path[2:] if absolute_path.startswith("\\\\") else _LONG_PREFIX + absolute_path
    )


def strip_long_path_prefix(path: Path) -> Path:
    """Return `path` as an absolute path without the prefix that `to_long_path` adds."""
    return Path(os.path.abspath(path).replace(_LONG_UNC_PREFIX, "\\\\", 1).removeprefix(_LONG_PREFIX))


def to_portable_name(name: str) -> str:
    """Convert `name` to a valid name for a case directory.

    Windows' reserved device names are avoided on every platform, because results are shared between systems.
    """
    name = re.sub("[\udc80-\udcff]", lambda match: bytes([ord(match[0]) - 0xDC00]).decode("cp1252", "replace"), name)
    name = name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
    if sys.platform == "win32":
        name = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", name)
    return _DEVICE_NAME_PATTERN.sub(r"\1_", name.strip(". "))

"""Opening files in a directory or in a zip archive through one interface.

The path of an archive member treats the archive as a directory, as in `study.zip/DICOM/IM1`.
"""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ...errors import InputError
from .file_names import to_long_path

MAX_UNPACKED_BYTES = 20_000_000_000
_MAX_OPEN_ARCHIVES = 8
_MAX_SHORT_PATH_LENGTH = 200
_SUPPORTED_COMPRESSION_TYPES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DAMAGED_ARCHIVE_MESSAGE = "The zip archive is truncated or damaged."


def to_long_path_string(path: str) -> str:
    """Apply `to_long_path` to the string `path` if it is long. This avoids a `Path` for millions of short paths."""
    return str(to_long_path(Path(path))) if len(path) > _MAX_SHORT_PATH_LENGTH else path


def split_at_archive(path: str) -> tuple[str, str]:
    """Split `path` into the path on disk and the member name in a zip archive, which is empty for a regular file."""
    for match in re.finditer(r"\.zip[\\/]", path, re.IGNORECASE):
        if os.path.isfile(to_long_path_string(archive_path := path[: match.end() - 1])):
            return archive_path, path[match.end() :]
    return path, ""


def get_stat_signature(stat_result: os.stat_result) -> tuple[int, ...]:
    """Return the size, modification time, change time and inode number from `stat_result`."""
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns, stat_result.st_ino


class FileReader:
    """Opens files and archive members. Recent archives stay open until exit, because listing a large one is slow."""

    def __init__(self) -> None:
        self._archives: dict[str, tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]] = {}

    def __enter__(self) -> "FileReader":
        return self

    def __exit__(self, *_: object) -> None:
        while self._archives:
            self._archives.popitem()[1][0].close()

    def get_members(self, archive_path: str) -> dict[str, zipfile.ZipInfo]:
        """Return the files in the zip archive at `archive_path`, by member name.

        Raises `InputError` if the archive is damaged, encrypted, too large or has an unsupported compression method.
        """
        if archive_path not in self._archives:
            if len(self._archives) >= _MAX_OPEN_ARCHIVES:
                self._archives.pop(next(iter(self._archives)))[0].close()
            with _convert_archive_errors(), ExitStack() as exit_stack:
                archive = exit_stack.enter_context(zipfile.ZipFile(to_long_path_string(archive_path)))
                self._archives[archive_path] = archive, _index_members(archive.infolist())
                exit_stack.pop_all()
        return self._archives[archive_path][1]

    @contextmanager
    def open_file(self, path: str) -> Iterator[IO[bytes]]:
        """Open the file or archive member at `path` for binary reading."""
        archive_path, member_name = split_at_archive(path)
        if member_name:
            member = self._get_member(archive_path, member_name)
            with _convert_archive_errors(), self._archives[archive_path][0].open(member) as file:
                yield file
        else:
            with open(to_long_path_string(path), "rb") as file:
                yield file

    def get_signature(self, path: str) -> tuple[int, ...]:
        """Return the size of the file at `path`, followed by values that identify it and change with its content."""
        archive_path, member_name = split_at_archive(path)
        if member_name:
            member = self._get_member(archive_path, member_name)
            return member.file_size, member.CRC
        return get_stat_signature(os.stat(to_long_path_string(path)))

    def _get_member(self, archive_path: str, member_name: str) -> zipfile.ZipInfo:
        if (member := self.get_members(archive_path).get(member_name)) is None:
            raise InputError("A file of the scan is missing from its zip archive.")
        return member


def _index_members(entries: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    if sum(member.file_size for member in entries) > MAX_UNPACKED_BYTES:
        raise InputError(f"The zip archive unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB.")
    if any(member.flag_bits & 1 for member in entries):
        raise InputError("The zip archive has a password; unpack it first.")
    if any(member.compress_type not in _SUPPORTED_COMPRESSION_TYPES for member in entries):
        raise InputError("The zip archive uses an unsupported compression method, such as Deflate64; unpack it first.")
    members: dict[str, zipfile.ZipInfo] = {}
    for member in entries:
        parts = [part for part in re.split(r"[\\/:]", member.filename) if part.strip(".")]
        if parts and not member.filename.endswith(("/", "\\")):
            while os.sep.join(parts) in members:  # An archive can contain duplicate names.
                parts[-1] = f"_{parts[-1]}"
            members[os.sep.join(parts)] = member
    return members


@contextmanager
def _convert_archive_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError) as error:
        raise InputError(_DAMAGED_ARCHIVE_MESSAGE) from error

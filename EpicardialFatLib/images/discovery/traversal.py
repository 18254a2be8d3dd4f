"""Listing the files under an input in batches, directory by directory, including those in zip archives."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ...errors import InputError
from ..io.archives import FileReader, get_stat_signature, to_long_path_string

CASE_FILE = "case.json"
FILES_PER_BATCH = 1000
MAX_DEPTH = 100  # Of directories below an input, or inside a zip archive.
_DEPTH_LIMIT_MESSAGE = (
    f"Directories are nested deeper than the limit of {MAX_DEPTH} levels; those beyond it are not searched."
)
_CASE_IMAGE_NAMES = ("suv.nrrd",)  # Ignored in a case directory. Segmentations are ignored everywhere.
# Files that operating systems, tools and this program create. Any other name that starts with a dot may be a scan.
_IGNORED_NAME_PATTERN = re.compile(
    r"\._|\.(Trash|Spotlight-|DocumentRevisions-|nfs|fuse_hidden|staging-|position-|syncthing\.|~)"
    r"|__MACOSX|\$RECYCLE\.BIN|System Volume Information|lost\+found"
    r"|\.(DS_Store|AppleDouble|TemporaryItems|fseventsd|snapshots?|zfs|recycle|stversions|dropbox\.cache|sync|tmp"
    r"|git|svn|hg|dvc|datalad|venv|conda|cache|local|config|ipynb_checkpoints|committed|headers(\.sqlite(-journal)?)?)$",
    re.IGNORECASE,
)


class FileBatch(NamedTuple):
    """Files of one directory, sorted by name."""

    directory: str
    file_names: list[str]
    signatures: list[tuple[int, ...]]  # See `FileReader.get_signature`.
    is_in_results: bool = False


class ReadError(NamedTuple):
    """A path that cannot be read, and the reason."""

    path: str
    reason: str


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is that of a system or tool file that a search ignores."""
    return bool(_IGNORED_NAME_PATTERN.match(name))


def walk_path(path: str, file_reader: FileReader) -> Iterator[FileBatch | ReadError]:
    """Yield the file batches and read errors under `path`, opening archives with `file_reader`.

    Symbolic links are followed, and each directory is visited once.
    """
    if os.path.isdir(to_long_path_string(path)):
        yield from _walk_directory(path, file_reader, set(), depth=0, is_in_results=False)
    else:
        yield from _walk_files(os.path.dirname(path), [os.path.basename(path)], file_reader, is_in_results=False)


def _walk_directory(
    directory: str, file_reader: FileReader, visited_paths: set[str], *, depth: int, is_in_results: bool
) -> Iterator[FileBatch | ReadError]:
    if depth > MAX_DEPTH:
        yield ReadError(directory, _DEPTH_LIMIT_MESSAGE)
        return
    real_path = directory
    with suppress(OSError):  # `realpath` fails on some Windows drives.
        real_path = os.path.realpath(directory)
    if real_path in visited_paths:
        return
    visited_paths.add(real_path)
    file_names: list[str] = []
    subdirectory_names: list[str] = []
    try:
        with os.scandir(to_long_path_string(directory)) as entries:
            for entry in entries:
                if not is_ignored_name(entry.name):
                    is_directory = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (subdirectory_names if is_directory else file_names).append(entry.name)
    except OSError as error:
        yield ReadError(directory, f"The directory cannot be read: {error.strerror}.")
        return
    is_in_results = is_in_results or CASE_FILE in file_names
    yield from _walk_files(
        directory,
        _filter_candidate_names(file_names, is_in_results=is_in_results),
        file_reader,
        is_in_results=is_in_results,
    )
    for name in sorted(subdirectory_names):
        yield from _walk_directory(
            os.path.join(directory, name), file_reader, visited_paths, depth=depth + 1, is_in_results=is_in_results
        )


def _filter_candidate_names(names: list[str], *, is_in_results: bool) -> list[str]:
    return sorted(
        name for name in names if not name.endswith(".seg.nrrd") and not (is_in_results and name in _CASE_IMAGE_NAMES)
    )


def _walk_files(
    directory: str, names: list[str], file_reader: FileReader, *, is_in_results: bool
) -> Iterator[FileBatch | ReadError]:
    for start in range(0, max(1, len(names)), FILES_PER_BATCH):
        batch = FileBatch(directory, [], [], is_in_results)
        for name in names[start : start + FILES_PER_BATCH]:
            path = os.path.join(directory, name)
            try:
                stat_result = os.stat(to_long_path_string(path))
            except OSError as error:
                reason = "The link leads nowhere." if os.path.islink(path) else f"It cannot be read: {error.strerror}."
                yield ReadError(path, reason)
                continue
            if not stat.S_ISREG(stat_result.st_mode):
                continue
            if name.lower().endswith(".zip"):
                yield from _walk_archive(path, file_reader)
            else:
                batch.file_names.append(name)
                batch.signatures.append(get_stat_signature(stat_result))
        yield batch


def _walk_archive(archive_path: str, file_reader: FileReader) -> Iterator[FileBatch | ReadError]:
    try:
        members = file_reader.get_members(archive_path)
    except (InputError, OSError) as error:
        yield ReadError(
            archive_path, str(error) if isinstance(error, InputError) else f"It cannot be read: {error.strerror}."
        )
        return
    names_by_directory: dict[str, list[str]] = {}
    is_too_deep = False
    for member in sorted(members):
        if any(map(is_ignored_name, member.split(os.sep))):
            continue
        if member.count(os.sep) > MAX_DEPTH:
            is_too_deep = True
        else:
            names_by_directory.setdefault(os.path.dirname(member), []).append(os.path.basename(member))
    if is_too_deep:
        yield ReadError(archive_path, _DEPTH_LIMIT_MESSAGE)
    for member_directory, all_names in names_by_directory.items():
        directory = os.path.join(archive_path, member_directory).rstrip(os.sep)
        names = _filter_candidate_names(all_names, is_in_results=CASE_FILE in all_names)
        for start in range(0, len(names), FILES_PER_BATCH):
            batch_names = names[start : start + FILES_PER_BATCH]
            yield FileBatch(
                directory,
                batch_names,
                [file_reader.get_signature(os.path.join(directory, name)) for name in batch_names],
            )

"""The location of a scan, stored without any file or directory name, since those often name the patient.

A location reads `anchor|..|#id|#id|=size-hash`. Each `#id` hashes the file system's ID of one path component, which
survives renaming. The last part is the sample hash of the scan's first file, which survives copying. Resolving a
location follows the IDs as far as they lead, and searches the remaining levels for the sample hash.
"""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..images.discovery.traversal import is_ignored_name
from ..images.io.file_names import strip_long_path_prefix, to_long_path
from ..images.io.hashing import compute_short_hash
from .file_id import get_file_id

UNKNOWN_ID = "*"
_SAMPLE_BYTES = 4096
_MIN_IMAGE_BYTES = 16_384  # A smaller file may be text that contains a name, so its content is not hashed.
_SEARCH_TIMEOUTS_S = (0.3, 20)
_MIN_SEARCHED_DIRECTORIES = 50  # Searched even after the timeout, so that a busy machine finds the same scans.
_MIN_CACHED_DURATION_S = 0.02

_cached_results: dict[Hashable, tuple[float, Any]] = {}


def encode_location(path: Path, results_directory: Path) -> tuple[str, str]:
    """Return the absolute location of `path`, and that relative to `results_directory` (empty on another drive)."""
    path = strip_long_path_prefix(path)
    results_directory = strip_long_path_prefix(results_directory)
    components = [_hash_file_id(component) for component in (*reversed(path.parents), path)][1:]
    if sample_hash := _hash_sample(to_long_path(path)):
        components.append(f"={sample_hash}")
    absolute = "|".join([path.anchor, *components])
    if Path(path.anchor) != Path(results_directory.anchor):
        return absolute, ""
    shared_count = len(Path(os.path.commonpath([path, results_directory])).parts)
    parents = [".." for _ in results_directory.parts[shared_count:]]
    return absolute, "|".join([".", *parents, *components[shared_count - 1 :]])


def split_sample_hash(location: str) -> tuple[str, str]:
    """Return `location` without its sample hash, and that hash."""
    components, _, sample_hash = location.partition("|=")
    return components, sample_hash


def get_parent_id(location: str) -> str:
    """Return the ID of the directory that contains `location`, or an empty string if the file system has none."""
    parent_id = split_sample_hash(location)[0].rpartition("|")[0].rpartition("|")[2]
    return "" if parent_id == UNKNOWN_ID else parent_id


def follow_location(
    location: str, results_directory: Path, hash_component: Callable[[Path], str] | None = None
) -> tuple[Path, int]:
    """Return the deepest path that the IDs in `location` lead to, and the number of levels that remain below it.

    `hash_component` replaces the hash of the file system's ID, for locations in an earlier format.
    """
    anchor, *components = split_sample_hash(location)[0].split("|")
    path = to_long_path(strip_long_path_prefix(results_directory) / anchor)
    hash_component = hash_component or _hash_file_id
    for index, component in enumerate(components):
        children = [path / ".."] if component == ".." else _get_cached(_group_children, path, hash_component)[component]
        if component == UNKNOWN_ID or len(children) != 1:  # Some network drives give many files one ID.
            return path, len(components) - index
        path = to_long_path(children[0])
    return path, 0


def iter_candidate_paths(relative: str, absolute: str, results_directory: Path) -> Iterator[list[Path]]:
    """Yield groups of paths that the two locations may refer to, the likeliest first. The caller verifies each."""
    for timeout_s in _SEARCH_TIMEOUTS_S:
        for location in filter(None, (relative, absolute)):
            root, depth = follow_location(location, results_directory)
            sample_hash = split_sample_hash(location)[1]
            if depth == 0:
                yield [root]
            elif root != Path("/"):  # A Windows drive may be a disc of scans, but "/" is the whole computer.
                paths_by_size = _get_cached(_group_descendants, root, depth, timeout_s)
                if sample_hash:
                    same_size = paths_by_size[int(sample_hash.partition("-")[0])]
                    yield [path for path in same_size if _hash_sample(path) == sample_hash]
                else:
                    yield [path for paths in paths_by_size.values() for path in paths]


def find_first_image(path: Path) -> tuple[Path | None, int]:
    """Return the file `path`, or the first file in that directory that is large enough for an image, and its size."""
    with suppress(OSError):
        if path.is_file():
            return path, path.stat().st_size
        for child in _list_directory(path):
            if child.is_file() and (size := child.stat().st_size) >= _MIN_IMAGE_BYTES:
                return child, size
    return None, 0


def _get_cached[Result](function: Callable[..., Result], *arguments: Hashable) -> Result:
    """Reuse a slow call's result for ten times its duration: all cases of a cohort list the same directories."""
    start_s = time.monotonic()
    expiry_s, cached = _cached_results.get((function, arguments), (0, None))
    result: Result = cached if start_s < expiry_s else function(*arguments)
    if (duration_s := time.monotonic() - start_s) > _MIN_CACHED_DURATION_S:
        _cached_results[function, arguments] = start_s + 10 * duration_s, result
    return result


def _group_children(directory: Path, hash_component: Callable[[Path], str]) -> dict[str, list[Path]]:
    children = defaultdict(list)
    with suppress(OSError):
        for child in directory.iterdir():
            children[hash_component(child)].append(child)
    return children


def _group_descendants(root: Path, depth: int, timeout_s: float) -> dict[int, list[Path]]:
    """Group the paths `depth` levels below `root` by the size of their first image."""
    deadline_s = time.monotonic() + timeout_s
    paths_by_size = defaultdict(list)
    pending = [(root, depth)]
    directory_count = 0
    while pending and (directory_count < _MIN_SEARCHED_DIRECTORIES or time.monotonic() < deadline_s):
        directory, remaining_depth = pending.pop()
        directory_count += 1
        for child in map(to_long_path, _list_directory(directory)):
            if remaining_depth == 1:
                paths_by_size[find_first_image(child)[1]].append(child)
            elif os.path.isdir(child):
                pending.append((child, remaining_depth - 1))
    return paths_by_size


def _list_directory(directory: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from (directory / name for name in sorted(os.listdir(directory)) if not is_ignored_name(name))


def _hash_file_id(path: Path) -> str:
    file_id = get_file_id(to_long_path(path))
    return "#" + compute_short_hash(file_id, 10) if file_id else UNKNOWN_ID


def _hash_sample(path: Path) -> str:
    """Return the size of the first image at `path` and a hash of its middle bytes; empty if it is unreadable."""
    image_path, size = find_first_image(path)
    if image_path:
        with suppress(OSError), image_path.open("rb") as file:
            file.seek(size // 2)
            sample = file.read(_SAMPLE_BYTES) if size >= _MIN_IMAGE_BYTES else b""
            return f"{size}-{hashlib.sha256(sample).hexdigest()[:8]}"
    return ""

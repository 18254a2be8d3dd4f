"""Reading-list state in a results directory: each reader's current case, and the scans that await measurement."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..images.sources import compute_short_hash
from .atomic import replace_atomically

WAITING_FILE = ".waiting.json"
_BOOKMARK_PREFIX = ".position-"


def get_bookmark_path(results_directory: Path, reader: str) -> Path:
    """Return the path of the file in `results_directory` that stores the current case ID of `reader`."""
    return results_directory / f"{_BOOKMARK_PREFIX}{compute_short_hash(reader)}"


def read_waiting_scans(results_directory: Path) -> dict[str, Any]:
    """Return the references to the scans that await measurement in `results_directory`, by case ID."""
    path = results_directory / WAITING_FILE
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def write_waiting_scans(results_directory: Path, waiting_scans: dict[str, Any]) -> None:
    """Store `waiting_scans` in `results_directory`. No file is created for an empty mapping."""
    if waiting_scans or (results_directory / WAITING_FILE).exists():
        with replace_atomically(results_directory / WAITING_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(waiting_scans))


def remove_case_references(results_directory: Path, case_ids: Collection[str]) -> None:
    """Delete the bookmarks and waiting scans in `results_directory` that refer to `case_ids`.

    These are the old IDs of renamed cases, which may be patients' names.
    """
    for path in results_directory.glob(f"{_BOOKMARK_PREFIX}*") if case_ids else ():
        with suppress(OSError, ValueError):
            if path.read_text(encoding="utf-8") in case_ids:
                path.unlink()
    if case_ids:
        waiting_scans = read_waiting_scans(results_directory)
        remaining_scans = {case_id: scan for case_id, scan in waiting_scans.items() if case_id not in case_ids}
        write_waiting_scans(results_directory, remaining_scans)

"""The output directory's manifest of exported files.

A file is deleted only if this results directory exported it and its content hash is unchanged. Any other file
that an export would replace is kept, or moved to `SUPERSEDED_DIRECTORY`.
"""

import json
import os
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..images.io.hashing import compute_checksum, compute_short_hash
from ..results.atomic import (
    LOCK_TIMEOUT_S,
    create_staging_directory,
    remove_abandoned_staging_directories,
    retry_on_permission_error,
)
from ..results.record import BaseRecord
from . import migration

MANIFEST_FILE = ".export-manifest.sqlite"
RESULTS_ID_FILE = ".export-id"  # In the results directory.
SUPERSEDED_DIRECTORY = "superseded"
# These list every case, so they are replaced even if modified, and a rejected case does not make them stale.
_TABLE_FORMATS = {"csv", "slices", "xlsx", "follow-up", "readings", "summary", "locations"}
_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS files (
        name, content_hash, results_id, format_name, case_keys, values_hash, PRIMARY KEY (name, content_hash)
    );
"""


class _Entry(NamedTuple):
    """One version of a file. Its fields are the columns of the table `files`."""

    name: str
    content_hash: str  # Empty for a legacy file; see the module `migration`.
    results_id: str
    format_name: str
    case_keys: str  # JSON: `_compute_case_key` by case ID, for each case in the file.
    values_hash: str  # The hash of those cases' rows in the results table.


class Manifest:
    """Tracks the exported files. `error_messages` receives a message for each file that needs the user's action."""

    def __init__(self, connection: sqlite3.Connection, output_directory: Path, results_directory: Path) -> None:
        self.error_messages: list[str] = []
        self.superseded_count = 0
        self._connection = connection
        self._directory = output_directory
        self._results_id = _get_results_id(results_directory)
        self._legacy_results_id = migration.get_legacy_results_id(results_directory)

    def remove_stale_files(
        self, records: Sequence[BaseRecord], selected_records: Sequence[BaseRecord], formats: Collection[str]
    ) -> None:
        """Remove the files of any case that is not in `records` with the same ID and scan, or has lost its volume.

        In `formats`, also remove the files of cases outside `selected_records`, and all contact-sheet pages.
        """
        current_keys = {
            record.case_id: [
                _compute_case_key(record),
                _compute_scan_key(record),
                *migration.list_legacy_case_keys(record),
            ]
            for record in records
        }
        selected_ids = {record.case_id for record in selected_records}
        self._add_legacy_files(migration.consume_legacy_manifest(self._directory, self._is_tracked))
        if "sheet" in formats:
            self._add_legacy_files(
                migration.iter_legacy_pages(self._directory, self._is_tracked, self._legacy_results_id)
            )
        for name in self._list_own_files():
            entry = self._get_entries(name)[-1]
            if entry.format_name in _TABLE_FORMATS and entry.format_name in formats:
                continue  # This export replaces it.
            case_keys = json.loads(entry.case_keys)
            is_stale = any(key not in current_keys.get(case_id, ()) for case_id, key in case_keys.items())
            is_excluded = entry.format_name == "sheet" or not case_keys.keys() <= selected_ids
            try:
                if is_stale or (is_excluded and entry.format_name in formats):
                    self._remove_file(name)
            except OSError as error:
                self.error_messages.append(
                    f"{name} is out of date, and could not be removed: {error.strerror or error}"
                )

    @contextmanager
    def add_files(self, format_name: str, records: Sequence[BaseRecord]) -> Iterator[Path]:
        """Yield a staging directory for files in `format_name` that show `records`, then move them to the output."""
        compute_key = _compute_scan_key if format_name in _TABLE_FORMATS else _compute_case_key
        case_keys = json.dumps({record.case_id: compute_key(record) for record in records})
        values_hash = compute_short_hash(ascii([record.to_row() for record in records]), length=16)
        with create_staging_directory(self._directory) as staging_directory:
            yield staging_directory
            for path in sorted(staging_directory.iterdir()):
                entry = _Entry(path.name, compute_checksum(path), self._results_id, format_name, case_keys, values_hash)
                self._install_file(path, entry)

    def _install_file(self, staged_path: Path, entry: _Entry) -> None:
        """Move `staged_path` to the output directory, unless it would replace a modified file of a case.

        `entry` is committed first and the previous entries are deleted last, so a kill leaves no untracked file.
        """
        path = self._directory / entry.name
        is_modified = self._is_modified(entry.name)
        if is_modified and entry.format_name not in _TABLE_FORMATS:
            previous = self._get_entries(entry.name)[-1]
            if (previous.case_keys, previous.values_hash) != (entry.case_keys, entry.values_hash):
                self._report_modified_file(entry.name)
            return
        is_foreign = path.is_file() and not self._is_tracked(entry.name)
        if (is_modified or is_foreign) and compute_checksum(path) != entry.content_hash:
            self._move_to_superseded(entry.name)
        self._insert_entry(entry)
        retry_on_permission_error(lambda: staged_path.replace(path), entry.name)
        self._connection.execute("DELETE FROM files WHERE name = ? AND content_hash != ?", entry[:2])

    def _remove_file(self, name: str) -> None:
        path = self._directory / name
        if self._is_modified(name):
            self._report_modified_file(name)
            return
        if all(entry.content_hash for entry in self._get_entries(name)):
            retry_on_permission_error(path.unlink, name)
        else:  # Without a hash, an edit cannot be ruled out.
            self._move_to_superseded(name)
        self._connection.execute("DELETE FROM files WHERE name = ?", (name,))

    def _move_to_superseded(self, name: str) -> None:
        """Move the file `name` to `SUPERSEDED_DIRECTORY`, with a number before its extension if that name is in use."""
        path = self._directory / name
        directory = self._directory / SUPERSEDED_DIRECTORY
        directory.mkdir(exist_ok=True)
        self.superseded_count += 1
        targets = chain([directory / name], (directory / f"{path.stem}-{number}{path.suffix}" for number in count(2)))
        target = next(target for target in targets if not target.exists())
        retry_on_permission_error(lambda: path.rename(target), name)

    def _is_modified(self, name: str) -> bool:
        """Return whether the file `name` is in the manifest, and its content differs from what was exported."""
        path = self._directory / name
        content_hashes = {entry.content_hash for entry in self._get_entries(name)}
        if (
            not content_hashes
            or not path.exists()
            or retry_on_permission_error(lambda: compute_checksum(path), name) in content_hashes
        ):
            return False
        return "" not in content_hashes or migration.is_edited_pdf(path)

    def _report_modified_file(self, name: str) -> None:
        message = f"{name} may be out of date, but was modified after its export, so it was kept. Move or delete it."
        if message not in self.error_messages:
            self.error_messages.append(message)

    def _list_own_files(self) -> list[str]:
        """List this results directory's files, and delete the entries of those that no longer exist."""
        query = "SELECT DISTINCT name FROM files WHERE results_id IN (?, ?)"
        names = {name for (name,) in self._connection.execute(query, (self._results_id, self._legacy_results_id))}
        missing_names = names - set(os.listdir(self._directory))
        self._connection.executemany("DELETE FROM files WHERE name = ?", zip(missing_names))
        return sorted(names - missing_names)

    def _get_entries(self, name: str) -> list[_Entry]:
        """Return the entries of the file `name`, oldest first. There are several only if its replacement failed."""
        rows = self._connection.execute("SELECT * FROM files WHERE name = ? ORDER BY rowid", (name,))
        return list(map(_Entry._make, rows))

    def _insert_entry(self, entry: _Entry) -> None:
        self._connection.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", entry)

    def _is_tracked(self, name: str) -> bool:
        return bool(self._get_entries(name))

    def _add_legacy_files(self, legacy_files: Iterable[migration.LegacyFile]) -> None:
        for file in legacy_files:
            entry = _Entry(
                name=file.name,
                content_hash="",
                results_id=file.results_id,
                format_name=file.format_name,
                case_keys=json.dumps(file.case_keys),
                values_hash="",
            )
            self._insert_entry(entry)


@contextmanager
def open_manifest(output_directory: Path, results_directory: Path) -> Iterator[Manifest]:
    """Yield the manifest of `output_directory`, for an export from `results_directory`."""
    remove_abandoned_staging_directories(output_directory)
    try:
        connection = sqlite3.connect(output_directory / MANIFEST_FILE, timeout=LOCK_TIMEOUT_S, autocommit=True)
        with closing(connection):
            connection.executescript(_SCHEMA)
            yield Manifest(connection, output_directory, results_directory)
    except sqlite3.OperationalError as error:
        raise OSError(f"{MANIFEST_FILE} in the output directory could not be written ({error})") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{MANIFEST_FILE} is damaged; export to an empty output directory.") from error


def _get_results_id(results_directory: Path) -> str:
    """Return the ID of `results_directory`: a hash of a stored random token and the inode number.

    Neither is sufficient alone, because inode numbers are reused and a copied directory has the same token.
    """
    path = results_directory / RESULTS_ID_FILE
    with suppress(OSError), path.open("x") as file:  # It exists already, or the directory is read-only.
        file.write(secrets.token_hex(16))
    directory_stat = results_directory.stat()
    token = path.read_bytes().hex() if path.exists() else directory_stat.st_dev
    return compute_short_hash(f"{token} {directory_stat.st_ino}", length=32)


def _compute_case_key(record: BaseRecord) -> str:
    """Return a hash that changes with the scan or patient of `record`, and when it loses its measurements."""
    scan = record.scan
    return compute_short_hash(
        ascii((record.origin.fingerprint, scan.series_uid, scan.patient_id, record.has_reportable_measurements)),
        length=16,
    )


def _compute_scan_key(record: BaseRecord) -> str:
    """Return a hash that changes with the scan or patient of `record`, but not with its status."""
    scan = record.scan
    return compute_short_hash(ascii((record.origin.fingerprint, scan.series_uid, scan.patient_id)), length=16)

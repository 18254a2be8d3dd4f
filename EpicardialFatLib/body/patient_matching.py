"""Matching the rows of a patient table to scans, by case ID, patient ID, file name or directory name."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..images.io.volume_file import get_volume_name
from .patient_table import PatientRow


@dataclass
class RowMatches:
    """The result of `match_rows`."""

    rows: dict[str, PatientRow] = field(default_factory=dict)  # Keyed by case ID.
    unmatched_rows: list[PatientRow] = field(default_factory=list)  # Omits blank rows, which may be notes.
    warnings: list[str] = field(default_factory=list)  # Messages for the user, without directory names.


def match_rows(rows: Sequence[PatientRow], scans: Mapping[str, tuple[str, Path]]) -> RowMatches:
    """Assign a row of the patient table to each scan that has one.

    Args:
        rows: The rows of the patient table.
        scans: By case ID, the patient ID (possibly empty) and the path of the volume file or DICOM directory.
    """
    matches_by_case = _match_by_key(rows, scans)
    if not any(row.patient_key for row in rows):
        return matches_by_case
    # Numeric case IDs may be row numbers, so the patient IDs take precedence unless they match fewer scans.
    matches_by_patient = _match_by_key(_rekey_by_patient(rows), scans)
    return matches_by_patient if len(matches_by_patient.rows) >= len(matches_by_case.rows) else matches_by_case


def _rekey_by_patient(rows: Sequence[PatientRow]) -> list[PatientRow]:
    """Return `rows` keyed by patient ID where they have one.

    Rows that give one patient different body sizes describe different scans, and keep their case ID as the key.
    """
    body_size_counts = Counter(key for key, _ in {(row.patient_key, row.body_size) for row in rows if row.patient_key})
    return [
        replace(row, key_column="patient_id", key=row.patient_key) if body_size_counts[row.patient_key] == 1 else row
        for row in rows
    ]


def _match_by_key(rows: Sequence[PatientRow], scans: Mapping[str, tuple[str, Path]]) -> RowMatches:
    matches = RowMatches()
    keys_by_case = {case_id: _get_lookup_keys(case_id, *scan) for case_id, scan in scans.items()}
    file_name_counts = Counter(get_volume_name(location) for _, location in scans.values())
    # A case ID may have a disambiguating suffix, so a unique file name is also a key.
    for case_id, (_, location) in scans.items():
        if (name := get_volume_name(location)) and file_name_counts[name] == 1:
            keys_by_case[case_id] += [("case_id", name), ("patient_id", name)]
    row_index = _RowIndex(rows, (name for lookup_keys in keys_by_case.values() for _, name in lookup_keys))
    for case_id, lookup_keys in keys_by_case.items():
        if row := next(filter(None, (row_index.find_row(column, name) for column, name in lookup_keys)), None):
            matches.rows[case_id] = row
    _match_by_directory(rows, scans, matches)
    matched_rows = set(matches.rows.values())
    matches.unmatched_rows = [
        row for row in rows if row not in matched_rows and (row.body_size.height_cm or row.body_size.weight_kg)
    ]
    return matches


class _RowIndex:
    """An index of `rows` by key. `names` lists every name that will be looked up, to detect ambiguous IDs."""

    def __init__(self, rows: Iterable[PatientRow], names: Iterable[str]) -> None:
        self._rows = {(row.key_column, _normalize_unicode(row.key)): row for row in rows}
        self._unpadded_id_counts = Counter(name.lstrip("0") for name in set(names) if name.isdigit())

    def find_row(self, column: str, name: str) -> PatientRow | None:
        """Return the row whose key in `column` is `name`, or None."""
        row = self._rows.get((column, _normalize_unicode(name)))
        # Spreadsheets convert 00123 to 123. The unpadded ID matches only if it is unambiguous.
        if row is None and name.isdigit() and self._unpadded_id_counts[name.lstrip("0")] == 1:
            return self._rows.get((column, name.lstrip("0")))
        return row


def _normalize_unicode(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS stores file names in decomposed form (NFD).


def _get_lookup_keys(case_id: str, patient_id: str, location: Path) -> list[tuple[str, str]]:
    """Return the (column, key) pairs that may identify a scan, the most specific first.

    The name of the volume file at `location` also serves as an ID, alone or with parent directories, as in P1/ct.
    """
    lookup_keys = [("case_id", case_id), ("patient_id", patient_id or case_id)]
    if name := get_volume_name(location):
        directory_names = location.parent.as_posix().split("/")
        paths = ["/".join([*directory_names[start_index:], name]) for start_index in range(len(directory_names))]
        lookup_keys += [(column, path) for path in paths for column in ("case_id", "patient_id")]
    return lookup_keys


def _match_by_directory(rows: Sequence[PatientRow], scans: Mapping[str, tuple[str, Path]], matches: RowMatches) -> None:
    """Add to `matches` the rows whose key is the name of a directory that contains an unmatched scan.

    Directories and patients are both often numbered, so a name can match by coincidence. A match is therefore accepted
    only if it is unique and conflicts with no match by key.
    """
    if not scans:
        return
    directories_by_case = {case_id: _get_ancestor_directories(location) for case_id, (_, location) in scans.items()}
    matched_directories = {directory for case_id in matches.rows for directory in directories_by_case[case_id]}
    has_matched_ids = any(scans[case_id][0] for case_id in matches.rows)
    matched_rows = set(matches.rows.values())
    row_index = _RowIndex(
        [row for row in rows if row not in matched_rows],
        (directory.name for directories in directories_by_case.values() for directory in directories),
    )
    common_directories = set.intersection(*map(set, directories_by_case.values()))
    candidates_by_case: dict[str, dict[PatientRow, Path]] = {}
    for case_id, directories in directories_by_case.items():
        if case_id in matches.rows or (scans[case_id][0] and has_matched_ids):
            continue
        candidates_by_case[case_id] = {
            row: directory
            for directory in directories
            if directory not in matched_directories
            and (
                row := row_index.find_row("case_id", directory.name) or row_index.find_row("patient_id", directory.name)
            )
        }
    # A directory that contains every scan is used only if no more specific directory matches a row.
    if any(
        directory not in common_directories
        for candidates in candidates_by_case.values()
        for directory in candidates.values()
    ):
        candidates_by_case = {
            case_id: {row: directory for row, directory in candidates.items() if directory not in common_directories}
            for case_id, candidates in candidates_by_case.items()
        }
    directory_counts = Counter(
        row for row, _ in {pair for candidates in candidates_by_case.values() for pair in candidates.items()}
    )
    for case_id, candidates in candidates_by_case.items():
        if len(candidates) == 1 and directory_counts[only_row := next(iter(candidates))] == 1:
            matches.rows[case_id] = only_row
        elif candidates:
            line_numbers = " or ".join(str(candidate.line_number) for candidate in candidates)
            matches.warnings.append(
                f"The directory names of case {case_id} match line {line_numbers} of the patient table ambiguously; "
                "add a row with its case_id."
            )


def _get_ancestor_directories(location: Path) -> list[Path]:
    """Return the directories that contain the scan at `location`, the nearest first."""
    location = Path(os.path.abspath(location))
    return list(location.parents) if get_volume_name(location) else [location, *location.parents]

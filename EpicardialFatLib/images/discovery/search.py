"""Traversing the inputs once, collecting the scans, and recording every input that is skipped."""

import os
import pickle
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ... import progress
from ...errors import InputError
from ..io.archives import FileReader
from ..io.cache import HeaderCache
from ..source import Source
from .contents import BatchContents, is_document, read_contents
from .skipped_inputs import SkippedInput
from .traversal import FileBatch, ReadError, walk_path

if TYPE_CHECKING:  # pydicom is imported only where there is DICOM.
    from ..dicom.sampling import SliceSampler
    from ..dicom.study import Study

_NO_SCAN_MESSAGE = "It holds no scan: no DICOM, NIfTI, NRRD or MetaImage file was found in it."
_MIN_SUSPECT_FILE_COUNT = 3
_FILES_PER_REPORT = 1000
# A temporary database, which spills to disk beyond 64 MB. No other process can open it, so it may hold pickles.
_STUDIES_SCHEMA = """
    PRAGMA cache_size = -64000;
    CREATE TABLE studies (label TEXT, headers BLOB);
    CREATE INDEX labels ON studies (label);
"""
SeriesSelector = Callable[["Study", "SliceSampler"], list[Source]]


@dataclass
class ScanSearch:
    """The parameters of a search for scans and, after it has run, the inputs that it skipped."""

    inputs: Iterable[Path]
    phase: str = ""  # See `parse_phase_option`.
    results_directory: Path | None = None  # Holds the header cache for the next search.
    # Reads batches and yields the results in order. It may use worker processes.
    read_batches: Callable[[Iterator[FileBatch], HeaderCache, FileReader], Iterator[BatchContents]] | None = None
    report_progress: Callable[[int], object] = lambda file_count: None  # Receives each batch's file count.
    skipped_inputs: list[SkippedInput] = field(default_factory=list)

    @classmethod
    def from_inputs(cls, inputs: "Iterable[Path] | ScanSearch") -> "ScanSearch":
        """Return `inputs` if it is a search already, or else a default search of those paths."""
        return inputs if isinstance(inputs, ScanSearch) else cls(inputs)

    def create_not_found_error(self) -> InputError:
        """Create the error for a search that found no scan, with the reasons why inputs were skipped."""
        reasons = dict.fromkeys(skipped.reason for skipped in self.skipped_inputs if skipped.reason != _NO_SCAN_MESSAGE)
        return InputError(" ".join(["No DICOM, NIfTI, NRRD or MetaImage scan was found there.", *reasons]))

    def collect_sources(self, series_selector: SeriesSelector) -> tuple[list[list[Source]], list[Source]]:
        """Return the phases of each volume file, and what `series_selector` selects from each DICOM study."""
        with FileReader() as file_reader, closing(sqlite3.connect("")) as database:
            traversal = _Traversal(
                self, file_reader, database.executescript(_STUDIES_SCHEMA).connection, series_selector
            )
            try:
                for input_number, input_path in enumerate(self.inputs, start=1):
                    # Links are not resolved, because a link's own name is the case name.
                    traversal.walk_input(os.path.abspath(input_path), input_number)
                dicom_sources = traversal.select_dicom_sources()
            except sqlite3.OperationalError as error:
                raise OSError(f"The DICOM headers cannot be written to the temporary directory: {error}") from error
        self.skipped_inputs = list(traversal.skipped_inputs.values())
        return list(traversal.volumes.values()), dicom_sources


class _Traversal:
    """The state of one search. DICOM headers are kept in `database` until every input has been read."""

    def __init__(
        self, search: ScanSearch, file_reader: FileReader, database: sqlite3.Connection, series_selector: SeriesSelector
    ) -> None:
        self._search = search
        self._file_reader = file_reader
        self._database = database
        self._series_selector = series_selector
        self._cache = HeaderCache(search.results_directory)
        self._cache.remove_legacy_files()
        self._unreadable_counts: Counter[str] = Counter()  # By directory.
        self._file_count = 0
        self._root = ""
        self._input_number = 0
        self._has_findings_by_directory: dict[str, bool] = {}  # For each top-level directory of the input.
        self._results_directories: set[str] = set()
        self.volumes: dict[Path, list[Source]] = {}
        self.skipped_inputs: dict[str, SkippedInput] = {}

    def walk_input(self, root: str, input_number: int) -> None:
        self._root = root
        self._input_number = input_number
        self._has_findings_by_directory = {}
        if self._search.read_batches:
            batch_contents = self._search.read_batches(self._iter_batches(), self._cache, self._file_reader)
        else:
            batch_contents = (read_contents(batch, self._cache, self._file_reader) for batch in self._iter_batches())
        for directory, batches in groupby(batch_contents, lambda contents: contents.directory):
            self._process_directory(directory, batches)
        if not any(self._has_findings_by_directory.values()):
            self._add_skipped_input(root, _NO_SCAN_MESSAGE)
            return
        directories_without_findings = [
            directory
            for directory, has_findings in self._has_findings_by_directory.items()
            if not has_findings and directory != root
        ]
        for directory in directories_without_findings:
            is_hidden = os.path.basename(directory).startswith(".")
            if (
                Path(directory) != self._search.results_directory
                and directory not in self._results_directories
                and not is_hidden
            ):
                self._add_skipped_input(directory, _NO_SCAN_MESSAGE, may_be_scan=False)

    def select_dicom_sources(self) -> list[Source]:
        studies: dict[str, list[Source]] = {}  # By study key, which deduplicates copies of a study without UIDs.
        for (label,) in self._database.execute("SELECT label FROM studies GROUP BY label ORDER BY min(rowid)"):
            for sources in self._select_study_sources(label):
                studies.setdefault(sources[0].info.study_key, sources)
        return sorted((source for sources in studies.values() for source in sources), key=lambda source: source.name)

    def _iter_batches(self) -> Iterator[FileBatch]:
        for entry in walk_path(self._root, self._file_reader):
            if isinstance(entry, ReadError):
                self._add_skipped_input(entry.path, entry.reason, may_be_scan=not is_document(entry.path))
            else:
                top_directory = self._get_top_directory(entry.directory)
                self._has_findings_by_directory.setdefault(top_directory, False)
                if entry.is_in_results:
                    self._results_directories.add(top_directory)
                yield entry

    def _process_directory(self, directory: str, batches: Iterable[BatchContents]) -> None:
        damaged_count = 0
        suspect_count = 0
        study_labels: set[str] = set()
        for contents in batches:
            damaged_count += contents.damaged_count
            suspect_count += contents.suspect_count
            self.volumes |= {phases[0].paths[0]: phases for phases in contents.volumes}
            for read_error in contents.read_errors:
                self._add_skipped_input(*read_error)
            if contents.headers:
                study_labels |= self._store_headers(contents)
            if contents.headers or contents.volumes:
                self._has_findings_by_directory[self._get_top_directory(directory)] = True
            self._report_progress(contents.file_count)
        if damaged_count + suspect_count:
            self._unreadable_counts[directory] = damaged_count + suspect_count
        # If the directory has one study, its case is flagged for these files. Otherwise they may be another patient's.
        if len(study_labels) != 1 and (damaged_count or suspect_count >= _MIN_SUSPECT_FILE_COUNT):
            self._add_skipped_input(
                directory, f"It holds empty, damaged or unreadable DICOM files: {damaged_count + suspect_count}."
            )

    def _report_progress(self, file_count: int) -> None:
        self._search.report_progress(file_count)
        self._file_count += file_count
        if self._file_count % _FILES_PER_REPORT < file_count:
            progress.report_progress(f"Searched {self._file_count:,} files", 0)  # The total is unknown.

    def _store_headers(self, contents: BatchContents) -> set[str]:
        """Insert the headers by study, and return the labels of those studies."""
        from ..dicom.overlap import group_by
        from ..dicom.study import clear_per_file_uids, get_study_label

        studies = group_by(clear_per_file_uids(contents.headers), get_study_label)
        for label, headers in studies.items():
            content = zlib.compress(pickle.dumps(headers), 1)
            self._database.execute("INSERT INTO studies VALUES (?, ?)", (ascii(label), content))
        return set(studies)

    def _select_study_sources(self, label: str) -> list[list[Source]]:
        from ..dicom.sampling import SliceSampler
        from ..dicom.study import build_studies

        sampler = SliceSampler(self._file_reader, self._cache)
        rows = self._database.execute("SELECT headers FROM studies WHERE label = ? ORDER BY rowid", (label,))
        headers = [header for (content,) in rows for header in pickle.loads(zlib.decompress(content))]
        studies = build_studies(headers, self._unreadable_counts, sampler)
        return [sources for study in studies if (sources := self._series_selector(study, sampler))]

    def _get_top_directory(self, path: str) -> str:
        if not path.startswith(prefix := os.path.join(self._root, "")):
            return self._root
        return prefix + path.removeprefix(prefix).split(os.sep)[0]

    def _add_skipped_input(self, path: str, reason: str, *, may_be_scan: bool = True) -> None:
        path = path if path.startswith(self._root) else self._root  # The input is a file in that directory.
        top_directory = self._get_top_directory(path)
        self._has_findings_by_directory[top_directory] = (
            self._has_findings_by_directory.get(top_directory) or may_be_scan
        )
        self.skipped_inputs.setdefault(
            path, SkippedInput.from_path(path, self._root, self._input_number, reason, may_be_scan=may_be_scan)
        )

"""Storage of cases in a results directory, for all analysis types. The command line and the panel both use it."""

import operator
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from ..errors import InputError
from ..images.geometry.volume import Grid
from ..images.io.file_names import to_long_path
from ..images.io.segmentation_file import write_segments
from ..images.io.volume_file import read_grid
from ..images.scan import Scan
from ..images.sources import CASE_FILE, ScanSearch, Source, find_sources
from ..threads import run_concurrently
from . import atomic, readings
from .case import AnyCase, StoredCase
from .csv_file import check_no_added_columns, check_table_is_generated, write_csv
from .migration import NAME_HASH_PATTERN
from .outline_file import read_stored_case, write_outline
from .readings import PRIMARY_READING, Reading
from .record import AnalysisTypeError, BaseRecord, Review

SEGMENTATION_FILE = "segmentation.seg.nrrd"
OUTLINE_FILE = "outline.seg.nrrd"
PREVIEW_FILE = "preview.png"
TABLE_FILE = "results.csv"
SKIPPED_FILE = "skipped.csv"
SKIPPED_COLUMNS = ("place", "reason")
# Returns whether the currently stored record may be replaced. It is called while the lock is held.
SavePrecondition = Callable[[BaseRecord | None], bool]


def is_unreviewed(existing_record: BaseRecord | None) -> bool:
    """Return whether `existing_record` is absent or has no review. This is the default `SavePrecondition`."""
    return existing_record is None or not existing_record.has_review


def get_record(case: AnyCase | BaseRecord) -> BaseRecord:
    """Return the record of `case`, or `case` itself if it is a record."""
    record: BaseRecord = case if isinstance(case, BaseRecord) else case.record
    return record


class CaseStore[RecordT: BaseRecord, CaseT: AnyCase](ABC):
    """Loads and saves one reading of each case, by default the primary reading. See the module `readings`."""

    record_type: type[RecordT]
    default_directory_name: ClassVar[str]  # The name of the results directory that the panel creates among the scans.
    extra_file_names: ClassVar[tuple[str, ...]] = ()  # The files of `_write_extra_files`, except the preview.

    def __init__(self, path: Path, reading_name: str = PRIMARY_READING) -> None:
        self.path = to_long_path(path, reserved_length=180)
        self.reading_name = reading_name
        self._record_cache: dict[Path, tuple[tuple[int, ...], RecordT]] = {}

    @staticmethod
    def find_scans(inputs: Iterable[Path] | ScanSearch, series_uids: Sequence[str] = ()) -> list[Source]:
        """Return the scans in `inputs` that this analysis type can measure.

        `series_uids` selects among a study's series.
        """
        return find_sources(inputs, series_uids=series_uids)

    @abstractmethod
    def _write_extra_files(self, case: CaseT, directory: Path) -> None:
        """Write the preview of `case`, and any other files specific to the analysis type, to `directory`."""

    @abstractmethod
    def _restore_case(self, stored_case: StoredCase[RecordT], scan: Scan) -> CaseT:
        """Return the editable case that `stored_case` describes on `scan`."""

    def prepare_directory(self) -> None:
        """Create the directory, clean up after killed runs, and remove name hashes from migrated records.

        Raises `OSError` if the directory is not writable.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with atomic.create_staging_directory(self.path), self._acquire_lock():
            atomic.remove_abandoned_staging_directories(self.path)
        for record in self.read_records():
            path = self.get_file_path(record.case_id, CASE_FILE)
            with suppress(atomic.FileLockedError, FileNotFoundError):
                if not record.noise_measured and NAME_HASH_PATTERN.search(path.read_text(encoding="utf-8")):
                    self.save_case(record, partial(operator.eq, record))
        self.check_tables_are_generated()

    def check_tables_are_generated(self) -> None:
        """Raise `InputError` if regenerating the tables would destroy a user's file or column."""
        for name, columns in self.get_table_columns().items():
            check_table_is_generated(self.path / name, columns)
        check_no_added_columns(self.path / TABLE_FILE, self.record_type("").to_row())

    @classmethod
    def get_table_columns(cls) -> dict[str, Sequence[str]]:
        """Return the first columns of each table that is generated in the directory, by file name."""
        return {TABLE_FILE: list(cls.record_type("").to_row())[:3], SKIPPED_FILE: SKIPPED_COLUMNS}

    def read_record(self, case_id: str) -> RecordT | None:
        """Return the record of `case_id`, or None if there is none. Raises `InputError` if it is locked or damaged."""
        try:
            if atomic.has_unfinished_commit(self.path) or atomic.has_unfinished_commit(self.path / case_id):
                with self._acquire_lock(case_id):
                    return self._read_current_record(case_id)
            return atomic.retry_on_permission_error(
                partial(self._read_current_record, case_id), f"{case_id}/{CASE_FILE}"
            )
        except atomic.FileLockedError as error:  # This error affects only one case.
            raise InputError(f"{error}.") from error

    def is_reviewed(self, record: BaseRecord) -> bool:
        """Return whether any reader has worked on the case of `record`, including a blinded second reader."""
        return record.has_review or bool(self.list_secondary_readings(record.case_id))

    def read_records(self) -> list[RecordT]:
        """Return all records, sorted by case ID.

        An unreadable case is returned as failed, and is never overwritten. A case of another analysis type raises
        `AnalysisTypeError`.
        """
        if atomic.has_unfinished_commit(self.path):
            with self._acquire_lock():  # Acquiring the lock completes the commit.
                pass
        records = []
        for case_id in sorted(entry.name for entry in os.scandir(self.path) if entry.is_dir()):
            try:
                record = None if case_id.startswith(".") else self.read_record(case_id)
            except AnalysisTypeError:
                raise
            except InputError as error:
                record = self.record_type(case_id, error=str(error))
            if record:
                records.append(record)
        return records

    def read_snapshot(self) -> tuple[list[RecordT], list[str]]:
        """Return the records and the names of all directory entries, with no other writer's change between them."""
        case_ids = [record.case_id for record in self.read_records()]  # This fills the cache outside the lock.
        with self._acquire_lock(*case_ids):
            return self.read_records(), os.listdir(self.path)

    def select_reading(self, reading_name: str) -> Self:
        """Return a store for the same directory that loads and saves the reading `reading_name`."""
        return type(self)(self.path, reading_name)

    def get_file_path(self, case_id: str, base_name: str) -> Path:
        """Return the path of this reading's file `base_name` in the directory of `case_id`."""
        return self.path / case_id / readings.get_file_name(self.reading_name, base_name)

    def load_readings(self, case_id: str) -> list[Reading[RecordT]]:
        """Return all reviewed readings of `case_id`, oldest first."""
        readings_by_review: dict[Review, Reading[RecordT]] = {}
        for reading_name in [PRIMARY_READING, *self.list_secondary_readings(case_id)]:
            record = self.select_reading(reading_name).read_record(case_id)
            if record and record.has_review and not (reading := Reading(reading_name, record)).is_pre_adjudication_copy:
                readings_by_review.setdefault(record.review, reading)  # Undo can restore a replaced reading.
        return sorted(
            readings_by_review.values(), key=lambda reading: datetime.fromisoformat(reading.record.review.time)
        )

    def copy_reading(self, case_id: str, reading_name: str) -> None:
        """Copy this reading of `case_id` to `reading_name`, unless that reading already exists."""
        with atomic.create_staging_directory(self.path) as staging_directory, self._acquire_lock(case_id):
            record = self._read_current_record(case_id)
            if record and not self.select_reading(reading_name).get_file_path(case_id, CASE_FILE).exists():
                self._stage_reading_copy(record, reading_name, staging_directory)
                atomic.commit_files(staging_directory, self.path / case_id)

    def save_case(self, case: CaseT | RecordT, precondition: SavePrecondition = is_unreviewed) -> bool:
        """Save `case` if `precondition` accepts the stored record, and return whether it was saved.

        If `case` is only a record, the stored images are kept, unless it has no measurements. The replaced reading is
        archived if it is another reader's or has a decision.
        """
        record = get_record(case)
        with atomic.create_staging_directory(self.path) as staging_directory:
            if not isinstance(case, BaseRecord):
                record = self._write_images(case, staging_directory)
            elif record.measurements is None and self.get_file_path(record.case_id, CASE_FILE).exists():
                for name in (SEGMENTATION_FILE, OUTLINE_FILE, PREVIEW_FILE, *self.extra_file_names):
                    (staging_directory / readings.get_file_name(self.reading_name, name)).touch()
            with self._acquire_lock(record.case_id):
                existing_record = self._read_current_record(record.case_id)
                is_foreign_path = (
                    self._is_occupied(record.case_id) and not (self.path / record.case_id / CASE_FILE).exists()
                )
                if is_allowed := not is_foreign_path and precondition(existing_record):
                    if isinstance(case, BaseRecord) and existing_record and record.measurements:
                        # The inputs must match the stored masks, which are kept.
                        record = replace(
                            record, inputs=existing_record.inputs, automatic_inputs=existing_record.automatic_inputs
                        )
                    if existing_record and readings.should_archive_reading(existing_record, record):
                        replaced_name = readings.get_replaced_name(self.reading_name, existing_record)
                        self._stage_reading_copy(existing_record, replaced_name, staging_directory)
                    _write_record(record, self.reading_name, staging_directory)
                    atomic.commit_files(staging_directory, self.path / record.case_id)
        return is_allowed

    def load_case(self, case_id: str, scan: Scan) -> CaseT:
        """Load the case `case_id` on `scan`, for editing."""
        while True:  # A batch may replace the case between the two reads.
            record = self.read_record(case_id)
            if record is None:
                raise InputError(f"There is no case {case_id} in the results directory.")
            case = self._restore_case(read_stored_case(self.get_file_path(case_id, OUTLINE_FILE), record, scan), scan)
            if self.read_record(case_id) == record:
                return case

    def open_case(self, case_id: str, source: Source) -> CaseT:
        """Read `source` on the grid that `case_id` was measured on, and load the case.

        That grid may differ from the one that this release would choose.
        """
        return self.load_case(case_id, source.read(self.read_saved_grid(case_id)))

    def read_saved_grid(self, case_id: str) -> Grid | None:
        """Return the grid of the stored segmentation of `case_id`, or None if it cannot be read."""
        try:
            return read_grid(self.get_file_path(case_id, SEGMENTATION_FILE))
        except InputError:  # A failed case has no segmentation.
            return None

    def move_cases(self, moves: Sequence[tuple[BaseRecord, BaseRecord | None]]) -> bool:
        """Rename and remove cases in one transaction. Files that the store did not write are not moved.

        Each of `moves` is a stored record and its replacement under a new ID, or None to remove the case.
        Returns False, and changes nothing, if a case differs from its record or a new ID is in use.
        """
        if not moves:
            return True
        old_ids = {old_record.case_id.casefold(): old_record.case_id for old_record, _ in moves}
        with atomic.create_staging_directory(self.path) as staging_directory, self._acquire_lock(*old_ids.values()):
            for old_record, new_record in moves:
                is_blocked = (
                    self.is_reviewed(old_record) if new_record is None else self._is_occupied(new_record.case_id)
                )
                if self._read_current_record(old_record.case_id) != old_record or (
                    is_blocked and not (new_record and new_record.case_id.casefold() in old_ids)
                ):
                    return False
            for old_record, _ in moves:
                (staging_directory / old_record.case_id).mkdir()
                for name in self._list_case_files(old_record.case_id):
                    (staging_directory / old_record.case_id / name).touch()  # An empty staged file deletes its target.
            for old_record, new_record in moves:
                if new_record:
                    (staging_directory / new_record.case_id).mkdir(exist_ok=True)
                    for name in self._list_case_files(old_record.case_id):
                        shutil.copyfile(
                            self.path / old_record.case_id / name, staging_directory / new_record.case_id / name
                        )
                    _write_record(new_record, PRIMARY_READING, staging_directory / new_record.case_id)
            atomic.commit_directories(staging_directory, self.path)
        return True

    def rebuild_tables(self) -> None:
        """Regenerate the tables from the primary readings."""
        # A separate lock lets cases be saved meanwhile, and prevents an older table from replacing a newer one.
        with atomic.acquire_lock(self.path, ".table-lock"):
            primary_store = self.select_reading(PRIMARY_READING) if self.reading_name else self
            self.write_tables(self.path / TABLE_FILE, primary_store.read_records())

    @classmethod
    def write_tables(cls, path: Path, records: Sequence[RecordT]) -> None:
        """Write the results table of `records` to `path`."""
        write_csv(path, list(cls.record_type("").to_row()), (list(record.to_row().values()) for record in records))

    def _write_images(self, case: CaseT, directory: Path) -> BaseRecord:
        """Write the image files of `case` to `directory`, and return the record to store with them."""
        stored_case = case.to_stored()
        segmentation_path = directory / readings.get_file_name(self.reading_name, SEGMENTATION_FILE)

        def write_outline_and_extra_files() -> None:
            write_outline(directory / readings.get_file_name(self.reading_name, OUTLINE_FILE), stored_case, case.scan)
            if self.reading_name == PRIMARY_READING:
                self._write_extra_files(case, directory)

        run_concurrently(
            partial(write_segments, segmentation_path, case.get_segments(), case.scan.stored_volume.grid),
            write_outline_and_extra_files,
        )
        record: BaseRecord = stored_case.record
        return record

    def _stage_reading_copy(self, record: BaseRecord, reading_name: str, staging_directory: Path) -> None:
        """Stage a copy of `record` and its masks under `reading_name`. The caller must hold the lock."""
        _write_record(record, reading_name, staging_directory)
        for base_name in (SEGMENTATION_FILE, OUTLINE_FILE):
            with suppress(FileNotFoundError):  # A failed case has neither.
                shutil.copyfile(
                    self.get_file_path(record.case_id, base_name),
                    staging_directory / readings.get_file_name(reading_name, base_name),
                )

    def list_secondary_readings(self, case_id: str) -> list[str]:
        """Return the names of all readings of `case_id` except the primary one."""
        names = self._list_case_files(case_id)
        return [name.removesuffix(f".{CASE_FILE}") for name in names if name.endswith(f".{CASE_FILE}")]

    def _list_case_files(self, case_id: str) -> list[str]:
        """List the files that the store wrote in the case's directory, which may also contain the user's."""
        own_names = {CASE_FILE, SEGMENTATION_FILE, OUTLINE_FILE, PREVIEW_FILE, *self.extra_file_names}
        with suppress(FileNotFoundError, NotADirectoryError):
            names = os.listdir(self.path / case_id)
            return sorted(name for name in names if readings.READING_PREFIX_PATTERN.sub("", name, count=1) in own_names)
        return []

    def _is_occupied(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    @contextmanager
    def _acquire_lock(self, *case_ids: str) -> Iterator[None]:
        """Lock the directory, and complete the interrupted transactions of the store and of `case_ids`."""
        with atomic.acquire_lock(self.path):
            atomic.finish_directory_commit(self.path)
            for case_id in case_ids:
                atomic.finish_commit(self.path / case_id)
            yield

    def _read_current_record(self, case_id: str) -> RecordT | None:
        record = self._parse_record_file(self.get_file_path(case_id, CASE_FILE))
        if (
            record
            and self.reading_name
            and (primary_record := self._parse_record_file(self.path / case_id / CASE_FILE))
        ):
            return readings.restore_identity(record, primary_record)
        return record

    def _parse_record_file(self, path: Path) -> RecordT | None:
        try:
            file_stat = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        cache_key = file_stat.st_mtime_ns, file_stat.st_size, file_stat.st_ino
        if self._record_cache.get(path, (None,))[0] != cache_key:
            record = self.record_type.from_json(path.read_bytes(), self.path)
            # The directory name is the case ID, so renaming the directory renames the case.
            self._record_cache[path] = cache_key, replace(record, case_id=path.parent.name)
        return self._record_cache[path][1]


def _write_record(record: BaseRecord, reading_name: str, directory: Path) -> None:
    stored_record = record if reading_name == PRIMARY_READING else readings.remove_identity(record)
    (directory / readings.get_file_name(reading_name, CASE_FILE)).write_text(stored_record.to_json(), encoding="utf-8")


AnyStore = CaseStore[Any, Any]

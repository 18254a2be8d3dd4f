"""Loading and saving cases in background threads, so that the user interface does not block on disk access."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..errors import InputError
from ..images.sources import Source
from ..results.case import AnyCase
from ..results.provenance import Provenance
from ..results.readings import create_concurrent_name
from ..results.record import BaseRecord
from ..results.scan_lookup import locate_scan
from ..results.store import AnyStore, get_record
from .reading_list import ReadingListEntry


class BackgroundStore:
    """Asynchronous access to `store`.

    A case that cannot be saved stays in `unsaved_cases`, with the cause in `error_message`, until `retry_saves`
    succeeds.
    """

    def __init__(self, store: AnyStore) -> None:
        self.store = store
        self.unsaved_cases: dict[str, AnyCase | BaseRecord] = {}
        self.error_message = ""
        # Cases that another reader saved first. That reading stays primary, and this one is saved as concurrent.
        self.conflicting_case_ids: set[str] = set()
        self._concurrent_stores: dict[str, AnyStore] = {}  # The stores of those concurrent readings, by case ID.
        self._saved_records: dict[str, BaseRecord | None] = {}
        self._saved_delineation: object = None  # Avoids rewriting the images if only the review changed.
        self._is_table_stale = False
        self._prefetch_futures: dict[str, Future[tuple[AnyCase, BaseRecord]]] = {}
        self._lock = threading.Lock()
        self._load_executor = ThreadPoolExecutor(max_workers=1)
        self._save_executor = ThreadPoolExecutor(max_workers=1)
        self._save_future: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return any(future and not future.done() for future in (self._save_future, *self._prefetch_futures.values()))

    def prefetch_case(self, entry: ReadingListEntry, relocated_sources: Sequence[Source] = ()) -> None:
        """Start loading the case of `entry`, replacing any other prefetch.

        Moved scans are among `relocated_sources`.
        """
        if entry.case_id not in self._prefetch_futures:
            self._prefetch_futures = {
                entry.case_id: self._load_executor.submit(self._load_case, replace(entry), relocated_sources)
            }

    def open_case(self, entry: ReadingListEntry, relocated_sources: Sequence[Source] = ()) -> AnyCase:
        """Return the case of `entry`: its unsaved version if there is one, otherwise the stored version.

        A prefetched case is used if it is still current. `relocated_sources` are searched for a scan that has moved.
        """
        case_id = entry.case_id
        if case_id in self.unsaved_cases:
            self.wait_for_saves()
        prefetch = self._prefetch_futures.pop(case_id, None)
        if case_id not in self.unsaved_cases:
            self.conflicting_case_ids.discard(case_id)
            self._concurrent_stores.pop(case_id, None)
            # Refresh the record first: a case whose scan is unreadable can still be rejected, in its current state.
            self._saved_records[case_id] = self.store.read_record(case_id)
            entry.record = self._saved_records[case_id] or entry.record
        is_current = prefetch and not prefetch.exception() and self.store.read_record(case_id) == prefetch.result()[1]
        case, stored_record = (
            prefetch.result() if prefetch and is_current else self._load_case(entry, relocated_sources)
        )
        if (unsaved_case := self.unsaved_cases.get(case_id)) and not isinstance(unsaved_case, BaseRecord):
            return unsaved_case
        self._saved_records[case_id] = stored_record
        self._saved_delineation = case.delineation
        if not stored_record.noise_measured and case.record.noise_measured and not unsaved_case:
            self._save_future = self._save_executor.submit(self._save_migrated_record, stored_record, case.record)
        return case

    def schedule_save(self, case: AnyCase | BaseRecord) -> None:
        """Queue `case` for saving, replacing any unsaved version of it."""
        with self._lock:
            self.unsaved_cases[get_record(case).case_id] = case
        self.retry_saves()

    def retry_saves(self) -> None:
        """Start saving all of `unsaved_cases` in the background."""
        self._save_future = self._save_executor.submit(self._save_pending_cases)

    def wait_for_saves(self) -> None:
        """Block until the last scheduled save has finished."""
        if self._save_future:
            self._save_future.result()

    def mark_table_stale(self) -> None:
        """Rebuild the table on the next save or on closing, because another process has measured a case."""
        self._is_table_stale = True

    def close(self) -> None:
        """Finish the pending saves, and stop the threads."""
        if self._is_table_stale:
            self.retry_saves()
        self._load_executor.shutdown(cancel_futures=True)
        self._save_executor.shutdown()

    def _load_case(self, entry: ReadingListEntry, relocated_sources: Sequence[Source]) -> tuple[AnyCase, BaseRecord]:
        record = self.store.read_record(entry.case_id)
        if record is None:
            raise InputError(entry.record.error if entry.record else "The case has not been measured yet.")
        source = locate_scan(record, self.store.path, [entry.source] if entry.source else relocated_sources)
        case = self.store.open_case(entry.case_id, source)
        current_origin = Provenance.from_source(source, self.store.path)
        origin = replace(
            record.origin,
            absolute=current_origin.absolute,
            relative=current_origin.relative,
            stamp=current_origin.stamp,
        )
        return replace(case, record=replace(case.record, origin=origin)), record

    def _save_migrated_record(self, old_record: BaseRecord, new_record: BaseRecord) -> None:
        """Save the noise level, and any resulting flag, that a migrated case gained when it was opened."""
        with suppress(OSError, InputError):  # No reader's work is lost, and the next opening retries.
            if self.store.save_case(new_record, lambda current_record: current_record == old_record):
                if self._saved_records.get(new_record.case_id) == old_record:
                    self._saved_records[new_record.case_id] = new_record
                self.store.rebuild_tables()

    def _save_pending_cases(self) -> None:
        error_messages: list[str] = []
        for case_id, case in self.unsaved_cases.copy().items():
            with _collect_errors(error_messages):  # A failed save does not block the other cases.
                self._save_case(case)
                self._is_table_stale = True
                with self._lock:
                    if self.unsaved_cases.get(case_id) is case:
                        del self.unsaved_cases[case_id]
        # If cases are unsaved without an error, another save is queued and will rebuild the table.
        if self._is_table_stale and (error_messages or not self.unsaved_cases):
            with _collect_errors(error_messages):
                self.store.rebuild_tables()
                self._is_table_stale = False
        self.error_message = error_messages[0] if error_messages else ""

    def _save_case(self, case: AnyCase | BaseRecord) -> None:
        case_id = get_record(case).case_id
        saved_record = self._saved_records.get(case_id)
        record = self._resolve_renamed_case(get_record(case))
        case = record if isinstance(case, BaseRecord) else replace(case, record=record)

        def has_no_conflict(current_record: BaseRecord | None) -> bool:
            if current_record is None or current_record.origin.fingerprint != record.origin.fingerprint:
                return current_record is None
            return not current_record.has_review or (
                saved_record is not None and current_record.review == saved_record.review
            )

        def is_unchanged(current_record: BaseRecord | None) -> bool:
            return current_record == saved_record

        if case_id in self._concurrent_stores:
            is_saved = False
        elif isinstance(case, BaseRecord):  # A record has no images, and would not match another reader's.
            is_saved = self.store.save_case(record, is_unchanged)
        else:
            is_same_delineation = case.delineation is self._saved_delineation
            is_saved = (is_same_delineation and self.store.save_case(record, is_unchanged)) or self.store.save_case(
                case, has_no_conflict
            )
        if is_saved:
            self._saved_records[case_id] = record
            if not isinstance(case, BaseRecord):
                self._saved_delineation = case.delineation
        else:
            concurrent_store = self._concurrent_stores.setdefault(
                case_id, self.store.select_reading(create_concurrent_name(self.store.reading_name))
            )
            concurrent_store.save_case(case, precondition=lambda _: True)
            self.conflicting_case_ids.add(case_id)

    def _resolve_renamed_case(self, record: BaseRecord) -> BaseRecord:
        """Return `record` under its scan's current case ID: a batch may have renamed the case while it was open."""
        fingerprint = record.origin.fingerprint
        stored_record = self.store.read_record(record.case_id)
        if not fingerprint or (stored_record and stored_record.origin.fingerprint == fingerprint):
            return record
        for candidate in self.store.read_records():
            if candidate.origin.fingerprint == fingerprint:
                return replace(
                    record, case_id=candidate.case_id, origin=candidate.origin, scan=candidate.scan, body=candidate.body
                )
        return replace(record, case_id=f"{record.case_id}_{fingerprint[:8]}") if stored_record else record


@contextmanager
def _collect_errors(error_messages: list[str]) -> Iterator[None]:
    """Append the message of any exception to `error_messages`.

    An uncaught exception in the thread would not be reported, and the reader would assume that the case was saved.
    """
    try:
        yield
    except Exception as error:
        error_messages.append(getattr(error, "strerror", None) or str(error) or type(error).__name__)

"""The review of a reading list: one case is open, the next is prefetched, and the rest are measured meanwhile."""

import getpass
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from EpicardialFatLib.batch.job import Job, JobOutcome, run_job
from EpicardialFatLib.batch.task import Task
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.images.sources import Source
from EpicardialFatLib.results.case import AnyCase
from EpicardialFatLib.results.provenance import SeriesReference
from EpicardialFatLib.results.record import BaseRecord, Review
from EpicardialFatLib.results.scan_lookup import ScanNotFoundError
from EpicardialFatLib.results.status import Decision, Status
from EpicardialFatLib.review.background_store import BackgroundStore
from EpicardialFatLib.review.reading_list import ReadingList, ReadingListEntry, resolve_series_references

from ..common.observers import Signal
from ..common.views import show_volume
from ..common.volumes import add_volume_node
from ..common.workspace import Workspace
from .list_view import ReadingListView, get_scan_info

UNKNOWN_LOCATION = Path("/")  # The placeholder for a scan without a known path.
# Runs a function with arguments in another process, then calls back with the result and an error message.
BackgroundRunner = Callable[[Callable[..., Any], tuple[Any, ...], Callable[[Any, str], object]], object]


class ReadingSession:
    """An open reading list. It loads cases into `workspace`, and saves every flushed edit.

    `run_in_background` measures the remaining cases with the task that `get_task` returns.
    """

    def __init__(
        self,
        workspace: Workspace[Any],
        reading_list: ReadingList,
        get_task: Callable[[], Task],
        run_in_background: BackgroundRunner,
    ) -> None:
        self.reading_list = reading_list
        self.background_store = BackgroundStore(reading_list.create_store(reading_list.results_directory))
        self._workspace = workspace
        self._get_task = get_task
        self._run_in_background = run_in_background
        self.list_view = ReadingListView(reading_list)
        self.current_entry: ReadingListEntry | None = None
        self.case_error: InputError | None = None  # Why the current case is not in the scene.
        self.relocated_sources: list[Source] = []
        self.changed = Signal()
        self.dirty_case_ids: set[str] = set()  # Cases whose table row is stale. The panel clears this set.
        self._volume: Any = None
        self._scan: Scan | None = None
        self._saved_record: BaseRecord | None = None
        # The ID of the case that was just decided, and its review before the decision.
        self._last_decision: tuple[str, Review] | None = None
        # Imported sizes of the cases that are not measured yet.
        self._pending_body_sizes: dict[str, BodySize] = {}
        self._is_measuring = False
        self._is_closed = False
        workspace.edits_flushed.connect(self._save_current_case)

    @property
    def has_missing_scan(self) -> bool:
        return isinstance(self.case_error, ScanNotFoundError)

    @property
    def is_removed_from_scene(self) -> bool:
        """Whether the current case was opened, but its nodes have been deleted since."""
        return self._volume is not None and not self._is_in_scene()

    @property
    def can_undo_decision(self) -> bool:
        """True only directly after a decision, so that undoing this case's edits never reaches the previous case."""
        workspace = self._workspace
        return self._last_decision is not None and not (workspace.can_undo or workspace.can_redo)

    def go_to_case(self, case_id: str | None, *, is_browsing: bool = False) -> None:
        """Close the current case and open `case_id`; do nothing if it is None.

        The next undecided case is prefetched, or the adjacent case if `is_browsing`.
        """
        if case_id is None:
            return
        previous_entry = self.current_entry
        entry = self.reading_list.entries[case_id]
        case = None
        self.case_error = None
        self._close_current_case()
        if entry is not previous_entry:
            self._last_decision = None
        self.current_entry = entry
        try:
            case = self.background_store.open_case(entry, self.relocated_sources) if entry.record else None
        except InputError as error:
            self.case_error = error
        except OSError as error:
            self.case_error = InputError(f"The case could not be read: {error.strerror}.")
        if case:
            self._scan = case.scan
            self._saved_record = case.record
            entry.record = case.record
            self._volume = add_volume_node(self._workspace.scene, case.scan, case_id)
            self._workspace.open_case(case, self._volume)
            self._workspace.center_views()
        else:
            # Slicer would otherwise show another patient's volume under this case's name.
            show_volume(self._workspace.scene, None)
        self.reading_list.save_bookmark(case_id, self._workspace.reader)
        next_case_id = (
            self.list_view.find_adjacent_case(case_id, 1)
            if is_browsing
            else self.list_view.find_next_undecided(case_id)
        )
        if next_case_id and self.reading_list.entries[next_case_id].record:
            self.background_store.prefetch_case(self.reading_list.entries[next_case_id], self.relocated_sources)
        self._measure_next_case()
        self._mark_dirty(entry)

    def go_to_adjacent_case(self, direction: int) -> None:
        """Open the next listed case if `direction` is 1, or the previous one if it is -1."""
        if self.current_entry:
            self.go_to_case(self.list_view.find_adjacent_case(self.current_entry.case_id, direction), is_browsing=True)

    def record_decision(self, decision: Decision, reason: str = "") -> None:
        """Record `decision` with its `reason`, and open the next undecided case if there is one."""
        if (entry := self.current_entry) and entry.record:
            self._workspace.flush_edits()
            previous_review = entry.record.review
            self._apply_decision(decision, reason)
            if entry.is_decided and (next_case_id := self.list_view.find_next_undecided(entry.case_id)):
                self.go_to_case(next_case_id)
                self._last_decision = entry.case_id, previous_review

    def undo_decision(self) -> None:
        """Reopen the case that was just decided, and restore its previous review."""
        if self._last_decision:
            case_id, review = self._last_decision
            self.go_to_case(case_id)
            if (
                self.current_entry
                and (record := self.current_entry.record)
                and record.review.reader != self._reader_name
            ):
                raise InputError("The decision cannot be undone: another reader has changed this case since.")
            if self._is_in_scene():
                self._workspace.restore_review(review)
            else:
                self._save_record(lambda record: replace(record, review=review))

    def annotate_case(self, note: str, is_deferred: bool) -> None:
        """Save the current case's `note`, and whether it `is_deferred` for later review."""
        if self._is_in_scene():
            self._workspace.annotate_case(note, is_deferred)
            self._workspace.flush_edits()
        else:
            self._save_record(lambda record: record.apply_note(note, is_deferred, self._workspace.reader))

    def get_scan_identifiers(self) -> dict[str, tuple[str, Path]]:
        """Return the patient ID and scan path of each case ID, by which a patient table may refer to the case."""
        return {
            case_id: (get_scan_info(entry).patient_id, entry.source.location if entry.source else UNKNOWN_LOCATION)
            for case_id, entry in self.reading_list.entries.items()
        }

    def set_body_sizes(self, body_sizes: Mapping[str, BodySize]) -> dict[str, str]:
        """Apply `body_sizes`, keyed by case ID, without changing decisions. Return an error message per failed case."""
        self._workspace.flush_edits()
        self.background_store.wait_for_saves()
        error_messages = {}
        for case_id, body_size in body_sizes.items():
            try:
                self._set_body_size(self.reading_list.entries[case_id], body_size)
            except (InputError, OSError) as error:
                error_messages[case_id] = getattr(error, "strerror", None) or str(error)
        self._workspace.flush_edits()
        self.background_store.wait_for_saves()
        self.background_store.store.rebuild_tables()
        return error_messages

    def select_series(self, series_index: int) -> None:
        """Open the record's other series at `series_index`. The current one is rejected, so the study counts once."""
        assert self.current_entry is not None and self.current_entry.record is not None
        record = self.current_entry.record
        other_series = list(record.other_series)
        is_phase = any(reference.series_uid == record.scan.series_uid for reference in other_series)
        current_series = SeriesReference(
            f"series {record.scan.series_number}",
            record.scan.series_uid,
            record.origin.absolute,
            record.origin.relative,
            f"phase {record.scan.phase}" if is_phase else "",
        )
        selected_source = resolve_series_references(
            [other_series.pop(series_index), current_series, *other_series], self.reading_list.results_directory
        )
        if selected_source is None:
            raise InputError("That series was moved or deleted.")
        self._apply_decision(Decision.REJECTED, "Another series of the study was chosen.")
        self._workspace.flush_edits()
        self.background_store.wait_for_saves()  # The planner would otherwise flag the study as counting twice.
        self.go_to_case(self.reading_list.add_source(selected_source, self.current_entry.case_id))
        if self.current_entry and self.current_entry.status == Status.REJECTED:
            self._apply_decision(Decision.NONE, "")

    def measure_all_phases(self) -> None:
        """Add a case for each other phase of the current scan, and start measuring them."""
        if self.current_entry:
            self.reading_list.add_all_phases(self.current_entry.case_id)
            self._measure_next_case()

    def close(self) -> None:
        self._close_current_case()
        self._is_closed = True
        self._workspace.edits_flushed.disconnect(self._save_current_case)
        self.background_store.close()

    def _apply_decision(self, decision: Decision, reason: str) -> None:
        entry = self.current_entry
        assert entry is not None and entry.record is not None
        if self._is_in_scene():
            self._workspace.record_decision(decision, reason)
        elif decision == Decision.ACCEPTED:
            raise InputError("Only a displayed case can be accepted.")
        else:
            self._save_record(lambda record: record.apply_review(decision, reason, reader=self._workspace.reader))

    def _save_record(self, update_record: Callable[[BaseRecord], BaseRecord]) -> None:
        """Apply `update_record` to the record of a current case that is not in the scene, and save it."""
        if (entry := self.current_entry) and entry.record:
            entry.record = update_record(entry.record)
            self.background_store.schedule_save(entry.record)
            self._mark_dirty(entry)

    def _set_body_size(self, entry: ReadingListEntry, body_size: BodySize) -> None:
        store = self.background_store.store
        case = self._workspace.case
        if entry is self.current_entry and self._is_in_scene() and case:
            self._workspace.set_body_size(merge_body_size(case.record.body, body_size))
        elif entry.record is None:
            self._pending_body_sizes[entry.case_id] = body_size
        elif (
            entry.case_id in self.background_store.unsaved_cases
            or (stored_record := store.read_record(entry.case_id)) is None
        ):
            raise InputError("The case could not be saved.")
        elif (
            updated_record := replace(stored_record, body=merge_body_size(stored_record.body, body_size))
        ) != stored_record:
            if not store.save_case(updated_record, lambda latest_record: latest_record == stored_record):
                raise InputError("Another reader saved the case at the same time. Import again.")
            entry.record = updated_record

    @property
    def _reader_name(self) -> str:
        return self._workspace.reader or getpass.getuser()

    def _is_in_scene(self) -> bool:
        return self._volume is not None and self._workspace.volume is self._volume and self._workspace.case is not None

    def _close_current_case(self) -> None:
        if self._volume is not None and self._volume.GetScene() is not None:
            self._workspace.select_volume(self._volume)
            self._workspace.discard_case()
        self._volume = None
        self._scan = None
        self.current_entry = None

    def _save_current_case(self) -> None:
        case = self._workspace.case
        entry = self.current_entry
        scan = self._scan
        if not (self._is_in_scene() and case and entry and scan) or case.record == self._saved_record:
            return
        if not _has_same_grid(case, scan) or (entry.record and case.record.origin != entry.record.origin):
            self.case_error = InputError(
                "The volume was changed in Slicer, so this edit is not saved. Reopen the case."
            )
        else:
            entry.record = case.record
            self._saved_record = case.record
            # Save with the scan in its file's orientation.
            self.background_store.schedule_save(replace(case, scan=scan))
        self._mark_dirty(entry)

    def _measure_next_case(self) -> None:
        entries = self.reading_list.get_entries_from(self.current_entry.case_id if self.current_entry else None)
        entry = next((entry for entry in entries if entry.record is None), None)
        if self._is_measuring or self._is_closed or entry is None or entry.planned_case is None:
            return

        def on_measured(outcome: JobOutcome | None, error: str) -> None:
            self._is_measuring = False
            body_size = self._pending_body_sizes.pop(entry.case_id, None)
            outcome = outcome or run_job(job, crash_message=error)
            outcome.write_log()
            self.reading_list.set_measured_record(entry, outcome.record)
            self.background_store.mark_table_stale()
            if body_size:
                with suppress(InputError, OSError):  # On failure, the case has no body size.
                    self._set_body_size(entry, body_size)
            if not self._is_closed:
                if entry is self.current_entry:
                    self.go_to_case(entry.case_id)
                elif self.current_entry and entry.case_id == self.list_view.find_next_undecided(
                    self.current_entry.case_id
                ):
                    self.background_store.prefetch_case(entry, self.relocated_sources)
                self._measure_next_case()
                if not self._is_measuring:
                    self.background_store.retry_saves()  # This writes the table, which is now complete.
                self._mark_dirty(entry)

        self._is_measuring = True
        # Use one thread, so that a core remains free for the user interface.
        job = Job(entry.planned_case, self.reading_list.results_directory, replace(self._get_task(), thread_count=1))
        self._run_in_background(run_job, (job,), on_measured)

    def _mark_dirty(self, entry: ReadingListEntry) -> None:
        self.dirty_case_ids.add(entry.case_id)
        self.changed.emit()


def merge_body_size(body_size: BodySize, new_size: BodySize) -> BodySize:
    """Return `body_size` with the height and weight of `new_size`. A missing value keeps the old one."""
    return replace(
        body_size,
        height_cm=new_size.height_cm or body_size.height_cm,
        weight_kg=new_size.weight_kg or body_size.weight_kg,
    )


def _has_same_grid(case: AnyCase, scan: Scan) -> bool:
    displayed_grid = case.scan.ct.grid
    stored_grid = scan.ct.grid
    return np.allclose(displayed_grid.steps_mm, stored_grid.steps_mm) and np.allclose(
        displayed_grid.origin_mm, stored_grid.origin_mm
    )

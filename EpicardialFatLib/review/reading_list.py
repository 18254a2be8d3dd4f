"""The reading list: the cases of a results directory, their order, navigation and each reader's bookmark."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from ..batch.plan import PlannedCase
from ..batch.planning import plan_cases, plan_single_case
from ..batch.rules import Action
from ..errors import InputError
from ..images.discovery.phases import select_phases
from ..images.discovery.skipped_inputs import SkippedInput
from ..images.sources import CASE_FILE, ScanSearch, Source
from ..results.bookmarks import WAITING_FILE, get_bookmark_path, read_waiting_scans, write_waiting_scans
from ..results.migration import migrate_waiting_reference
from ..results.provenance import SeriesReference
from ..results.record import BaseRecord
from ..results.status import Status
from ..results.store import AnyStore

_STATUS_PRIORITY = {
    Status.FAILED: 0,
    Status.NEEDS_REVIEW: 0,
    Status.WAITING: 1,
    Status.AUTOMATIC: 1,
    Status.ACCEPTED: 2,
    Status.REJECTED: 2,
}


@dataclass
class ReadingListEntry:
    """One case of a reading list, which may not be measured yet."""

    case_id: str
    record: BaseRecord | None = None  # None until the case is measured.
    planned_case: PlannedCase | None = None  # None if only the record locates the scan.

    @property
    def source(self) -> Source | None:
        return self.planned_case.source if self.planned_case else None

    @property
    def status(self) -> Status:
        return self.record.status if self.record else Status.WAITING

    @property
    def is_deferred(self) -> bool:
        return bool(self.record and self.record.review.come_back)

    @property
    def is_decided(self) -> bool:
        return self.status in (Status.ACCEPTED, Status.REJECTED)


EntryFilter = Callable[[ReadingListEntry], bool]


@dataclass
class ReadingList:
    """The entries of a results directory by case ID. `create_store` opens the store for that directory."""

    create_store: Callable[[Path], AnyStore]
    results_directory: Path
    entries: dict[str, ReadingListEntry]
    ordered_case_ids: list[str] = field(default_factory=list)
    # The skipped files and directories among the inputs that the list was opened with.
    skipped_inputs: list[SkippedInput] = field(default_factory=list)

    def sort_cases(self, *, flagged_first: bool) -> None:
        """Sort by case ID, within groups of flagged, undecided and decided cases if `flagged_first`."""
        self.ordered_case_ids = sorted(
            self.entries, key=lambda case_id: (flagged_first * _STATUS_PRIORITY[self.entries[case_id].status], case_id)
        )

    def find_adjacent_case(self, case_id: str, direction: int, matches_filter: EntryFilter) -> str | None:
        """Return the ID of the nearest case beyond `case_id` that `matches_filter` accepts, or None at the list's end.

        `direction` is 1 for the next case and -1 for the previous one.
        """
        case_ids = self.ordered_case_ids[::direction]
        remaining_ids = case_ids[case_ids.index(case_id) + 1 :]
        return next((other_id for other_id in remaining_ids if matches_filter(self.entries[other_id])), None)

    def get_entries_from(self, case_id: str | None) -> list[ReadingListEntry]:
        """Return all entries in order, rotated to start at `case_id`, or from the top if it is None."""
        start_index = self.ordered_case_ids.index(case_id) if case_id else 0
        return [
            self.entries[entry_id]
            for entry_id in self.ordered_case_ids[start_index:] + self.ordered_case_ids[:start_index]
        ]

    def find_next_undecided(self, case_id: str | None, matches_filter: EntryFilter = lambda _entry: True) -> str | None:
        """Return the ID of the first undecided case after `case_id` that `matches_filter` accepts, or None.

        The search starts at the top if `case_id` is None, and wraps around to skipped cases. Deferred cases come last.
        """
        undecided_entries = [
            entry
            for entry in self.get_entries_from(case_id)
            if not entry.is_decided and entry.case_id != case_id and matches_filter(entry)
        ]
        return min(undecided_entries, key=lambda entry: entry.is_deferred).case_id if undecided_entries else None

    def add_source(self, source: Source, after_case_id: str) -> str:
        """Add a case for `source`, a series or phase that the reader selected, after `after_case_id`; return its ID.

        If the list already has a case for `source`, no second one is added.
        """
        for entry in self.entries.values():
            if (
                entry.source
                and not entry.record
                and (entry.source.paths, entry.source.part_key) == (source.paths, source.part_key)
            ):
                return entry.case_id
        planned_case = plan_single_case(
            replace(source, is_requested=True), self.create_store(self.results_directory), self.entries
        )
        if planned_case.case_id not in self.entries:
            self.ordered_case_ids.insert(self.ordered_case_ids.index(after_case_id) + 1, planned_case.case_id)
        if planned_case.case_id not in self.entries or planned_case.action is Action.REPLACE:
            self.entries[planned_case.case_id] = _create_entry(planned_case)
        return planned_case.case_id

    def set_measured_record(self, entry: ReadingListEntry, record: BaseRecord) -> None:
        """Set the `record` of a waiting `entry`.

        Its case ID changes if another writer has claimed the planned one, and the list follows.
        """
        if record.case_id != entry.case_id:
            del self.entries[entry.case_id]
            self.ordered_case_ids = [
                record.case_id if case_id == entry.case_id else case_id
                for case_id in self.ordered_case_ids
                if case_id != record.case_id
            ]
            entry.case_id = record.case_id
            self.entries[entry.case_id] = entry
        entry.record = record

    def add_all_phases(self, case_id: str) -> list[str]:
        """Add a case for each other phase of the scan of `case_id`, and return their IDs."""
        record = self.entries[case_id].record
        assert record is not None
        other_source = resolve_series_references(record.other_series, self.results_directory)
        if other_source is None:
            raise InputError("The other phases were moved or deleted.")
        # This source tells `select_phases` which reconstruction to match.
        current_source = replace(other_source, info=record.scan, part_key="this case")
        phases = select_phases(
            [current_source, replace(other_source, alternatives=()), *other_source.alternatives], "all"
        )[1:]
        return [self.add_source(source, case_id) for source in reversed(phases)][::-1]

    def discover_new_cases(self) -> bool:
        """Append the cases that a batch has added to the directory, and return whether there were any."""
        store = self.create_store(self.results_directory)
        previous_count = len(self.ordered_case_ids)
        with suppress(OSError, InputError):
            for directory_name in sorted(set(os.listdir(self.results_directory)) - self.entries.keys()):
                if not directory_name.startswith(".") and (record := store.read_record(directory_name)):
                    self.entries[directory_name] = ReadingListEntry(directory_name, record)
                    self.ordered_case_ids.append(directory_name)
        return len(self.ordered_case_ids) > previous_count

    def save_bookmark(self, case_id: str, reader: str) -> None:
        """Save `case_id` as the position of `reader` in the list."""
        with suppress(OSError):  # A bookmark is optional; saving a case reports a full disk.
            self._get_bookmark_path(reader).write_text(case_id, encoding="utf-8")

    def get_initial_case_id(self, reader: str) -> str | None:
        """Return the case bookmarked by `reader`, or else the first undecided case, or else the first case."""
        with suppress(OSError, ValueError):
            if (case_id := self._get_bookmark_path(reader).read_text(encoding="utf-8")) in self.entries:
                return case_id
        return self.find_next_undecided(None) or next(iter(self.ordered_case_ids), None)

    def _get_bookmark_path(self, reader: str) -> Path:
        return get_bookmark_path(self.results_directory, reader)


def is_results_directory(path: Path) -> bool:
    """Return whether `path` contains a stored case, or a list of scans that await measurement."""
    return (path / WAITING_FILE).exists() or any(path.glob(f"*/{CASE_FILE}"))


def open_reading_list(store_type: type[AnyStore], results_directory: Path, inputs: Sequence[Path] = ()) -> ReadingList:
    """Return the list of the cases in `results_directory` and of the scans that are not measured yet.

    Those scans are the ones found in `inputs` and the ones left from when the list was last open. `store_type`
    determines the analysis.
    """
    store = store_type(results_directory)
    search = ScanSearch(inputs, results_directory=store.path if store.path.is_dir() else None)
    sources = store_type.find_scans(search)
    if inputs and not sources:
        raise search.create_not_found_error()
    store.prepare_directory()
    discovered_files = {
        (candidate.directory, candidate.relative_paths)
        for source in sources
        for candidate in (source, *source.alternatives)
    }
    for case_id, references in read_waiting_scans(store.path).items():
        references = [SeriesReference(*migrate_waiting_reference(values, store.path)) for values in references]
        is_measured = (record := store.read_record(case_id)) and record.origin.absolute == references[0].absolute
        source = None if is_measured else resolve_series_references(references, store.path)
        if source and (source.directory, source.relative_paths) not in discovered_files:
            sources.append(source)
    plan = plan_cases(sources, store, keep_existing=True)
    entries = {record.case_id: ReadingListEntry(record.case_id, record) for record in store.read_records()}
    entries |= {planned_case.case_id: _create_entry(planned_case) for planned_case in plan.cases}
    waiting_references = {
        entry.case_id: [astuple(reference) for reference in _create_series_references(entry.source, store.path)]
        for entry in entries.values()
        if entry.source and not entry.record
    }
    write_waiting_scans(store.path, waiting_references)
    return ReadingList(store_type, store.path, entries, sorted(entries), search.skipped_inputs + plan.describe_copies())


def has_other_phases(record: BaseRecord) -> bool:
    """Return whether the scan of `record` is one of several phases of its study."""
    return bool(record.scan.phase) and any(other.phase for other in record.other_series)


def _create_entry(planned_case: PlannedCase) -> ReadingListEntry:
    is_measured = planned_case.action not in (Action.MEASURE, Action.REPLACE)
    return ReadingListEntry(planned_case.case_id, planned_case.record if is_measured else None, planned_case)


def _create_series_references(source: Source, results_directory: Path) -> list[SeriesReference]:
    pet_references = (
        [replace(SeriesReference.from_source(source.pet, results_directory), is_pet=True)] if source.pet else []
    )
    return [
        *(SeriesReference.from_source(candidate, results_directory) for candidate in (source, *source.alternatives)),
        *pet_references,
    ]


def resolve_series_references(references: Sequence[SeriesReference], results_directory: Path) -> Source | None:
    """Return the source of the first of `references` with the others as alternatives, or None if it is missing.

    Relative locations are resolved against `results_directory`.
    """
    primary_source, *other_sources = (reference.find_source(results_directory) for reference in references)
    pet_source = other_sources.pop() if references[-1].is_pet else None
    return primary_source and replace(primary_source, alternatives=tuple(filter(None, other_sources)), pet=pet_source)

"""Searching, filtering and sorting of a reading list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from EpicardialFatLib.images.scan import ScanInfo
from EpicardialFatLib.results.record import Review
from EpicardialFatLib.results.status import Status
from EpicardialFatLib.review.reading_list import EntryFilter, ReadingList, ReadingListEntry


def get_review(entry: ReadingListEntry) -> Review:
    """Return the review of `entry`, or an empty review if it is not measured yet."""
    return entry.record.review if entry.record else Review()


def get_scan_info(entry: ReadingListEntry) -> ScanInfo:
    """Return the scan metadata of `entry`, from its record or else its source."""
    return entry.record.scan if entry.record else entry.source.info if entry.source else ScanInfo()


def get_study_date(entry: ReadingListEntry) -> str:
    """Return the study date of `entry` as YYYY-MM-DD, or an empty string for a volume file."""
    return format_date(get_scan_info(entry).study_date)


def format_date(date: str) -> str:
    """Convert a DICOM `date` from YYYYMMDD to YYYY-MM-DD. Return any other text unchanged."""
    return f"{date[:4]}-{date[4:6]}-{date[6:]}" if len(date) == 8 and date.isdigit() else date


def get_volume_ml(entry: ReadingListEntry) -> float | None:
    """Return the primary volume of `entry`, or None if it has no measurements."""
    return entry.record.primary_volume_ml if entry.record and entry.record.measurements else None


def get_deciding_reader(entry: ReadingListEntry) -> str:
    """Return the reader who accepted or rejected `entry`, or an empty string if it is undecided."""
    return get_review(entry).reader if entry.is_decided else ""


FILTERS: dict[str, EntryFilter] = {
    "all": lambda _entry: True,
    "undecided": lambda entry: not entry.is_decided,
    "flagged": lambda entry: bool(entry.record and entry.record.status_messages),
    "later": lambda entry: entry.is_deferred,
    "corrected": lambda entry: get_review(entry).corrected,
    "accepted": lambda entry: entry.status == Status.ACCEPTED,
    "rejected": lambda entry: entry.status == Status.REJECTED,
}
# The sort key of each table column. None keeps the list's own order: by case ID, or by status with the flagged cases
# first.
SORT_KEYS: dict[str, Callable[[ReadingListEntry], Any] | None] = {
    "case": None,
    "date": get_study_date,
    "volume": lambda entry: get_volume_ml(entry) or 0,
    "status": None,
    "reader": lambda entry: get_deciding_reader(entry).casefold(),
    "remarks": lambda entry: (not get_review(entry).note, get_review(entry).note.casefold()),
}


@dataclass
class ReadingListView:
    """A reading list with the reader's search text and filter, which also restrict navigation."""

    reading_list: ReadingList
    search_text: str = ""
    filter_name: str = "all"

    def sort_cases(self, column: str, *, is_descending: bool = False) -> None:
        """Sort the list by `column`, a key of `SORT_KEYS`, in reverse if `is_descending`."""
        reading_list = self.reading_list
        reading_list.sort_cases(flagged_first=column == "status")
        if sort_key := SORT_KEYS[column]:
            reading_list.ordered_case_ids.sort(key=lambda case_id: sort_key(reading_list.entries[case_id]))
        if is_descending:
            reading_list.ordered_case_ids.reverse()

    def matches_filter(self, entry: ReadingListEntry) -> bool:
        """Return whether `entry` passes the filter and the search.

        Every word of the search must occur in the case ID, patient ID, date, reader or note.
        """
        patient_id = get_scan_info(entry).patient_id
        searchable_text = " ".join(
            [entry.case_id, patient_id, get_study_date(entry), get_deciding_reader(entry), get_review(entry).note]
        )
        return FILTERS[self.filter_name](entry) and all(
            word in searchable_text.casefold() for word in self.search_text.casefold().split()
        )

    def find_adjacent_case(self, case_id: str, direction: int) -> str | None:
        """Return the ID of the listed case after `case_id` if `direction` is 1, or before it if -1; None at the end."""
        return self.reading_list.find_adjacent_case(case_id, direction, self.matches_filter)

    def find_next_undecided(self, case_id: str | None) -> str | None:
        """Return the ID of the next undecided case after `case_id` that passes the filter and the search, or None."""
        return self.reading_list.find_next_undecided(case_id, self.matches_filter)

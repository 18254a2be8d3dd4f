"""Blinded second reads: the sample of cases, and the reading lists for the second reader and for adjudication."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..images.sources import Source, compute_short_hash
from ..results import atomic
from ..results.readings import ReadingRole, get_pre_adjudication_name
from ..results.record import BaseRecord
from ..results.serialization import from_json_value, to_json_value
from ..results.store import AnyStore
from .reading_list import ReadingList, ReadingListEntry


@dataclass(frozen=True)
class SecondRead:
    """The definition of a second read, stored as `<name>.json` in the results directory."""

    name: str  # Also the name of its reading in each case's directory.
    reader: str
    share_pct: float
    seed: int
    started: str  # ISO 8601.
    scans: tuple[str, ...]  # The fingerprints of the sampled scans, which are independent of the case IDs.

    def read_sampled_records(self, store: AnyStore) -> list[BaseRecord]:
        """Return the primary records of the sample in `store`. The second reader must not see them."""
        return [record for record in store.read_records() if record.origin.fingerprint in self.scans]

    def count_decided_cases(self, store: AnyStore) -> int:
        """Count the cases in `store` that the second reader has accepted or rejected."""
        return sum(bool(record.review.decision) for record in store.select_reading(self.name).read_records())


def create_second_read(store: AnyStore, reader: str, sample_pct: float, seed: int) -> SecondRead:
    """Sample `sample_pct` percent of the measured cases in `store` for `reader`, and save the definition.

    The same `seed` selects the same scans, regardless of their case IDs.
    """
    if not 0 < sample_pct <= 100:
        raise InputError(f"The sampled share of a second read must be above 0% and at most 100%, not {sample_pct:g}%.")
    fingerprints = {
        record.origin.fingerprint for record in store.read_records() if record.has_reportable_measurements
    } - {""}
    if not fingerprints:
        raise InputError("The results directory has no measured case for a second read.")
    shuffled = sorted(fingerprints, key=lambda fingerprint: compute_short_hash(f"{seed} {fingerprint}", length=32))
    sample = tuple(shuffled[: math.ceil(len(fingerprints) * sample_pct / 100)])
    with atomic.acquire_lock(store.path):
        paths = (store.path / f"{ReadingRole.SECOND}-{number}.json" for number in count(1))
        path = next(path for path in paths if not path.exists())
        start_time = datetime.now().astimezone().isoformat(timespec="seconds")
        second_read = SecondRead(path.stem, reader, sample_pct, seed, start_time, sample)
        with atomic.replace_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(to_json_value(second_read), indent=1), encoding="utf-8")
    return second_read


def load_second_reads(results_directory: Path) -> list[SecondRead]:
    """Return the second reads in `results_directory`, oldest first."""
    second_reads = []
    for path in sorted(
        results_directory.glob(f"{ReadingRole.SECOND}-[0-9]*.json"), key=lambda path: (len(path.name), path.name)
    ):
        try:
            second_reads.append(from_json_value(SecondRead, json.loads(path.read_bytes())))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"The results directory's {path.name} is damaged.") from error
    return second_reads


def get_reading_stores[StoreT: AnyStore](store: StoreT, second_read: SecondRead, case_id: str) -> tuple[StoreT, StoreT]:
    """Return the views of `store` that contain the first and the second reading of `case_id` in `second_read`.

    Once adjudication of the case has started, these are the pre-adjudication copies.
    """
    first_copy = store.select_reading(get_pre_adjudication_name(second_read.name, reader_number=1))
    second_copy = store.select_reading(get_pre_adjudication_name(second_read.name, reader_number=2))
    first_store = first_copy if first_copy.read_record(case_id) else store
    second_store = second_copy if second_copy.read_record(case_id) else store.select_reading(second_read.name)
    return first_store, second_store


@dataclass
class FixedReadingList(ReadingList):
    """A reading list to which no case can be added."""

    def add_source(self, source: Source, after_case_id: str) -> str:
        """Raise `InputError`, because `source` cannot be added to a fixed list."""
        raise InputError("Another series can be measured only in the ordinary reading list.")

    def discover_new_cases(self) -> bool:
        return False

    def save_bookmark(self, case_id: str, reader: str) -> None:
        """Ignore `case_id`, so that `reader` keeps the bookmark of the ordinary reading list."""

    def get_initial_case_id(self, reader: str) -> str | None:
        """Return the first undecided case, or else the first case, for any `reader`."""
        return self.find_next_undecided(None) or next(iter(self.ordered_case_ids), None)


@dataclass(kw_only=True)
class BlindedReadingList(FixedReadingList):
    """The second reader's list, which shows nothing of the first reading."""

    second_read: SecondRead

    @classmethod
    def from_second_read(cls, store: AnyStore, second_read: SecondRead) -> "BlindedReadingList":
        """Create the list of the cases in `store` whose reading for `second_read` has been initialized."""
        entries = {
            record.case_id: ReadingListEntry(record.case_id, record)
            for record in store.select_reading(second_read.name).read_records()
        }
        return cls(
            partial(type(store), reading_name=second_read.name),
            store.path,
            entries,
            list(entries),
            second_read=second_read,
        )


@dataclass(kw_only=True)
class AdjudicationList(FixedReadingList):
    """The cases on which two readers disagree most. A case accepted here becomes the primary reading."""

    second_read: SecondRead
    case_ids_by_disagreement: tuple[str, ...]

    @classmethod
    def from_second_read(cls, store: AnyStore, second_read: SecondRead, case_ids: Sequence[str]) -> "AdjudicationList":
        """Create the list of `case_ids` in `store`, which are in order of decreasing disagreement in `second_read`.

        Both readings are copied first, so that adjudication does not inflate the measured agreement.
        """
        for case_id in case_ids:
            for reader_number, reading_store in enumerate((store, store.select_reading(second_read.name)), start=1):
                reading_store.copy_reading(case_id, get_pre_adjudication_name(second_read.name, reader_number))
        entries = {case_id: ReadingListEntry(case_id, store.read_record(case_id)) for case_id in case_ids}
        return cls(
            type(store),
            store.path,
            entries,
            list(case_ids),
            second_read=second_read,
            case_ids_by_disagreement=tuple(case_ids),
        )

    def sort_cases(self, *, flagged_first: bool) -> None:
        """Sort by decreasing disagreement, regardless of `flagged_first`."""
        self.ordered_case_ids = list(self.case_ids_by_disagreement)

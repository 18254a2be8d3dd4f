"""The readings of one case.

The files without a prefix in a case's directory are the primary reading, which the results table reports. The files of
every other reading are prefixed with its name, such as `second-1.case.json`.
"""

import re
import uuid
from dataclasses import dataclass, replace
from enum import StrEnum

from ..images.scan import ScanInfo
from ..images.sources import compute_short_hash
from .provenance import Provenance
from .record import BaseRecord

PRIMARY_READING = ""  # The name of the primary reading.


class ReadingRole(StrEnum):
    """The prefix of a reading's name, and therefore of its file names."""

    SECOND = "second"
    REPLACED = "replaced"
    CONCURRENT = "concurrent"
    BEFORE_ADJUDICATION = "compared"


READING_PREFIX_PATTERN = re.compile(rf"(?:(?:{'|'.join(ReadingRole)})-[0-9a-f]+\.)*")


@dataclass(frozen=True)
class Reading[RecordT: BaseRecord]:
    name: str
    record: RecordT

    @property
    def role(self) -> str:
        """The reading's role, as written in `readings.csv`."""
        prefixes = [part.partition("-")[0] for part in self.name.split(".")]
        descriptions = {
            PRIMARY_READING: "counts",
            ReadingRole.SECOND: "blinded second read",
            ReadingRole.REPLACED: "replaced",
            ReadingRole.CONCURRENT: "saved while another reader had the case",
        }
        return ", ".join(descriptions[prefix] for prefix in prefixes if prefix in descriptions)

    @property
    def is_pre_adjudication_copy(self) -> bool:
        """Whether this is a copy kept for the agreement statistics, and not an additional reading."""
        return ReadingRole.BEFORE_ADJUDICATION in self.name


def get_file_name(reading_name: str, base_name: str) -> str:
    """Return `base_name` prefixed with `reading_name`, which is empty for the primary reading."""
    return f"{reading_name}.{base_name}" if reading_name else base_name


def create_concurrent_name(reading_name: str) -> str:
    """Return a unique name for a reading that conflicts with a concurrent save of `reading_name`."""
    return get_file_name(reading_name, f"{ReadingRole.CONCURRENT}-{uuid.uuid4().hex[:8]}")


def get_replaced_name(reading_name: str, record: BaseRecord) -> str:
    """Return the name under which `record` is archived when it is replaced in `reading_name`.

    The name depends only on the review, so repeated undo and replacement archive a reading only once.
    """
    return get_file_name(reading_name, f"{ReadingRole.REPLACED}-{compute_short_hash(ascii(record.review))}")


def get_pre_adjudication_name(second_read_name: str, reader_number: int) -> str:
    """Return the name of a reading's copy from before the adjudication of `second_read_name`.

    `reader_number` is 1 for the first reader and 2 for the second.
    """
    return f"{second_read_name}.{ReadingRole.BEFORE_ADJUDICATION}-{reader_number}"


def should_archive_reading(old_record: BaseRecord, new_record: BaseRecord) -> bool:
    """Return whether `old_record` must be archived when `new_record` replaces it.

    Of reviewed records, only a reader's own undecided work is overwritten without a copy.
    """
    old_review = old_record.review
    new_review = new_record.review
    if not old_record.has_review:
        return False
    if old_review.decision:
        is_same_decision = (old_review.decision, old_review.time) == (new_review.decision, new_review.time)
        return not is_same_decision or old_review.note not in new_review.note
    return old_review.reader != new_review.reader


def remove_identity[RecordT: BaseRecord](record: RecordT) -> RecordT:
    """Return `record` without its case ID, patient fields and scan location.

    Only the primary reading stores these, so that a renamed case retains no old name.
    """
    origin = Provenance(fingerprint=record.origin.fingerprint)
    return replace(record, case_id="", scan=ScanInfo(), origin=origin, other_series=[])


def restore_identity[RecordT: BaseRecord](record: RecordT, primary_record: BaseRecord) -> RecordT:
    """Return `record` with the scan information and provenance of `primary_record`, unless the scan has changed."""
    if record.origin.fingerprint != primary_record.origin.fingerprint:
        return record
    return replace(record, scan=primary_record.scan, origin=primary_record.origin)

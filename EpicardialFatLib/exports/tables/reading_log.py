"""The table `readings.csv`: every reading of every case, as an audit log of decisions, readers and times."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ...results.csv_file import Cell, write_csv
from ...results.record import BaseRecord
from ...results.store import AnyStore

_HEADER = (
    *("case_id", "reading", "role", "reader", "review_time", "decision"),
    *("reject_reason", "corrected", "volume_ml", "reader_note"),
)


def write_reading_log(path: Path, store: AnyStore, records: Sequence[BaseRecord]) -> None:
    """Write one row to `path` for each reading in `store` of the cases in `records`."""
    rows: list[list[Cell]] = []
    for case_id in (record.case_id for record in records):
        try:
            readings = store.load_readings(case_id)
        except InputError as error:
            rows.append([case_id, "", f"cannot be read: {error}", *(None for _ in _HEADER[3:])])
            continue
        for reading in readings:
            record = reading.record
            review = reading.record.review
            review_cells = review.reader, review.time, review.decision, review.reason, review.corrected
            volume_ml = record.primary_volume_ml if record.has_reportable_measurements else None
            rows.append([case_id, reading.name, reading.role, *review_cells, volume_ml, review.note])
    write_csv(path, _HEADER, rows)

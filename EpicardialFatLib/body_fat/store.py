"""The base store of abdominal and brown fat cases."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from ..images.geometry.cropped_mask import merge_boxes
from ..results.csv_file import write_csv
from ..results.preview import draw_preview
from ..results.store import PREVIEW_FILE, TABLE_FILE, CaseStore
from .case import AnyBodyCase
from .record import BodyRecord


class BodyFatStore[BodyRecordT: BodyRecord, BodyCaseT: AnyBodyCase](CaseStore[BodyRecordT, BodyCaseT]):
    """A results directory with a details table and a preview image per case."""

    @classmethod
    def get_table_columns(cls) -> dict[str, Sequence[str]]:
        detail_columns = {cls.record_type.DETAILS_FILE: ["case_id", *cls.record_type.DETAILS_COLUMNS[:2]]}
        return super().get_table_columns() | detail_columns

    @classmethod
    def write_tables(cls, path: Path, records: Sequence[BodyRecordT]) -> None:
        """Write the table of `records` to `path`, and their details table next to it."""
        super().write_tables(path, records)
        details_name = (
            cls.record_type.DETAILS_FILE if path.name == TABLE_FILE else f"{path.stem}-{cls.record_type.DETAILS_FILE}"
        )
        rows = (
            [record.case_id, *row]
            for record in records
            if record.has_reportable_measurements
            for row in record.get_detail_rows()
        )
        write_csv(path.with_name(details_name), ["case_id", *cls.record_type.DETAILS_COLUMNS], rows)

    def _write_extra_files(self, case: BodyCaseT, directory: Path) -> None:
        boxes = [mask.box for mask in case.get_segments().values() if mask]
        preview_box = reduce(merge_boxes, boxes) if boxes else case.scan.body_box
        draw_preview(case.scan.ct, preview_box, case.get_segments(), {}).save(
            directory / PREVIEW_FILE, compress_level=1
        )

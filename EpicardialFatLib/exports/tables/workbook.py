"""The workbook `results.xlsx`. Its cells are typed as numbers or text, so that it opens correctly in every locale."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Font

from ...results.atomic import replace_atomically
from ...results.csv_file import Cell
from ...results.record import BaseRecord
from .columns import describe_column

_MAX_COLUMN_WIDTH = 90  # In characters.


def write_workbook(path: Path, record_type: type[BaseRecord], records: Sequence[BaseRecord]) -> None:
    """Write `records` to `path`, with sheets that describe the columns and flags of `record_type`."""
    column_names = list(record_type("").to_row())
    workbook = Workbook()
    workbook.remove(workbook.active)
    _add_sheet(workbook, "Results", column_names, (list(record.to_row().values()) for record in records))
    _add_sheet(
        workbook,
        "Columns",
        ["column", "title", "unit", "meaning"],
        ([name, *describe_column(name)] for name in column_names),
    )
    _add_sheet(workbook, "Flags", ["flag", "meaning"], record_type.get_flag_descriptions().items())
    with replace_atomically(path) as temporary_path:
        workbook.save(temporary_path)


def _add_sheet(workbook: Workbook, title: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    sheet = workbook.create_sheet(title)
    for row in (header, *rows):
        sheet.append([_convert_cell(cell) for cell in row])
    for cells in sheet.columns:
        cells[0].font = Font(bold=True)
        max_length = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[cells[0].column_letter].width = min(max_length + 4, _MAX_COLUMN_WIDTH)
        for cell in cells:
            if isinstance(cell.value, str):  # Otherwise "=1+1" would be a formula, and an edited "007" would become 7.
                cell.data_type = "s"
                cell.number_format = "@"
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = sheet.dimensions


def _convert_cell(cell: Cell) -> Cell:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, str):
        return ILLEGAL_CHARACTERS_RE.sub(" ", cell).encode(errors="backslashreplace").decode() or None
    return None if cell is None else round(float(cell), 3)

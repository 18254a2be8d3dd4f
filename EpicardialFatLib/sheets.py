"""Reading a CSV file or an Excel workbook as rows of strings."""

import codecs
import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .errors import InputError

MAX_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_COMPRESSION_RATIO = 100  # Applies to a workbook's zip members over 1 MB. Worksheets have about 10.
MAX_ROWS = 200_000
MAX_COLUMNS = 5_000
MAX_CELLS = 10_000_000
SUMMARY_ROW_LABELS = {"total", "sum", "mean", "average", "median", "summe", "mittelwert"}
Sheet = list[list[str]]
_Rows = Iterable[Sequence[object]]


def read_sheets(path: Path, display_name: str) -> Iterator[Sheet]:
    """Yield each sheet of the workbook at `path`, or the rows of a text file parsed once with each delimiter.

    `display_name` names the file in error messages.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"The {display_name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        content = path.read_bytes()
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        for rows in _parse_workbook(content, display_name) if is_workbook else _parse_text(content):
            yield _collect_rows(rows, display_name)
    except (InputError, ImportError):
        raise
    except Exception as error:  # openpyxl raises many exception types on a damaged workbook.
        raise InputError(f"The {display_name} is missing, truncated, damaged, or neither CSV nor .xlsx.") from error


def _parse_text(content: bytes) -> Iterator[_Rows]:
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Excel's "Unicode Text".
    text = content.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")
    for delimiter in ";\t,|":
        yield csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _parse_workbook(content: bytes, display_name: str) -> Iterator[_Rows]:
    import openpyxl

    _check_unpacked_size(content, display_name)
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False):
        sheet.reset_dimensions()  # Some programs write wrong dimensions.
        yield sheet.iter_rows(values_only=True)


def _check_unpacked_size(content: bytes, display_name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"The {display_name} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")
        if any(member.file_size > max(10**6, MAX_COMPRESSION_RATIO * member.compress_size) for member in members):
            raise InputError(f"The {display_name} has a compression ratio above the limit of {MAX_COMPRESSION_RATIO}.")
        # `testzip` reads in chunks, so a member that understates its size fails here with little memory.
        if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members) or archive.testzip():
            raise zipfile.BadZipFile


def _collect_rows(rows: _Rows, display_name: str) -> Sheet:
    """Convert `rows` to strings, and drop trailing empty rows.

    Empty cells, which formatting creates, count towards `MAX_CELLS` only.
    """
    sheet: Sheet = []
    cell_count = 0
    for line_number, row in enumerate(rows, start=1):
        cell_count += len(row) or 1
        if cell_count > MAX_CELLS:
            raise InputError(f"The {display_name} has more than the limit of {MAX_CELLS:,} cells, counting empty ones.")
        if not _has_values(row):
            continue
        if line_number > MAX_ROWS:
            raise InputError(
                f"Line {line_number} of the {display_name} has a value, beyond the limit of {MAX_ROWS:,} rows."
            )
        if _has_values(row[MAX_COLUMNS:]):
            raise InputError(
                f"Line {line_number} of the {display_name} has a value beyond the limit of {MAX_COLUMNS:,} columns."
            )
        sheet += ([] for _ in range(len(sheet) + 1, line_number))
        sheet.append(["" if cell is None else str(cell) for cell in row[:MAX_COLUMNS]])
    return sheet


def _has_values(cells: Sequence[object]) -> bool:
    return not set(cells) <= {None, ""}

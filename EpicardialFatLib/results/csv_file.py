"""Writing CSV files that spreadsheet programs import correctly."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from . import atomic

Cell = str | int | float | bool | None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]], decimal_places: int = 3) -> None:
    """Write `header` and `rows` to `path` atomically, with numbers rounded to `decimal_places`."""
    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(header)
    writer.writerows([_format_cell(value, decimal_places) for value in row] for row in rows)
    text = content.getvalue()
    with atomic.replace_atomically(path) as temporary_path:
        # Excel needs a byte order mark to decode UTF-8. An ASCII file omits it, because it breaks some scripts.
        temporary_path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def check_table_is_generated(path: Path, first_columns: Sequence[str]) -> None:
    """Raise `InputError` if `path` exists and lacks `first_columns`: overwriting it would destroy a user's file."""
    with suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
        if re.findall(r"\w+", file.read(200).decode("ascii", "ignore"))[: len(first_columns)] != list(first_columns):
            raise InputError(f"The results directory contains a {path.name} that is not EpicardialFat's; move it.")


def check_no_added_columns(path: Path, columns: Collection[str]) -> None:
    """Raise `InputError` if the table at `path` has a column outside `columns`, which overwriting it would destroy."""
    with suppress(FileNotFoundError, PermissionError), path.open(encoding="utf-8-sig", errors="replace") as file:
        if not set(re.findall(r"\w+", file.readline())) <= set(columns):
            raise InputError(f"A column was added to {path.name}, which is regenerated; move or rename the file.")


def _format_cell(value: Cell, decimal_places: int) -> str:
    """Format `value` as text. A string that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else value
    return f"{value:.{decimal_places}f}".rstrip("0").rstrip(".")

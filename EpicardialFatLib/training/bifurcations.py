"""Parsing of a dataset's table of pulmonary bifurcation positions."""

import re
from pathlib import Path

from ..errors import InputError
from ..sheets import SUMMARY_ROW_LABELS, read_sheets

BIFURCATION_FILE = "bifurcation.csv"


def read_bifurcations(directory: Path) -> dict[str, float]:
    """Return the slice positions in mm by case ID, or an empty dict if `directory` has no `bifurcation.csv`."""
    if not (directory / BIFURCATION_FILE).exists():
        return {}
    for sheet in read_sheets(directory / BIFURCATION_FILE, f"table {BIFURCATION_FILE}"):
        for row_index, header in enumerate(sheet[:50]):
            column_names = ["_".join(re.findall("[a-z]+", cell.lower())) for cell in header]
            if {"case_id", "superior_mm"} <= set(column_names):
                return _parse_positions_mm(
                    sheet[row_index + 1 :], header, column_names, first_line_number=row_index + 2
                )
    raise InputError(f"{BIFURCATION_FILE} has no header row with case_id and superior_mm. It must be a CSV in UTF-8.")


def _parse_positions_mm(
    rows: list[list[str]], header: list[str], column_names: list[str], first_line_number: int
) -> dict[str, float]:
    positions_mm: dict[str, float] = {}
    for line_number, cells in enumerate(rows, start=first_line_number):
        row = dict(zip(column_names, (cell.strip() for cell in cells), strict=False))
        case_id = row.get("case_id", "")
        text = row.get("superior_mm", "").replace("\u2212", "-")
        if not (case_id and text) or cells == header or case_id.lower().rstrip(":") in SUMMARY_ROW_LABELS:
            continue
        if any(map(str.strip, cells[len(column_names) :])) or not re.fullmatch(r"[+-]?\d{1,4}([.,]\d*)?", text):
            raise InputError(f"Line {line_number} of {BIFURCATION_FILE}: superior_mm must be a single number.")
        if positions_mm.setdefault(case_id, position_mm := float(text.replace(",", "."))) != position_mm:
            raise InputError(f"Line {line_number} of {BIFURCATION_FILE} gives {case_id} a second, different position.")
    return positions_mm

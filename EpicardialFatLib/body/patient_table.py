"""Reading heights and weights from a CSV or Excel patient table, with any common layout, titles and units."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..images.io.itk_files import get_volume_extension
from ..sheets import SUMMARY_ROW_LABELS, Sheet, read_sheets
from .quantities import (
    QUANTITIES,
    UNIT_DESCRIPTIONS,
    get_unit_factor,
    is_imperial_height,
    is_missing_value,
    parse_quantity,
)
from .size import BodySize
from .table_columns import SizeColumn, TableColumns, find_columns

_UNIT_SYSTEMS = {"metric": "cm kg", "imperial": "in lb"}
_GROUP_LABELS = {"case", "control", "ctrl", "yes", "no", "y", "n", "true", "false", "0", "1"}
_MAX_HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class PatientRow:
    """A row of the patient table: the key that identifies a scan or patient, and the body size."""

    line_number: int
    key_column: str  # "case_id" or "patient_id".
    key: str
    body_size: BodySize  # A blank cell gives None.
    patient_key: str = ""  # The row's patient ID, set only if the case ID in `key` may be a row number.


@dataclass(frozen=True)
class PatientTable:
    """The parsed content of a patient table."""

    rows: list[PatientRow]
    quantities: frozenset[str]  # Which of "height" and "weight" have a column.
    warnings: list[str]  # Messages for the user.


def read_patient_table(path: Path, formula: str = "mosteller") -> PatientTable:
    """Read the first sheet at `path` that has a header row, using the BSA formula `formula` for its body sizes.

    Raises:
        InputError: If there is no header row, or a row is invalid or ambiguous. The message gives the row's line
            number.
    """
    first_warnings: list[str] = []
    for sheet in read_sheets(path, "patient table"):
        for row_index, cells in enumerate(sheet[:_MAX_HEADER_SEARCH_ROWS]):
            columns = find_columns(cells)
            warnings = [f'The patient table\'s column "{title}" is not used.' for title in columns.unused_titles]
            if columns.size_columns:
                return PatientTable(
                    _parse_rows(sheet, row_index, columns, formula), frozenset(columns.size_columns), warnings
                )
            first_warnings = first_warnings or warnings
    raise InputError(
        "The patient table has no header row with case_id or patient_id, and height or weight. "
        + (" ".join(first_warnings) or "The file must be in .xlsx or CSV format.")
    )


def _parse_rows(sheet: Sheet, header_index: int, columns: TableColumns, formula: str) -> list[PatientRow]:
    """Parse the rows below `header_index`, updating `columns` with the units and ID types that the cells reveal."""
    rows: dict[tuple[str, str], PatientRow] = {}
    for quantity, size_column in columns.size_columns.items():
        units = {
            _get_cell(cells, column_index)
            for cells in sheet[header_index + 1 :]
            for column_index in size_column.unit_column_indices
        }
        size_column.has_other_units = any(get_unit_factor(quantity, unit) not in (None, 1) for unit in units)
    if len(columns.id_indices) > 1 and _has_group_labels(
        [_get_cell(cells, columns.id_indices["case_id"]) for cells in sheet[header_index + 1 :]]
    ):
        del columns.id_indices["case_id"]
    for line_number, cells in enumerate(sheet[header_index + 1 :], start=header_index + 2):
        key_column = "case_id" if _get_cell(cells, columns.id_indices.get("case_id")) else "patient_id"
        key = _normalize_key(_get_cell(cells, columns.id_indices.get(key_column)))
        if not key:  # This may be a row of units under the header.
            for quantity, size_column in columns.size_columns.items():
                size_column.unit_factor = (
                    get_unit_factor(quantity, _get_cell(cells, size_column.column_index)) or size_column.unit_factor
                )
        if not key or cells == sheet[header_index] or key.lower().rstrip(":") in SUMMARY_ROW_LABELS:
            continue
        try:
            if any(cell.strip() for cell in cells[len(sheet[header_index]) :]):
                raise InputError("The row has more cells than the header; a decimal comma may have split a number.")
            height_cm, weight_kg = (_parse_size(quantity, columns, cells) for quantity in QUANTITIES)
            if height_cm and weight_kg:
                _check_weight_unit(columns, cells)
            may_be_row_number = key_column == "case_id" and re.fullmatch(r"\d{1,5}\.?", key)
            patient_key = (
                _normalize_key(_get_cell(cells, columns.id_indices.get("patient_id"))) if may_be_row_number else ""
            )
            row = PatientRow(line_number, key_column, key, BodySize(height_cm, weight_kg, formula), patient_key)
            existing_row = rows.get((key_column, key))
            if existing_row is None or existing_row.body_size == BodySize(formula=formula):
                rows[key_column, key] = row
            elif (height_cm or weight_kg) and existing_row.body_size != row.body_size:
                raise InputError(
                    f"Line {existing_row.line_number} has the same ID with different values; "
                    "use a case_id column to distinguish the scans."
                )
        except InputError as error:
            raise InputError(f"Line {line_number} of the patient table: {error}") from error
    return list(rows.values())


def _has_group_labels(cells: list[str]) -> bool:
    """Return whether the `cells` of a "case" column are case/control labels instead of IDs."""
    values = [cell.lower() for cell in cells if cell]
    return set(values) <= _GROUP_LABELS and (len(set(values)) < len(values) or not all(map(str.isdigit, values)))


def _check_weight_unit(columns: TableColumns, cells: list[str]) -> None:
    """Raise `InputError` if the row `cells` has an imperial height and a weight without a unit."""
    height_column, weight_column = (columns.size_columns[quantity] for quantity in QUANTITIES)
    is_weight_unitless = _get_row_unit_factor("weight", weight_column, cells) is None and not re.search(
        r"[^\W\d]", _get_cell(cells, weight_column.column_index)
    )
    if is_weight_unitless and is_imperial_height(
        _get_cell(cells, height_column.column_index), _get_row_unit_factor("height", height_column, cells)
    ):
        raise InputError(
            "The height is in feet or inches and the weight has no unit, so it may be in pounds; "
            'title its column "weight (lb)" or "weight (kg)".'
        )


def _get_cell(cells: list[str], column_index: int | None) -> str:
    return cells[column_index].strip() if column_index is not None and column_index < len(cells) else ""


def _normalize_key(text: str) -> str:
    """Remove Excel's quoting and any volume file extension from `text`, keeping the directories of a path."""
    key = re.sub(r'^\'|^="(.*)"$', r"\1", text)  # Excel's two notations that preserve leading zeros.
    extension = get_volume_extension(Path(key))
    return key[: -len(extension)].replace("\\", "/") if extension else key


def _parse_size(quantity: str, columns: TableColumns, cells: list[str]) -> float | None:
    column = columns.size_columns.get(quantity)
    if column is None or is_missing_value(text := _get_cell(cells, column.column_index)):
        return None
    if not is_missing_value(inches := _get_cell(cells, column.inches_column_index)):
        text = f"{text} ft {inches}"
    factor = _get_row_unit_factor(quantity, column, cells)
    if factor is None and column.has_other_units and re.fullmatch(r"[\d.,]*[1-9][\d.,]*", text):
        raise InputError(f"The {quantity} has no unit, while other rows have one.")
    return parse_quantity(quantity, text, factor or 1)


def _get_row_unit_factor(quantity: str, column: SizeColumn, cells: list[str]) -> float | None:
    """Return the factor of the unit that the header or the row `cells` states for `quantity`, or None."""
    factors = {column.unit_factor}
    for column_index in column.unit_column_indices:
        unit = _get_cell(cells, column_index)
        words = re.findall(r"[^\s/,;]+", _UNIT_SYSTEMS.get(unit.lower(), unit))
        # A "Unit" column that does not directly follow the value may name a hospital unit.
        must_be_unit = column_index == column.column_index + 1 and not is_missing_value(unit)
        if must_be_unit and not any(
            get_unit_factor(any_quantity, word) for word in words for any_quantity in QUANTITIES
        ):
            raise InputError(f"The unit of the {quantity} is not one of {UNIT_DESCRIPTIONS[quantity]}.")
        factors.add(next(filter(None, (get_unit_factor(quantity, word) for word in words)), None))
    # The adjacent cell may hold a unit under any title. A single letter is ignored, because "M" may be the sex.
    adjacent_cell = _get_cell(cells, column.column_index + 1)
    if len(adjacent_cell) > 1:
        factors.add(get_unit_factor(quantity, adjacent_cell))
    stated_factors = [factor for factor in factors if factor]
    if len(stated_factors) > 1:
        raise InputError(f"The row gives the {quantity} two different units.")
    return stated_factors[0] if stated_factors else None

"""Identifying the ID, height, weight and unit columns of a patient table from its header row."""

import re
from dataclasses import dataclass, field, replace

from ..errors import InputError
from .quantities import QUANTITIES, get_unit_factor, get_unit_pattern

_ID_PATTERNS = {
    "case_id": r"case( ?id)?",
    "patient_id": r"(patient|pat|patienten|subject|participant) ?(id|no|nr|number)|id|mrn",
}
_FALLBACK_ID_TITLES = "patient", "subject", "folder"  # Used only where no other column has an ID.
_SIZE_PATTERNS = {
    "height": r"height|size|hgt|ht|stature|(k.{1,2}rper)?gr.{2,4}e(?<!grade)|taille",
    "weight": r"weight|wgt|wt|(k.{1,2}rper)?gewicht|poids",
}
_PREFIX_PATTERN = r"(patient ?s?|pt|body|measured|actual|current|scan|ct)"
_TIME_SUFFIX_PATTERN = r"(at|on|during)( the)?( (time|day) of)?( the)? (ct|scan|ct scan|exam|examination|imaging|study)"
_UNIT_TITLE_PATTERN = r"units?|uom|einheit|unit of measure(ment)?"
_SIZE_KEYWORD_PATTERN = (
    r"height|weight|gewicht|gr(ö|oe|o)(ß|ss)e|poids|taille|stature|\b(ht|wt|hgt|wgt|bw|kg|lbs?|cm|inches)\b"
)


@dataclass
class SizeColumn:
    """A height or weight column, and the sources of its unit."""

    column_index: int
    unit_factor: float | None  # Converts the unit in the header to centimetres or kilograms.
    unit_column_indices: list[int]  # The columns that may state each row's unit.
    inches_column_index: int | None = None  # The column of inches, if this column holds feet.
    has_other_units: bool = False  # Whether any row states a unit other than centimetres or kilograms.


@dataclass
class TableColumns:
    """The recognized columns of a header row."""

    id_indices: dict[str, int] = field(default_factory=dict)  # Keyed by "case_id" and "patient_id".
    size_columns: dict[str, SizeColumn] = field(default_factory=dict)  # Keyed by "height" and "weight".
    unused_titles: list[str] = field(default_factory=list)  # Unused titles that resemble a height or weight.


def find_columns(header: list[str]) -> TableColumns:
    """Identify the columns from the cells of `header`. The result is empty if the row has no ID column."""
    titles = [" ".join(re.findall(r"(?:[^\W_]|\ufffd)+", cell.lower())) for cell in header]
    columns = TableColumns(_find_id_columns(titles))
    if not columns.id_indices:
        return columns
    for quantity in QUANTITIES:
        if column := _find_size_column(quantity, titles):
            columns.size_columns[quantity] = column
    size_columns = columns.size_columns.values()
    used_indices = {
        index
        for size_column in size_columns
        for index in (size_column.column_index, size_column.inches_column_index, *size_column.unit_column_indices)
    }
    for column_index, title in enumerate(titles):
        is_bmi_or_bsa = re.search(r"\b(bmi|m2|m²)(?!\w)", title)
        if column_index not in used_indices and re.search(_SIZE_KEYWORD_PATTERN, title) and not is_bmi_or_bsa:
            columns.unused_titles.append(" ".join(header[column_index].split()))
    return columns


def _find_id_columns(titles: list[str]) -> dict[str, int]:
    id_indices: dict[str, int] = {}
    for column_index, title in enumerate(titles):
        for id_type, pattern in _ID_PATTERNS.items():
            # If there is also a "Patient ID" column, a bare "ID" column is a row number.
            if re.fullmatch(pattern, title) and (id_type not in id_indices or title != "id"):
                id_indices[id_type] = column_index
    fallback_indices = [titles.index(title) for title in _FALLBACK_ID_TITLES if title in titles]
    return id_indices or ({"patient_id": fallback_indices[0]} if fallback_indices else {})


def _find_size_column(quantity: str, titles: list[str]) -> SizeColumn | None:
    """Return the column of `quantity`, combining a column of feet with a following column of inches."""
    unit_pattern = rf"(?: in)??(?: ?(?P<unit>ft(?: and)? in|{get_unit_pattern(quantity)}))?"
    unit_column_indices = _find_unit_columns(quantity, titles)
    candidates = []
    for column_index, title in enumerate(titles):
        if match := re.fullmatch(
            rf"({_PREFIX_PATTERN} ?)*({_SIZE_PATTERNS[quantity]}){unit_pattern}",
            re.sub(f" {_TIME_SUFFIX_PATTERN}\\b", "", title),
        ):
            factor = get_unit_factor(quantity, (match["unit"] or "").partition(" ")[0])
            candidates.append(SizeColumn(column_index, factor, unit_column_indices))
    factors = [column.unit_factor for column in candidates]
    if quantity == "height" and factors == [get_unit_factor(quantity, "ft"), get_unit_factor(quantity, "in")]:
        return replace(candidates[0], inches_column_index=candidates[1].column_index)
    if len(candidates) > 1:
        raise InputError(f"The patient table has more than one {quantity} column; keep only one.")
    return candidates[0] if candidates else None


def _find_unit_columns(quantity: str, titles: list[str]) -> list[int]:
    """Return the indices of the columns that may state the unit of `quantity`.

    A column titled only "Unit" is returned for both quantities; its cells determine which one it applies to.
    """
    name_pattern = rf"({_PREFIX_PATTERN} ?)*({_SIZE_PATTERNS[quantity]})"
    pattern = (
        rf"{name_pattern}( {_TIME_SUFFIX_PATTERN})? ?({_UNIT_TITLE_PATTERN}|u)"
        rf"|({_UNIT_TITLE_PATTERN}) ?((of|for) )?{name_pattern}"
        rf"|({_UNIT_TITLE_PATTERN})( ?\d)?"
    )
    return [column_index for column_index, title in enumerate(titles) if re.fullmatch(pattern, title)]

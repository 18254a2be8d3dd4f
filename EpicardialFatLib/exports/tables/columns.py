"""The descriptions of the results columns, for the workbook and the reports."""

from typing import NamedTuple

from ...body_fat.columns import BODY_FAT_COLUMNS
from ...cases.columns import EPICARDIAL_COLUMNS
from ...results.columns import COMMON_COLUMNS


class ColumnDescription(NamedTuple):
    title: str
    unit: str
    description: str


COLUMNS = {
    name: ColumnDescription(*fields)
    for name, fields in (COMMON_COLUMNS | EPICARDIAL_COLUMNS | BODY_FAT_COLUMNS).items()
}


def describe_column(column_name: str) -> ColumnDescription:
    """Return the description of `column_name`. An unknown column has its name as its title."""
    return COLUMNS.get(column_name, ColumnDescription(column_name, "", ""))

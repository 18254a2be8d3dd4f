"""Oversized and damaged patient tables."""

import io
import zipfile

import openpyxl
import pytest

from EpicardialFatLib.body.patient_table import read_patient_table
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError

SHEET_MEMBER_NAME = "xl/worksheets/sheet1.xml"


def write_workbook(path, transform, member=SHEET_MEMBER_NAME):
    """Write a table of one patient, with `transform` applied to the XML of `member`."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["patient_id", "height", "weight"])
    workbook.active.append(["P1", 175, 80])
    workbook.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, transform(source.read(name).decode()) if name == member else source.read(name))
    return path


def append_rows(column, line_numbers, value="<v>1</v>"):
    rows = "".join(
        f'<row r="{line_number}"><c r="{column}{line_number}">{value}</c></row>' for line_number in line_numbers
    )
    return lambda xml: xml.replace("</sheetData>", f"{rows}</sheetData>")


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (append_rows("XFD", range(3, 300)), "Line 3 .* limit of 5,000 columns"),
        (append_rows("A", [1_048_576]), "Line 1048576 .* limit of 200,000 rows"),
        (append_rows("XFD", range(3, 1000), ""), "limit of 10,000,000 cells"),
        (lambda xml: xml + " " * 5_000_000, "compression ratio above the limit of 100"),
        (lambda xml: xml + " " * 100_000_000, "limit of 100 MB"),
        (lambda xml: xml.replace("<v>175</v>", "<v>x</v>"), "damaged"),
    ],
    ids=["last-column", "last-row", "empty-cells", "compression-ratio", "unpacked-size", "invalid-number"],
)
def test_a_workbook_beyond_a_limit_is_refused(tmp_path, transform, expected):
    with pytest.raises(InputError, match=expected):
        read_patient_table(write_workbook(tmp_path / "patients.xlsx", transform))


@pytest.mark.parametrize("member", [SHEET_MEMBER_NAME, "xl/workbook.xml", "xl/styles.xml", "[Content_Types].xml"])
def test_truncated_xml_is_refused(tmp_path, member):
    with pytest.raises(InputError, match="truncated"):
        read_patient_table(write_workbook(tmp_path / "patients.xlsx", lambda xml: xml[:-150], member))


def test_a_formatted_empty_cell_at_the_end_of_the_sheet_is_ignored(tmp_path):
    path = write_workbook(tmp_path / "patients.xlsx", append_rows("XFD", [1_048_576], ""))
    assert [(row.key, row.body_size) for row in read_patient_table(path).rows] == [("P1", BodySize(175, 80))]


@pytest.mark.parametrize(
    ("separator", "expected"), [("\n", "200,000 rows"), (",", "5,000 columns")], ids=["rows", "columns"]
)
def test_a_csv_beyond_a_limit_is_refused(tmp_path, separator, expected):
    separator_count = 200_000 if separator == "\n" else 5_000
    (tmp_path / "patients.csv").write_text(f"patient_id,height\nP1,175{separator * separator_count}P2,180\n")
    with pytest.raises(InputError, match=expected):
        read_patient_table(tmp_path / "patients.csv")

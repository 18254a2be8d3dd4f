"""Parsing patient tables and matching their rows to scans."""

from pathlib import Path

import openpyxl
import pytest

from EpicardialFatLib.body.patient_matching import match_rows
from EpicardialFatLib.body.patient_table import PatientRow, read_patient_table
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError


def parse_table(tmp_path, content):
    (tmp_path / "patients.csv").write_bytes(content)
    return read_patient_table(tmp_path / "patients.csv")


def match_body_sizes(rows, **patient_ids):
    matches = match_rows(rows, {case_id: (patient_id, Path(case_id)) for case_id, patient_id in patient_ids.items()})
    return {case_id: row.body_size for case_id, row in matches.rows.items()}


@pytest.mark.parametrize(
    "content",
    [
        b"patient_id,height_cm,weight_kg\n007,175,80.5\n",
        b"\xef\xbb\xbfCohort 2024;;\r\n;;\r\nPatient ID;Height (m);Weight [kg]\r\n007;1,75;80,5\r\n;;\r\n",
        "Patienten-ID;Größe in cm;Gewicht\n007;175;80,5\n".encode("cp1252"),
        b'ID\tName\tPatientID\tweight\theight\n1\t"Doe, J"\t="007"\t80.5 kg\t175cm\n',
        b'patient_id, height, weight\n007, 175, "80,5"\n008,NA,\nTotal,900,500\n',
        "Patient ID\tHt (cm)\tWt (kg)\r\n007\t175\t80,5\r\n".encode("utf-16"),
        b"MRN,Height at CT [m],Weight at scan (kg),BMI (kg/m2)\r007,1.75,80.5,26\r",
        b"Patient,PatientSize,Sex,PatientWeight,Ward,Unit\n007,175,M,80.5,3,ICU\n",
    ],
)
def test_common_layouts_and_encodings_are_parsed(tmp_path, content):
    table = parse_table(tmp_path, content)
    assert match_body_sizes(table.rows, case="007") == {"case": BodySize(175, 80.5)}
    assert not table.warnings


@pytest.mark.parametrize(
    "content",
    [
        "id,height,unit,weight,unit\n7,69,in,176,lb\n",
        "id,weight_unit,height_unit,weight,height\n7,LBS,inches,176,69\n",
        "id,height,weight,units\n7,69,176,in/lb\n",
        "id,height,weight,units\n7,69,176,imperial\n",
        "id,height,,weight,\n7,69,in,176,lb\n",
        "id,height,weight\n,(in),(lb)\n7,69,176\n",
        "id,height,weight\n7,5'9\",176 lbs.\n",
        "id,height (ft/in),weight\n7,5\u2019 9\u201d,12 st 8 lb\n",
        "id,height,weight (pounds)\n7,5 ft 9 in,176\n",
        "id,height_ft,height_in,weight_lb\n7,5,9,176\n",
    ],
)
def test_inches_and_pounds_are_converted(tmp_path, content):
    assert parse_table(tmp_path, content.encode()).rows[0].body_size == BodySize(175.26, 79.83)


def test_an_unused_size_column_gives_a_warning(tmp_path):
    table = parse_table(tmp_path, b"id,height,Weight 2019 (kg),Age\n7,175,80,60\n")
    assert table.quantities == {"height"}
    assert table.warnings == ['The patient table\'s column "Weight 2019 (kg)" is not used.']


@pytest.mark.parametrize("case_cells", ["1 2", "case control", "1 1"])
def test_the_patient_id_is_used_if_the_case_column_matches_no_scan(tmp_path, case_cells):
    rows = parse_table(
        tmp_path, "case,MRN,height\n{},00123,175\n{},00124,160\n".format(*case_cells.split()).encode()
    ).rows
    assert match_body_sizes(rows, a="00123", b="00124") == {"a": BodySize(175), "b": BodySize(160)}
    if case_cells == "1 2":
        assert match_body_sizes(rows, **{"2": ""}) == {"2": BodySize(160)}


def test_a_blank_row_matches_with_an_unknown_body_size(tmp_path):
    table = parse_table(tmp_path, b"id,height,weight\n1,175,\n2,,\n3,,\n3,160,60\n3,,\n")
    expected = {"a": BodySize(175), "b": BodySize(), "c": BodySize(160, 60)}
    assert match_body_sizes(table.rows, a="1", b="2", c="3", d="4") == expected


@pytest.mark.parametrize(
    ("keys", "file_names", "expected"),
    [
        ("P1 P2", "P1/ct.nii.gz P2/ct.nii.gz", "P1 P2"),
        ("P1 P2", "P1/visit/ct.nii.gz", "P1"),
        ("P1 P2", "P1/before.nrrd P1/after.nrrd P3/after.nrrd", "P1 P1 -"),
        ("1 2", "2/001/ct.nii.gz 2/003/ct.nii.gz", "1 -"),
        ("P1/ct P2/ct", "P1/ct.nii.gz P2/ct.nii.gz", "P1/ct P2/ct"),
        ("a 1", "1/a.nrrd 1/b.nrrd", "a -"),
        ("P1 2", "P1/2/ct.nrrd P3/2/ct.nrrd", "- -"),
    ],
)
def test_a_row_matches_by_directory_name_unless_ambiguous(keys, file_names, expected):
    rows = [PatientRow(line_number, "patient_id", key, BodySize()) for line_number, key in enumerate(keys.split())]
    scans = {f"case {index}": ("", Path("/scans", file_name)) for index, file_name in enumerate(file_names.split())}
    matches = match_rows(rows, scans)
    assert [matches.rows[case_id].key if case_id in matches.rows else "-" for case_id in scans] == expected.split()
    assert bool(matches.warnings) == (expected == "- -")


def test_ids_without_leading_zeros_match_unless_ambiguous(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (["Study"], ["Patient ID", "Height (in)", "Weight (lb)"], [7, 70, 176], [99, 60, 120]):
        sheet.append(row)
    workbook.save(tmp_path / "patients.xlsx")
    rows = read_patient_table(tmp_path / "patients.xlsx").rows
    assert match_body_sizes(rows, a="007", b="007") == dict.fromkeys("ab", BodySize(177.8, 79.83))
    assert [(row.line_number, row.key) for row in match_rows(rows, {"a": ("007", Path("a"))}).unmatched_rows] == [
        (4, "99")
    ]
    assert match_body_sizes(rows, a="007", b="07") == {}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"case_id,height,weight\na,1.75,80\n", "Line 2.*metres"),
        (b"case_id,height,weight\na,175,80,5\n", "Line 2.*decimal comma"),
        (b"case_id,height,weight\na,175,80\na,175,90\n", "Line 3.*same ID"),
        (b"case_id,height,weight\na,tall,80\n", "Line 2.*not a number"),
        (b"case_id,weight (kg),unit\na,176,lb\n", "Line 2.*two different units"),
        (b"case_id,weight,unit\na,176,jin\n", "Line 2.*unit of the weight"),
        (b"case_id,weight,unit\na,176,lb\nb,150,\n", "Line 3.*no unit"),
        (b"case_id,height (ft)\na,5.9\n", "Line 2.*two ways"),
        (b"case_id,Weight before,Weight after\na,80,70\n", '"Weight before" is not used'),
        (b"id,height,weight\n7,5'9\",180\n", r"Line 2.*weight \(lb\)"),
        (b"id,Height (inches),Weight\n7,69,180\n", "Line 2.*pounds"),
        (b"id,height_ft,height_in,weight\n7,5,9,180\n", "Line 2.*pounds"),
        (b"a,175,80\n", "no header"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(tmp_path, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_table(tmp_path, content)

"""The case report, the workbook and the cohort summary."""

import html
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from support import read_table, run_command

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.exports.analysis_types import ANALYSIS_TYPES, EPICARDIAL
from EpicardialFatLib.exports.reports.drawing import A4_SIZE_MM, ImageItem, TextItem
from EpicardialFatLib.exports.reports.layout import SIGNATURE_Y_MM, create_report_layout
from EpicardialFatLib.exports.reports.reference_range import get_reference_range
from EpicardialFatLib.exports.tables.columns import COLUMNS
from EpicardialFatLib.images.scan import ScanInfo
from EpicardialFatLib.messages import Message
from EpicardialFatLib.results.provenance import Provenance

COMMENT = "=Łódź, граница $5$ <b>"


@pytest.fixture(scope="module")
def record(phantom_case):
    scan = ScanInfo("00123", "2024-01-31", kvp=120, slice_thickness_mm=3, age_years=61, sex="F")
    return replace(
        phantom_case.record, scan=scan, body=BodySize(height_cm=180, weight_kg=80), findings=[], contrast=False
    )


@pytest.fixture(scope="module")
def cohort_store(tmp_path_factory, phantom_case, record):
    store = EpicardialStore(tmp_path_factory.mktemp("cohort"))
    case = replace(phantom_case, record=record)
    corrected = case.apply_edit(replace(case.delineation, upper_slice=40)).complete_measurements()
    corrected = replace(corrected, record=corrected.record.apply_note(COMMENT, is_deferred=False)).apply_review(
        "accepted", reader="R"
    )
    cases = {"007": corrected, "plain": case, "bad": case.apply_review("rejected", "Motion")}
    for case_id, stored_case in cases.items():
        store.save_case(
            replace(
                stored_case, record=replace(stored_case.record, case_id=case_id, origin=Provenance(fingerprint=case_id))
            )
        )
    return store


def run_export(store, output_directory, *arguments):
    assert run_command("export", store.path, "--out", output_directory, "--format", *arguments) == 0
    return output_directory


def read_html_text(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", path.read_text("utf-8"))).split())


def test_report_contains_patient_result_comment_and_signature_line(cohort_store, tmp_path):
    page = read_html_text(run_export(cohort_store, tmp_path, "report") / "007-report.html")
    record = cohort_store.read_record("007")
    for text in ("00123", "61 years", "female", f"{record.primary_volume_ml:.1f} mL", COMMENT, "Signature", "by R,"):
        assert text in page
    assert "NOT REVIEWED" not in page and "NOT REVIEWED" in read_html_text(tmp_path / "plain-report.html")
    assert "95th percentile 68.1" in read_html_text(tmp_path / "plain-report.html")
    assert not (tmp_path / "bad-report.html").exists()


def test_pdf_is_one_a4_page_with_selectable_text(cohort_store, tmp_path):
    path = run_export(cohort_store, tmp_path, "pdf", "--accepted-only") / "007-report.pdf"
    assert [pdf_path.name for pdf_path in tmp_path.glob("*.pdf")] == [path.name] and b"/Count 1 " in path.read_bytes()
    size_pt = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) ", path.read_bytes()).groups()
    assert [float(length_pt) / 72 * 25.4 for length_pt in size_pt] == pytest.approx(A4_SIZE_MM)
    if shutil.which("pdftotext"):
        text = subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True).stdout.decode()
        assert COMMENT in text and f"{cohort_store.read_record('007').primary_volume_ml:.1f} mL" in text


def test_character_without_a_glyph_is_escaped():
    from EpicardialFatLib.exports.reports.pdf import escape_unprintable

    assert escape_unprintable("Łódź \U00013000\u202e") == "Łódź [U+13000][U+202E]"


def test_long_texts_do_not_overflow_the_page(cohort_store, record):
    record = replace(
        record,
        case_id="007",
        findings=list(record.get_flag_descriptions()),
        notes=[Message.from_text("A note. " * 200)],
    )
    record = replace(record, scan=replace(record.scan, patient_id="W" * 64)).apply_note(
        "心臓" * 3000, is_deferred=False
    )
    page = create_report_layout(
        "Title", record, EPICARDIAL.create_report_content(record, cohort_store), cohort_store.path / "007/preview.png"
    )
    texts = [item for item in page.items if isinstance(item, TextItem) and item.y_mm < SIGNATURE_Y_MM]
    assert max(text.y_mm + len(text.lines) * text.style.line_height_mm for text in texts) < SIGNATURE_Y_MM - 8
    assert "The rest is in the table" in texts[-1].lines[-1]
    assert [item.size_mm > 20 for item in page.items if isinstance(item, ImageItem)] == [True] * 5


@pytest.mark.parametrize(
    ("record_fields", "scan_fields", "length_mm"),
    [
        ({"contrast": True}, {}, 140),
        ({"body": BodySize()}, {}, 140),
        ({"findings": ["cut_off_below"]}, {}, 140),
        ({}, {"kvp": 100}, 140),
        ({}, {"slice_thickness_mm": 5}, 140),
        ({}, {"age_years": 12}, 140),
        ({}, {}, 320),
    ],
)
def test_reference_range_applies_only_to_comparable_scans(record, record_fields, scan_fields, length_mm):
    assert get_reference_range(record, scan_length_mm=140).index_ml_m2 == record.eat_index_ml_m2
    reference_range = get_reference_range(
        replace(record, scan=replace(record.scan, **scan_fields), **record_fields), length_mm
    )
    assert reference_range.index_ml_m2 is None and "Shmilovich" not in reference_range.text


def test_workbook_matches_the_table_and_preserves_text_cells(cohort_store, tmp_path):
    workbook = openpyxl.load_workbook(run_export(cohort_store, tmp_path, "xlsx", "csv") / "results.xlsx")
    header, first_row, *_ = workbook["Results"].rows
    cells = {name.value: cell for name, cell in zip(header, first_row, strict=True)}
    row = read_table(tmp_path)["007"]
    assert list(cells) == list(row) == [line[0] for line in workbook["Columns"].values][1:]
    assert [cells[name].value for name in ("case_id", "patient_id", "age_years", "sex")] == ["007", "00123", 61, "F"]
    assert cells["eat_volume_ml"].value == float(row["eat_volume_ml"]) and cells["eat_atrial_ml"].value is None
    assert (cells["reader_note"].value, cells["reader_note"].data_type) == (COMMENT, "s")


@pytest.mark.parametrize("analysis_type", ANALYSIS_TYPES, ids=lambda analysis_type: analysis_type.title)
def test_every_column_has_a_description(analysis_type):
    assert set(analysis_type.store_type.record_type("").to_row()) - set(COLUMNS) == set()


def test_summary_contains_case_flow_corrections_and_methods(cohort_store, tmp_path):
    page = read_html_text(run_export(cohort_store, tmp_path, "summary") / "summary.html")
    corrected = cohort_store.read_record("007")
    change_ml = corrected.primary_volume_ml - corrected.automatic.eat_volume_ml
    mean_ml = corrected.primary_volume_ml - change_ml / 2
    for text in ("Cases 3", "Motion 1", "Included below 2", f"mL 2 {mean_ml:.1f}", f"Change, mL 1 {change_ml:.1f}"):
        assert text in page
    assert f"EpicardialFat {corrected.software_version}" in page and "from -190 to -30 HU" in page
    assert "Included below 1" in read_html_text(
        run_export(cohort_store, tmp_path, "summary", "--accepted-only") / "summary.html"
    )


def test_repeated_export_removes_stale_reports(cohort_store, tmp_path):
    store = EpicardialStore(shutil.copytree(cohort_store.path, tmp_path / "results"))
    output_directory = tmp_path / "out"
    (run_export(store, output_directory, "report") / "other-report.html").touch()
    (store.path / "007").rename(store.path / "008")
    run_export(store, output_directory, "report", "csv", "--accepted-only")
    assert sorted(path.name for path in output_directory.glob("*.html")) == ["008-report.html", "other-report.html"]
    assert list(read_table(output_directory)) == ["008"]
    assert run_command("export", store.path, "--out", store.path, "--accepted-only") != 0


@pytest.mark.parametrize(("name", "title"), [("abdomen", "Visceral fat"), ("brown", "Brown fat")])
def test_body_fat_has_a_report_and_a_workbook(tmp_path, name, title):
    results_directory = shutil.copytree(Path(__file__).parents[2] / "cases/format_2" / name, tmp_path / "results")
    assert (
        run_command("export", results_directory, "--out", tmp_path, "--format", "report", "xlsx", "csv", "sheet") == 0
    )
    volume_ml = float(read_table(tmp_path)["belly"]["vat_volume_ml" if name == "abdomen" else "bat_volume_ml"])
    assert f"{title}: {volume_ml:.1f} mL" in read_html_text(tmp_path / "belly-report.html")
    assert run_command("export", results_directory, "--out", tmp_path, "--format", "follow-up") != 0

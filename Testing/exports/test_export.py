"""The DICOM, table and HTML exports agree with the stored cases."""

import csv
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from support import PATIENT_NAME, read_scan, read_table, run_command, write_dicom, write_mask

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.fat.regions import estimate_initial_planes
from EpicardialFatLib.images.geometry.volume import Grid, Volume


@pytest.fixture(scope="module")
def export_root(tmp_path_factory, phantom):
    """Measure a feet-first series, move it away from its results directory, and export the results."""
    root = tmp_path_factory.mktemp("export")
    ct = phantom.scan.ct
    grid = Grid(
        ct.grid.shape, ct.grid.steps_mm * (-1, 1, -1), ct.grid.to_lps(np.multiply(ct.grid.shape, (1, 0, 1)) - (1, 0, 1))
    )
    write_dicom(root / "scan", Volume(np.flip(ct.voxels, (0, 2)), grid), PatientSize=1.8, PatientWeight=80)
    mask_path = write_mask(root / "mask.nrrd", phantom.scan, phantom.pericardium)
    assert run_command("measure", root / "scan", "--pericardium", mask_path, "--out", root / "results") == 0
    shutil.move(root / "scan", moved_directory := tmp_path_factory.mktemp("far") / "deep/down/moved")
    arguments = [
        "export",
        root / "results",
        "--out",
        root / "export",
        "--format",
        "dicom",
        "slices",
        "csv",
        "locations",
    ]
    assert run_command(*arguments) == 1
    assert run_command(*arguments, "--scans", moved_directory) == 0
    shutil.move(moved_directory, root / "moved")
    return root


def test_segmentation_round_trips_exactly_without_highdicom(export_root, phantom_case):
    segmentation = pydicom.dcmread(next(export_root.glob("export/*-seg.dcm")))
    grid = phantom_case.scan.ct.grid
    row_direction, column_direction = np.reshape(
        segmentation.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3)
    )
    masks = np.zeros((3, *grid.shape), bool)
    for frame, group in zip(segmentation.pixel_array, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        positions_mm = np.argwhere(frame) @ [column_direction, row_direction] + np.array(
            group.PlanePositionSequence[0].ImagePositionPatient, float
        )
        masks[group.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1][
            *np.rint(grid.to_index(positions_mm)).astype(int).T
        ] = True
    assert np.array_equal(masks[0], phantom_case.segmentation.pericardium.to_array(grid.box))
    assert np.array_equal(masks[1], phantom_case.segmentation.fat.to_array(grid.box))
    assert np.array_equal(masks[2], phantom_case.segmentation.paracardial.to_array(grid.box))
    assert segmentation.PatientName == PATIENT_NAME


@pytest.mark.skipif(not shutil.which("segimage2itkimage"), reason="needs dcmqi")
def test_dcmqi_reads_the_same_fat(export_root, phantom_case, tmp_path):
    segmentation = next(export_root.glob("export/*-seg.dcm"))
    subprocess.run(
        ["segimage2itkimage", "--inputDICOM", segmentation, "--outputDirectory", tmp_path],
        check=True,
        capture_output=True,
    )
    reference = sitk.ReadImage(next(export_root.glob("results/*/segmentation.seg.nrrd")))
    fat = sitk.Resample(sitk.ReadImage(tmp_path / "2.nrrd"), reference, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(fat) > 0, sitk.GetArrayFromImage(reference)[..., 1])


def test_the_structured_report_and_the_slices_agree_with_the_table(export_root):
    (row,) = read_table(export_root / "export").values()
    report = pydicom.dcmread(next(export_root.glob("export/*-sr.dcm")))
    numeric_values = {float(element.value) for element in report.iterall() if element.keyword == "NumericValue"}
    assert {
        float(row[name]) for name in ("eat_volume_ml", "eat_mean_hu", "eat_index_ml_m2", "pericardium_volume_ml")
    } <= numeric_values
    slices = csv.DictReader((export_root / "export/slices.csv").read_text("utf-8").splitlines())
    assert sum(float(line["eat_area_cm2"]) for line in slices) * 0.25 == pytest.approx(
        float(row["eat_volume_ml"]), abs=0.01
    )
    assert str(Path("deep/down/moved")) in (export_root / "export/locations.csv").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
@pytest.mark.parametrize("suffix", ["seg", "sr"])
def test_dciodvfy_reports_no_error(export_root, suffix):
    result = subprocess.run(
        ["dciodvfy", next(export_root.glob(f"export/*-{suffix}.dcm"))], capture_output=True, check=False
    )
    report = result.stderr.decode(errors="replace")
    assert {"seg": "Segmentation", "sr": "ComprehensiveSR"}[suffix] in report
    assert [line for line in report.splitlines() if line.startswith("Error")] == []


def test_html_pages_show_the_volume_and_escape_text(tmp_path, phantom_case):
    record = replace(phantom_case.record, scan=replace(phantom_case.record.scan, patient_id="<script>x</script>"))
    EpicardialStore(tmp_path).save_case(
        replace(phantom_case, record=record).apply_review("accepted", reader="<b onclick=x>")
    )
    assert run_command("export", tmp_path, "--out", tmp_path / "out") == 0
    for name in ("phantom-report.html", "contact-sheet.html"):
        page = (tmp_path / "out" / name).read_text("utf-8")
        assert f"{record.measurements.eat_volume_ml:.1f} mL" in page and "data:image/jpeg" in page
        assert "<script" not in page and "<b onclick" not in page


def test_regional_fat_is_in_the_dicom_objects_and_the_report(tmp_path, phantom):
    write_dicom(tmp_path / "scan", phantom.scan.ct)
    mask_path = write_mask(tmp_path / "mask.nrrd", phantom.scan, phantom.pericardium)
    assert run_command("measure", tmp_path / "scan", "--pericardium", mask_path, "--out", tmp_path / "results") == 0
    store = EpicardialStore(tmp_path / "results")
    case = store.load_case(store.read_records()[0].case_id, read_scan(tmp_path / "scan"))
    case = case.apply_edit(
        replace(case.delineation, planes=estimate_initial_planes(case.segmentation.pericardium, case.scan.ct.grid))
    )
    assert (
        store.save_case(case)
        and run_command("export", store.path, "--out", tmp_path, "--format", "dicom", "report") == 0
    )
    segmentation, report = (pydicom.dcmread(next(tmp_path.glob(f"*-{suffix}.dcm"))) for suffix in ("seg", "sr"))
    assert [segment.SegmentLabel for segment in segmentation.SegmentSequence] == [
        segment_type.name for segment_type in case.get_segments()
    ]
    left_ml = case.record.measurements.eat_left_ventricular_ml
    assert round(left_ml, 3) in {
        float(element.value) for element in report.iterall() if element.keyword == "NumericValue"
    }
    assert re.search(
        f">Left-ventricular fat<.*\n.*>{left_ml:.1f} mL", next(tmp_path.glob("*-report.html")).read_text("utf-8")
    )


def test_the_structured_report_is_final_only_if_accepted_with_every_flag(export_root, tmp_path):
    store = EpicardialStore(shutil.copytree(export_root / "results", tmp_path / "results"))
    (record,) = store.read_records()
    flagged_result = replace(record.automatic, is_uncertain=True)
    for record_version, expected in (
        (record, "PRELIMINARY"),
        (replace(record.apply_review("accepted"), automatic=flagged_result), "PRELIMINARY"),
        (replace(record, automatic=flagged_result).apply_review("accepted"), "FINAL"),
    ):
        store.save_case(record_version, precondition=lambda _: True)
        assert (
            run_command("export", store.path, "--out", tmp_path, "--format", "dicom", "--scans", export_root / "moved")
            == 0
        )
        assert pydicom.dcmread(next(tmp_path.glob("*-sr.dcm"))).PreliminaryFlag == expected


def test_abdominal_fat_is_exported_as_dicom(tmp_path):
    write_dicom(tmp_path / "scan", read_scan(Path(__file__).parents[1] / "cases/format_2/belly.nrrd").ct)
    assert run_command("abdomen", tmp_path / "scan", "--out", tmp_path / "results") == 0
    assert run_command("export", tmp_path / "results", "--out", tmp_path, "--format", "dicom") == 0
    (row,) = read_table(tmp_path / "results").values()
    segmentation, report = (pydicom.dcmread(next(tmp_path.glob(f"*-{suffix}.dcm"))) for suffix in ("seg", "sr"))
    assert {"Visceral fat", "Subcutaneous fat"} <= {segment.SegmentLabel for segment in segmentation.SegmentSequence}
    numeric_values = {float(element.value) for element in report.iterall() if element.keyword == "NumericValue"}
    assert {float(row[name]) for name in ("vat_volume_ml", "sat_volume_ml", "vat_mean_hu")} <= numeric_values


def test_a_corrected_patient_id_leaves_no_file_of_the_wrong_id(export_root, tmp_path):
    store = EpicardialStore(shutil.copytree(export_root / "results", tmp_path / "results"))
    output_directory = tmp_path / "output"
    arguments = ["export", store.path, "--out", output_directory, "--scans", export_root / "moved", "--format"]
    assert run_command(*arguments, "dicom", "report", "pdf") == 0
    assert len(list(output_directory.glob("00123*"))) == 4
    (record,) = store.read_records()
    (store.path / record.case_id).rename(store.path / "00124")
    scan = replace(record.scan, patient_id="00124", study_key="corrected")
    store.save_case(replace(record, case_id="00124", scan=scan))
    assert run_command(*arguments, "report") == 0
    assert [path.name for path in output_directory.glob("0*")] == ["00124-report.html"]

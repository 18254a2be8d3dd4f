"""Pairing a patient's studies and measuring the change between them."""

from dataclasses import replace

import numpy as np
import pytest
from support import read_scan, read_table, run_command, write_dicom

from EpicardialFatLib.cases.follow_up import FollowUpPair, find_follow_up_pairs, find_pair_with_prior
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan, ScanInfo


def create_study_record(record, study_date, patient_id="007", record_fields=None, **scan_fields):
    info = ScanInfo(patient_id, study_date, **{"kvp": 120, "slice_thickness_mm": 2.5, "sex": "F"} | scan_fields)
    return replace(record, case_id=f"{patient_id}_{study_date}", scan=info, **record_fields or {})


def export_follow_up_row(tmp_path, *volumes):
    """Measure two `volumes` as studies two years apart, and return their row of the follow-up table."""
    for index, ct in enumerate(volumes):
        write_dicom(tmp_path / f"scans/{index}", ct, StudyDate=f"202{2 * index}0101")
    assert run_command("measure", tmp_path / "scans", "--out", tmp_path / "results") == 0
    assert run_command("export", tmp_path / "results", "--out", tmp_path, "--format", "follow-up") == 0
    (row,) = read_table(tmp_path / "follow-up.csv").values()
    assert "20220101" in row["case_id"]
    return row


def test_same_scan_on_two_dates_has_zero_change(tmp_path, phantom):
    row = export_follow_up_row(tmp_path, phantom.scan.ct, phantom.scan.ct)
    assert [row[name] for name in ("eat_change_ml", "comparable", "exceeds_repeatability")] == ["0", "yes", "no"]


def test_soft_and_sharp_kernels_differ_by_less_than_repeatability(tmp_path, data_directory):
    kernels = (read_scan(next(data_directory.glob(f"native/**/*__{name}.nii.gz"))).ct for name in ("soft", "sharp"))
    row = export_follow_up_row(tmp_path, *kernels)
    assert abs(float(row["eat_change_ml"])) < float(row["repeatability_ml"]) and row["comparable"] == "yes"


def test_contrast_mismatch_is_flagged(phantom, phantom_case):
    ct = phantom.scan.ct
    blood_mask = phantom.pericardium.to_array(ct.grid.box) & (ct.voxels > 0)
    enhanced_scan = Scan(Volume(np.where(blood_mask, ct.voxels + 200, ct.voxels), ct.grid))
    later = measure_scan(enhanced_scan, pericardium=phantom.pericardium).record
    pair = FollowUpPair(
        create_study_record(phantom_case.record, "2020-01-01"), create_study_record(later, "2022-01-01")
    )
    assert pair.flags == ["contrast"] and pair.exceeds_repeatability is None


@pytest.mark.parametrize(
    ("flag", "later_fields"),
    [
        ("kvp", {"kvp": 100}),
        ("thickness", {"slice_thickness_mm": 5}),
        ("noise", {"record_fields": {"noise_hu": 80}}),
        ("patient", {"sex": "M"}),
        ("image_type", {"flags": ("virtual_non_contrast",)}),
    ],
)
def test_acquisition_or_patient_mismatch_is_flagged(phantom_case, flag, later_fields):
    record = phantom_case.record
    assert FollowUpPair(
        create_study_record(record, "2020-01-01"), create_study_record(record, "2022-01-01", **later_fields)
    ).flags == [flag]


def test_change_is_reported_in_ml_percent_and_ml_per_year(phantom_case):
    record = phantom_case.record
    measurements = phantom_case.record.measurements
    slices = [
        [position_mm + 500, 1.2 * fat_cm2, pericardium_cm2]
        for position_mm, fat_cm2, pericardium_cm2 in measurements.slices
    ]
    increased_measurements = replace(measurements, eat_volume_ml=1.2 * measurements.eat_volume_ml, slices=slices)
    row = FollowUpPair(
        create_study_record(record, "2020-01-01"),
        create_study_record(record, "2024-01-01", record_fields={"measurements": increased_measurements}),
    ).to_row()
    change_ml = 0.2 * measurements.eat_volume_ml
    changes = [row[f"eat_change_{name}"] for name in ("ml", "pct", "ml_per_year")]
    assert changes == pytest.approx([change_ml, 20, change_ml / 4], abs=0.01) and row["exceeds_repeatability"]


def test_only_overlapping_range_is_compared(phantom, phantom_case):
    ct = phantom.scan.ct
    slice_range = phantom.pericardium.box[0]
    translated_scan = Scan(Volume(ct.voxels, Grid(ct.grid.shape, ct.grid.steps_mm, ct.grid.origin_mm - 311.3)))
    short_record = measure_scan(
        translated_scan, pericardium=phantom.pericardium.select_slices(slice_range.start + 4, slice_range.stop - 8)
    ).record
    short_record = replace(short_record, findings=["cut_off_below"])
    assert short_record.primary_volume_ml < 0.9 * phantom_case.record.primary_volume_ml
    for earlier, later in ((phantom_case.record, short_record), (short_record, phantom_case.record)):
        pair = FollowUpPair(create_study_record(earlier, "2020-01-01"), create_study_record(later, "2022-01-01"))
        assert pair.change_ml == pytest.approx(0, abs=0.4)
        assert abs(pair.matched_volumes.shift_mm) == pytest.approx(311.3, abs=0.3)


def test_studies_are_linked_only_by_patient_id_and_date(phantom_case, tmp_path):
    record = phantom_case.record
    records = [
        *(create_study_record(record, date) for date in ("2024-01-01", "2020-01-01", "2022-01-01", "")),
        replace(create_study_record(record, "2022-01-01", slice_thickness_mm=0.6), case_id="thin"),
        create_study_record(record, "2023-01-01").apply_review("rejected", "Motion"),
        *(
            create_study_record(record, date, patient_id)
            for patient_id in ("Anonymous", "")
            for date in ("2020-01-01", "2021-01-01")
        ),
        create_study_record(record, "2021-01-01", "7"),
    ]
    pairs = [(pair.earlier.case_id, pair.later.case_id) for pair in find_follow_up_pairs(records)]
    assert pairs == [("007_2020-01-01", "007_2022-01-01"), ("007_2022-01-01", "007_2024-01-01")]
    assert find_pair_with_prior(records[0], records).earlier is records[2]
    assert not find_pair_with_prior(records[1], records)
    EpicardialStore(tmp_path).save_case(record)
    assert run_command("export", tmp_path, "--out", tmp_path, "--format", "follow-up") == 0
    assert read_table(tmp_path / "follow-up.csv") == {}

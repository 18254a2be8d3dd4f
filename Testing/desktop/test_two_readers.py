"""Two desktop Slicer processes that use one results directory concurrently."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from desktop.launcher import (
    MISSING_PROGRAMS,
    SCENARIO_DIRECTORY,
    SKIP_REASON,
    assert_scenario_passed,
    run_in_slicer,
)
from independent_agreement import check_agreement
from support import read_scan, read_table, run_command, write_dicom

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.review.second_read import get_reading_stores, load_second_reads

pytestmark = pytest.mark.skipif(bool(MISSING_PROGRAMS), reason=SKIP_REASON)


def test_concurrent_readers_lose_no_reading(tmp_path, data_directory):
    studies = [("ca05", "001", "2022"), ("ca05", "001", "2024"), ("ca12", "002", "2024"), ("ca02", "003", "2024")]
    for study_index, (name, patient_id, year) in enumerate(studies):
        ct = read_scan(data_directory / f"calcium/ct/{name}.nii.gz").ct
        size_tags = {"PatientSize": 1.75, "PatientWeight": 80}
        write_dicom(tmp_path / f"scans/{study_index}", ct, PatientID=patient_id, StudyDate=f"{year}0131", **size_tags)
    assert run_command("measure", tmp_path / "scans", "--out", tmp_path / "results") == 0
    (tmp_path / "staging").mkdir()
    with ThreadPoolExecutor() as pool:
        futures = []
        for name in "AB":
            (tmp_path / name).mkdir()
            futures.append(
                pool.submit(
                    run_in_slicer, SCENARIO_DIRECTORY / "scenario_two_readers.py", tmp_path / name, data_directory
                )
            )
            time.sleep(2)  # Otherwise both processes would select the same display number.
    outputs = [future.result() for future in futures]
    print(*outputs)
    for output in outputs:
        assert_scenario_passed(output)

    first_volumes_ml, second_volumes_ml, conflicting_volume_ml = (
        json.loads((tmp_path / name).read_bytes()) for name in ("A done", "B done", "B edited")
    )
    store = EpicardialStore(tmp_path / "results")
    case_ids = sorted(first_volumes_ml)
    for case_id in case_ids:
        records = (reading.record for reading in store.load_readings(case_id))
        stored_readings = {
            (record.review.reader, record.review.decision, round(record.primary_volume_ml, 1)) for record in records
        }
        assert {
            ("A", "accepted", first_volumes_ml[case_id]),
            ("B", "accepted", second_volumes_ml[case_id]),
        } <= stored_readings
        assert case_id != case_ids[0] or ("B", "", conflicting_volume_ml) in stored_readings
    expected_volumes_ml = first_volumes_ml | {case_ids[1]: second_volumes_ml[case_ids[1]]}
    table = {case_id: float(row["eat_volume_ml"]) for case_id, row in read_table(store.path).items()}
    assert table == pytest.approx(expected_volumes_ml, abs=0.051)
    (second_read,) = load_second_reads(store.path)
    segmentation_paths = [
        [
            reading_store.get_file_path(case_id, "segmentation.seg.nrrd")
            for reading_store in get_reading_stores(store, second_read, case_id)
        ]
        for case_id in first_volumes_ml
    ]
    print(check_agreement(*zip(*segmentation_paths, strict=True), tmp_path / "A/agreement-second-1/summary.csv"))

"""Tests of the agreement between the first reading and a second read."""

from dataclasses import replace

import numpy as np
import pytest
from independent_agreement import check_agreement
from support import read_table, run_command

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.evaluation.reader_agreement import write_agreement
from EpicardialFatLib.evaluation.statistics import compute_icc_interval
from EpicardialFatLib.results.provenance import Provenance
from EpicardialFatLib.review.second_read import AdjudicationList, create_second_read

UPPER_SLICES = {"a": (44, 44), "b": (40, 33), "c": (36, 38), "d": (30, 31), "unread": (42, None)}


def test_the_agreement_matches_an_independent_calculation_and_is_unchanged_by_adjudication(tmp_path, phantom_case):
    def create_reading(case_id, upper_slice, reader):
        record = replace(phantom_case.record, case_id=case_id, origin=Provenance(fingerprint=case_id))
        case = replace(phantom_case, record=record)
        return case.apply_edit(replace(case.delineation, upper_slice=upper_slice)).apply_review(
            "accepted", reader=reader
        )

    store = EpicardialStore(tmp_path)
    for case_id, (upper_slice, _) in UPPER_SLICES.items():
        store.save_case(create_reading(case_id, upper_slice, "A"))
    second_read = create_second_read(store, "B", sample_pct=100, seed=1)
    assert run_command("export", tmp_path, "--out", tmp_path / ".out", "--format", "agreement") == 1
    for case_id in "abcd":
        store.select_reading(second_read.name).save_case(create_reading(case_id, UPPER_SLICES[case_id][1], "B"))
    discordant_ids = list(write_agreement(tmp_path, second_read, tmp_path / ".before").discordant_cases)
    segmentation_paths = (
        [reading_store.get_file_path(name, "segmentation.seg.nrrd") for name in "abcd"]
        for reading_store in (store, store.select_reading(second_read.name))
    )
    check_agreement(*segmentation_paths, tmp_path / ".before/summary.csv")
    assert discordant_ids == ["b", "c", "d"]
    assert "not accepted" in read_table(tmp_path / ".before/metrics.csv")["unread"]["message"]

    assert AdjudicationList.from_second_read(store, second_read, discordant_ids).ordered_case_ids == discordant_ids
    store.save_case(create_reading("b", 33, "C"), lambda _: True)
    AdjudicationList.from_second_read(store, second_read, discordant_ids)
    assert run_command("export", tmp_path, "--out", tmp_path / ".out", "--format", "agreement", "readings") == 0
    assert read_table(tmp_path / ".out/agreement-second-1/readers.csv") == read_table(tmp_path / ".before/readers.csv")
    readers = [
        line.split(",")[3]
        for line in (tmp_path / ".out/readings.csv").read_text("utf-8").splitlines()
        if line[:2] == "b,"
    ]
    assert readers == ["A", "B", "C"]


def test_the_icc_interval_matches_the_published_value():
    shrout_and_fleiss = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_icc_interval(np.array(shrout_and_fleiss)) == pytest.approx((0.019, 0.761), abs=0.001)
    assert compute_icc_interval(np.array([[1.0, 1], [2, 2], [4, 4]])) == (None, None)

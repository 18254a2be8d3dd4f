"""Tests of the overlay that compares two readings of one case."""

from dataclasses import replace

from EpicardialFatSlicer.scene.common.segments import read_segment
from EpicardialFatSlicer.scene.epicardial.reading_comparison import (
    FIRST_READING_SEGMENT,
    SECOND_READING_SEGMENT,
    ReadingComparison,
)

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.results.provenance import Provenance
from EpicardialFatLib.review.second_read import create_second_read


def test_both_contours_are_displayed_and_their_nodes_are_removed(measured_app, phantom_case, tmp_path):
    first_case = replace(phantom_case, record=replace(phantom_case.record, origin=Provenance(fingerprint="scan")))
    second_case = first_case.apply_edit(replace(first_case.delineation, upper_slice=40))
    store = EpicardialStore(tmp_path)
    store.save_case(first_case)
    second_read = create_second_read(store, "B", 100, 1)
    store.select_reading(second_read.name).save_case(second_case)
    node_count = measured_app.scene.GetNumberOfNodes()
    comparison = ReadingComparison(store, second_read, first_case, measured_app.volume_node)
    for segment_type, case in ((FIRST_READING_SEGMENT, first_case), (SECOND_READING_SEGMENT, second_case)):
        displayed_mask = read_segment(
            comparison.node, segment_type.id, first_case.scan.ct.grid, measured_app.volume_node
        )
        assert displayed_mask.count_voxels() == case.segmentation.pericardium.count_voxels()
        assert not displayed_mask - case.segmentation.pericardium
    assert comparison.find_max_disagreement_slice() == 41
    comparison.remove_nodes()
    assert measured_app.scene.GetNumberOfNodes() == node_count

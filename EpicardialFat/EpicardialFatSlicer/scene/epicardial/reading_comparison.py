"""An overlay of two readers' contours of the open case, for adjudication."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.cases.segments import PERICARDIUM
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.results.outline_file import read_stored_case
from EpicardialFatLib.results.store import OUTLINE_FILE, AnyStore
from EpicardialFatLib.review.second_read import SecondRead, get_reading_stores

from ..common.observers import add_helper_node, remove_node
from ..common.segments import write_segment

FIRST_READING_SEGMENT = replace(PERICARDIUM, name="First reading", color=(60, 220, 90))
SECOND_READING_SEGMENT = replace(PERICARDIUM, name="Second reading", color=(255, 70, 70))


@dataclass(frozen=True)
class DisplayedReading:
    record: Record
    delineation: Delineation

    @property
    def pericardium(self) -> CroppedMask:
        return self.delineation.pericardium_mask.select_slices(
            self.delineation.lower_slice, self.delineation.upper_slice
        )


class ReadingComparison:
    def __init__(self, store: AnyStore, second_read: SecondRead, case: Case, volume: Any) -> None:
        self.first_reading, self.second_reading = (
            _load_reading(reading_store, case)
            for reading_store in get_reading_stores(store, second_read, case.record.case_id)
        )
        self._slice_count = case.scan.ct.grid.shape[0]
        # Slicer logs errors for the segments of a node that is hidden from editors.
        self.node = add_helper_node(
            volume.GetScene(), "vtkMRMLSegmentationNode", "Two readings", lambda node: node.SetHideFromEditors(False)
        )
        display = self.node.GetDisplayNode()
        display.SetVisibility2DFill(False)
        display.SetVisibility3D(False)
        for segment_type, reading in (
            (FIRST_READING_SEGMENT, self.first_reading),
            (SECOND_READING_SEGMENT, self.second_reading),
        ):
            write_segment(self.node, segment_type, reading.pericardium, volume)
            display.SetSegmentOpacity2DOutline(segment_type.id, 1.0)

    def find_max_disagreement_slice(self) -> int | None:
        """Return the index of the slice where the two contours differ most, or None if they are identical."""
        first_mask = self.first_reading.pericardium
        second_mask = self.second_reading.pericardium
        difference_counts = ((first_mask - second_mask) | (second_mask - first_mask)).count_voxels_by_slice(
            self._slice_count
        )
        return int(np.argmax(difference_counts)) if difference_counts.any() else None

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide both contours according to `is_visible`."""
        if display := self.node.GetDisplayNode():
            display.SetVisibility(is_visible)

    def remove_nodes(self) -> None:
        remove_node(self.node)


def _load_reading(reading_store: AnyStore, case: Case) -> DisplayedReading:
    case_id = case.record.case_id
    record = reading_store.read_record(case_id)
    assert record is not None
    stored_case = read_stored_case(reading_store.get_file_path(case_id, OUTLINE_FILE), record, case.scan)
    return DisplayedReading(record, stored_case.restore_delineations(Delineation)[0])

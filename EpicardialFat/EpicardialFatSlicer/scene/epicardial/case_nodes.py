"""The nodes that represent one case in the scene: a segmentation, and a parameter node with the stored state."""

from typing import Any

import slicer

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.edits import apply_paint, apply_paracardial_paint
from EpicardialFatLib.cases.segments import FAT, PARACARDIAL_FAT, PERICARDIUM, REGIONAL_FAT

from ..common.observers import Callback, ObserverGroup, batch_modifications, remove_node
from ..common.segments import add_segmentation, read_edited_segments, write_segment
from ..common.stored_cases import MODULE_NAME
from ..common.volumes import compute_content_hash


class CaseNodes:
    """Keeps the segmentation of the parameter `node` in step with a case. `on_painted` reports external edits."""

    def __init__(self, node: Any, case: Case, on_painted: Callback) -> None:
        self.node = node
        self._displayed_case = case
        self.volume = node.GetNodeReference("Volume")
        self.segmentation = node.GetNodeReference("Segmentation")
        self._observers = ObserverGroup()
        for event in (slicer.vtkSegmentation.SourceRepresentationModified, slicer.vtkSegmentation.SegmentRemoved):
            self._observers.add_observer(self.segmentation.GetSegmentation(), event, on_painted)

    @classmethod
    def add_nodes(cls, volume: Any) -> Any:
        """Add a parameter node and an empty segmentation for `volume`, and return the parameter node."""
        node = volume.GetScene().AddNewNodeByClass("vtkMRMLScriptedModuleNode", f"{volume.GetName()} case")
        node.SetModuleName(MODULE_NAME)
        node.SetParameter("Voxels", compute_content_hash(volume))
        node.SetNodeReferenceID("Volume", volume.GetID())
        node.SetNodeReferenceID("Segmentation", add_segmentation(volume).GetID())
        return node

    def show_case(self, case: Case, *, force_rewrite: bool = False) -> None:
        """Write the segments of `case` that differ from the displayed ones, or all of them if `force_rewrite`."""
        old_masks = self._displayed_case.get_segments()
        new_masks = case.get_segments()
        self._displayed_case = case
        segmentation = self.segmentation.GetSegmentation()
        with self._observers.suppress_callbacks(), batch_modifications(self.segmentation):
            for segment_type, mask in new_masks.items():
                if force_rewrite or segment_type not in old_masks or not mask.is_equal_to(old_masks[segment_type]):
                    write_segment(self.segmentation, segment_type, mask, self.volume)
            for segment_type in REGIONAL_FAT:
                if segment_type not in new_masks and segmentation.GetSegment(segment_type.id):
                    segmentation.RemoveSegment(segment_type.id)

    def read_painted_delineation(self) -> Delineation | None:
        """Return the delineation that results from external edits of the segments, or None if nothing changed."""
        fat_segmentation = self._displayed_case.segmentation
        grid = self._displayed_case.scan.ct.grid
        displayed_masks = {
            PERICARDIUM: fat_segmentation.pericardium,
            FAT: fat_segmentation.fat,
            PARACARDIAL_FAT: fat_segmentation.paracardial,
        }
        pericardium_mask, fat_mask, paracardial_mask = read_edited_segments(
            self.segmentation, displayed_masks, grid, self.volume
        )
        return apply_paracardial_paint(
            self._displayed_case, apply_paint(self._displayed_case, pericardium_mask, fat_mask), paracardial_mask
        )

    def remove_observers(self) -> None:
        self._observers.remove_observers()

    def remove_nodes(self) -> None:
        self.remove_observers()
        remove_node(self.segmentation)
        remove_node(self.node)

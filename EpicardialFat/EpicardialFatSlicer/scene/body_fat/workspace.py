"""The workspace of an abdominal or brown fat case, which is stored in its results directory and not in the scene."""

from collections.abc import Callable
from typing import Any

import slicer

from EpicardialFatLib.body_fat.abdomen.segments import SUBCUTANEOUS
from EpicardialFatLib.body_fat.brown.case import BrownFatCase
from EpicardialFatLib.body_fat.case import AnyBodyCase
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.results.history import EditHistory

from ..common.observers import Callback, ObserverGroup, batch_modifications, remove_node
from ..common.segments import add_segmentation, read_edited_segments, write_segment
from ..common.stored_cases import show_case_segments
from ..common.views import center_views_on_grid, set_foreground_volume
from ..common.volumes import add_volume_node
from ..common.workspace import Workspace

SUV_DISPLAY_RANGE = (1.5, 6)


class BodyWorkspace(Workspace[AnyBodyCase]):
    """The open body fat case. The class name is part of the window/level settings keys."""

    def __init__(self, scene: Any, defer: Callable[[Callback], object]) -> None:
        super().__init__(scene, defer)
        self.segmentation: Any = None
        self._pet_node: Any = None
        self._has_pending_paint = False
        self._observers = ObserverGroup()

    @property
    def _has_nodes(self) -> bool:
        """Whether the case's nodes are in the scene. A deletion makes this False before the case is discarded."""
        return self.case is not None and None not in (self.volume.GetScene(), self.segmentation.GetScene())

    def select_volume(self, volume: Any) -> None:
        """Discard the open case unless `volume` is its volume."""
        if volume is not self.volume:
            self.discard_case()

    def open_case(self, case: AnyBodyCase, volume: Any) -> None:
        """Replace the open case with `case` on the node `volume`, and add its segmentation and any PET overlay."""
        self.discard_case()
        self.volume = volume
        self.segmentation = add_segmentation(volume, "body fat")
        if isinstance(case, BrownFatCase):
            self._pet_node = _add_pet_node(self.scene, Scan(case.suv), f"{volume.GetName()} SUV")
        self.history = EditHistory(case)
        self._flushed_case = case
        self._update_segments(case)
        for event in (slicer.vtkSegmentation.SourceRepresentationModified, slicer.vtkSegmentation.SegmentRemoved):
            self._observers.add_observer(self.segmentation.GetSegmentation(), event, self._on_segment_modified)
        self._observers.add_observer(self.scene, self.scene.StartCloseEvent, self.discard_case)
        self._observers.add_observer(
            self.scene, self.scene.NodeRemovedEvent, lambda: self._defer(self._handle_removed_nodes)
        )
        self.case_switched.emit()

    def center_views(self) -> None:
        if case := self.case:
            slice_range = slice(case.delineation.lower_slice, case.delineation.upper_slice + 1)
            # Extend the views to the sacrum, from which L3 is counted.
            if subcutaneous_mask := case.get_segments().get(SUBCUTANEOUS):
                slice_range = slice(case.scan.ct.grid.get_slice_index(case.record.outlined_mm[0]), slice_range.stop)
            center_views_on_grid(
                self.volume,
                case.scan.ct.grid.crop_to_box(
                    (slice_range, *(subcutaneous_mask.box if subcutaneous_mask else case.scan.body_box)[1:])
                ),
            )
            set_foreground_volume(self.scene, self._pet_node)
            show_case_segments(self.scene, None)  # Hide the Epicardial Fat module's case.

    def set_overlays_visible(self, is_visible: bool) -> None:
        """Show or hide the segments and the PET overlay according to `is_visible`."""
        if self._has_nodes:
            self.segmentation.GetDisplayNode().SetVisibility(is_visible)
            set_foreground_volume(self.scene, self._pet_node if is_visible else None)

    def discard_case(self) -> None:
        if self.case is None:
            return
        self.flush_edits()
        self._observers.remove_observers()
        nodes = self.segmentation, self._pet_node, self.volume
        self.history = None
        self._flushed_case = None
        self.segmentation = None
        self._pet_node = None
        self.volume = None
        self.case_switched.emit()  # The Segment Editor must release the nodes first.
        for node in nodes if not self.scene.IsClosing() else ():
            remove_node(node)
        self.changed.emit()

    close = discard_case

    def _update_segments(self, case: AnyBodyCase) -> None:
        if not self._has_nodes:
            return
        with self._observers.suppress_callbacks(), batch_modifications(self.segmentation):
            for segment_type, mask in case.get_visible_segments().items():
                write_segment(self.segmentation, segment_type, mask, self.volume)
                self.segmentation.GetDisplayNode().SetSegmentOpacity2DFill(segment_type.id, 0.6)

    def _on_segment_modified(self) -> None:
        self._has_pending_paint = True
        self._defer(self._process_scene_changes)

    def _process_scene_changes(self) -> None:
        has_paint = self._has_pending_paint
        self._has_pending_paint = False
        if has_paint and self._has_nodes and (case := self.case):
            masks = read_edited_segments(self.segmentation, case.get_visible_segments(), case.scan.ct.grid, self.volume)
            if self.is_in_view and (delineation := case.apply_paint(*masks)):
                self.apply_edit(lambda _: delineation)
            else:
                # Revert any paint outside the limits.
                self._update_segments(case)
                self._warn_paint_ignored()

    def _handle_removed_nodes(self) -> None:
        if self.case and not self._has_nodes:
            self.discard_case()


def _add_pet_node(scene: Any, suv_scan: Scan, name: str) -> Any:
    node = add_volume_node(scene, suv_scan, name)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFilePlasma.txt")
    display.SetWindowLevelMinMax(0, SUV_DISPLAY_RANGE[1])
    display.SetThreshold(SUV_DISPLAY_RANGE[0], 1e6)
    display.ApplyThresholdOn()
    return node

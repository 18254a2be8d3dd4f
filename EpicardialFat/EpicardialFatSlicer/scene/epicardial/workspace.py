"""The workspace of an epicardial case, which is saved with the scene and follows changes to its volume."""

from collections.abc import Callable
from typing import Any

import vtk

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.results.history import EditHistory

from ..common.observers import Callback, ObserverGroup, Signal, remove_node
from ..common.overwrite_guard import OverwriteGuard
from ..common.segments import add_segmentation
from ..common.stored_cases import find_case_nodes, show_case_segments
from ..common.views import center_views_on_heart, fit_views_to_grid, get_heart_grid
from ..common.volumes import compute_content_hash, convert_matrix_to_array, get_rigid_lps_to_world
from ..common.workspace import Workspace
from . import case_serialization
from .case_nodes import CaseNodes


class EpicardialWorkspace(Workspace[Case]):
    """The selected volume and its epicardial case. The class name is part of the window/level settings keys."""

    def __init__(self, scene: Any, defer: Callable[[Callback], object]) -> None:
        super().__init__(scene, defer)
        self.nodes: CaseNodes | None = None
        self.views_centered = Signal()  # Emitted after the views are centered on the case.
        self.is_paracardial_visible = False
        self._orphaned_case: Case | None = None
        self._pending_callbacks: set[Callback] = set()
        self._last_volume_state: tuple[Any, ...] = ()
        self._overwrite_guard = OverwriteGuard()
        self._scene_observers = ObserverGroup()
        self._volume_observers = ObserverGroup()
        for event, callback in (
            (scene.StartCloseEvent, lambda: self.select_volume(None)),
            (scene.EndImportEvent, lambda: case_serialization.migrate_stored_cases(scene)),
            (scene.NodeRemovedEvent, lambda: self._schedule_callback(self._handle_node_changes)),
            (scene.NodeAddedEvent, lambda: self._schedule_callback(self._handle_node_changes)),
            (scene.EndImportEvent, lambda: self._schedule_callback(self._attach_case)),
        ):
            self._scene_observers.add_observer(scene, event, callback)

    @property
    def last_known_case(self) -> Case | None:
        """The volume's case, even if its nodes were deleted, since it still identifies the scan and its reader."""
        return self.case or self._orphaned_case

    def close(self) -> None:
        self.select_volume(None)
        self._scene_observers.remove_observers()
        self._pending_callbacks.clear()

    def select_volume(self, volume: Any) -> None:
        """Store the open case in the scene, then select the node `volume`, or None, and load any case that it has."""
        if volume is self.volume or (volume is not None and self.scene.IsClosing()):
            return
        self.flush_edits()
        self._detach_case()
        self._volume_observers.remove_observers()
        self.volume = volume
        if volume is not None:
            for event in (volume.ImageDataModifiedEvent, volume.TransformModifiedEvent, "ModifiedEvent"):
                self._volume_observers.add_observer(
                    volume, event, lambda: self._schedule_callback(self._on_volume_modified)
                )
        self._attach_case()

    def open_case(self, case: Case, volume: Any = None) -> None:
        """Open `case` on `volume`, by default the selected volume, and replace any case that the volume had."""
        self.flush_edits()
        if volume is not None:
            self.select_volume(volume)
        if self.nodes:
            self.nodes.remove_nodes()
        self._bind_case_node(CaseNodes.add_nodes(self.volume), case)
        self.case_switched.emit()
        self.edits_flushed.emit()
        self.changed.emit()

    def center_views(self) -> None:
        if (nodes := self.nodes) and self.case:
            center_views_on_heart(self.volume, self.case)
            show_case_segments(self.scene, nodes.node)
            self.views_centered.emit()

    def fit_views_to_heart(self) -> None:
        if (case := self.case) and self.is_in_view:
            fit_views_to_grid(self.volume, get_heart_grid(case))

    def set_overlays_visible(self, is_visible: bool) -> None:
        """Show or hide the case's segments according to `is_visible`."""
        if self.nodes and (display := self.nodes.segmentation.GetDisplayNode()):
            display.SetVisibility(is_visible)

    def discard_case(self) -> None:
        volume = self.volume
        nodes = self.nodes
        self.select_volume(None)
        if nodes:
            nodes.remove_nodes()
        remove_node(volume)

    def load_scene_cases(self) -> list[Case]:
        """Return the case of every measured volume in the scene, with the volume's current geometry."""
        self.flush_edits()
        volumes = list(self.scene.GetNodesByClass("vtkMRMLScalarVolumeNode"))
        return [
            case_serialization.load_case(node, volume) for volume in volumes if (node := self._find_case_node(volume))
        ]

    def find_measured_volumes(self) -> list[Any]:
        return [volume for node in find_case_nodes(self.scene) if (volume := node.GetNodeReference("Volume"))]

    def _update_segments(self, case: Case) -> None:
        assert self.nodes is not None
        self.nodes.show_case(case)

    def _save_to_scene(self, case: Case) -> None:
        assert self.nodes is not None
        case_serialization.save_case(self.nodes.node, case)

    def _schedule_callback(self, callback: Callback) -> None:
        self._pending_callbacks.add(callback)
        self._defer(self._process_scene_changes)

    def _process_scene_changes(self) -> None:
        if self.scene.IsClosing():
            self._pending_callbacks.clear()
        for callback in (self._handle_node_changes, self._apply_paint, self._on_volume_modified, self._attach_case):
            if callback in self._pending_callbacks:
                self._pending_callbacks.remove(callback)
                callback()

    def _apply_paint(self) -> None:
        if nodes := self.nodes:
            if self.is_in_view and (delineation := nodes.read_painted_delineation()):
                self.apply_edit(lambda _: delineation)
            else:
                self._warn_paint_ignored()
            assert self.case is not None
            nodes.show_case(self.case, force_rewrite=True)  # This also reverts paint outside the limits.

    def _handle_node_changes(self) -> None:
        nodes = self.nodes
        if self.volume is not None and self.volume.GetScene() is None:
            self.discard_case()
        elif nodes and None in (nodes.segmentation.GetScene(), nodes.node.GetScene()):
            self._orphaned_case = self.case
            self.nodes = None
            self.history = None
            nodes.remove_nodes()
            self._attach_case()
        elif nodes is None and not self.error_message and self.volume in self.find_measured_volumes():
            # The volume was measured from the Python console.
            self._attach_case()
        self._overwrite_guard.protect_segmentation(self.scene, self.nodes.segmentation if self.nodes else None)

    def _on_volume_modified(self) -> None:
        if self.volume is not None and self._get_volume_state() != self._last_volume_state:
            self._detach_case()
            self._attach_case()
        elif self.nodes:
            self.nodes.segmentation.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
            self.changed.emit()

    def _get_volume_state(self) -> tuple[Any, ...]:
        volume = self.volume
        image = self.volume.GetImageData()
        volume.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
        return (
            image and image.GetMTime(),
            convert_matrix_to_array(matrix).tobytes(),
            get_rigid_lps_to_world(volume) is None,
        )

    def _find_case_node(self, volume: Any) -> Any:
        case_nodes = [node for node in find_case_nodes(self.scene) if node.GetNodeReference("Volume") is volume]
        content_hash = (
            compute_content_hash(volume) if case_nodes and get_rigid_lps_to_world(volume) is not None else None
        )
        return next((node for node in case_nodes if node.GetParameter("Voxels") == content_hash), None)

    def _detach_case(self) -> None:
        self._orphaned_case = None
        if (nodes := self.nodes) and (case := self.case):
            self._pending_callbacks.discard(self._apply_paint)
            if case is not self._flushed_case:
                self._save_to_scene(case.complete_measurements())
            nodes.remove_observers()
            self.nodes = None
            self.history = None
            self._overwrite_guard.protect_segmentation(self.scene, None)
            # Hide the segments, which would overlay the next patient.
            if display := nodes.segmentation.GetDisplayNode():
                display.SetVisibility(False)

    def _attach_case(self) -> None:
        if self.nodes:
            return
        self.error_message = ""
        if self.volume is not None:
            self._last_volume_state = self._get_volume_state()
            try:
                if node := self._find_case_node(self.volume):
                    # Read edits that were made while no panel observed the segments, unless the volume has moved
                    # without them.
                    is_aligned = case_serialization.has_unchanged_geometry(node, self.volume)
                    self._bind_case_node(node, case_serialization.load_case(node, self.volume), read_paint=is_aligned)
                elif self.volume in self.find_measured_volumes():
                    self.error_message = "The volume has changed since it was measured. Segment it again."
            except InputError as error:
                self.error_message = str(error)
        self.case_switched.emit()
        self.changed.emit()

    def _bind_case_node(self, node: Any, case: Case, *, read_paint: bool = False) -> None:
        if node.GetNodeReference("Segmentation") is None:
            node.SetNodeReferenceID("Segmentation", add_segmentation(self.volume).GetID())
        nodes = CaseNodes(node, case, lambda: self._schedule_callback(self._apply_paint))
        self.nodes = nodes
        self._flushed_case = case
        self._last_volume_state = self._get_volume_state()
        self._orphaned_case = None
        self.error_message = ""
        nodes.segmentation.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
        delineation = nodes.read_painted_delineation() if read_paint else None
        nodes.segmentation.SetReferenceImageGeometryParameterFromVolumeNode(self.volume)
        case = case.apply_edit(delineation, self.reader).complete_measurements() if delineation else case
        self.history = EditHistory(case)
        nodes.show_case(case, force_rewrite=True)
        self._save_to_scene(case)
        show_case_segments(self.scene, node)
        self._overwrite_guard.protect_segmentation(self.scene, nodes.segmentation)

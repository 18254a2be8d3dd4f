"""An overlay of the denoised image, on which the fat is measured, in the region around the heart."""

from typing import Any

import vtk

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.images.scan import Scan

from ..common.observers import ObserverGroup, remove_node
from ..common.views import DENOISED_SOURCE_ATTRIBUTE
from ..common.volumes import add_volume_node


class DenoisedOverlay:
    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self.node: Any = None
        self._displayed_state: tuple[Any, ...] = ()
        self._observers = ObserverGroup()

    def show_case(self, case: Case, volume: Any) -> None:
        """Show the denoised image of `case` as the opaque foreground of the views whose background is `volume`."""
        box = case.get_display_box()
        if (state := (volume, case.segmenter, case.delineation.denoising, box)) != self._displayed_state:
            self.remove_nodes()
            self._displayed_state = state
            self.node = add_volume_node(
                self._scene, Scan(case.get_denoised_volume(box).crop_to_box(box)), f"{volume.GetName()} denoised"
            )
            self.node.SetAttribute(DENOISED_SOURCE_ATTRIBUTE, volume.GetID())
            self.node.SetHideFromEditors(True)
            for node in (self.node, self.node.GetDisplayNode()):
                node.SetSaveWithScene(False)
            if scan_display := volume.GetDisplayNode():
                self._link_window_level(scan_display, self.node.GetDisplayNode())
                self._link_window_level(self.node.GetDisplayNode(), scan_display)
        self.node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        for composite in self._scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
            if composite.GetBackgroundVolumeID() == volume.GetID():
                composite.SetForegroundVolumeID(self.node.GetID())
                composite.SetForegroundOpacity(1)
            elif composite.GetForegroundVolumeID() == self.node.GetID():
                # Never overlay another patient's volume.
                composite.SetForegroundVolumeID(None)

    def remove_nodes(self) -> None:
        self._observers.remove_observers()
        if self.node is not None:
            for composite in self._scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
                if composite.GetForegroundVolumeID() == self.node.GetID():
                    composite.SetForegroundVolumeID(None)
                    composite.SetForegroundOpacity(0)
            remove_node(self.node)
        self.node = None
        self._displayed_state = ()

    def _link_window_level(self, source_display: Any, target_display: Any) -> None:
        """Copy the window/level of `source_display` to `target_display`, now and on every change."""

        def copy_window_level() -> None:
            with self._observers.suppress_callbacks():
                target_display.SetWindowLevel(source_display.GetWindow(), source_display.GetLevel())

        copy_window_level()
        self._observers.add_observer(source_display, vtk.vtkCommand.ModifiedEvent, copy_window_level)

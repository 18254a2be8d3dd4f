"""A guard that hides a case's overlays while the views show another volume."""

from collections.abc import Callable
from typing import Any

import vtk

from .observers import Callback, ObserverGroup, Signal
from .workspace import Workspace


class ViewGuard:
    """Observes the slice views, because loading a volume or using another module changes them without notice."""

    def __init__(self, workspace: Workspace[Any], defer: Callable[[Callback], object]) -> None:
        self._workspace = workspace
        self._defer = defer
        self.changed = Signal()  # Emitted when the views leave or return to the workspace's volume.
        self._is_in_view = True
        self._view_observers = ObserverGroup()
        self._scene_observers = ObserverGroup()
        self._scene_observers.add_observer(
            workspace.scene, workspace.scene.NodeAddedEvent, lambda: defer(self._observe_views)
        )
        workspace.case_switched.connect(self._on_view_modified)
        self._observe_views()

    def close(self) -> None:
        self._view_observers.remove_observers()
        self._scene_observers.remove_observers()

    def _on_view_modified(self) -> None:
        """Register even a transient change of volume, because the panel may have been updated during it."""
        self._is_in_view = self._is_in_view and self._workspace.is_in_view
        self._defer(self._update_overlay_visibility)

    def _observe_views(self) -> None:
        self._view_observers.remove_observers()
        for composite in self._workspace.scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
            self._view_observers.add_observer(composite, vtk.vtkCommand.ModifiedEvent, self._on_view_modified)
        self._update_overlay_visibility()

    def _update_overlay_visibility(self) -> None:
        is_in_view = self._workspace.is_in_view
        # Repeat while the volume is not displayed, because the views may have changed to a third volume.
        if not is_in_view or not self._is_in_view:
            self._is_in_view = is_in_view
            self._workspace.set_overlays_visible(is_in_view)
            self.changed.emit()

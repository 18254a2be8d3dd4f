"""Interactive placement of points in the slice views: one for the probe, or several for a contour."""

from collections.abc import Callable
from typing import Any

import vtk

from EpicardialFatLib.images.geometry.volume import Array

from .markups import add_curve_node, get_control_points_mm
from .observers import Callback, ObserverGroup, add_helper_node, remove_node
from .workspace import Workspace


class PointPlacement:
    """One placement at a time, using a temporary markups node."""

    def __init__(self, workspace: Workspace[Any], defer: Callable[[Callback], object]) -> None:
        self._workspace = workspace
        self._defer = defer
        self.node: Any = None
        self._observers = ObserverGroup()
        self._on_placed: Callable[[Array], object] = lambda _points_mm: None
        # Points placed on one patient are invalid for the next.
        workspace.case_switched.connect(self.cancel_placement)

    def start_placement(self, on_placed: Callable[[Array], object], *, is_contour: bool) -> None:
        """Enter placement mode for a single point, or for a contour if `is_contour`. A right click ends a contour.

        `on_placed` receives the points in LPS, or an empty array if the reader placed none.
        """
        self.cancel_placement()
        scene = self._workspace.scene
        node = (
            add_curve_node(scene, "Contour")
            if is_contour
            else add_helper_node(scene, "vtkMRMLMarkupsFiducialNode", "Probe")
        )
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        self.node = node
        self._on_placed = on_placed
        selection_node = scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        interaction_node = self._interaction_node
        selection_node.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        selection_node.SetActivePlaceNodeID(node.GetID())
        interaction_node.SetPlaceModePersistence(False)
        interaction_node.SetCurrentInteractionMode(interaction_node.Place)

        def finish_if_mode_changed() -> None:
            if self.node is node and interaction_node.GetCurrentInteractionMode() != interaction_node.Place:
                self.finish_placement()

        self._observers.add_observer(
            interaction_node, vtk.vtkCommand.ModifiedEvent, lambda: self._defer(finish_if_mode_changed)
        )
        self._observers.add_observer(
            interaction_node, interaction_node.InteractionModeChangedEvent, lambda: self._defer(finish_if_mode_changed)
        )

    @property
    def point_count(self) -> int:
        """The number of points placed so far."""
        return 0 if self.node is None else int(self.node.GetNumberOfDefinedControlPoints())

    def remove_last_point(self) -> None:
        self.node.RemoveNthControlPoint(self.point_count - 1)

    def finish_placement(self) -> None:
        """End the placement, and pass the points placed so far to its callback."""
        if self.node is not None:
            points_mm = get_control_points_mm(self.node, self._workspace.volume)[: self.point_count]
            self.cancel_placement()
            self._on_placed(points_mm)

    def cancel_placement(self) -> None:
        if self.node is not None:
            self._observers.remove_observers()
            self._interaction_node.SwitchToViewTransformMode()
            remove_node(self.node)
            self.node = None

    @property
    def _interaction_node(self) -> Any:
        return self._workspace.scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")

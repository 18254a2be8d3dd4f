"""Markups for the atrioventricular and interventricular planes. An estimate enters the case only once confirmed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import vtk

from EpicardialFatLib.cases.segments import LEFT_VENTRICULAR_FAT, VENTRICULAR_FAT
from EpicardialFatLib.fat.regions import CardiacPlanes, estimate_initial_planes, validate_planes
from EpicardialFatLib.images.geometry.volume import Array

from ..common.observers import Callback, ObserverGroup, add_helper_node, remove_node
from ..common.views import get_world_matrix
from ..common.volumes import transform_points
from .workspace import EpicardialWorkspace

PLANE_SIZE_MM = 170


class PlaneTool:
    """Shows and edits the two planes. `defer` schedules the callback after a drag, which may raise `InputError`."""

    def __init__(self, workspace: EpicardialWorkspace, defer: Callable[[Callback], object]) -> None:
        self._workspace = workspace
        self._defer = defer
        self.nodes: list[Any] = []  # The atrioventricular and interventricular planes, while shown.
        # True if the reader has moved the estimate, which leaving the case would discard.
        self.has_unconfirmed_changes = False
        self._displayed_state: tuple[CardiacPlanes | None, bytes] | None = None
        self._intersection_models: list[Any] = []
        self._observers = ObserverGroup()
        workspace.case_switched.connect(self.hide_planes)
        workspace.changed.connect(self._update_from_case)

    @property
    def is_initial_estimate(self) -> bool:
        return bool(self.nodes and self._workspace.case and self._workspace.case.delineation.planes is None)

    def show_planes(self) -> None:
        case = self._workspace.case
        if self.nodes or case is None or not case.segmentation.pericardium:
            return
        for name, segment_type in (
            ("Atrioventricular plane", VENTRICULAR_FAT),
            ("Interventricular plane", LEFT_VENTRICULAR_FAT),
        ):
            node = _add_plane_node(self._workspace.scene, name, segment_type.color)
            self._observers.add_observer(node, node.PointEndInteractionEvent, lambda: self._defer(self._on_drag_ended))
            self.nodes.append(node)
            self._intersection_models.append(_add_intersection_model(node))
        self._update_from_case()
        for node in self.nodes:
            for event in (node.PointModifiedEvent, vtk.vtkCommand.ModifiedEvent):
                self._observers.add_observer(node, event, self._update_intersection_models)

    def hide_planes(self) -> None:
        self._observers.remove_observers()
        for node in self.nodes + self._intersection_models:
            remove_node(node)
        self.nodes = []
        self._intersection_models = []
        self.has_unconfirmed_changes = False
        self._displayed_state = None

    def get_planes(self) -> CardiacPlanes:
        """Return the planes as displayed. Raise `InputError` if their orientations are implausible."""
        world_to_lps = np.linalg.inv(get_world_matrix(self._workspace.volume))
        return CardiacPlanes.from_points_and_normals(
            *(
                (
                    transform_points(world_to_lps, np.array(node.GetCenterWorld())),
                    world_to_lps[:3, :3] @ node.GetNormalWorld(),
                )
                for node in self.nodes
            )
        )

    def confirm_planes(self) -> None:
        """Validate the displayed planes, and apply them to the case."""
        if self.nodes and (case := self._workspace.case):
            validate_planes(planes := self.get_planes(), case.segmentation.pericardium, case.scan.ct.grid)
            self._displayed_state = planes, get_world_matrix(self._workspace.volume).tobytes()
            self.has_unconfirmed_changes = False
            self._workspace.apply_edit(lambda case: replace(case.delineation, planes=planes))

    def remove_planes(self) -> None:
        self.hide_planes()
        self._workspace.apply_edit(lambda case: replace(case.delineation, planes=None))

    def _on_drag_ended(self) -> None:
        if self.is_initial_estimate:
            self.has_unconfirmed_changes = True
            return
        try:
            self._displayed_state = None
            self.confirm_planes()
        finally:
            # Return a rejected plane to the position that the measurements use.
            self._update_from_case()

    def _update_from_case(self) -> None:
        if not self.nodes or (case := self._workspace.case) is None:
            return
        if not case.segmentation.pericardium or any(node.GetScene() is None for node in self.nodes):
            self.hide_planes()
            return
        matrix = get_world_matrix(self._workspace.volume)
        planes = case.delineation.planes
        if self._displayed_state != (planes, matrix.tobytes()):
            self._displayed_state = planes, matrix.tobytes()
            planes = planes or estimate_initial_planes(case.segmentation.pericardium, case.scan.ct.grid)
            poses = (
                (planes.sulcus_mm, planes.to_apex, planes.to_left),
                (planes.septum_mm, planes.to_left, planes.to_apex),
            )
            for node, (point_mm, *directions) in zip(self.nodes, poses, strict=True):
                with self._observers.suppress_callbacks():
                    _set_plane_pose(
                        node, transform_points(matrix, np.array(point_mm)), *(directions @ matrix[:3, :3].T)
                    )
            self._update_intersection_models()

    def _update_intersection_models(self) -> None:
        for model, node in zip(self._intersection_models, self.nodes, strict=True):
            _update_intersection_model(model, node)


def _add_plane_node(scene: Any, name: str, color: tuple[int, int, int]) -> Any:
    node = add_helper_node(scene, "vtkMRMLMarkupsPlaneNode", name)
    node.SetSizeMode(node.SizeModeAbsolute)
    node.SetSize(PLANE_SIZE_MM, PLANE_SIZE_MM)
    display = node.GetDisplayNode()
    display.SetSelectedColor([channel / 255 for channel in color])
    display.SetPropertiesLabelVisibility(False)
    # A fill would tint the whole slice, so a model draws the intersection instead.
    display.SetFillVisibility(False)
    display.SetOutlineVisibility(False)
    display.SetVisibility3D(False)
    display.SetInteractionHandleScale(1.6)
    display.SetHandlesInteractive(True)
    display.SetScaleHandleVisibility(False)
    display.SetRotationHandleVisibility(True)
    display.SetTranslationHandleVisibility(True)
    # Show only the in-plane translation and rotation handles, because the full set would hide the heart.
    display.SetTranslationHandleComponentVisibility(False, False, False, True)
    display.SetRotationHandleComponentVisibility(False, False, False, True)
    return node


def _set_plane_pose(node: Any, center_mm: Array, normal: Array, x_direction: Array) -> None:
    y_axis = np.cross(normal, x_direction) / np.linalg.norm(np.cross(normal, x_direction))
    node.SetCenterWorld(center_mm.tolist())
    node.SetAxesWorld(np.cross(y_axis, normal).tolist(), y_axis.tolist(), normal.tolist())
    node.SetFixedNumberOfControlPoints(True)  # The Delete key must not remove the plane.


def _add_intersection_model(node: Any) -> Any:
    model = add_helper_node(node.GetScene(), "vtkMRMLModelNode", f"{node.GetName()} cut")
    display = model.GetDisplayNode()
    display.SetColor(node.GetDisplayNode().GetSelectedColor())
    display.SetVisibility2D(True)
    display.SetSliceIntersectionThickness(2)
    display.SetOpacity(0.4)
    return model


def _update_intersection_model(model: Any, node: Any) -> None:
    node.GetPlaneCornerPointsWorld(corners := vtk.vtkPoints())
    plane_source = vtk.vtkPlaneSource()
    plane_source.SetOrigin(corners.GetPoint(0))
    plane_source.SetPoint1(corners.GetPoint(1))
    plane_source.SetPoint2(corners.GetPoint(3))
    plane_source.Update()
    model.SetAndObservePolyData(plane_source.GetOutput())

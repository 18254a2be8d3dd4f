"""The marker of the area slice, on which cross-sectional areas are measured."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import vtk

from EpicardialFatLib.body_fat.abdomen.case import AbdomenCase

from ..common.observers import Callback, ObserverGroup, add_helper_node, remove_node
from ..common.views import get_slice_nodes, get_view_plane, get_world_matrix, jump_to_slice
from ..common.volumes import transform_points
from .workspace import BodyWorkspace

LINE_COLOR = (0.25, 0.9, 1.0)


class AreaSliceMarker:
    """A line in the sagittal and coronal views, with a handle that moves it.

    `defer` schedules the callback that follows a drag, which may raise `InputError`.
    """

    def __init__(self, workspace: BodyWorkspace, defer: Callable[[Callback], object]) -> None:
        self._workspace = workspace
        self._defer = defer
        self.handle_node: Any = None
        self._plane_model: Any = None  # Each slice view draws its intersection with this plane.
        self._is_dragging = False
        self._observers = ObserverGroup()
        workspace.case_switched.connect(self._remove_nodes)

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide the marker according to `is_visible`. Only a multi-slice abdominal case has one."""
        case = self._workspace.case
        if not (is_visible and isinstance(case, AbdomenCase)) or case.scan.is_single_slice:
            self._remove_nodes()
            return
        if self.handle_node is None:
            self._add_nodes()
        self._update_from_case()

    def _add_nodes(self) -> None:
        scene = self._workspace.scene
        self._plane_model = add_helper_node(scene, "vtkMRMLModelNode", "Level of the areas")
        display = self._plane_model.GetDisplayNode()
        display.SetColor(LINE_COLOR)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(2)
        self.handle_node = add_helper_node(scene, "vtkMRMLMarkupsFiducialNode", "Level of the areas")
        self.handle_node.AddControlPoint([0, 0, 0])
        self.handle_node.SetFixedNumberOfControlPoints(True)
        display = self.handle_node.GetDisplayNode()
        display.SetSelectedColor(LINE_COLOR)
        display.SetGlyphScale(5)
        display.SetTextScale(4)
        self._observers.add_observer(
            self.handle_node, self.handle_node.PointStartInteractionEvent, self._on_drag_started
        )
        self._observers.add_observer(
            self.handle_node,
            self.handle_node.PointModifiedEvent,
            lambda: self._update_plane_model(self._get_handle_slice_index()),
        )
        self._observers.add_observer(
            self.handle_node, self.handle_node.PointEndInteractionEvent, lambda: self._defer(self._on_drag_ended)
        )
        for view in get_slice_nodes(scene):
            self._observers.add_observer(view, "ModifiedEvent", self._update_from_case)

    def _remove_nodes(self) -> None:
        self._observers.remove_observers()
        remove_node(self.handle_node)
        remove_node(self._plane_model)
        self.handle_node = None
        self._plane_model = None
        self._is_dragging = False

    def _update_from_case(self) -> None:
        """Move the marker to the case's area slice, or to the inferior limit if it has none.

        The handle stays in the slice of the sagittal view, posterior to the spine.
        """
        case = self._workspace.case
        volume = self._workspace.volume
        if self._is_dragging or self.handle_node is None or not isinstance(case, AbdomenCase):
            return
        grid = case.scan.ct.grid
        area_slice_index = case.get_area_slice()
        slice_by_view_id = {
            view.GetID(): get_view_plane(view, volume).find_slice(grid)
            for view in get_slice_nodes(self._workspace.scene)
        }
        sagittal_index_by_view_id = {
            view_id: view_slice[1]
            for view_id, view_slice in slice_by_view_id.items()
            if view_slice and view_slice[0] == 2
        }
        non_axial_view_ids = [
            view_id for view_id, view_slice in slice_by_view_id.items() if view_slice and view_slice[0]
        ]
        slice_index = case.delineation.lower_slice if area_slice_index is None else area_slice_index
        row_range = (case.delineation.subcutaneous or case.delineation.visceral).box[1]
        handle_index = [
            slice_index,
            row_range.stop - 0.08 * (row_range.stop - row_range.start),
            next(iter(sagittal_index_by_view_id.values()), 0),
        ]
        label = "Areas" if case.delineation.area_slice is not None else "L3" if area_slice_index is not None else "L3?"
        with self._observers.suppress_callbacks():
            self.handle_node.SetNthControlPointPositionWorld(
                0, *transform_points(get_world_matrix(volume), grid.to_lps(handle_index))
            )
            self.handle_node.SetNthControlPointLabel(0, label)
            for node, view_ids in (
                (self.handle_node, list(sagittal_index_by_view_id)),
                (self._plane_model, non_axial_view_ids),
            ):
                node.GetDisplayNode().SetViewNodeIDs(view_ids)
                node.GetDisplayNode().SetVisibility(bool(view_ids))
        self._update_plane_model(slice_index)

    def _update_plane_model(self, slice_index: int) -> None:
        assert self._workspace.case is not None
        grid = self._workspace.case.scan.ct.grid
        plane_source = vtk.vtkPlaneSource()
        corners = grid.to_lps(
            [[slice_index, -1, -1], [slice_index, grid.shape[1], -1], [slice_index, -1, grid.shape[2]]]
        )
        corners = transform_points(get_world_matrix(self._workspace.volume), corners)
        if (current_mesh := self._plane_model.GetPolyData()) and np.allclose(
            current_mesh.GetPoint(0), corners[0], atol=0.01
        ):
            return
        for set_corner, corner in zip(
            (plane_source.SetOrigin, plane_source.SetPoint1, plane_source.SetPoint2), corners, strict=True
        ):
            set_corner(*corner)
        plane_source.Update()
        self._plane_model.SetAndObservePolyData(plane_source.GetOutput())

    def _get_handle_slice_index(self) -> int:
        """Return the index of the axial slice at the handle, clamped to the segmented range."""
        case = self._workspace.case
        world_mm = np.array(self.handle_node.GetNthControlPointPositionWorld(0))
        assert case is not None
        grid = case.scan.ct.grid
        index = grid.to_index(transform_points(np.linalg.inv(get_world_matrix(self._workspace.volume)), world_mm))[0]
        first_index, last_index = map(grid.get_slice_index, case.record.outlined_mm)
        return min(max(round(float(index)), first_index), last_index)

    def _on_drag_started(self) -> None:
        self._is_dragging = True

    def _on_drag_ended(self) -> None:
        case = self._workspace.case
        if self.handle_node is None or not isinstance(case, AbdomenCase):
            return
        slice_index = self._get_handle_slice_index()
        self._is_dragging = False
        try:
            if slice_index != case.get_area_slice():
                self._workspace.apply_edit(
                    lambda current_case: replace(current_case.delineation, area_slice=slice_index)
                )
            jump_to_slice(self._workspace.volume, case, slice_index)
        finally:
            self._update_from_case()

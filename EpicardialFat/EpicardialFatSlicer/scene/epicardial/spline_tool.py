"""The contour editor: the pericardium as a closed spline in every slice view, edited by pulls and strokes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import vtk
from vtk.util import numpy_support

from EpicardialFatLib.cases.edits import apply_drag, apply_stroke
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Array
from EpicardialFatLib.pericardium.editing.drag import DEFAULT_EDIT_RADIUS_MM
from EpicardialFatLib.pericardium.editing.spline import evaluate_spline, fit_spline, refit_spline
from EpicardialFatLib.pericardium.editing.view_plane import ViewPlane, trace_outline

from ..common.markups import CURVE_LINE_THICKNESS, add_curve_node, get_control_points_mm
from ..common.observers import Callback, ObserverGroup, Signal, batch_modifications, remove_node
from ..common.views import get_slice_nodes, get_view_plane, get_world_matrix
from ..common.volumes import transform_points
from .gesture import MAX_START_DISTANCE_MM, Gesture, find_nearest_point
from .workspace import EpicardialWorkspace

MIN_CONTROL_POINT_COUNT = 5


class SplineTool:
    """Maintains one `ViewCurve` for each slice view while the tool is active."""

    def __init__(self, workspace: EpicardialWorkspace, defer: Callable[[Callback], object]) -> None:
        self.workspace = workspace
        self.defer = defer
        self.radius_mm = DEFAULT_EDIT_RADIUS_MM
        self.curves: dict[str, ViewCurve] = {}  # Keyed by the view's layout name.
        self.gesture_changed = Signal()  # Emitted when a gesture begins or ends.
        self._is_active = False
        workspace.case_switched.connect(self._remove_curves)
        workspace.changed.connect(lambda: defer(self.update_curves))

    @property
    def has_active_gesture(self) -> bool:
        return any(curve.gesture and len(curve.gesture.path) > 1 for curve in self.curves.values())

    def set_line_visible(self, is_visible: bool) -> None:
        """Show or hide the curves' lines according to `is_visible`.

        The control points alone do not obscure the image.
        """
        for curve in self.curves.values():
            curve.node.GetDisplayNode().SetLineThickness(CURVE_LINE_THICKNESS if is_visible else 0)

    def set_active(self, is_active: bool) -> None:
        """Add the curves if `is_active`, and remove them otherwise."""
        self._is_active = is_active
        self.update_curves()

    def update_curves(self) -> None:
        views = (
            get_slice_nodes(self.workspace.scene)
            if self._is_active and self.workspace.case and self.workspace.is_in_view
            else []
        )
        for name, curve in list(self.curves.items()):
            if curve.view not in views or curve.node.GetScene() is None:
                self.curves.pop(name).remove_nodes()
        for view in views:
            if view.GetLayoutName() not in self.curves:
                self.curves[view.GetLayoutName()] = ViewCurve(self, view)
            self.curves[view.GetLayoutName()].update_curve()

    def _remove_curves(self) -> None:
        while self.curves:
            self.curves.popitem()[1].remove_nodes()


class ViewCurve:
    """The spline in one slice view. Its points are in the 2D coordinates (mm) of the view's plane."""

    def __init__(self, tool: SplineTool, view: Any) -> None:
        self._tool = tool
        self._workspace = tool.workspace
        self.view = view
        self.node = add_curve_node(self._workspace.scene, f"Pericardium ({view.GetLayoutName()})")
        self.node.GetDisplayNode().AddViewNodeID(view.GetID())
        self.gesture: Gesture | None = None
        self._picked_point_index: int | None = None  # The control point at which the gesture began.
        # The control points that the reader added or moved. They are kept until the slice changes.
        self._user_points = np.zeros((0, 2))
        self._pericardium_mask: CroppedMask | None = None
        self._plane_key = b""
        self._plane = ViewPlane(np.zeros(3), np.eye(3)[:2])
        self._control_points = np.zeros((0, 2))
        self._contour = np.zeros((0, 2))
        self._observers = ObserverGroup()
        self._observers.add_observer(view, vtk.vtkCommand.ModifiedEvent, lambda: tool.defer(self.update_curve))
        for event in (self.node.PointEndInteractionEvent, self.node.PointAddedEvent, self.node.PointRemovedEvent):
            self._observers.add_observer(self.node, event, lambda: tool.defer(self.apply_control_point_edit))

    def remove_nodes(self) -> None:
        self._observers.remove_observers()
        self.gesture = None
        remove_node(self.node)

    def begin_gesture(self, world_mm: Array, pick_tolerance_mm: float) -> bool:
        """Begin a gesture at `world_mm`, and return True, if that is within `MAX_START_DISTANCE_MM` of the contour.

        The contour or a control point is picked if it is within `pick_tolerance_mm`.
        """
        self.update_curve()
        point = self._project_to_plane(world_mm)
        if (
            not len(self._control_points)
            or np.linalg.norm(find_nearest_point(self._contour, point) - point) > MAX_START_DISTANCE_MM
        ):
            return False
        distances_mm = np.linalg.norm(self._control_points - point, axis=1)
        self._picked_point_index = int(distances_mm.argmin()) if distances_mm.min() <= pick_tolerance_mm else None
        self.gesture = Gesture(self._contour, point, pick_tolerance_mm)
        return True

    def extend_gesture(self, world_mm: Array) -> Array:
        """Add `world_mm` to the gesture, and return the preview polyline in world coordinates."""
        if self.gesture is None:
            return world_mm[None]
        self.gesture.append_point(self._project_to_plane(world_mm))
        if len(self.gesture.path) == 2:
            self._tool.gesture_changed.emit()
        preview_mm = self._plane.to_lps(self.gesture.compute_preview(self._tool.radius_mm))
        return transform_points(get_world_matrix(self._workspace.volume), preview_mm)

    def end_gesture(self) -> None:
        """Apply the gesture to the pericardium as a stroke or a pull."""
        gesture = self.gesture
        self.gesture = None
        self._tool.gesture_changed.emit()
        if gesture is None or (case := self._workspace.case) is None:
            return
        if gesture.gesture_type == "stroke":
            plane = self._plane.snap_to_slice(case.scan.ct.grid)
            self._workspace.apply_edit(
                lambda case: apply_stroke(case, plane.to_lps(gesture.interpolate_stroke()), plane.normal)
            )
        elif gesture.gesture_type == "pull":
            self._apply_drag(gesture.anchor_point, gesture.path[-1])
            if self._picked_point_index is not None:
                points = self._control_points.copy()
                points[self._picked_point_index] = gesture.path[-1]
                self._refit_curve(points, self._picked_point_index)

    def update_curve(self) -> None:
        """Refit the curve if the view's slice or the pericardium has changed."""
        case = self._workspace.case
        volume = self._workspace.volume
        if case is None or self.node.GetScene() is None:
            return
        plane = get_view_plane(self.view, volume)
        plane_key = (
            np.r_[plane.normal, plane.normal @ plane.origin_mm, get_world_matrix(volume).ravel()].round(3).tobytes()
        )
        has_plane_changed = plane_key != self._plane_key
        if (
            has_plane_changed
            or self._pericardium_mask is None
            or not case.segmentation.pericardium.is_equal_to(self._pericardium_mask)
        ):
            old_contour = self._contour
            self._plane = plane if has_plane_changed else self._plane
            self._plane_key = plane_key
            self.gesture = None  # The gesture began on another slice or contour.
            if not self._trace_contour():
                self._set_control_points(np.zeros((0, 2)))
            elif has_plane_changed or not np.array_equal(old_contour, self._contour):
                if has_plane_changed:
                    self._user_points = np.zeros((0, 2))
                if len(self._user_points) and len(self._control_points):
                    self._refit_curve(self._control_points.copy(), None)
                else:
                    self._set_control_points(fit_spline(self._contour, self._tolerance_mm))

    def apply_control_point_edit(self) -> None:
        """Update the pericardium after the reader has moved, added or deleted one control point."""
        if self._workspace.case is None or self.node.GetScene() is None or not len(old_points := self._control_points):
            return
        new_points = self._plane.from_lps(get_control_points_mm(self.node, self._workspace.volume))
        common_count = min(len(old_points), len(new_points))
        changed_indices = np.flatnonzero(
            np.linalg.norm(old_points[:common_count] - new_points[:common_count], axis=1) > 0.05
        )
        index = int(changed_indices[0]) if changed_indices.size else common_count
        if len(new_points) == len(old_points) and changed_indices.size == 1:
            self._apply_drag(old_points[index], new_points[index])
            self._refit_curve(new_points, index)
        elif len(new_points) == len(old_points) + 1:
            new_points[index] = find_nearest_point(self._contour, new_points[index])
            self._refit_curve(new_points, index)
        elif len(new_points) == len(old_points) - 1 >= MIN_CONTROL_POINT_COUNT:
            # Pull the contour onto the spline through the remaining points.
            self._apply_drag(old_points[index], find_nearest_point(evaluate_spline(new_points), old_points[index]))
            self._refit_curve(new_points, None)
        else:
            # Translating or clearing the whole curve is not a correction, so revert it.
            self._set_control_points(old_points)

    @property
    def _tolerance_mm(self) -> float:
        """The spline's fitting tolerance, which is limited by the in-plane voxel size."""
        assert self._workspace.case is not None
        return max(0.7, 0.6 * float(np.abs(self._plane.axes @ self._workspace.case.scan.ct.grid.steps_mm).max()))

    def _apply_drag(self, source_point: Array, target_point: Array) -> None:
        # Start at the contour point nearest the target, so that sliding along the contour causes no displacement.
        distances_mm = np.linalg.norm(self._contour - source_point, axis=1)
        start_point = find_nearest_point(
            self._contour[distances_mm <= distances_mm.min() + np.linalg.norm(target_point - source_point)],
            target_point,
        )
        if np.linalg.norm(target_point - start_point) > 0.3:
            assert self._workspace.case is not None
            plane = self._plane.snap_to_slice(self._workspace.case.scan.ct.grid)
            end_points_mm = plane.to_lps(start_point), plane.to_lps(target_point)
            self._workspace.apply_edit(
                lambda case: apply_drag(case, *end_points_mm, plane.normal, self._tool.radius_mm)
            )

    def _refit_curve(self, points: Array, edited_index: int | None) -> None:
        """Refit the spline from `points`, keeping the reader's own points and the one at `edited_index`."""
        if not self._trace_contour():
            self._set_control_points(points[:0])
            return
        is_user_point = (np.linalg.norm(points[:, None] - self._user_points, axis=-1) < 0.05).any(axis=1)
        fixed_indices = [index for index in range(len(points)) if is_user_point[index] or index == edited_index]
        # Snap a fixed point to the contour if the contour has moved, or the point was dropped beyond a limit.
        for index in fixed_indices:
            contour_point = find_nearest_point(self._contour, points[index])
            if np.linalg.norm(contour_point - points[index]) > (2 if index == edited_index else self._tolerance_mm):
                points[index] = contour_point
        self._user_points = points[fixed_indices]
        self._set_control_points(refit_spline(points, self._contour, self._tolerance_mm, fixed_indices=fixed_indices))

    def _project_to_plane(self, world_mm: Array) -> Array:
        return self._plane.from_lps(transform_points(np.linalg.inv(get_world_matrix(self._workspace.volume)), world_mm))

    def _trace_contour(self) -> bool:
        case = self._workspace.case
        assert case is not None
        self._pericardium_mask = case.segmentation.pericardium
        grid = case.scan.ct.grid
        contour = trace_outline(self._pericardium_mask, grid, self._plane.snap_to_slice(grid))
        self._contour = np.zeros((0, 2)) if contour is None else contour
        return contour is not None

    def _set_control_points(self, points: Array) -> None:
        self._control_points = points
        world_points = vtk.vtkPoints()
        world_mm = transform_points(get_world_matrix(self._workspace.volume), self._plane.to_lps(points))
        world_points.SetData(numpy_support.numpy_to_vtk(world_mm, deep=True))
        with self._observers.suppress_callbacks(), batch_modifications(self.node):
            self.node.SetControlPointPositionsWorld(world_points)

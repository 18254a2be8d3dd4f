"""Mouse handling in a slice view: contour gestures with a preview line, and scrolling by slab."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from vtk.util import numpy_support

from EpicardialFatLib.images.geometry.volume import Array

from ...scene.common.volumes import convert_matrix_to_array, transform_points
from ...scene.epicardial.spline_tool import SplineTool, ViewCurve
from .context import EpicardialContext

PICK_TOLERANCE_PX = 9
_OBSERVER_PRIORITY = 1.0
_COMPRESS_EVENTS_ATTRIBUTE = qt.Qt.AA_CompressHighFrequencyEvents


class SliceViewMouseHandler:
    """Handles the view `view_name`. `step_view(slice_node, direction)` returns True if it has scrolled the view."""

    def __init__(
        self, context: EpicardialContext, view_name: str, spline_tool: SplineTool, step_view: Callable[[Any, int], bool]
    ) -> None:
        self._context = context
        self._view_name = view_name
        self._spline_tool = spline_tool
        self._view = slicer.app.layoutManager().sliceWidget(view_name).sliceView()
        self._slice_node = self._view.mrmlSliceNode()
        self._interactor = self._view.interactor()
        self._active_curve: ViewCurve | None = None  # Set while the button is pressed.
        self._was_compressing = True
        mapper = vtk.vtkPolyDataMapper2D()
        self._preview_actor = vtk.vtkActor2D(mapper=mapper)
        self._preview_actor.GetProperty().SetColor(0.4, 1, 0.4)
        self._renderer = self._view.renderWindow().GetRenderers().GetFirstRenderer()
        self._observer_tags: list[int] = []
        for event, handler in (
            ("LeftButtonPressEvent", self._on_mouse_press),
            ("MouseMoveEvent", self._on_mouse_move),
            ("LeftButtonReleaseEvent", self._on_mouse_release),
            ("MouseWheelForwardEvent", lambda: self._has_no_modifier_keys() and step_view(self._slice_node, 1)),
            ("MouseWheelBackwardEvent", lambda: self._has_no_modifier_keys() and step_view(self._slice_node, -1)),
        ):
            self._add_observer(event, handler)

    def close(self) -> None:
        if self._active_curve is not None:
            qt.QCoreApplication.setAttribute(_COMPRESS_EVENTS_ATTRIBUTE, self._was_compressing)
        self._renderer.RemoveViewProp(self._preview_actor)
        for tag in self._observer_tags:
            self._interactor.RemoveObserver(tag)

    def _add_observer(self, event: str, handler: Callable[[], bool]) -> None:
        def on_event(*_arguments: object) -> None:
            if handler():
                self._interactor.GetCommand(tag).AbortFlagOn()

        self._observer_tags.append(tag := self._interactor.AddObserver(event, on_event, _OBSERVER_PRIORITY))

    def _has_no_modifier_keys(self) -> bool:
        return not (self._interactor.GetControlKey() or self._interactor.GetShiftKey() or self._interactor.GetAltKey())

    def _get_cursor_world_position(self) -> Array:
        return transform_points(
            convert_matrix_to_array(self._slice_node.GetXYToRAS()),
            np.array([*self._interactor.GetEventPosition(), 0.0]),
        )

    def _on_mouse_press(self) -> bool:
        curve = self._spline_tool.curves.get(self._view_name)
        interaction_node = slicer.app.applicationLogic().GetInteractionNode()
        if (
            curve is None
            or not self._has_no_modifier_keys()
            or interaction_node.GetCurrentInteractionMode() != interaction_node.ViewTransform
        ):
            return False
        curve_displays = [view_curve.node.GetDisplayNode() for view_curve in self._spline_tool.curves.values()]
        markup_displays = slicer.mrmlScene.GetNodesByClass("vtkMRMLMarkupsDisplayNode")
        # The cursor is over another markup, such as a plane's handle.
        if any(display.HasActiveComponent() for display in markup_displays if display not in curve_displays):
            return False
        pixel_mm = self._slice_node.GetFieldOfView()[0] / self._slice_node.GetDimensions()[0]
        self._active_curve = (
            curve if curve.begin_gesture(self._get_cursor_world_position(), PICK_TOLERANCE_PX * pixel_mm) else None
        )
        # Disable event compression, which drops mouse moves while a view renders.
        if self._active_curve is not None:
            self._was_compressing = qt.QCoreApplication.testAttribute(_COMPRESS_EVENTS_ATTRIBUTE)
            qt.QCoreApplication.setAttribute(_COMPRESS_EVENTS_ATTRIBUTE, False)
        return self._active_curve is not None

    def _on_mouse_move(self) -> bool:
        if self._active_curve is None:
            return False
        points_px = transform_points(
            np.linalg.inv(convert_matrix_to_array(self._slice_node.GetXYToRAS())),
            self._active_curve.extend_gesture(self._get_cursor_world_position()),
        )
        points = vtk.vtkPoints()
        points.SetData(numpy_support.numpy_to_vtk(points_px * (1, 1, 0), deep=True))
        line = vtk.vtkPolyData(points=points, lines=vtk.vtkCellArray())
        line.GetLines().InsertNextCell(len(points_px), range(len(points_px)))
        self._preview_actor.GetMapper().SetInputData(line)
        self._renderer.AddViewProp(self._preview_actor)
        self._view.scheduleRender()
        return True

    def _on_mouse_release(self) -> bool:
        curve = self._active_curve
        self._active_curve = None
        if curve is None:
            return False
        qt.QCoreApplication.setAttribute(_COMPRESS_EVENTS_ATTRIBUTE, self._was_compressing)
        self._context.defer_call(self._context.wrap_action(curve.end_gesture))
        # Remove the preview only after the edit, or the old contour could flicker.
        self._context.defer_call(self._remove_preview)
        return True

    def _remove_preview(self) -> None:
        self._renderer.RemoveViewProp(self._preview_actor)
        self._view.scheduleRender()

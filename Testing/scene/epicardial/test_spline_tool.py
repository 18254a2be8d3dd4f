"""Tests of contour editing with the spline tool, on real markups curves."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from EpicardialFatSlicer.scene.common.views import get_view_plane
from EpicardialFatSlicer.scene.epicardial.spline_tool import SplineTool
from scipy.spatial import KDTree

from EpicardialFatLib.pericardium.editing.spline import evaluate_spline
from EpicardialFatLib.pericardium.editing.view_plane import trace_outline

VIEW_NAMES = ["Red", "Green", "Yellow"]


@pytest.fixture
def spline_tool(measured_app):
    tool = SplineTool(measured_app.workspace, measured_app.defer)
    tool.set_active(True)
    measured_app.process_events()
    return tool


def get_control_points(tool, view_name="Red"):
    return slicer.util.arrayFromMarkupsControlPoints(tool.curves[view_name].node, world=True)


def get_curve_points(tool, view_name):
    return slicer.util.arrayFromMarkupsCurvePoints(tool.curves[view_name].node, world=True)


def compute_contour_distance_mm(app, tool, view_name):
    """Return the largest distance from the curve of `tool` in `view_name` to the outline of the measured mask."""
    case = app.workspace.case
    plane = get_view_plane(app.slice_nodes[view_name], app.volume_node).snap_to_slice(case.scan.ct.grid)
    outline = trace_outline(case.delineation.pericardium_mask, case.scan.ct.grid, plane)
    dense_outline = np.linspace(outline, np.roll(outline, 1, axis=0), 8).reshape(-1, 2)
    return KDTree(dense_outline).query(plane.from_lps(get_curve_points(tool, view_name) * (-1, -1, 1)))[0].max()


def drag_control_point(app, tool, view_name, index, radial_offset_mm):
    """Move control point `index` outward by `radial_offset_mm`, release it, and return its RAS position."""
    node = tool.curves[view_name].node
    control_points = get_control_points(tool, view_name)
    direction = control_points[index] - control_points.mean(axis=0)
    drop_position = control_points[index] + radial_offset_mm * direction / np.linalg.norm(direction)
    node.SetNthControlPointPositionWorld(index, *drop_position)
    node.InvokeEvent(node.PointEndInteractionEvent)
    app.process_events()
    return drop_position


@pytest.mark.parametrize("view_name", VIEW_NAMES)
def test_activation_displays_the_contour_without_changing_it(measured_app, spline_tool, phantom_case, view_name):
    assert measured_app.workspace.case.delineation is phantom_case.delineation
    assert 8 <= len(get_control_points(spline_tool, view_name)) <= 16
    assert compute_contour_distance_mm(measured_app, spline_tool, view_name) < (0.8 if view_name == "Red" else 1.5)
    spline_points = evaluate_spline(get_control_points(spline_tool, view_name))
    assert np.abs(spline_points[::3] - get_curve_points(spline_tool, view_name)[:-1:2]).max() < 0.02


def test_the_curve_follows_scrolling_and_is_empty_beyond_the_pericardium(measured_app, spline_tool):
    slice_node = measured_app.slice_nodes["Red"]
    initial_width_mm = np.ptp(get_control_points(spline_tool)[:, 0])
    slice_node.SetSliceOffset(slice_node.GetSliceOffset() + 40)
    measured_app.process_events()
    assert np.allclose(get_control_points(spline_tool)[:, 2], slice_node.GetSliceOffset())
    assert np.ptp(get_control_points(spline_tool)[:, 0]) < 0.75 * initial_width_mm
    slice_node.SetSliceOffset(slice_node.GetSliceOffset() + 40)
    measured_app.process_events()
    assert len(get_control_points(spline_tool)) == 0


@pytest.mark.parametrize("view_name", VIEW_NAMES)
@pytest.mark.parametrize("radial_offset_mm", [6, -9])
def test_the_curve_matches_the_measured_contour_after_a_drag(measured_app, spline_tool, view_name, radial_offset_mm):
    before_ml = measured_app.workspace.case.record.measurements.pericardium_volume_ml
    drop_position = drag_control_point(measured_app, spline_tool, view_name, 2, radial_offset_mm)
    change_ml = measured_app.workspace.case.record.measurements.pericardium_volume_ml - before_ml
    assert 2 < change_ml * np.sign(radial_offset_mm) < 10
    assert np.linalg.norm(get_control_points(spline_tool, view_name) - drop_position, axis=1).min() < 0.05
    for checked_view_name in VIEW_NAMES:
        tolerance_mm = 1 if checked_view_name == "Red" else 1.7
        assert compute_contour_distance_mm(measured_app, spline_tool, checked_view_name) < tolerance_mm


def test_adding_a_control_point_changes_no_voxel_and_deleting_one_relaxes_the_contour(
    measured_app, spline_tool, phantom_case
):
    node = spline_tool.curves["Red"].node
    point_count = len(get_control_points(spline_tool))
    node.InsertControlPointWorld(1, vtk.vtkVector3d(get_curve_points(spline_tool, "Red")[8]))
    measured_app.process_events()
    assert len(get_control_points(spline_tool)) == point_count + 1
    assert measured_app.workspace.case.delineation is phantom_case.delineation
    drop_position = drag_control_point(measured_app, spline_tool, "Red", index=5, radial_offset_mm=8)
    enlarged_voxel_count = measured_app.workspace.case.delineation.pericardium_mask.count_voxels()
    node.RemoveNthControlPoint(int(np.linalg.norm(get_control_points(spline_tool) - drop_position, axis=1).argmin()))
    measured_app.process_events()
    assert measured_app.workspace.case.delineation.pericardium_mask.count_voxels() < enlarged_voxel_count - 400


def test_dragging_works_under_a_transform(measured_app, spline_tool):
    transform = vtk.vtkTransform()
    transform.RotateZ(10)
    transform.Translate(5, -8, 0)
    transform_node = measured_app.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform_node.SetMatrixTransformToParent(transform.GetMatrix())
    initial_points = get_control_points(spline_tool)
    measured_app.volume_node.SetAndObserveTransformNodeID(transform_node.GetID())
    measured_app.process_events()
    assert np.allclose(
        get_control_points(spline_tool).mean(axis=0), transform.TransformPoint(initial_points.mean(axis=0)), atol=2
    )
    drop_position = drag_control_point(measured_app, spline_tool, "Red", index=0, radial_offset_mm=6)
    assert np.linalg.norm(get_control_points(spline_tool) - drop_position, axis=1).min() < 0.05
    assert measured_app.workspace.case.record.review.corrected


def test_deactivation_removes_the_markups_nodes(measured_app, spline_tool):
    spline_tool.set_active(False)
    assert measured_app.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsNode") == 0
    assert measured_app.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsDisplayNode") == 0


def simulate_gesture(app, tool, gesture_points, view_name="Red"):
    """Press at the first of the RAS `gesture_points`, move through the others, and release."""
    curve = tool.curves[view_name]
    assert curve.begin_gesture(gesture_points[0], 3)
    for point in gesture_points[1:]:
        curve.extend_gesture(point)
    curve.end_gesture()
    app.process_events()


def shift_radially(tool, contour_points, offset_mm):
    """Return `contour_points` moved by `offset_mm` away from the center of the axial curve."""
    directions = contour_points - get_control_points(tool).mean(axis=0)
    return contour_points + offset_mm * directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def compute_curve_distance_mm(tool, query_points):
    """Return the largest distance from `query_points` to the axial curve."""
    return KDTree(get_curve_points(tool, "Red")).query(np.atleast_2d(query_points))[0].max()


def test_the_curve_can_be_dragged_between_control_points(measured_app, spline_tool):
    grab_position = get_curve_points(spline_tool, "Red")[8]
    drop_position = shift_radially(spline_tool, grab_position, -8)
    simulate_gesture(measured_app, spline_tool, np.linspace(grab_position, drop_position, 5))
    assert compute_curve_distance_mm(spline_tool, drop_position) < 1.5


def test_a_stroke_that_starts_and_ends_on_the_curve_replaces_that_arc(measured_app, spline_tool):
    curve_points = get_curve_points(spline_tool, "Red")[:33]
    stroke_points = shift_radially(
        spline_tool, curve_points, 6 * np.sin(np.linspace(0, np.pi, len(curve_points)))[:, None]
    )
    simulate_gesture(measured_app, spline_tool, stroke_points)
    assert compute_curve_distance_mm(spline_tool, stroke_points) < 1.5
    assert len(measured_app.workspace.history.undo_steps) == 1


def test_a_click_or_a_short_move_along_the_curve_is_not_an_edit(measured_app, spline_tool):
    curve_points = get_curve_points(spline_tool, "Red")
    simulate_gesture(measured_app, spline_tool, curve_points[8:9])
    simulate_gesture(measured_app, spline_tool, shift_radially(spline_tool, curve_points[[8, 9]], 10))
    assert not measured_app.workspace.can_undo
    assert not spline_tool.curves["Red"].begin_gesture(get_control_points(spline_tool).mean(axis=0), 3)


def test_an_added_control_point_persists_through_drags_in_any_view(measured_app, spline_tool):
    node = spline_tool.curves["Red"].node
    point_count = len(get_control_points(spline_tool))
    node.InsertControlPointWorld(1, vtk.vtkVector3d(get_curve_points(spline_tool, "Red")[8]))
    measured_app.process_events()
    added_point = get_control_points(spline_tool)[1]
    for view_name, index, radial_offset_mm in (("Red", point_count // 2 + 1, -14), ("Green", 2, -9), ("Yellow", 6, 8)):
        drag_control_point(measured_app, spline_tool, view_name, index, radial_offset_mm)
        assert len(get_control_points(spline_tool)) > point_count
    assert np.linalg.norm(get_control_points(spline_tool) - added_point, axis=1).min() < 2


def test_dragging_the_top_of_the_curve_upward_raises_the_superior_limit(measured_app, spline_tool, phantom_case):
    measured_app.workspace.apply_edit(lambda case: replace(case.delineation, upper_slice=44))
    measured_app.process_events()
    curve_points = get_curve_points(spline_tool, "Green")
    central_points = curve_points[np.abs(curve_points[:, 0] - curve_points[:, 0].mean()) < 10]
    superior_point = central_points[central_points[:, 2].argmax()]
    simulate_gesture(
        measured_app, spline_tool, np.linspace(superior_point, superior_point + np.array([0, 0, 10]), 4), "Green"
    )
    delineation = measured_app.workspace.case.delineation
    assert delineation.upper_slice == 48
    assert delineation.pericardium_mask is phantom_case.delineation.pericardium_mask
    assert get_control_points(spline_tool, "Green")[:, 2].max() == pytest.approx(superior_point[2] + 10, abs=1.5)

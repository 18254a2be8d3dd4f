"""Ventricular planes, reslicing, thickness, the area chart and the level set, on a real scan."""

import numpy as np
import qt
import slicer
import vtk
from driver import (
    DATA_DIRECTORY,
    LPS_TO_RAS,
    WORK_DIRECTORY,
    accept_case,
    click_widget,
    drag_mouse,
    get_displayed_volume_ml,
    get_measurements,
    get_panel,
    get_slice_node,
    get_workspace,
    press_keys,
    run_checks,
    run_event_loop,
    run_scenario,
    run_segmentation,
    run_xdotool,
    save_screenshot,
    wait_until,
)


def get_view_normal():
    return slicer.util.arrayFromVTKMatrix(get_slice_node().GetSliceToRAS())[:3, 2]


def drag_plane(node):
    """Drag the plane `node` along the axial component of its normal, and assert that it moved."""
    center = np.array(node.GetCenterWorld())
    normal = np.array(node.GetNormalWorld()) * (1, 1, 0)
    get_slice_node().JumpSliceByOffsetting(*center)
    drag_mouse(center, center + 8 * normal)
    assert np.linalg.norm(node.GetCenterWorld() - center) > 4


def check_plane_placement():
    slicer.util.loadVolume(str(DATA_DIRECTORY / "calcium/ct/ca12.nii.gz"))
    run_event_loop(0.3)
    run_segmentation()
    plane_tool = get_panel().analysis_section.plane_tool
    ui = get_panel().analysis_section.ui
    press_keys("v")
    assert len(plane_tool.nodes) == 2
    assert ui.confirm.visible
    assert get_measurements().eat_ventricular_ml is None
    drag_plane(plane_tool.nodes[0])
    center = np.array(plane_tool.nodes[0].GetCenterWorld())
    normal = np.array(plane_tool.nodes[0].GetNormalWorld())
    ring_radius_px = 36 * slicer.app.screens()[0].geometry.width() / 1366  # The rotation handle scales with the screen.
    ring_ras = (
        center
        + np.array([0.6, 0.8, 0])
        * ring_radius_px
        * get_slice_node().GetFieldOfView()[0]
        / get_slice_node().GetDimensions()[0]
    )
    drag_mouse(ring_ras, np.add(ring_ras, (3, -2, 0)))
    assert 0.9 < normal @ plane_tool.nodes[0].GetNormalWorld() < 0.9995
    intersection_points = slicer.util.arrayFromModelPoints(slicer.util.getNode("Atrioventricular plane cut"))
    assert (
        np.abs(
            (intersection_points - plane_tool.nodes[0].GetCenterWorld()) @ plane_tool.nodes[0].GetNormalWorld()
        ).max()
        < 0.01
    )
    save_screenshot("planes-unconfirmed")
    accept_case()
    assert "not confirmed" in get_panel().results_section.ui.message.text
    assert not get_workspace().case.record.has_review
    get_panel().results_section.export_menu.export_table(WORK_DIRECTORY / "unconfirmed.csv")
    press_keys("shift+v")
    left_ml = get_measurements().eat_left_ventricular_ml
    assert f"{left_ml:.1f} mL" in ui.regional.text
    assert not get_workspace().case.record.review.corrected
    drag_plane(plane_tool.nodes[1])
    wait_until(lambda: get_measurements().eat_left_ventricular_ml < left_ml - 1)
    press_keys("ctrl+z")
    assert get_measurements().eat_left_ventricular_ml == left_ml
    assert np.allclose(plane_tool.get_planes().septum_mm, get_workspace().case.delineation.planes.septum_mm)
    nodes = get_workspace().nodes
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(nodes.segmentation, "LeftVentricularFat", nodes.volume)
    assert abs(np.count_nonzero(voxels) * np.prod(nodes.volume.GetSpacing()) / 1000 - left_ml) < 0.01
    for node, name in zip(plane_tool.nodes, ("av", "iv"), strict=True):
        assert slicer.util.exportNode(node, str(WORK_DIRECTORY / f"{name}.mrk.json"))
    get_panel().results_section.export_menu.export_table(WORK_DIRECTORY / "planes.csv")
    save_screenshot("planes")
    press_keys("v")


def check_reslicing():
    click_widget(get_panel().analysis_section.ui.reslice)
    to_apex = np.multiply(get_workspace().case.delineation.planes.to_apex, LPS_TO_RAS)
    assert abs(get_view_normal() @ to_apex) > 0.9999
    press_keys("s")
    wait_until(lambda: len(get_panel().contour_section.spline_tool.curves) == 3)
    points = slicer.util.arrayFromMarkupsControlPoints(get_panel().contour_section.spline_tool.curves["Red"].node)
    assert np.ptp(points @ to_apex) < 0.01
    previous_measurements = get_measurements()
    grab_ras = points[points[:, 2].argmin()]
    drag_mouse(grab_ras, grab_ras + 0.15 * (points.mean(axis=0) - grab_ras))
    wait_until(lambda: get_measurements().pericardium_volume_ml < previous_measurements.pericardium_volume_ml - 1)
    assert get_measurements().eat_ventricular_ml < previous_measurements.eat_ventricular_ml


def check_thickness_and_area_chart():
    analysis_section = get_panel().analysis_section
    click_widget(analysis_section.ui.thickness)
    click_widget(analysis_section.ui.areas)
    run_event_loop(0.4)
    thickness_mm = slicer.util.arrayFromModelPointData(analysis_section.thickness_surface.node, "Thickness (mm)")
    assert thickness_mm.max() >= get_workspace().case.record.thickness.max_mm > 10
    widget = analysis_section.chart_view.widget
    profile = analysis_section.chart_view.get_chart().profile
    axis = widget.chart().GetAxis(vtk.vtkAxis.BOTTOM)
    # The whole chart must become visible without manual scrolling.
    wait_until(lambda: widget.visibleRegion().boundingRect().height() == widget.height)
    assert (
        analysis_section.thickness_surface.max_thickness_marker.GetNthControlPointLabel(0)
        == f"{get_workspace().case.record.thickness.max_mm:.0f} mm"
    )
    screen_position = widget.mapToGlobal(qt.QPoint(round(0.3 * axis.GetPoint1()[0] + 0.7 * axis.GetPoint2()[0]), 40))
    run_xdotool("mousemove", screen_position.x(), screen_position.y(), "click", 1)
    origin_mm = slicer.util.arrayFromVTKMatrix(get_slice_node().GetSliceToRAS())[:3, 3] * LPS_TO_RAS
    assert abs((origin_mm - profile.base_mm) @ profile.direction - 0.7 * profile.distances_mm[-1]) < 2.5
    save_screenshot("ventricles")
    click_widget(analysis_section.ui.reslice)
    assert abs(get_view_normal()[2]) > 0.9999


def check_level_set_and_save():
    threshold_volume_ml = get_displayed_volume_ml()
    click_widget(get_panel().analysis_section.ui.levelSet)
    assert get_displayed_volume_ml() != threshold_volume_ml
    assert "Sub-voxel" in get_panel().analysis_section.ui.summary.text
    accept_case()
    record = get_workspace().case.record
    planes = get_workspace().case.delineation.planes
    assert slicer.util.saveScene(str(WORK_DIRECTORY / "scene.mrb"))
    slicer.mrmlScene.Clear()
    run_event_loop()
    slicer.util.loadScene(str(WORK_DIRECTORY / "scene.mrb"))
    wait_until(lambda: get_workspace().case)
    reloaded_record = get_workspace().case.record
    assert (reloaded_record.status, get_workspace().case.delineation.planes) == ("accepted", planes)
    assert abs(reloaded_record.measurements.eat_ventricular_ml - record.measurements.eat_ventricular_ml) < 0.01
    click_widget(get_panel().analysis_section.ui.removePlanes)
    assert get_workspace().nodes.segmentation.GetSegmentation().GetSegment("LeftVentricularFat") is None


def run_steps():
    run_checks(check_plane_placement, check_reslicing, check_thickness_and_area_chart, check_level_set_and_save)


run_scenario(run_steps)

"""Reviews a heart in the reading layout, and corrects an injected contour error with the mouse."""

import json

import numpy as np
import qt
import slicer
from driver import (
    LPS_TO_RAS,
    WORK_DIRECTORY,
    click_at_position,
    click_widget,
    drag_mouse,
    draw_stroke,
    get_control_points,
    get_displayed_slice_index,
    get_displayed_volume_ml,
    get_grid,
    get_panel,
    get_slice_node,
    get_view_center,
    get_workspace,
    move_mouse_to,
    open_directory,
    press_keys,
    run_checks,
    run_scenario,
    run_xdotool,
    save_screenshot,
    wait_until,
    wait_until_idle,
)
from vtk.util import numpy_support

USER_LAYOUT_ID = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView


def wait_for_overview():
    """Wait until the overview shows the current segmentation, and return its widget."""
    overview_widget = get_panel().view_section.overview_widget
    wait_until(
        lambda: (
            overview_widget.mosaic
            and overview_widget.overview.case.segmentation is get_workspace().case.segmentation
            and not overview_widget._redraw_timer.active
        )
    )
    overview_widget.render_images()
    return overview_widget


def check_initial_view():
    slicer.app.layoutManager().setLayout(USER_LAYOUT_ID)
    open_directory(WORK_DIRECTORY / "results")
    overview_widget = wait_for_overview()
    assert get_panel().view_section.reading_layout.is_current
    assert 12 <= len(overview_widget.mosaic.slice_indices) <= 16
    assert overview_widget.widget.width > 380
    assert get_panel().results_section.ui.caseName.text == "bulge"
    (review_point,) = overview_widget.overview.review_points
    assert get_displayed_slice_index() == overview_widget.overview.get_slice_index(review_point.center_mm)
    assert slicer.util.mainWindow().width == slicer.app.screens()[0].geometry.width()
    save_screenshot("first-screen")
    left, top, width, height = overview_widget.mosaic.get_tile_rectangle(1)
    click_at_position(overview_widget.mosaic_label, left + width / 2, top + height / 2)
    assert get_displayed_slice_index() == overview_widget.mosaic.slice_indices[1]
    click_at_position(overview_widget.map_label, *overview_widget.unrolled_map.to_pixel(review_point.center_mm))
    assert abs(get_slice_node("Yellow").GetSliceToRAS().GetElement(0, 3) + review_point.center_mm[0]) < 4
    assert abs(get_slice_node().GetSliceOffset() - review_point.center_mm[2]) < 4


def check_display_options():
    display_node = get_workspace().nodes.segmentation.GetDisplayNode()
    voxel_index = (get_displayed_slice_index(), 250, 250)
    move_mouse_to(get_grid().to_lps(voxel_index) * LPS_TO_RAS)
    neighborhood_hu = get_workspace().case.scan.ct.voxels[voxel_index[0], 248:253, 248:253]
    assert int(get_panel().results_section.ui.hu.text.split()[0]) in neighborhood_hu
    press_keys("o")
    assert not display_node.GetVisibility2DFill()
    assert not wait_for_overview().display_options.is_fill_visible
    save_screenshot("outline-only")
    press_keys("o", "s", "h")
    assert not display_node.GetVisibility2D()
    assert len(get_control_points()) >= 8
    save_screenshot("points-only")
    press_keys("h")
    get_workspace().volume.GetDisplayNode().SetWindowLevelMinMax(-200, 100)
    wait_until_idle()
    assert wait_for_overview().display_options.display_range_hu == (-200, 100)


def check_stroke_editing():
    stroke_plan = json.loads((WORK_DIRECTORY / "strokes.json").read_text())
    assert get_displayed_volume_ml() > 1.045 * stroke_plan["expected_ml"]
    for view, points_mm in stroke_plan["strokes"]:
        points_ras = np.array(points_mm) * LPS_TO_RAS
        get_slice_node(view).JumpSliceByOffsetting(*points_ras[0])
        wait_until_idle()
        previous_delineation = get_workspace().case.delineation
        draw_stroke(points_ras[::2], view)
        wait_until(
            lambda previous_delineation=previous_delineation: (
                get_workspace().case.delineation is not previous_delineation
            )
        )
    print("corrected", get_displayed_volume_ml(), stroke_plan["expected_ml"])
    assert abs(get_displayed_volume_ml() / stroke_plan["expected_ml"] - 1) < 0.015
    assert not wait_for_overview().overview.review_points
    assert get_panel().view_section.automatic_contour_overlay.node is not None
    save_screenshot("corrected")
    press_keys("ctrl+z", "ctrl+z")
    wait_until(
        lambda: (
            wait_for_overview().overview.review_points
            and get_panel().view_section.automatic_contour_overlay.node is None
        ),
        timeout_s=10,
    )
    assert not get_workspace().case.record.review.corrected


def check_contour_drag():
    curve_points = slicer.util.arrayFromMarkupsCurvePoints(get_panel().contour_section.spline_tool.curves["Red"].node)
    grab_ras = curve_points[8]
    point_count = len(get_control_points())
    move_mouse_to(curve_points[40] + 0.4)
    move_mouse_to(curve_points[40])
    run_xdotool("keydown", "ctrl", "click", 1, "keyup", "ctrl")
    wait_until(lambda: len(get_control_points()) == point_count + 1)
    inward_direction = curve_points.mean(axis=0) - grab_ras
    drop_ras = grab_ras + 8 * inward_direction / np.linalg.norm(inward_direction)
    drag_mouse(grab_ras, drop_ras)
    wait_until(lambda: get_workspace().can_undo)
    wait_until_idle()
    curve_points = slicer.util.arrayFromMarkupsCurvePoints(get_panel().contour_section.spline_tool.curves["Red"].node)
    assert np.linalg.norm(curve_points - drop_ras, axis=1).min() < 2
    assert len(get_control_points()) > point_count
    press_keys("ctrl+z", "s")


def check_slice_limits():
    upper_slice = get_workspace().case.delineation.upper_slice
    press_keys("bracketright")
    wait_until(lambda: "superior limit" in get_panel().results_section.ui.flags.text)
    save_screenshot("low-superior-limit")
    flags_label = get_panel().results_section.ui.flags
    # The label must be tall enough to show every flag.
    wait_until(lambda: flags_label.height >= flags_label.heightForWidth(flags_label.width), timeout_s=10)
    click_widget(get_panel().contour_section.ui.restoreUpper)
    assert get_workspace().case.delineation.upper_slice == upper_slice
    assert not get_workspace().case.record.review.corrected


def check_thin_slices():
    """Check the slab on thin slices, and that the reader's window/level carries over from the previous case."""
    press_keys("n")
    wait_until(lambda: get_workspace().case and get_workspace().case.record.case_id == "thin")
    assert wait_for_overview().display_options.slab_slice_count == 3
    assert get_workspace().volume.GetDisplayNode().GetWindowLevelMax() == 100
    save_screenshot("thin")
    previous_index = get_displayed_slice_index()
    move_mouse_to(get_view_center())
    run_xdotool("click", 4)
    assert abs(get_displayed_slice_index() - previous_index) == 3
    layer = slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetBackgroundLayer()
    layer.GetReslice().Update()
    displayed_hu = numpy_support.vtk_to_numpy(layer.GetReslice().GetOutput().GetPointData().GetScalars())
    # The slices have cyclic offsets of 30, 0 and -30 HU, which cancel only in a slab of three.
    assert abs(np.median(displayed_hu[(displayed_hu > -10) & (displayed_hu < 100)]) - 42) < 4


def check_layout_restored():
    click_widget(get_panel().contour_section.ui.threeD)
    assert slicer.app.layoutManager().threeDWidget(0).visible
    click_widget(get_panel().contour_section.ui.threeD)
    assert get_panel().view_section.reading_layout.is_current
    assert slicer.util.saveScene(str(WORK_DIRECTORY / "scene.mrml"))
    assert get_panel().view_section.reading_layout.is_current
    assert "currentViewArrangement" not in (WORK_DIRECTORY / "scene.mrml").read_text(encoding="utf-8")
    slicer.util.selectModule("Data")
    qt.QApplication.processEvents()
    assert slicer.app.layoutManager().layout == USER_LAYOUT_ID
    assert not get_slice_node().GetSlabReconstructionEnabled()


def run_steps():
    run_checks(
        check_initial_view,
        check_display_options,
        check_stroke_editing,
        check_contour_drag,
        check_slice_limits,
        check_thin_slices,
        check_layout_restored,
    )


run_scenario(run_steps)

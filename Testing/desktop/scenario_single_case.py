"""Segments, edits, probes, paints, undoes, saves, reopens and exports one real scan."""

import numpy as np
import qt
import slicer
from driver import (
    DATA_DIRECTORY,
    LPS_TO_RAS,
    WORK_DIRECTORY,
    click_widget,
    drag_mouse,
    get_control_points,
    get_displayed_slice_index,
    get_displayed_volume_ml,
    get_grid,
    get_panel,
    get_slice_node,
    get_workspace,
    handle_next_dialog,
    move_mouse_to,
    press_keys,
    run_checks,
    run_event_loop,
    run_scenario,
    run_xdotool,
    save_screenshot,
    wait_until,
    wait_until_accept_allowed,
)
from scipy import ndimage


def convert_index_to_ras(index):
    """Return the RAS position of the voxel `index`."""
    return get_grid().to_lps(index) * LPS_TO_RAS


def find_innermost_point(mask_in_slice):
    """Return the RAS point of the displayed slice that is farthest from the boundary of `mask_in_slice`."""
    distance_map = ndimage.distance_transform_edt(mask_in_slice)
    return convert_index_to_ras(
        [get_displayed_slice_index(), *np.unravel_index(distance_map.argmax(), distance_map.shape)]
    )


def get_displayed_mask_slice(mask):
    """Return the displayed axial slice of `mask` as an array."""
    return mask.to_array(get_grid().box)[get_displayed_slice_index()]


def assert_segment_matches_displayed_volume():
    nodes = get_workspace().nodes
    fat_mask = slicer.util.arrayFromSegmentBinaryLabelmap(nodes.segmentation, "EpicardialFat", nodes.volume)
    assert (
        abs(np.count_nonzero(fat_mask) * np.prod(nodes.volume.GetSpacing()) / 1000 - get_displayed_volume_ml()) < 0.051
    )


def check_segmentation():
    save_screenshot("empty")
    slicer.util.loadVolume(str(DATA_DIRECTORY / "calcium/ct/ca05.nii.gz"))
    run_event_loop(0.5)
    click_widget(get_panel().segment_section.ui.segment)
    assert get_panel().segment_section.ui.busyBox.visible
    click_widget(get_panel().segment_section.ui.cancel)
    assert get_workspace().case is None
    assert not get_panel().context.worker.activity
    click_widget(get_panel().segment_section.ui.segment)
    progress_bar = get_panel().segment_section.ui.busy
    wait_until(lambda: progress_bar.value > 0)
    assert progress_bar.maximum == 100  # An indeterminate bar would be animated.
    save_screenshot("busy")
    wait_until(lambda: get_workspace().case)
    run_event_loop()
    assert_segment_matches_displayed_volume()
    get_panel().results_section.export_menu.export_table(WORK_DIRECTORY / "automatic.csv")
    click_widget(get_panel().results_section.ui.heightCm)
    run_xdotool("type", "1,75\t80\r")
    assert "metres" in get_panel().results_section.ui.message.text
    assert not get_panel().results_section.ui.index.text
    save_screenshot("invalid-height")
    click_widget(get_panel().results_section.ui.heightCm)
    press_keys("ctrl+a")
    run_xdotool("type", "180\r")
    assert get_panel().results_section.ui.bsa.text == "BSA 2.00 m\u00b2"
    save_screenshot("segmented")
    press_keys("h")
    assert not get_workspace().nodes.segmentation.GetDisplayNode().GetVisibility2D()
    save_screenshot("hidden")
    press_keys("h")


def check_contour_drag():
    automatic_case = get_workspace().case
    press_keys("s")
    wait_until(lambda: len(get_panel().contour_section.spline_tool.curves) == 3)
    assert get_workspace().case.delineation is automatic_case.delineation
    assert 8 <= len(get_control_points()) <= 16
    initial_points = get_control_points()
    move_mouse_to(initial_points.mean(axis=0))
    run_xdotool("click", 4)
    wait_until(lambda: abs(abs(get_control_points()[0, 2] - initial_points[0, 2]) - 3) < 0.01)
    save_screenshot("spline")

    for view, axis in (("Red", 1), ("Green", 2), ("Yellow", 2)):
        sign = 1 if view == "Red" else -1  # Anterior in the axial view, inferior in the others.
        grab_ras = get_control_points(view)[(sign * get_control_points(view)[:, axis]).argmax()]
        drop_ras = grab_ras - sign * 7 * np.eye(3)[axis]
        pericardium_ml = get_workspace().case.record.measurements.pericardium_volume_ml
        drag_mouse(grab_ras, drop_ras, view)
        wait_until(
            lambda pericardium_ml=pericardium_ml: (
                get_workspace().case.record.measurements.pericardium_volume_ml < pericardium_ml - 1
            )
        )
        assert np.linalg.norm(get_control_points(view) - drop_ras, axis=1).min() < 1.5
    assert_segment_matches_displayed_volume()
    save_screenshot("dragged")

    point_count = len(get_control_points())
    curve = get_panel().contour_section.spline_tool.curves["Red"].node
    insertion_ras = slicer.util.arrayFromMarkupsCurvePoints(curve)[
        8 + 16 * int(np.linalg.norm(np.diff(get_control_points(), axis=0), axis=1).argmax())
    ]
    delineation = get_workspace().case.delineation
    move_mouse_to(insertion_ras + 0.4)
    move_mouse_to(insertion_ras)
    run_xdotool("keydown", "ctrl", "click", 1, "keyup", "ctrl")
    wait_until(lambda: len(get_control_points()) == point_count + 1)
    assert get_workspace().case.delineation is delineation
    deletion_ras = get_control_points()[np.linalg.norm(get_control_points() - insertion_ras, axis=1).argmin()]
    move_mouse_to(deletion_ras + 0.5)
    move_mouse_to(deletion_ras)
    press_keys("Delete")
    wait_until(lambda: np.linalg.norm(get_control_points() - deletion_ras, axis=1).min() > 2)
    while get_workspace().can_undo:
        press_keys("ctrl+z")
    assert get_workspace().case.segmentation.measurements == automatic_case.segmentation.measurements
    press_keys("ctrl+y")
    assert get_displayed_volume_ml() < automatic_case.segmentation.measurements.eat_volume_ml - 0.2


def check_probe():
    case = get_workspace().case
    before_ml = get_displayed_volume_ml()
    press_keys("p")
    move_mouse_to(
        find_innermost_point(
            get_displayed_mask_slice(case.segmentation.pericardium) & ~get_displayed_mask_slice(case.segmentation.fat)
        )
    )
    run_xdotool("click", 1)
    wait_until(lambda: "missed" in get_panel().results_section.ui.message.text)
    assert get_displayed_volume_ml() == before_ml
    press_keys("p")
    move_mouse_to(
        find_innermost_point(ndimage.binary_closing(get_displayed_mask_slice(case.segmentation.fat), iterations=2))
    )
    run_xdotool("click", 1)
    wait_until(lambda: get_panel().threshold_section.ui.proposalBox.visible)
    assert get_displayed_volume_ml() == before_ml
    proposal_text = get_panel().threshold_section.ui.proposal.text
    save_screenshot("probe")
    click_widget(get_panel().threshold_section.ui.apply)
    assert get_displayed_volume_ml() != before_ml
    assert f"{get_displayed_volume_ml():.1f} mL" in proposal_text
    click_widget(get_panel().threshold_section.ui.reset)
    assert get_displayed_volume_ml() == before_ml
    get_panel().threshold_section.ui.range.setValues(-180, -40)
    wait_until(lambda: get_displayed_volume_ml() < before_ml)
    click_widget(get_panel().threshold_section.ui.plot)


def check_painting():
    press_keys("e")
    click_widget(get_panel().contour_section.ui.paintFat)
    case = get_workspace().case
    muscle_ras = find_innermost_point(
        get_displayed_mask_slice(case.segmentation.pericardium) & ~get_displayed_mask_slice(case.segmentation.fat)
    )
    drag_mouse(muscle_ras, np.add(muscle_ras, (5, 0, 0)))
    wait_until(lambda: get_workspace().case.delineation.fat_added)
    assert get_workspace().case.segmentation.pericardium.is_equal_to(case.segmentation.pericardium)
    save_screenshot("paint")
    painted_ml = get_displayed_volume_ml()
    click_widget(get_panel().contour_section.ui.paintSac)
    slice_hu = case.scan.ct.voxels[get_displayed_slice_index()]
    outside_fat_ras = find_innermost_point(
        ndimage.median_filter((slice_hu > -190) & (slice_hu < -30), size=5)
        & ~get_displayed_mask_slice(case.segmentation.pericardium)
    )
    drag_mouse(outside_fat_ras, np.add(outside_fat_ras, (2, 0, 0)))
    wait_until(lambda: get_displayed_volume_ml() > painted_ml)
    assert_segment_matches_displayed_volume()
    press_keys("ctrl+z")
    assert get_displayed_volume_ml() == painted_ml
    press_keys("e")
    press_keys("bracketright")
    assert get_workspace().case.delineation.upper_slice == get_displayed_slice_index()
    assert get_displayed_volume_ml() < painted_ml
    press_keys("ctrl+z")
    press_keys("u")
    assert abs(get_slice_node().GetSliceOffset() - case.record.automatic.least_certain_mm[0]) < 0.01
    click_widget(get_panel().contour_section.ui.threeD)
    assert (
        get_workspace().nodes.segmentation.GetClosedSurfaceInternalRepresentation("EpicardialFat").GetNumberOfPoints()
    )
    save_screenshot("3d")
    click_widget(get_panel().contour_section.ui.threeD)


def check_save_and_export():
    dialog_titles = handle_next_dialog(lambda dialog: dialog.button(qt.QMessageBox.Cancel).click())
    click_widget(get_panel().segment_section.ui.segment)
    wait_until(lambda: dialog_titles and not qt.QApplication.activeModalWidget())
    assert not get_panel().context.worker.activity
    wait_until_accept_allowed()
    click_widget(get_panel().results_section.ui.accept)
    if get_panel().results_section.ui.acceptAnyway.visible:
        click_widget(get_panel().results_section.ui.acceptAnyway)
    record = get_workspace().case.record
    assert record.status == "accepted"
    assert slicer.util.saveScene(str(WORK_DIRECTORY / "scène.mrb"))
    slicer.mrmlScene.Clear()
    run_event_loop()
    assert get_panel().results_section.ui.volume.text == "\u2013"
    assert not get_panel().results_section.ui.heightCm.text
    slicer.util.loadScene(str(WORK_DIRECTORY / "scène.mrb"))
    wait_until(lambda: get_workspace().case)
    assert get_workspace().case.record.review == record.review
    assert get_workspace().case.delineation.fat_added
    assert abs(get_displayed_volume_ml() - record.measurements.eat_volume_ml) < 0.051
    assert_segment_matches_displayed_volume()

    def select_output_file(dialog):
        slicer.util.findChild(dialog, "fileNameEdit").text = str(WORK_DIRECTORY / "corrected.csv")
        dialog.accept()

    handle_next_dialog(select_output_file)
    next(
        action for action in get_panel().results_section.ui.export.menu().actions() if "Table (CSV)" in action.text
    ).trigger()
    (WORK_DIRECTORY / "displayed.txt").write_text(str(get_displayed_volume_ml()))
    get_panel().results_section.export_menu.export_format("report", WORK_DIRECTORY / "reports")
    wait_until(lambda: not get_panel().context.worker.activity)
    assert (WORK_DIRECTORY / "reports/ca05-report.html").exists()
    get_panel().advanced_ui.section.collapsed = False
    get_panel().advanced_ui.tabs.currentIndex = 1
    run_event_loop()
    get_panel().scroll_area.ensureWidgetVisible(get_panel().options_section.ui.levelSet)
    save_screenshot("options")


def run_steps():
    run_checks(check_segmentation, check_contour_drag, check_probe, check_painting, check_save_and_export)


run_scenario(run_steps)

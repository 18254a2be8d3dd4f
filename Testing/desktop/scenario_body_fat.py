"""The Body Fat module on real scans: abdominal fat, a single loaded slice, and brown fat."""

import numpy as np
import qt
import slicer
from driver import (
    LPS_TO_RAS,
    WORK_DIRECTORY,
    accept_case,
    click_widget,
    create_directory_selector,
    drag_mouse,
    get_displayed_volume_ml,
    get_measurements,
    get_panel,
    get_slice_node,
    get_workspace,
    handle_next_dialog,
    open_directory,
    press_keys,
    run_checks,
    run_event_loop,
    run_scenario,
    run_xdotool,
    save_screenshot,
    type_text,
    wait_until,
)
from scipy import ndimage


def check_abdomen():
    open_directory(WORK_DIRECTORY / "abdomen")
    wait_until(lambda: get_workspace().case, timeout_s=240)
    run_event_loop(1)
    case = get_workspace().case
    automatic_ml = get_displayed_volume_ml()
    assert abs(get_slice_node().GetSliceOffset() - get_measurements().area_slice_mm) < 0.01
    click_widget(get_panel().results_section.ui.heightCm)
    type_text("170")
    press_keys("Return")
    assert "cm\u00b2/m\u00b2" in get_panel().results_section.ui.details.text
    save_screenshot("abdomen")
    handle_ras = np.array(get_panel().edit_section.area_slice_marker.handle_node.GetNthControlPointPositionWorld(0))
    drag_mouse(handle_ras, np.add(handle_ras, (0, 0, -26)), "Yellow")
    wait_until(lambda: get_measurements().area_slice_source == "chosen", timeout_s=10)
    assert abs(get_measurements().area_slice_mm - (handle_ras[2] - 26)) < 5
    assert abs(get_slice_node().GetSliceOffset() - get_measurements().area_slice_mm) < 0.01
    save_screenshot("abdomen-level")
    press_keys("ctrl+z")
    assert (
        abs(
            get_panel().edit_section.area_slice_marker.handle_node.GetNthControlPointPositionWorld(0)[2] - handle_ras[2]
        )
        < 0.01
    )
    get_slice_node().SetSliceOffset(get_measurements().area_slice_mm + 17)
    press_keys("l")
    assert get_measurements().area_slice_source == "chosen"
    press_keys("bracketright")
    assert get_displayed_volume_ml() < automatic_ml / 2
    press_keys("ctrl+z")
    assert get_displayed_volume_ml() == automatic_ml

    press_keys("e")
    grid = case.scan.ct.grid
    slice_index = get_workspace().case.get_area_slice()
    distance_map = ndimage.distance_transform_edt(case.delineation.subcutaneous.to_array(grid.box)[slice_index])
    start_ras = grid.to_lps([slice_index, *np.unravel_index(distance_map.argmax(), distance_map.shape)]) * LPS_TO_RAS
    previous_measurements = get_measurements()
    drag_mouse(start_ras, np.add(start_ras, (12, 0, 0)))
    wait_until(lambda: get_measurements().vat_area_cm2 > previous_measurements.vat_area_cm2 + 0.5)
    totals_ml = [values.vat_volume_ml + values.sat_volume_ml for values in (previous_measurements, get_measurements())]
    assert abs(totals_ml[0] - totals_ml[1]) < 0.1
    save_screenshot("abdomen-paint")
    press_keys("e")
    corrected_measurements = get_measurements()
    accept_case()
    wait_until(lambda: get_workspace().case and get_workspace().case.record.case_id == "pancreas-cb-001", timeout_s=180)
    save_screenshot("abdomen-second")
    press_keys("shift+n")
    assert get_measurements() == corrected_measurements
    slicer.util.selectModule("EpicardialFat")
    other_volume = slicer.util.loadVolume(str(WORK_DIRECTORY / "pet-ct/ct.nii.gz"))
    assert not get_workspace().segmentation.GetDisplayNode().GetVisibility()
    slicer.util.selectModule("BodyFat")
    assert (
        slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetBackgroundLayer().GetVolumeNode()
        is get_workspace().volume
    )
    slicer.mrmlScene.RemoveNode(other_volume)
    get_panel().results_section.export_menu.export_table(WORK_DIRECTORY / "abdomen.csv")
    click_widget(get_panel().list_section.ui.closeList)
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")


def check_loaded_slice():
    """Measure a single-slice volume that exists only in the scene."""
    volume = slicer.util.loadVolume(str(WORK_DIRECTORY / "abdomen/acrin-flt-001.nii.gz"))
    slicer.util.updateVolumeFromArray(volume, slicer.util.arrayFromVolume(volume)[50:51].copy())
    (WORK_DIRECTORY / "loaded").mkdir()

    handle_next_dialog(create_directory_selector(WORK_DIRECTORY / "loaded"))
    click_widget(get_panel().task_section.measure_volume_button)
    wait_until(lambda: get_workspace().case)
    run_event_loop(1)
    assert get_measurements().area_slice_source == "only slice"
    assert get_measurements().muscle_area_cm2 > 100
    save_screenshot("abdomen-slice")
    accept_case()
    click_widget(get_panel().list_section.ui.closeList)
    assert volume.GetScene() is not None
    slicer.mrmlScene.RemoveNode(volume)


def check_brown_fat():
    get_panel().task_section.ui.task.currentIndex = 1
    open_directory(WORK_DIRECTORY / "pet-ct")
    wait_until(lambda: get_workspace().case, timeout_s=240)
    run_event_loop(1)
    tree = get_panel().edit_section.ui.depots
    before_ml = get_displayed_volume_ml()
    depot_index, depot = next((i, depot) for i, depot in enumerate(get_workspace().case.depots) if depot.is_included)
    assert get_measurements().depots == 3
    get_panel().scroll_area.ensureWidgetVisible(tree)
    tree.scrollToItem(tree.topLevelItem(depot_index))
    run_event_loop()
    row_rectangle = tree.visualItemRect(tree.topLevelItem(depot_index))
    checkbox_position = tree.viewport().mapToGlobal(qt.QPoint(row_rectangle.left() + 10, row_rectangle.center().y()))
    run_xdotool("mousemove", checkbox_position.x() + 60, checkbox_position.y(), "click", 1)
    assert abs(get_slice_node().GetSliceOffset() - depot.peak_mm[2]) < 0.01
    assert get_displayed_volume_ml() == before_ml
    save_screenshot("brown-fat")
    run_xdotool("mousemove", checkbox_position.x(), checkbox_position.y(), "click", 1)
    wait_until(lambda: get_measurements().depots == 2)
    assert get_displayed_volume_ml() < before_ml - 2
    accept_case()
    slicer.mrmlScene.Clear()
    run_event_loop()
    assert get_workspace().case is None
    click_widget(get_panel().list_section.ui.closeList)


def run_steps():
    run_checks(check_abdomen, check_loaded_slice, check_brown_fat)


run_scenario(run_steps, module_name="BodyFat")

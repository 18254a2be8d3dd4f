"""Denoising of a low-dose scan: the Python console, the denoised overlay, and a case stored without denoising."""

import json

import qt
import slicer
from driver import (
    DATA_DIRECTORY,
    LPS_TO_RAS,
    WORK_DIRECTORY,
    click_widget,
    get_displayed_volume_ml,
    get_panel,
    get_slice_node,
    get_workspace,
    move_mouse_to,
    press_keys,
    run_checks,
    run_event_loop,
    run_scenario,
    run_xdotool,
    save_screenshot,
    wait_until,
)
from scipy import ndimage

from EpicardialFat import EpicardialFatLogic


def get_foreground_volume():
    return slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetForegroundLayer().GetVolumeNode()


def find_fat_pad_centers():
    """Return the centers of the two thickest fat pads in the displayed slice, in RAS."""
    grid = get_workspace().case.scan.ct.grid
    slice_index = grid.get_slice_index(get_slice_node().GetSliceOffset())
    fat_mask = get_workspace().case.segmentation.fat.to_array(grid.box)[slice_index]
    distance_map = ndimage.distance_transform_edt(fat_mask)
    (labels, label_count) = ndimage.label(fat_mask)
    centers = sorted(
        ndimage.maximum_position(distance_map, labels, range(1, label_count + 1)), key=distance_map.__getitem__
    )
    return [grid.to_lps([slice_index, *center]) * LPS_TO_RAS for center in centers[-2:]]


def check_console_measurement():
    volume = slicer.util.loadVolume(str(DATA_DIRECTORY / "native/ct/lidc-0306.nii.gz"))
    wait_until(lambda: get_workspace().volume is volume)
    row = EpicardialFatLogic().measure(volume, height_cm=175, weight_kg=80).row()
    (WORK_DIRECTORY / "console.json").write_text(json.dumps(row))
    get_workspace().center_views()
    run_event_loop()
    assert abs(get_displayed_volume_ml() - row["eat_volume_ml"]) < 0.051


def check_denoised_overlay():
    threshold_ui = get_panel().threshold_section.ui
    automatic_ml = get_displayed_volume_ml()
    save_screenshot("noisy")
    click_widget(threshold_ui.denoised)
    wait_until(get_foreground_volume)
    assert (
        slicer.util.arrayFromVolume(get_foreground_volume()).shape
        == get_workspace().case.scan.ct.grid.crop_to_box(get_workspace().case.get_display_box()).shape
    )
    for click_count, center_ras in enumerate(find_fat_pad_centers(), start=1):
        press_keys("p")
        move_mouse_to(center_ras)
        run_xdotool("click", 1)
        wait_until(
            lambda click_count=click_count: (
                get_panel().threshold_section.probe and get_panel().threshold_section.probe.point_count == click_count
            )
        )
    save_screenshot("denoised-probe")
    proposal_text = threshold_ui.proposal.text
    press_keys("ctrl+p")
    assert f"{get_displayed_volume_ml():.1f} mL" in proposal_text
    assert not threshold_ui.proposalBox.visible
    press_keys("ctrl+z")
    assert get_displayed_volume_ml() == automatic_ml
    assert not get_workspace().case.record.review.corrected

    (slider,) = slicer.util.findChildren(threshold_ui.range, className="ctkRangeSlider")
    volumes_ml = []
    for _ in range(2):  # Each drag is a separate undo step.
        volumes_ml.append(get_displayed_volume_ml())
        fraction = (threshold_ui.range.maximumValue + 300) / 350
        handle_position = slider.mapToGlobal(qt.QPoint(round(8 + fraction * (slider.width - 16)), slider.height // 2))
        run_xdotool("mousemove", handle_position.x(), handle_position.y(), "mousedown", 1)
        for offset_px in (6, 12):
            run_xdotool("mousemove", handle_position.x() - offset_px, handle_position.y())
        run_xdotool("mouseup", 1)
        wait_until(lambda: get_displayed_volume_ml() < volumes_ml[-1])
    for volume_ml in reversed(volumes_ml):
        press_keys("ctrl+z")
        assert get_displayed_volume_ml() == volume_ml


def check_legacy_case():
    slicer.mrmlScene.Clear()
    get_panel().list_section.open_list(WORK_DIRECTORY / "legacy")
    wait_until(lambda: get_workspace().case, timeout_s=90)
    run_event_loop()
    results_ui = get_panel().results_section.ui
    stored_ml = get_displayed_volume_ml()
    assert get_workspace().case.record.status == "accepted"
    assert "noisy" in get_panel().results_section.ui.flags.text
    assert get_foreground_volume() is None
    assert stored_ml > 140
    save_screenshot("legacy-case")
    click_widget(results_ui.deriveAgain)
    wait_until(lambda: get_displayed_volume_ml() < 115)
    assert get_workspace().case.record.status != "accepted"
    assert not results_ui.deriveAgain.visible
    assert "denoised" in results_ui.details.text
    # The slab is enabled even for these 2.5 mm slices, because they are noisy.
    wait_until(lambda: get_slice_node().GetSlabReconstructionEnabled(), timeout_s=5)
    press_keys("ctrl+z")
    assert (get_displayed_volume_ml(), get_workspace().case.record.status) == (stored_ml, "accepted")

    external_segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    external_segmentation.GetSegmentation().CopySegmentFromSegmentation(
        get_workspace().nodes.segmentation.GetSegmentation(), "Pericardium"
    )
    get_panel().segment_section.import_pericardium_segment(external_segmentation, "Pericardium")
    get_panel().list_section.close()


def check_legacy_filter_plane():
    """Measure again a case that needs no denoising, but that an older release filtered in the coronal plane."""
    get_panel().list_section.open_list(WORK_DIRECTORY / "coronal")
    wait_until(lambda: get_workspace().case)
    run_event_loop()
    button = get_panel().results_section.ui.deriveAgain
    assert "acquisition plane" in button.text
    save_screenshot("legacy-filter-plane")
    click_widget(button)
    assert get_workspace().case.delineation.filter_axis is None
    assert not button.visible
    press_keys("ctrl+z")
    assert get_workspace().case.delineation.filter_axis == 1
    assert button.visible
    get_panel().list_section.close()


def run_steps():
    run_checks(check_console_measurement, check_denoised_overlay, check_legacy_case, check_legacy_filter_plane)


run_scenario(run_steps)

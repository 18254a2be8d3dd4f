"""Paracardial fat is hidden by default, and can be shown and painted."""

import numpy as np
import slicer
from driver import (
    DATA_DIRECTORY,
    LPS_TO_RAS,
    click_widget,
    drag_mouse,
    get_measurements,
    get_panel,
    get_slice_node,
    get_workspace,
    press_keys,
    run_scenario,
    run_segmentation,
    save_screenshot,
    wait_until,
    wait_until_idle,
)

from EpicardialFatLib.cases.segments import PARACARDIAL_FAT


def is_paracardial_visible():
    wait_until_idle()
    return get_workspace().nodes.segmentation.GetDisplayNode().GetSegmentVisibility(PARACARDIAL_FAT.id)


def run_steps():
    slicer.util.loadVolume(str(DATA_DIRECTORY / "calcium/ct/ca03.nii.gz"))
    wait_until_idle()
    run_segmentation()
    assert not is_paracardial_visible()
    assert "paracardial" not in get_panel().results_section.ui.details.text
    get_panel().view_section.option_actions["paracardial"].trigger()
    assert is_paracardial_visible()
    assert "paracardial" in get_panel().results_section.ui.details.text
    save_screenshot("paracardial")
    get_panel().view_section.option_actions["paracardial"].trigger()
    press_keys("e")
    click_widget(get_panel().contour_section.ui.paintParacardial)
    assert is_paracardial_visible()
    previous_measurements = get_measurements()
    box = get_workspace().case.segmentation.pericardium.box
    grid = get_workspace().case.scan.ct.grid
    lung_ras = grid.to_lps([box[0].start + 22, box[1].stop - 30, box[2].stop - 20]) * LPS_TO_RAS
    get_slice_node().SetSliceOffset(lung_ras[2])
    wait_until_idle()
    drag_mouse(lung_ras, np.add(lung_ras, (0, 8, 0)))
    wait_until(
        lambda: get_measurements().paracardial_volume_ml > previous_measurements.paracardial_volume_ml, timeout_s=20
    )
    assert get_measurements().eat_volume_ml == previous_measurements.eat_volume_ml
    save_screenshot("paracardial-paint")
    press_keys("e", "ctrl+z")
    assert get_measurements() == previous_measurements
    assert not is_paracardial_visible()


run_scenario(run_steps)

"""The random walk in the Body Fat module."""

import numpy as np
from driver import (
    drag_mouse,
    get_panel,
    get_session,
    get_slice_node,
    get_workspace,
    press_keys,
    run_scenario,
)
from random_walk import get_displayed_patients, run_random_walk, toggle_list


def open_list():
    if not get_session():
        toggle_list()


def paint_stroke():
    if get_panel().edit_section.ui.paint.enabled:
        press_keys("e")
        start_ras = np.array(get_slice_node().GetSliceToRAS().MultiplyPoint((0, 100, 0, 1))[:3])
        drag_mouse(start_ras, np.add(start_ras, (15, 0, 0)))
        press_keys("e")


def check_invariants():
    ui = get_panel().results_section.ui
    case = get_workspace().case
    if ui.volume.text != "\u2013" or ui.accept.enabled or get_panel().edit_section.area_slice_marker.handle_node:
        assert get_displayed_patients() == {ui.caseName.text} == {case.record.case_id}
        assert ui.volume.text == f"{case.record.primary_volume_ml:.0f}\u00a0mL"
        return True
    return False


run_scenario(
    lambda: run_random_walk(
        {open_list: 3, paint_stroke: 1.5, lambda: press_keys("l"): 2}, check_invariants, step_count=200
    ),
    module_name="BodyFat",
)

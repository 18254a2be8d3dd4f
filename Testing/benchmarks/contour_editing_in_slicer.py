"""The part of `contour_editing.py --mouse` that runs inside Slicer. Each case's automatic contour is its reference."""

import sys
from pathlib import Path

import numpy as np
from driver import (
    WORK_DIRECTORY,
    draw_stroke,
    get_panel,
    get_slice_node,
    get_workspace,
    open_directory,
    press_keys,
    run_scenario,
    wait_until,
    wait_until_idle,
)

sys.path.insert(0, str(Path(__file__).parents[1]))
from contour_errors import simulate_stroke


def iter_stroke_errors_pct(rng):
    """Draw two strokes, simulated with `rng`, on the open case, and yield the volume error after each."""
    reference_case = get_workspace().case.measure_delineation(get_workspace().case.automatic_delineation)
    normal = None
    for _ in range(2):
        stroke_mm, normal = simulate_stroke(
            reference_case, get_workspace().case.delineation.pericardium_mask, rng, normal
        )
        view_name = ("Yellow", "Green", "Red")[np.abs(normal).argmax()]
        points_ras = stroke_mm * (-1, -1, 1)
        get_slice_node(view_name).JumpSliceByOffsetting(*points_ras[0])
        wait_until_idle()
        draw_stroke(points_ras[::2], view_name)
        yield 100 * (get_workspace().case.record.primary_volume_ml / reference_case.record.primary_volume_ml - 1)


def run_benchmark():
    """Correct every case in the results directory, and print a line for `contour_editing.py` to parse."""
    open_directory(WORK_DIRECTORY / "results")
    session = get_panel().context.reading_session
    rng = np.random.default_rng(0)
    for case_id in session.reading_list.ordered_case_ids:
        session.go_to_case(case_id)
        wait_until(lambda case_id=case_id: get_workspace().case and get_workspace().case.record.case_id == case_id)
        wait_until_idle()  # The views move to the largest review point.
        if get_panel().context.active_tool != "spline":
            press_keys("s")
        print("edited", case_id, *iter_stroke_errors_pct(rng), flush=True)


run_scenario(run_benchmark)

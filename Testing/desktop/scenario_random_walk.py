"""The random walk in the Epicardial Fat module."""

import slicer
from driver import (
    WORK_DIRECTORY,
    drag_mouse,
    get_panel,
    get_workspace,
    press_keys,
    run_scenario,
)
from random_walk import get_displayed_patients, get_volume_nodes, identify_patient, rng, run_random_walk


def select_random_volume():
    if get_volume_nodes() and get_panel().segment_section.ui.volume.enabled:
        get_panel().segment_section.ui.volume.setCurrentNode(rng.choice(get_volume_nodes()))


def open_stored_case():
    """Open a case as the Segment button does, but from the store, to avoid running the model."""
    from EpicardialFatSlicer.scene.common.volumes import convert_node_to_scan

    from EpicardialFatLib.cases.store import EpicardialStore

    if (
        (volume := get_workspace().volume)
        and not get_workspace().case
        and get_panel().segment_section.ui.segment.enabled
    ):
        get_workspace().open_case(
            EpicardialStore(WORK_DIRECTORY / "results").load_case(
                identify_patient(volume.GetSpacing()[2]), convert_node_to_scan(volume)
            )
        )
        get_workspace().center_views()


def drag_control_point():
    if get_panel().context.active_tool != "spline":
        press_keys("s")
    curve = get_panel().contour_section.spline_tool.curves.get("Red")
    if curve and curve.node.GetNumberOfControlPoints():
        points = slicer.util.arrayFromMarkupsControlPoints(curve.node)
        drag_mouse(points[0], points[0] + 0.15 * (points.mean(axis=0) - points[0]))


def check_invariants():
    ui = get_panel().results_section.ui
    case = get_workspace().case
    overview = get_panel().view_section.overview_widget
    if (
        ui.volume.text != "\u2013"
        or ui.accept.enabled
        or overview.mosaic
        or get_panel().contour_section.spline_tool.curves
    ):
        assert get_displayed_patients() == {ui.caseName.text} == {case.record.case_id}
        assert not case.record.measurements or ui.volume.text == f"{case.record.primary_volume_ml:.1f} mL"
        assert not overview.mosaic or overview.overview.case.scan is case.scan
        return True
    return False


run_scenario(
    lambda: run_random_walk(
        {select_random_volume: 2, open_stored_case: 5, drag_control_point: 2}, check_invariants, step_count=250
    )
)

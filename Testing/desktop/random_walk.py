"""Runs hundreds of random actions, and checks after each that everything displayed belongs to one patient.

Each patient's scan has a unique slice thickness, which identifies the patient of any volume, case or image.
"""

import json
import random

import slicer
from driver import (
    MODULE_UNDER_TEST,
    WORK_DIRECTORY,
    get_panel,
    get_session,
    get_view_center,
    get_workspace,
    move_mouse_to,
    open_directory,
    press_keys,
    wait_until_idle,
)

SLICE_MM_BY_PATIENT = json.loads((WORK_DIRECTORY / "patients.json").read_text())
rng = random.Random(16)


def identify_patient(slice_mm):
    """Return the name of the patient whose slice thickness is closest to `slice_mm`."""
    return min(SLICE_MM_BY_PATIENT, key=lambda name: abs(SLICE_MM_BY_PATIENT[name] - slice_mm))


def get_volume_nodes():
    return slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")


def get_composite_nodes():
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def get_displayed_patients():
    volumes = (slicer.mrmlScene.GetNodeByID(node.GetBackgroundVolumeID() or "") for node in get_composite_nodes())
    return {identify_patient(volume.GetSpacing()[2]) for volume in volumes if volume}


def load_random_volume():
    if len(get_volume_nodes()) < 4:
        slicer.util.loadVolume(str(WORK_DIRECTORY / "scans" / f"{rng.choice(list(SLICE_MM_BY_PATIENT))}.nrrd"))


def show_in_one_view():
    if get_volume_nodes():
        rng.choice(get_composite_nodes()).SetBackgroundVolumeID(rng.choice(get_volume_nodes()).GetID())


def delete_random_node():
    if nodes := get_volume_nodes() + slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        slicer.mrmlScene.RemoveNode(rng.choice(nodes))


def accept_immediately():
    # The minimum display time is tested in `scenario_input_guards`.
    get_panel().results_section.decision_controller.has_min_display_time_elapsed = True
    press_keys("a", "shift+a")


def toggle_list():
    if get_session():
        get_panel().list_section.ui.closeList.click()
    else:
        open_directory(WORK_DIRECTORY / "results")


def return_to_case():
    if get_panel().results_section.ui.backToCase.visible:
        get_panel().results_section.ui.backToCase.click()


def switch_module_and_return():
    slicer.util.selectModule(
        rng.choice([name for name in ("Data", "EpicardialFat", "BodyFat") if name != MODULE_UNDER_TEST[0]])
    )
    rng.choice([load_random_volume, show_in_one_view, delete_random_node])()
    wait_until_idle()
    check_overlays()
    slicer.util.selectModule(MODULE_UNDER_TEST[0])


COMMON_ACTION_WEIGHTS = {
    load_random_volume: 3,
    show_in_one_view: 2,
    delete_random_node: 2,
    accept_immediately: 4,
    toggle_list: 1.2,
    return_to_case: 7,
    switch_module_and_return: 0.7,
    lambda: press_keys("n"): 3,
    lambda: press_keys("shift+n"): 3,
    lambda: press_keys("bracketleft"): 2,
    lambda: press_keys("ctrl+z"): 3,
    lambda: press_keys("ctrl+y"): 1,
    slicer.mrmlScene.Clear: 0.4,
}


def check_overlays():
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node.GetDisplayNode() and node.GetDisplayNode().GetVisibility():
            segment = node.GetSegmentation().GetNthSegment(0)
            assert get_displayed_patients() == {
                identify_patient(segment.GetRepresentation("Binary labelmap").GetSpacing()[2])
            }


def run_random_walk(module_action_weights, check_invariants, step_count):
    """Run `step_count` random actions, drawn from `COMMON_ACTION_WEIGHTS` and `module_action_weights`.

    `check_invariants` is called after each action, and returns whether a case is displayed.
    """
    actions = COMMON_ACTION_WEIGHTS | module_action_weights
    move_mouse_to(get_view_center())
    displayed_count = 0
    for action in rng.choices(list(actions), list(actions.values()), k=step_count):
        case = get_workspace().case
        was_in_view = get_workspace().is_in_view
        action()
        wait_until_idle()
        check_overlays()
        if open_case := get_workspace().case:
            assert identify_patient(open_case.scan.ct.grid.spacing_mm[0]) == open_case.record.case_id
        displayed_count += check_invariants()
        if case and not was_in_view and get_workspace().case and get_workspace().case.scan is case.scan:
            assert get_workspace().case.delineation is case.delineation
            assert get_workspace().case.record.review == case.record.review
    print(f"A case was displayed after {displayed_count} of {step_count} steps.")
    assert step_count / 4 < displayed_count < step_count
    get_panel().list_section.close()

"""Reviews twelve real cases with the keyboard alone, starting from a directory of unmeasured scans."""

import gc
import json
from pathlib import Path

import qt
import slicer
from driver import (
    WORK_DIRECTORY,
    accept_case,
    get_displayed_volume_ml,
    get_panel,
    get_session,
    get_workspace,
    handle_next_dialog,
    move_mouse_to,
    open_directory,
    press_keys,
    run_event_loop,
    run_scenario,
    save_screenshot,
    simulate_crash,
    wait_until,
    wait_until_saved,
)


def measure_memory_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def run_steps():
    open_directory(WORK_DIRECTORY / "scans")
    move_mouse_to((0, 0, 0))
    node_counts = []
    memory_mb = []
    displayed_volumes_ml = {}
    for case_index in range(12):
        wait_until(lambda: get_workspace().case)
        case_id = get_workspace().case.record.case_id
        assert case_id not in displayed_volumes_ml
        if case_index == 3:
            press_keys("n")
            press_keys("shift+n")
            wait_until(lambda case_id=case_id: get_workspace().case and get_workspace().case.record.case_id == case_id)
            before_ml = get_displayed_volume_ml()
            press_keys("bracketright")
            assert get_displayed_volume_ml() < before_ml
        if case_index == 8:
            save_screenshot("list")
        node_counts.append(slicer.mrmlScene.GetNumberOfNodes())
        memory_mb.append(measure_memory_mb())
        displayed_volumes_ml[case_id] = get_displayed_volume_ml()
        if case_index == 5:
            handle_next_dialog(lambda dialog: (save_screenshot("reject"), dialog.accept()))
            press_keys("x")
        else:
            accept_case()
        wait_until(lambda case_id=case_id: get_session().reading_list.entries[case_id].is_decided)
    print("nodes", node_counts, "\nmemory", [round(size_mb) for size_mb in memory_mb])
    assert len(set(node_counts)) == 1
    assert max(memory_mb[8:]) < max(memory_mb[:6]) + 60
    assert get_panel().list_section.ui.progress.text == "12 of 12 decided"
    assert slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLScalarVolumeNode") == 1
    assert not qt.QApplication.activeModalWidget()

    press_keys("shift+n")
    last_case_id = get_workspace().case.record.case_id
    press_keys("bracketleft")
    displayed_volumes_ml[last_case_id] = get_displayed_volume_ml()
    run_event_loop(0.5)
    wait_until_saved()
    (WORK_DIRECTORY / "displayed.json").write_text(
        json.dumps({"volumes_ml": displayed_volumes_ml, "last_case_id": last_case_id})
    )
    simulate_crash()


run_scenario(run_steps)

"""Two readers share a results directory, each in a separate Slicer. The work directory's name selects the reader."""

import json
import shutil

import qt
import slicer
from driver import (
    WORK_DIRECTORY,
    accept_case,
    click_widget,
    create_directory_selector,
    get_displayed_volume_ml,
    get_panel,
    get_session,
    get_view_center,
    get_workspace,
    handle_next_dialog,
    move_mouse_to,
    open_directory,
    press_keys,
    run_event_loop,
    run_scenario,
    save_screenshot,
    wait_until,
    wait_until_idle,
    wait_until_saved,
)
from EpicardialFatSlicer.scene.common.views import jump_to_slice

READER_NAME = WORK_DIRECTORY.name
SHARED_DIRECTORY = WORK_DIRECTORY.parent
REMOVED_SLICE_COUNTS = {"A": (4, 0, 6, 2), "B": (4, 9, 3, 3)}[READER_NAME]


def send_message(message_name, content=None):
    """Send `content` to the other Slicer, by atomically creating the JSON file `message_name`."""
    (SHARED_DIRECTORY / "staging" / message_name).write_text(json.dumps(content), encoding="utf-8")
    (SHARED_DIRECTORY / "staging" / message_name).rename(SHARED_DIRECTORY / message_name)


def wait_for_message(message_name):
    """Wait for the other Slicer's message `message_name`, and return its content."""
    wait_until((SHARED_DIRECTORY / message_name).exists, timeout_s=400)
    return json.loads((SHARED_DIRECTORY / message_name).read_text(encoding="utf-8"))


def trigger_study_action(text):
    """Trigger the Study menu item that starts with `text`, from a timer, because a nested event loop would block."""
    menu = get_panel().study_section.menu
    (action,) = (action for action in menu.actions() if action.text.startswith(text))
    assert action.enabled
    assert action.visible
    qt.QTimer.singleShot(0, action.trigger)
    run_event_loop(0.2)


def handle_dialog_sequence(*actions):
    """Apply `actions` to the next modal dialogs, one action per dialog."""

    def handle_dialog(dialog):
        actions[0](dialog)
        if actions[1:]:
            qt.QTimer.singleShot(50, lambda: handle_dialog_sequence(*actions[1:]))

    handle_next_dialog(handle_dialog)


def decrease_upper_limit(slice_count):
    """Lower the superior limit by `slice_count` slices, and return the displayed volume in mL."""
    case = get_workspace().case
    if slice_count:
        jump_to_slice(get_workspace().volume, case, case.segmentation.pericardium.box[0].stop - 1 - slice_count)
        before_ml = get_displayed_volume_ml()
        move_mouse_to(get_view_center())
        press_keys("bracketright")
        assert get_displayed_volume_ml() < before_ml
    get_workspace().flush_edits()
    return get_displayed_volume_ml()


def review_all_cases():
    """Edit and accept every case, and return the displayed volumes in mL by case ID."""
    displayed_volumes_ml = {}
    for case_id, slice_count in zip(get_session().reading_list.ordered_case_ids, REMOVED_SLICE_COUNTS, strict=True):
        wait_until(lambda case_id=case_id: get_workspace().case and get_workspace().case.record.case_id == case_id)
        displayed_volumes_ml[case_id] = decrease_upper_limit(slice_count)
        accept_case()
        wait_until(lambda case_id=case_id: get_session().reading_list.entries[case_id].is_decided)
    wait_until_saved()
    return displayed_volumes_ml


def run_first_reader():
    wait_for_message("B opened")
    decrease_upper_limit(1)
    wait_until_saved()
    send_message("A edited")
    wait_for_message("B edited")
    get_session().go_to_case(get_session().reading_list.ordered_case_ids[0])
    get_workspace().annotate_case("first reader's note", is_deferred=False)
    get_workspace().flush_edits()
    wait_until_saved()
    send_message("A noted")
    wait_for_message("B started")
    send_message("A done", review_all_cases())
    second_volumes_ml = wait_for_message("B done")

    def start_adjudication(dialog):
        save_screenshot("agreement")
        dialog.accept()

    handle_dialog_sequence(create_directory_selector(WORK_DIRECTORY), start_adjudication)
    trigger_study_action("Reader agreement")
    wait_until(lambda: get_panel().study_section.reading_comparison, timeout_s=300)
    save_screenshot("adjudication")
    case_id = get_workspace().case.record.case_id
    assert case_id == sorted(second_volumes_ml)[1]
    assert get_panel().study_section.reading_comparison.node.GetDisplayNode().GetVisibility()
    trigger_study_action("Use the second")
    assert get_displayed_volume_ml() == second_volumes_ml[case_id]
    accept_case()
    wait_until_saved()
    handle_next_dialog(lambda dialog: (save_screenshot("readings"), dialog.accept()))
    trigger_study_action("Reading history")
    wait_until(lambda: not qt.QApplication.activeModalWidget())
    click_widget(get_panel().list_section.ui.closeList)
    assert not slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode")

    open_directory(SHARED_DIRECTORY / "results")
    get_session().go_to_case(case_id)
    wait_until_idle()
    assert "Since 2022-01-31" in get_panel().study_section.status_label.text
    assert "Within the repeatability" in get_panel().study_section.status_label.text
    trigger_study_action("Compare with prior")
    prior_viewer = get_panel().study_section.prior_study_viewer
    wait_until(lambda: prior_viewer.image_labels[0].pixmap and not prior_viewer.image_labels[0].pixmap.isNull())
    save_screenshot("follow-up")
    assert slicer.app.screens()[0].geometry.contains(prior_viewer.dialog.geometry)
    get_panel().results_section.export_menu.open_report = lambda path: shutil.copyfile(
        path, WORK_DIRECTORY / "open-case.pdf"
    )
    press_keys("F9")
    wait_until((WORK_DIRECTORY / "open-case.pdf").exists, timeout_s=180)
    get_panel().results_section.export_menu.export_format("xlsx", WORK_DIRECTORY)
    wait_until((WORK_DIRECTORY / "results.xlsx").exists)
    press_keys("n")
    assert not prior_viewer.dialog.visible
    assert not get_panel().study_section.status_label.visible


def run_second_reader():
    send_message("B opened")
    wait_for_message("A edited")
    conflicting_volume_ml = decrease_upper_limit(7)
    wait_until_saved()
    wait_until(lambda: "reading history" in get_panel().results_section.ui.message.text)
    save_screenshot("conflict")
    click_widget(get_panel().list_section.ui.closeList)
    send_message("B edited", conflicting_volume_ml)
    wait_for_message("A noted")

    def select_full_sample(dialog):
        dialog.findChild(qt.QSpinBox, "share").value = 100
        save_screenshot("second-read")
        dialog.accept()

    handle_dialog_sequence(create_directory_selector(SHARED_DIRECTORY / "results"), select_full_sample)
    trigger_study_action("Blinded")
    wait_until(lambda: get_session() and get_workspace().case, timeout_s=300)
    click_widget(get_panel().list_section.ui.closeList)
    handle_next_dialog(lambda dialog: dialog.close())  # Equivalent to pressing Escape.
    get_panel().list_section.open_list(SHARED_DIRECTORY / "results")
    wait_until(lambda: "not opened" in get_panel().results_section.ui.message.text)
    assert get_session() is None
    handle_next_dialog(lambda dialog: dialog.button(qt.QMessageBox.Yes).click())
    get_panel().list_section.open_list(SHARED_DIRECTORY / "results")
    wait_until(lambda: get_session() and get_workspace().case)
    wait_until_idle()
    save_screenshot("blinded")
    table = get_panel().list_section.ui.cases
    for row, entry in enumerate(get_session().reading_list.entries.values()):
        cells = [table.topLevelItem(row).text(column) for column in range(table.columnCount)]
        assert f"{entry.record.automatic.eat_volume_ml:.1f}" in cells
        assert "note" not in " ".join(cells)
    assert not get_workspace().case.record.has_review
    assert not get_panel().results_section.ui.export.enabled
    send_message("B started")
    send_message("B done", review_all_cases())


def run_steps():
    open_directory(SHARED_DIRECTORY / "results")
    {"A": run_first_reader, "B": run_second_reader}[READER_NAME]()


run_scenario(run_steps, reader=READER_NAME)

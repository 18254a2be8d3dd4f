"""Accidental input must never accept, change or display the wrong case."""

import subprocess

import numpy as np
import qt
import slicer
from driver import (
    WORK_DIRECTORY,
    accept_case,
    click_at_position,
    click_widget,
    drag_mouse,
    get_displayed_volume_ml,
    get_panel,
    get_session,
    get_view_center,
    get_workspace,
    handle_next_dialog,
    move_mouse_to,
    open_directory,
    press_keys,
    run_checks,
    run_event_loop,
    run_scenario,
    run_xdotool,
    save_screenshot,
    type_text,
    wait_until,
    wait_until_accept_allowed,
    wait_until_idle,
)


def get_results_ui():
    return get_panel().results_section.ui


def get_statuses():
    return [entry.status for _, entry in sorted(get_session().reading_list.entries.items())]


def find_row(case_id):
    """Return the reading list's item for `case_id`."""
    (item,) = get_panel().list_section.ui.cases.findItems(case_id, qt.Qt.MatchExactly)
    return item


def get_visible_case_ids():
    tree = get_panel().list_section.ui.cases
    items = map(tree.topLevelItem, range(tree.topLevelItemCount))
    return [item.text(0) for item in items if not item.isHidden()]


def click_row(case_id):
    """Click the reading list's row for `case_id`."""
    tree = get_panel().list_section.ui.cases
    tree.scrollToItem(find_row(case_id))
    click_at_position(tree.viewport(), 20, tree.visualItemRect(find_row(case_id)).center().y())


def enter_text_in_next_dialog(text):
    """Enter `text` in the next input dialog and accept it. Return the list from `handle_next_dialog`."""
    return handle_next_dialog(
        lambda dialog: (dialog.setTextValue(text), save_screenshot("question"), dialog.accept()), "QInputDialog"
    )


def check_accept_guards():
    dialog_titles = enter_text_in_next_dialog("Dr Ö")
    open_directory(WORK_DIRECTORY / "results")
    accept_case()
    wait_until(lambda: get_session().current_entry.case_id == "b")
    assert dialog_titles
    assert find_row("a").text(4) == "Dr Ö"
    wait_until_accept_allowed()
    press_keys("--delay", 150, "a", "a")
    run_event_loop(0.3)
    assert get_statuses()[:3] == ["accepted", "accepted", "needs_review"]
    assert not get_results_ui().acceptAnyway.visible
    press_keys("ctrl+z")
    assert get_session().current_entry.case_id == "b"
    assert get_statuses()[1] == "automatic"
    accept_case()
    wait_until_accept_allowed()
    press_keys("a")
    press_keys("a")
    assert get_statuses()[2] == "needs_review"
    assert get_results_ui().acceptAnyway.visible
    save_screenshot("flagged")
    press_keys("shift+a")
    assert find_row("c-flagged").text(3) == "Accepted, flagged"
    assert get_session().current_entry.case_id == "d"


def check_typing_guard():
    for word in ("normal", "atrial"):
        click_row("d")
        wait_until_accept_allowed()
        type_text(word)
        wait_until(lambda word=word: get_panel().list_section.ui.search.text == word)
        assert get_statuses()[3] == "automatic"
        assert not get_visible_case_ids()
        press_keys("ctrl+a", "BackSpace", "Return")
    move_mouse_to(get_view_center())
    type_text("cardia")
    assert get_statuses()[3] == "automatic"


def check_unfinished_contour():
    """Check the contour that was started by the D in the word that `check_typing_guard` typed last."""
    assert get_panel().context.active_tool == "draw"
    before_ml = get_displayed_volume_ml()
    context = get_panel().context

    def place_points():
        for angle in np.arange(5) * 2 * np.pi / 5:
            move_mouse_to(get_view_center() + 45 * np.array([np.cos(angle), np.sin(angle), 0]))
            run_xdotool("click", 1)

    place_points()
    accept_case()
    assert get_statuses()[3] == "automatic"
    assert "not finished" in get_results_ui().message.text
    press_keys("e", "ctrl+z")
    assert context.active_tool == "draw"
    assert context.point_placement.point_count == 4
    assert get_displayed_volume_ml() == before_ml
    press_keys("d")
    assert get_displayed_volume_ml() != before_ml
    press_keys("ctrl+z")
    for cancel_drawing in (
        lambda: press_keys("Escape"),
        lambda: [slicer.util.selectModule(name) for name in ("Data", "EpicardialFat")],
    ):
        press_keys("d")
        place_points()
        cancel_drawing()
        wait_until_idle()
        assert context.active_tool == ""
        assert context.point_placement.point_count == 0
        assert get_displayed_volume_ml() == before_ml


def check_unfinished_brush_stroke():
    """Check that a stroke in progress blocks a case switch, and that a stroke without effect is reported."""
    press_keys("e")
    move_mouse_to(get_view_center())
    run_xdotool("mousedown", 1)
    press_keys("n")
    assert get_session().current_entry.case_id == "d"
    assert "brush" in get_results_ui().message.text
    run_xdotool("mouseup", 1)
    assert "changed nothing" in get_results_ui().message.text  # The stroke was already inside the pericardium.
    press_keys("e")


def check_key_auto_repeat():
    """Send key repeats as a busy X server does: as presses without the auto-repeat flag."""
    move_mouse_to(get_view_center())
    wait_until_accept_allowed()
    process = subprocess.Popen(["xdotool", "key", "--delay", "100", *["a"] * 25])
    wait_until(lambda: process.poll() is not None)
    assert get_statuses()[3:] == ["accepted", "automatic"]
    press_keys("ctrl+z")
    assert get_session().current_entry.case_id == "d"
    assert get_statuses()[3:] == ["automatic"] * 2


def check_wheel_and_body_size():
    case = get_workspace().case
    for spin_box in get_panel().threshold_section.ui.range.findChildren(qt.QDoubleSpinBox):
        get_panel().scroll_area.ensureWidgetVisible(spin_box)
        wait_until_idle()
        click_at_position(spin_box, 10, 10, button=5)
    assert get_workspace().case.delineation is case.delineation
    click_row("a")
    click_widget(get_results_ui().heightCm)
    type_text("180\t80\r")
    assert get_results_ui().status.text == "Accepted by Dr Ö"
    assert get_results_ui().index.text


def check_uncommitted_threshold():
    def enter_upper_threshold(text):
        spin_box = max(
            get_panel().threshold_section.ui.range.findChildren(qt.QDoubleSpinBox), key=lambda child: child.value
        )
        click_widget(spin_box)
        press_keys("ctrl+a")
        type_text(text)

    click_row("d")
    wait_until_accept_allowed()
    enter_upper_threshold("-100")
    click_widget(get_results_ui().accept)
    assert get_statuses()[3] == "automatic"
    assert get_workspace().case.delineation.window.high == -100
    enter_upper_threshold("-60")
    click_widget(get_results_ui().next)
    assert get_session().current_entry.case_id == "e"
    assert get_workspace().case.delineation.window.high == -30
    enter_upper_threshold("-70")
    get_session().go_to_case("d")  # Switch the case without a click, so the spin box keeps the focus.
    click_widget(get_results_ui().heightCm)
    press_keys("Return")
    assert get_workspace().case.delineation.window.high == -60
    click_widget(get_panel().threshold_section.ui.reset)


def check_list_actions():
    click_row("d")
    move_mouse_to(get_view_center())
    enter_text_in_next_dialog("ask about the stent")
    press_keys("ctrl+m")
    wait_until(lambda: "stent" in find_row("d").text(5))
    press_keys("ctrl+l")
    assert find_row("d").text(3) == "Deferred"
    assert get_session().current_entry.case_id == "e"
    press_keys("slash")
    type_text("sten")
    assert get_visible_case_ids() == ["d"]
    press_keys("Return")
    assert get_session().current_entry.case_id == "d"
    get_panel().list_section.ui.search.clear()

    from EpicardialFatSlicer.panel.epicardial.body_size_import import import_body_sizes

    (WORK_DIRECTORY / "sizes.csv").write_text("case_id;height;weight\nb;170;70\nd;160;60\nnobody;150;50\n")
    dialog_texts = []
    handle_next_dialog(
        lambda dialog: (
            dialog_texts.append(dialog.findChild(qt.QPlainTextEdit).plainText),
            save_screenshot("sizes"),
            dialog.accept(),
        )
    )
    import_body_sizes(get_panel().context, WORK_DIRECTORY / "sizes.csv")
    assert "Line 4 matches no case: nobody" in dialog_texts[0]
    assert get_results_ui().heightCm.text == "160"
    save_screenshot("list-states")


def check_reject_with_enter():
    click_row("e")
    move_mouse_to(get_view_center())
    handle_next_dialog(lambda dialog: (dialog.activateWindow(), run_event_loop(0.3), run_xdotool("key", "Return")))
    press_keys("x")
    wait_until(lambda: get_statuses()[4] == "rejected")
    press_keys("ctrl+z")
    assert get_statuses()[4] == "automatic"


def check_other_volume_displayed():
    press_keys("s")
    start_ras = slicer.util.arrayFromMarkupsControlPoints(get_panel().contour_section.spline_tool.curves["Red"].node)[0]
    case = get_workspace().case
    slicer.util.loadVolume(str(WORK_DIRECTORY / "other.nrrd"))
    wait_until_idle()
    assert get_results_ui().volume.text == "\u2013"
    assert not get_results_ui().accept.enabled
    assert not get_panel().view_section.overview_widget.mosaic
    assert not get_workspace().nodes.segmentation.GetDisplayNode().GetVisibility()
    drag_mouse(start_ras, start_ras + 8)
    press_keys("a", "bracketright")
    assert get_workspace().case is case
    save_screenshot("another-volume")
    click_widget(get_results_ui().backToCase)
    assert get_displayed_volume_ml()
    assert get_workspace().nodes.segmentation.GetDisplayNode().GetVisibility()


def check_list_closing():
    panel_width = slicer.util.findChild(slicer.util.mainWindow(), "PanelDockWidget").width
    get_panel().context.error_message = "C:\\" + "a-very-long-path" * 60
    get_panel().context.changed.emit()
    run_event_loop(0.3)
    save_screenshot("long-error")
    assert slicer.util.findChild(slicer.util.mainWindow(), "PanelDockWidget").width == panel_width
    slicer.mrmlScene.Clear()
    volume = slicer.util.loadVolume(str(WORK_DIRECTORY / "other.nrrd"))
    wait_until_idle()
    click_widget(get_panel().list_section.ui.closeList)
    assert get_workspace().volume is volume
    assert get_panel().segment_section.ui.segment.enabled
    press_keys("d")
    assert get_results_ui().caseName.text == volume.GetName()
    second_volume = slicer.util.loadVolume(str(WORK_DIRECTORY / "scans/a.nrrd"))
    wait_until_idle()
    assert get_workspace().volume is second_volume
    assert get_workspace().case is None
    assert not get_panel().context.active_tool


def run_steps():
    run_checks(
        check_accept_guards,
        check_typing_guard,
        check_unfinished_contour,
        check_unfinished_brush_stroke,
        check_key_auto_repeat,
        check_wheel_and_body_size,
        check_uncommitted_threshold,
        check_list_actions,
        check_reject_with_enter,
        check_other_volume_displayed,
        check_list_closing,
    )


run_scenario(run_steps, reader="")

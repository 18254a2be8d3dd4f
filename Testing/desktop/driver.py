"""Helpers that run inside desktop Slicer and drive the panel with real mouse and keyboard events, through xdotool."""

import logging
import os
import re
import signal
import subprocess
import time
import traceback
from pathlib import Path

import numpy as np
import qt
import slicer

DATA_DIRECTORY = Path(os.environ["EPICARDIAL_FAT_DATA"])
WORK_DIRECTORY = Path(os.environ["EPICARDIAL_FAT_WORK"])
SCREENSHOT_DIRECTORY = os.environ.get("EPICARDIAL_FAT_SCREENSHOTS")
MODULE_UNDER_TEST = [""]  # Holds one module name; a list, so that importers see changes.
FINISHED_MESSAGE = "scenario finished"
LPS_TO_RAS = np.array([-1, -1, 1])
DIALOG_TIMEOUT_S = 10


def run_event_loop(duration_s=0.15):
    """Process Qt events for `duration_s` seconds."""
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(int(duration_s * 1000), loop.quit)
    loop.exec_()


def wait_until(condition, timeout_s=120):
    """Process Qt events until `condition()` is true, and fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_s} s."
        run_event_loop(0.02)


def run_xdotool(*arguments):
    """Run xdotool with `arguments`, and wait until the panel has handled the resulting events."""
    subprocess.run(["xdotool", *map(str, arguments)], check=True)
    run_event_loop(0.05)
    wait_until_idle()


def wait_until_idle():
    """Wait until the window has processed its input events and the panel has run its deferred callbacks."""
    for _ in range(2):
        slicer.app.processEvents()
        wait_until(lambda: not get_panel().context.has_deferred_callbacks)


def press_keys(*keys):
    """Press `keys`, given in xdotool's syntax, in the main window."""
    activate_main_window()
    run_xdotool("key", *keys)


def type_text(text):
    """Type `text` in the main window."""
    activate_main_window()
    run_xdotool("type", "--delay", 80, "--", text)


def activate_main_window():
    window = slicer.util.mainWindow()  # Xvfb has no window manager to give it the keyboard focus.
    wait_until(lambda: window.isActiveWindow or window.activateWindow())


def click_widget(widget):
    """Scroll `widget` into view and click near its left edge. It must be enabled and visible."""
    assert widget.enabled and widget.visible, widget.objectName
    activate_main_window()
    run_event_loop(0.1)
    get_panel().scroll_area.ensureWidgetVisible(widget)
    run_event_loop(0.05)

    def get_click_position():
        position = widget.mapToGlobal(qt.QPoint(10, widget.height // 2))
        return position.x(), position.y()

    # A pending layout update can still move the widget, so follow it until its position is stable.
    mouse_position = None
    while (click_position := get_click_position()) != mouse_position:
        mouse_position = click_position
        run_xdotool("mousemove", *mouse_position)
    run_xdotool("click", 1)


def click_at_position(widget, x, y, button=1):
    """Click the X11 mouse `button` at the pixel (`x`, `y`) of `widget`. Buttons 4 and 5 are the wheel."""
    activate_main_window()
    screen_position = widget.mapToGlobal(qt.QPoint(round(x), round(y)))
    run_xdotool("mousemove", screen_position.x(), screen_position.y(), "click", button)


def wait_until_accept_allowed():
    """Wait until the case has been displayed for the minimum time, and the typing guard has expired."""
    wait_until(
        lambda: (
            get_panel().results_section.decision_controller.has_min_display_time_elapsed
            and not get_panel().context.shortcut_manager.is_typing
        )
    )


def accept_case():
    """Accept the open case with A, and confirm with Shift+A if it is flagged."""
    wait_until_accept_allowed()
    press_keys("a")
    if get_panel().results_section.ui.acceptAnyway.visible:
        press_keys("shift+a")


def create_directory_selector(directory):
    """Return an action for `handle_next_dialog` that selects `directory` in a file dialog."""

    def select_directory(dialog):
        dialog.setDirectory(str(directory))
        dialog.accept()

    return select_directory


def open_directory(directory):
    """Open `directory` as a reading list, and wait for its first case."""
    handle_next_dialog(create_directory_selector(directory))
    click_widget(get_panel().list_section.ui.openFolder)
    wait_until(lambda: get_session() and get_workspace().case)
    wait_until_idle()


def get_slice_node(view="Red"):
    """Return the slice node of the view named `view`."""
    return slicer.app.layoutManager().sliceWidget(view).mrmlSliceNode()


def get_view_center():
    """Return the center of the red view, in RAS."""
    return np.array(get_slice_node().GetSliceToRAS().MultiplyPoint((0, 0, 0, 1))[:3])


def convert_ras_to_screen(ras, view="Red"):
    """Return the screen pixel at which `view` displays the point `ras`."""
    widget = slicer.app.layoutManager().sliceWidget(view).sliceView()
    x, y, _ = widget.convertRASToXYZ([float(value) for value in ras])
    position = widget.mapToGlobal(qt.QPoint(round(x), round(widget.height - 1 - y)))
    return position.x(), position.y()


def move_mouse_to(ras, view="Red"):
    """Move the mouse to the point `ras` in `view`."""
    run_xdotool("mousemove", *convert_ras_to_screen(ras, view))


def drag_mouse(start, end, view="Red"):
    """Drag with the left button from `start` to `end`, both in RAS, in `view`."""
    move_mouse_to(np.add(start, 0.8), view)
    move_mouse_to(start, view)
    run_xdotool("mousedown", 1)
    for point in np.linspace(start, end, 3)[1:]:
        move_mouse_to(point, view)
    run_xdotool("mouseup", 1)


def draw_stroke(points, view="Red"):
    """Drag through `points`, in RAS, in `view`, without releasing the button in between."""
    move_mouse_to(points[0], view)
    move_arguments = [
        argument
        for point in points[1:]
        for argument in ("mousemove", *convert_ras_to_screen(point, view), "sleep", 0.01)
    ]
    process = subprocess.Popen(["xdotool", "mousedown", "1", *map(str, move_arguments)])
    wait_until(lambda: process.poll() is not None)
    wait_until_idle()
    save_screenshot("stroke")
    run_xdotool("mouseup", 1)


def handle_next_dialog(action, class_name="QDialog"):
    """Call `action` with the next modal dialog that inherits `class_name`.

    Return a list to which the dialog's title is appended when it opens.
    """
    dialog_titles = []
    timer = qt.QTimer(slicer.util.mainWindow())

    def poll_dialog():
        if (dialog := qt.QApplication.activeModalWidget()) and dialog.inherits(class_name):
            timer.stop()
            dialog_titles.append(dialog.windowTitle)
            run_event_loop(0.3)
            action(dialog)

    timer.timeout.connect(poll_dialog)
    timer.start(100)
    return dialog_titles


def save_screenshot(name):
    """Save the screen under `name` and its width, if `EPICARDIAL_FAT_SCREENSHOTS` is set."""
    if SCREENSHOT_DIRECTORY:
        run_event_loop(0.5)
        screen = slicer.app.screens()[0]
        screen.grabWindow(0).save(str(Path(SCREENSHOT_DIRECTORY) / f"{name}-{screen.geometry.width()}.png"))


def get_panel():
    return slicer.util.getModuleWidget(MODULE_UNDER_TEST[0]).panel


def get_workspace():
    return get_panel().context.workspace


def get_session():
    return get_panel().context.reading_session


def get_measurements():
    return get_workspace().case.record.measurements


def get_grid():
    return get_workspace().case.scan.ct.grid


def get_displayed_slice_index():
    return get_grid().get_slice_index(get_slice_node().GetSliceOffset())


def get_control_points(view="Red"):
    """Return the control points of the editable contour in `view`, in RAS."""
    return slicer.util.arrayFromMarkupsControlPoints(get_panel().contour_section.spline_tool.curves[view].node)


def wait_until_saved():
    wait_until(lambda: not get_session().background_store.is_busy and not get_session().background_store.unsaved_cases)
    wait_until_idle()


def get_displayed_volume_ml():
    return float(get_panel().results_section.ui.volume.text.split()[0])


def run_segmentation():
    click_widget(get_panel().segment_section.ui.segment)
    wait_until(lambda: not get_panel().context.worker.activity, timeout_s=180)
    run_event_loop()


def read_logged_warnings():
    """Return the warnings and errors that Python, Qt and VTK have logged since the module was selected."""
    log = Path(slicer.app.errorLogModel().filePath).read_text(encoding="utf-8", errors="replace")
    log = log.partition(f'"{MODULE_UNDER_TEST[0]}"')[2]
    return re.findall(r"^\[(?:WARNING|ERROR|CRITICAL|FATAL)\].*? - (.*\S.*)$", log, re.MULTILINE)


def finish_scenario():
    run_event_loop(0.4)
    assert not read_logged_warnings(), read_logged_warnings()
    print(FINISHED_MESSAGE, flush=True)


def simulate_crash():
    """Finish the scenario and kill Slicer, so that no cleanup code runs."""
    finish_scenario()
    os.kill(os.getpid(), signal.SIGKILL)


def dismiss_unexpected_dialogs():
    """Close any dialog that stays open for `DIALOG_TIMEOUT_S`, so that the scenario fails instead of hanging."""
    timer = qt.QTimer(slicer.util.mainWindow())
    observed_dialogs = []

    def poll_dialog():
        dialog = qt.QApplication.activeModalWidget() or qt.QApplication.activePopupWidget()
        observed_dialogs[:] = [*observed_dialogs, dialog] if dialog else []
        if len(observed_dialogs) > DIALOG_TIMEOUT_S and not dialog.inherits("QProgressDialog"):
            logging.error("Unanswered dialog: %s", dialog.windowTitle)
            save_screenshot("unanswered")
            dialog.close()

    timer.timeout.connect(poll_dialog)
    timer.start(1000)


def run_checks(*checks):
    """Call the functions `checks` in order, and print each name first, so that the output shows the progress."""
    for check in checks:
        print(check.__name__, flush=True)
        check()


def run_scenario(scenario, module_name="EpicardialFat", reader="AB"):
    """Select the module `module_name`, call `scenario` with `reader` as the reader's name, and exit Slicer."""
    qt.QSettings().setValue("EpicardialFat/reader", reader)
    MODULE_UNDER_TEST[0] = module_name
    dismiss_unexpected_dialogs()

    def run_and_exit():
        exit_code = 1
        try:
            window = slicer.util.mainWindow()
            window.setGeometry(slicer.app.screens()[0].geometry)
            run_event_loop(0.5)
            slicer.util.selectModule(module_name)
            run_event_loop()
            scenario()
            finish_scenario()
            exit_code = 0
        except BaseException:
            traceback.print_exc()
            print(*read_logged_warnings()[:40], sep="\n", flush=True)
            save_screenshot("failure")
        finally:
            slicer.util.exit(exit_code)

    qt.QTimer.singleShot(0, run_and_exit)

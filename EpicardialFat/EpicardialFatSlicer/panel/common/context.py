"""The state and services that the sections of a panel share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate

from EpicardialFatLib.batch.task import Task
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.resources import RESOURCES_DIRECTORY

from ...scene.common.observers import Callback, Signal
from ...scene.common.point_placement import PointPlacement
from ...scene.common.view_guard import ViewGuard
from ...scene.common.window_level import DisplayRange, WindowLevelController
from ...scene.common.workspace import Workspace
from .reader_name import ReaderNameSetting
from .shortcuts import ShortcutManager
from .worker import WorkerProcess


class PanelContext[WorkspaceT: Workspace[Any], TaskT: Task]:
    """The workspace, task, active tool, shortcuts and worker process of one panel."""

    def __init__(self, workspace_type: type[WorkspaceT], task: TaskT, ensure_dependencies: Callback) -> None:
        self._deferred_callbacks: dict[Callback, None] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._run_deferred_callbacks)
        self.workspace = workspace_type(slicer.mrmlScene, self.defer_call)
        self.ensure_dependencies = ensure_dependencies  # Offers to install what measuring needs.
        self.point_placement = PointPlacement(self.workspace, self.defer_call)
        self.view_guard = ViewGuard(self.workspace, self.defer_call)
        self.window_level = WindowLevelController(self.workspace, self._load_display_range, self._save_display_range)
        self.reader_name_setting = ReaderNameSetting(self.workspace)
        self.shortcut_manager = ShortcutManager()
        self.worker = WorkerProcess()
        self.is_active = False  # True while this panel's module is selected.
        self.task = task
        self.error_message = ""
        self.active_tool = ""  # "spline", "draw", "paint", "probe", or empty for none.
        self.shortcut_actions: dict[str, Callback] = {"Escape": self.wrap_action(lambda: self.select_tool(""))}
        self.about_to_leave_case = Signal()  # A listener may raise `InputError` to keep the case open.
        self.changed = Signal()
        self.tool_changed = Signal()
        self.active_changed = Signal()
        self.view_guard.changed.connect(self._deselect_tool_if_out_of_view)
        self.about_to_leave_case.connect(self._check_contour_finished)
        self.about_to_leave_case.connect(self._check_brush_released)
        for signal in (self.workspace.changed, self.worker.changed, self.view_guard.changed):
            signal.connect(self.changed.emit)

    @property
    def has_deferred_callbacks(self) -> bool:
        """Whether any deferred callback has yet to run."""
        return bool(self._deferred_callbacks)

    @property
    def can_undo(self) -> bool:
        return self.active_tool == "draw" or self.workspace.can_undo

    def undo_last_action(self) -> None:
        """Remove the last point of an unfinished contour, or else undo the last edit."""
        if self.point_placement.point_count:
            self.point_placement.remove_last_point()
        else:
            self.workspace.undo_edit()

    def defer_call(self, callback: Callback) -> None:
        """Run `callback` after the current event. Repeated requests for the same callback run it once."""
        self._deferred_callbacks[callback] = None
        self._timer.start(0)

    def select_tool(self, tool: str) -> None:
        """Activate `tool`, or none if it is empty. An unfinished contour is discarded, so it never reaches the case."""
        if self.point_placement.point_count:
            slicer.util.showStatusMessage(_("The unfinished contour was discarded."), 10_000)
        self.point_placement.cancel_placement()
        self.active_tool = tool
        self.tool_changed.emit()
        self.changed.emit()

    def wrap_action(self, action: Callable[..., object]) -> Callable[..., None]:
        """Return a function that clears the error message, calls `action`, and shows its errors in the panel."""

        def run_action(*arguments: Any) -> None:
            self.error_message = ""
            self._try_action(lambda: action(*arguments))
            self.changed.emit()

        return run_action

    def add_menu_action(self, menu: Any, text: str, action: Callback, key: str = "") -> Any:
        """Add an item `text` that runs `action` to `menu`, with the optional shortcut `key`, and return the item."""
        menu_action = menu.addAction(f"{text}\t{key}" if key else text)
        menu_action.connect("triggered()", self.wrap_action(action))
        if key:
            self.shortcut_actions[key] = lambda: menu_action.enabled and menu_action.trigger()
        return menu_action

    def bind_button(self, button: Any, action: Callback, *keys: str) -> None:
        """Run `action` when `button` is clicked, or when one of `keys` is pressed while it is enabled."""
        run_action = self.wrap_action(action)
        button.connect("clicked()", run_action)
        for key in keys:
            self.shortcut_actions[key] = lambda: button.enabled and run_action()

    def bind_tool_button(self, button: Any, tool: str, key: str) -> None:
        """Make `button` and the shortcut `key` toggle `tool`, or finish that tool's point placement."""

        def toggle_tool() -> None:
            if self.active_tool == tool and self.point_placement.node is not None:
                self.point_placement.finish_placement()
            else:
                self._check_contour_finished()
                self.select_tool("" if self.active_tool == tool else tool)

        self.bind_button(button, toggle_tool, key)
        self.changed.connect(lambda: button.setChecked(self.active_tool == tool))

    def close(self) -> None:
        self.worker.stop_process()
        self.view_guard.close()
        self.window_level.close()
        self.workspace.close()
        # Widgets briefly outlive a module reload, and must not trigger callbacks.
        self._timer.blockSignals(True)
        self._deferred_callbacks.clear()

    def _run_deferred_callbacks(self) -> None:
        while self._deferred_callbacks:
            callback = next(iter(self._deferred_callbacks))
            del self._deferred_callbacks[callback]
            if self._deferred_callbacks:
                self._timer.start(0)  # Restart the timer, so that the rest still run if this callback raises.
            if not self._try_action(callback):
                self.changed.emit()

    def _try_action(self, action: Callback) -> bool:
        """Run `action`. On an `InputError` or `OSError`, set `error_message` and return False."""
        try:
            action()
        except InputError as error:
            self.error_message = translate_message(str(error))
        except OSError as error:
            self.error_message = error.strerror or str(error)
        else:
            return True
        return False

    def _deselect_tool_if_out_of_view(self) -> None:
        if not self.workspace.is_in_view:
            self.select_tool("")

    def _check_contour_finished(self) -> None:
        if self.point_placement.point_count:
            raise InputError(_("The contour is not finished. Press D to finish it, or Esc to discard it."))

    def _check_brush_released(self) -> None:
        """Raise `InputError` during a brush stroke, because the editor paints only when the button is released."""
        if self.active_tool == "paint" and int(qt.QApplication.mouseButtons()) & int(qt.Qt.LeftButton):
            raise InputError(_("Finish the brush stroke first."))

    def _get_display_range_key(self, image_type: str) -> str:
        return f"EpicardialFat/greyScale/{type(self.workspace).__name__}/{image_type}"

    def _load_display_range(self, image_type: str) -> DisplayRange | None:
        bounds = slicer.util.settingsValue(self._get_display_range_key(image_type), "").split()
        return (float(bounds[0]), float(bounds[1])) if bounds else None

    def _save_display_range(self, image_type: str, display_range: DisplayRange | None) -> None:
        qt.QSettings().setValue(self._get_display_range_key(image_type), " ".join(map(str, display_range or ())))


AnyPanelContext = PanelContext[Any, Any]


def load_ui(name: str, layout: Any) -> Any:
    """Load the file `name`.ui, add its widget to `layout`, and return its child widgets as attributes."""
    widget = slicer.util.loadUI(str(RESOURCES_DIRECTORY / "UI" / f"{name}.ui"))
    layout.addWidget(widget)
    return slicer.util.childWidgetVariables(widget)


def prompt_for_directory(title: str) -> Path | None:
    """Ask for a directory in a dialog called `title`. Return None if the user cancels."""
    directory = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)
    return Path(directory) if directory else None


def translate_message(message: str) -> str:
    """Translate a `message` of the library, which cannot use Qt's translations itself."""
    return str(translate("EpicardialFatLib", message)) if message else ""

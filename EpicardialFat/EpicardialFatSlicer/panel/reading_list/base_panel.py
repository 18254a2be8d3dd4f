"""The base class of both panels: scrolling sections above a fixed results card, with shortcuts while it is active."""

from typing import Any

import qt
import slicer

from EpicardialFatLib.batch.task import Task

from ...scene.common.workspace import Workspace
from ..common.shortcuts import EventFilter
from .context import ReadingContext
from .list_section import ReadingListSection

FLUSH_DELAY_MS = 250


class BasePanel[WorkspaceT: Workspace[Any], TaskT: Task]:
    """A subclass adds its sections to `section_layout` and its results to `layout`, then calls `finish_setup`."""

    def __init__(self, module_name: str, context: ReadingContext[WorkspaceT, TaskT], layout: Any) -> None:
        self._module_name = module_name
        self.context = context
        self.scroll_area = qt.QScrollArea()
        content_widget = qt.QWidget()
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(qt.QFrame.NoFrame)
        self.scroll_area.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOff)
        self.scroll_area.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Ignored)
        self.section_layout = qt.QVBoxLayout(content_widget)
        self.section_layout.setContentsMargins(0, 0, 0, 0)
        self.scroll_area.setMinimumWidth(410)
        layout.addWidget(self.scroll_area, 1)
        self.list_section = ReadingListSection(context, self.section_layout, module_name)
        self._flush_timer = qt.QTimer()
        self._flush_timer.setSingleShot(True)
        self._flush_timer.timeout.connect(context.workspace.flush_edits)
        context.workspace.changed.connect(lambda: self._flush_timer.start(FLUSH_DELAY_MS))
        self._content_widget = content_widget
        self._wheel_filter = EventFilter((qt.QEvent.Wheel,), _ignore_wheel_event)
        self._hidden_widgets: list[Any] = []

    def finish_setup(self) -> None:
        self.section_layout.addStretch()
        self.scroll_area.setWidget(self._content_widget)
        self.context.shortcut_manager.register_shortcuts(self.context.shortcut_actions)
        for widget_type in (qt.QAbstractSpinBox, qt.QComboBox, qt.QSlider, qt.QTabBar):
            for widget in self.scroll_area.parent().findChildren(widget_type):
                widget.installEventFilter(self._wheel_filter)
        # Slicer does not call `enter` after a module reload.
        if slicer.util.selectedModule() == self._module_name:
            self.enter()
        self.context.changed.emit()

    def enter(self) -> None:
        self.context.is_active = True
        self.context.shortcut_manager.set_enabled(True)
        self.context.reader_name_setting.load_name()
        # Hide the data probe, which keeps showing the previous patient and moves the Accept button when it grows. On a
        # small screen, hide the logo too.
        logo_names = ["LogoLabel"] if slicer.util.mainWindow().height < 900 else []
        for name in ("DataProbeCollapsibleWidget", *logo_names):
            for widget in slicer.util.findChildren(name=name):
                if not widget.isHidden():
                    widget.hide()
                    self._hidden_widgets.append(widget)
        self._select_default_volume()
        if not self.context.workspace.is_in_view:  # Another module displayed a different volume.
            self.context.workspace.center_views()
        self.context.active_changed.emit()

    def exit(self) -> None:
        self.context.select_tool("")
        self.context.workspace.flush_edits()
        self.context.is_active = False
        self.context.shortcut_manager.set_enabled(False)
        self.context.active_changed.emit()
        while self._hidden_widgets:
            self._hidden_widgets.pop().show()

    def cleanup(self) -> None:
        self.exit()
        self.list_section.close()
        self.context.close()
        self._flush_timer.stop()
        self.context.shortcut_manager.close()

    def _select_default_volume(self) -> None:
        """Select a volume of the scene. Only a panel that works without a reading list overrides this."""


def _ignore_wheel_event(_widget: Any, event: Any) -> bool:
    """Pass the wheel `event` to the scroll area, so that scrolling never changes a value under the cursor."""
    event.ignore()
    return True

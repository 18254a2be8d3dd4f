"""The panel's keyboard shortcuts, with guards against stray typing and key auto-repeat."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import qt
import slicer

from ...scene.common.observers import Callback

TYPING_TIMEOUT_S = 1.0
MAX_KEY_REPEAT_INTERVAL_MS = 250  # A held key repeats at a shorter interval than this.
_SLICE_NAVIGATION_KEYS = ("f", "b")


class EventFilter(qt.QObject):
    """Passes events of `event_types` to `handler`, which returns True to stop an event from reaching its widget."""

    def __init__(self, event_types: tuple[Any, ...], handler: Callable[[Any, Any], object]) -> None:
        super().__init__()
        self._event_types = event_types
        self._handler = handler

    def eventFilter(self, widget: Any, event: Any) -> bool:
        """Return whether the handler consumes `event`, which is addressed to `widget`."""
        return event.type() in self._event_types and bool(self._handler(widget, event))


class ShortcutManager:
    def __init__(self) -> None:
        self._shortcuts: list[Any] = []
        self._shortcut_letters: set[str] = set()
        self._last_unbound_key_time_s = -TYPING_TIMEOUT_S
        # Whether the last key press was a repeat, which Qt can report as a new press on a busy machine.
        self._is_auto_repeat = False
        self._last_press = "", 0
        # Qt first sends each key press as an override, which reaches the window unless a text field accepts it.
        self._event_filter = EventFilter((qt.QEvent.ShortcutOverride,), self._on_key_press)

    @property
    def is_typing(self) -> bool:
        """Whether a letter without a shortcut was pressed recently, as when text is typed outside its field."""
        return time.monotonic() - self._last_unbound_key_time_s < TYPING_TIMEOUT_S

    def register_shortcuts(self, actions: Mapping[str, Callback]) -> None:
        """Create a disabled shortcut on the main window for each key sequence and callback in `actions`."""
        self._shortcut_letters = {key.lower() for key in actions if len(key) == 1}
        for key, action in actions.items():
            shortcut = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow())
            shortcut.enabled = False
            shortcut.autoRepeat = False  # Holding a key must not accept unreviewed cases.
            shortcut.connect("activated()", partial(self._run_unless_auto_repeat, action) if key == "A" else action)
            self._shortcuts.append(shortcut)

    def set_enabled(self, is_enabled: bool) -> None:
        """Enable or disable all shortcuts according to `is_enabled`."""
        for shortcut in self._shortcuts:
            shortcut.enabled = is_enabled
        window = slicer.util.mainWindow()
        (window.installEventFilter if is_enabled else window.removeEventFilter)(self._event_filter)

    def close(self) -> None:
        while self._shortcuts:
            self._shortcuts.pop().setParent(None)

    def _run_unless_auto_repeat(self, action: Callback) -> None:
        if not self._is_auto_repeat:
            action()

    def _on_key_press(self, _window: Any, event: Any) -> None:
        letter = event.text().lower()
        (last_letter, last_timestamp_ms) = self._last_press
        if (letter, event.timestamp()) != self._last_press:  # Qt can deliver one press more than once.
            self._is_auto_repeat = (
                letter == last_letter and event.timestamp() - last_timestamp_ms < MAX_KEY_REPEAT_INTERVAL_MS
            )
            self._last_press = letter, event.timestamp()
        if letter.isalpha() and letter not in (*self._shortcut_letters, *_SLICE_NAVIGATION_KEYS):
            self._last_unbound_key_time_s = time.monotonic()

"""The window/level of the slice views: a default for each image type, or the reader's saved setting."""

from collections.abc import Callable
from typing import Any

import vtk

from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.results.preview import DISPLAY_RANGE_HU

from .observers import ObserverGroup, Signal
from .workspace import Workspace

DisplayRange = tuple[float, float]
# The keys are image types, and are part of the settings keys.
DEFAULT_DISPLAY_RANGES_HU: dict[str, DisplayRange] = {
    "plain": DISPLAY_RANGE_HU,
    "contrast": (-250, 400),
    "abdomen": (-220, 480),  # Wide enough to show the vertebrae.
}


class WindowLevelController:
    """Applies a window/level to each case, and saves the reader's adjustments.

    `load_range` and `save_range` persist the reader's display range for an image type; None means the default.
    """

    def __init__(
        self,
        workspace: Workspace[Any],
        load_range: Callable[[str], DisplayRange | None],
        save_range: Callable[[str, DisplayRange | None], object],
    ) -> None:
        self._workspace = workspace
        self._load_range = load_range
        self._save_range = save_range
        self.display_range_hu: DisplayRange = DISPLAY_RANGE_HU
        self.changed = Signal()
        self._observers = ObserverGroup()
        workspace.case_switched.connect(self._apply_window_level)

    def reset_window_level(self) -> None:
        """Delete the reader's saved range for the open case's image type, and apply the default."""
        self._save_range(self._image_type, None)
        self._apply_window_level()

    def close(self) -> None:
        self._observers.remove_observers()

    @property
    def _image_type(self) -> str:
        case = self._workspace.case
        if case and case.record.ANALYSIS_TYPE == "abdomen":
            return "abdomen"
        return "contrast" if case and isinstance(case.record, Record) and case.record.contrast else "plain"

    def _apply_window_level(self) -> None:
        self._observers.remove_observers()
        if self._workspace.case and (display := self._workspace.volume.GetDisplayNode()):
            self.display_range_hu = self._load_range(self._image_type) or DEFAULT_DISPLAY_RANGES_HU[self._image_type]
            display.SetAutoWindowLevel(False)
            display.SetWindowLevelMinMax(*self.display_range_hu)
            self._observers.add_observer(
                display, vtk.vtkCommand.ModifiedEvent, lambda: self._on_display_modified(display)
            )
            self.changed.emit()

    def _on_display_modified(self, display: Any) -> None:
        if (
            range_hu := (round(display.GetWindowLevelMin()), round(display.GetWindowLevelMax()))
        ) != self.display_range_hu:
            self.display_range_hu = range_hu
            if not display.GetAutoWindowLevel():  # An automatic window/level is not the reader's choice.
                self._save_range(self._image_type, range_hu)
            self.changed.emit()

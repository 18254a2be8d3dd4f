"""The Options tab. Its values persist in the user's Slicer settings."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer

from EpicardialFatLib.body.size import BSA_FORMULAS
from EpicardialFatLib.cases.measure import Options
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.resources import DEFAULT_MODEL_DIRECTORY

from ..common.context import load_ui
from .context import EpicardialContext

# Each widget's name, property and change signal. The name is also its settings key.
_PERSISTENT_WIDGETS = (
    ("upperLimit", "checked", "toggled(bool)"),
    ("levelSet", "checked", "toggled(bool)"),
    ("device", "currentIndex", "activated(int)"),
    ("model", "currentPath", "currentPathChanged(QString)"),
    ("formula", "currentIndex", "activated(int)"),
    ("edge", "value", "valueChanged(double)"),
    ("spread", "value", "valueChanged(double)"),
)


class OptionsSection:
    def __init__(
        self,
        context: EpicardialContext,
        layout: Any,
        import_pericardium_segment: Callable[[Any, str], object],
        probe_options: dict[str, float],
    ) -> None:
        self._context = context
        self._probe_options = probe_options
        ui = load_ui("Options", layout)
        self.ui = ui
        ui.existing.setMRMLScene(slicer.mrmlScene)
        ui.model.filters = ctk.ctkPathLineEdit.Dirs
        context.bind_button(
            ui.useExisting,
            lambda: import_pericardium_segment(ui.existing.currentNode(), ui.existing.currentSegmentID()),
        )
        for name, property_name, signal in _PERSISTENT_WIDGETS:
            widget = getattr(ui, name)
            default = getattr(widget, property_name)
            converter = slicer.util.toBool if isinstance(default, bool) else type(default)
            setattr(
                widget, property_name, slicer.util.settingsValue(f"EpicardialFat/{name}", default, converter=converter)
            )
            widget.connect(signal, self._save_settings)
        ui.formula.connect("activated(int)", context.wrap_action(self._on_formula_selected))
        self._update_task()

    def _save_settings(self, _value: object) -> None:
        for name, property_name, _signal in _PERSISTENT_WIDGETS:
            qt.QSettings().setValue(f"EpicardialFat/{name}", getattr(getattr(self.ui, name), property_name))
        self._update_task()

    def _update_task(self) -> None:
        ui = self.ui
        self._context.task = EpicardialTask(
            Options(upper_limit=ui.upperLimit.checked, level_set=ui.levelSet.checked),
            model=Path(ui.model.currentPath) if ui.model.currentPath else DEFAULT_MODEL_DIRECTORY,
            device=("auto", "cpu")[ui.device.currentIndex],
            bsa_formula=list(BSA_FORMULAS)[ui.formula.currentIndex],
        )
        self._probe_options.update(cube_size_mm=ui.edge.value, sd_factor=ui.spread.value)

    def _on_formula_selected(self, row: int) -> None:
        if case := self._context.workspace.case:
            self._context.workspace.set_body_size(replace(case.record.body, formula=list(BSA_FORMULAS)[row]))

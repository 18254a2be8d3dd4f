"""The section of the Body Fat panel that selects the analysis and the optional network for body regions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.body_fat.abdomen.task import AbdomenTask
from EpicardialFatLib.body_fat.brown.task import BrownFatTask
from EpicardialFatLib.body_fat.landmarks.weights import REPOSITORY, REQUIRED_PACKAGES, SIZE_MB, find_weights
from EpicardialFatLib.errors import InputError

from ...scene.body_fat.loaded_volume import prepare_input_file
from ...scene.common.views import get_displayed_volume
from ..common.context import load_ui, prompt_for_directory
from ..common.packages import ensure_packages
from ..reading_list.context import AnyReadingContext

_TASK_SETTINGS_KEY = "BodyFat/task"
_WEIGHTS_SETTINGS_KEY = "BodyFat/weights"


class BodyTaskSection:
    def __init__(self, context: AnyReadingContext, layout: Any, open_list: Callable[[Path, list[Path]], None]) -> None:
        self._context = context
        self._open_list = open_list
        ui = load_ui("BodyTask", layout)
        self.ui = ui
        self._menu = qt.QMenu(ui.network)
        for text, action in (
            (_("Download ({size} MB)\u2026").format(size=SIZE_MB), self._download_weights),
            (_("Select the network's folder\u2026"), self._prompt_for_weights_directory),
            (_("Use no network"), lambda: self._set_weights_path(None, "")),
        ):
            self._menu.addAction(text).connect("triggered()", context.wrap_action(action))
        ui.network.setMenu(self._menu)
        ui.task.currentIndex = slicer.util.settingsValue(_TASK_SETTINGS_KEY, 0, converter=int)
        ui.task.connect("currentIndexChanged(int)", lambda _row: self._update_task())
        ui.register.connect("toggled(bool)", lambda _checked: self._update_task())
        self.measure_volume_button = qt.QPushButton(_("Measure the displayed volume\u2026"))
        self.measure_volume_button.toolTip = _(
            "Asks for the results folder, in which the case and its corrections are saved"
        )
        self.measure_volume_button.focusPolicy = qt.Qt.NoFocus
        layout.addWidget(self.measure_volume_button)
        context.bind_button(self.measure_volume_button, self._measure_displayed_volume)
        context.changed.connect(self._update_widgets)
        self._update_task()

    def _measure_displayed_volume(self) -> None:
        if (volume := get_displayed_volume(slicer.mrmlScene)) is None:
            raise InputError(_("Load a CT first, or open a folder."))
        if results_directory := prompt_for_directory(_("Select the results folder")):
            self._open_list(results_directory, [prepare_input_file(volume, slicer.dicomDatabase, results_directory)])

    def _update_widgets(self) -> None:
        is_idle = not (self._context.reading_session or self._context.worker.activity)
        self.ui.task.enabled = is_idle
        self.measure_volume_button.visible = is_idle and self.ui.task.currentIndex == 0

    def load_weights(self, directory: Path | None, download: bool = False) -> None:
        """Locate the network's weights in `directory`, or in the cache if it is None; fetch them if `download`."""
        ensure_packages("onnxruntime", *REQUIRED_PACKAGES)
        on_done = self._context.wrap_action(self._set_weights_path)
        self._context.worker.submit_call(find_weights, (directory, download), on_done, _("Loading the network"))

    def _download_weights(self) -> None:
        question = _("Download {name} ({size} MB, Apache 2.0) from huggingface.co? Nothing about your scans is sent.")
        if slicer.util.confirmOkCancelDisplay(question.format(name=REPOSITORY, size=SIZE_MB)):
            self.load_weights(None, download=True)

    def _prompt_for_weights_directory(self) -> None:
        if directory := prompt_for_directory(REPOSITORY):
            self.load_weights(directory)

    def _set_weights_path(self, weights_path: Path | None, error: str) -> None:
        if error:
            raise InputError(error)
        qt.QSettings().setValue(_WEIGHTS_SETTINGS_KEY, str(weights_path or ""))
        self._update_task()

    def _update_task(self) -> None:
        ui = self.ui
        task_index = self.ui.task.currentIndex
        weights_path = Path(qt.QSettings().value(_WEIGHTS_SETTINGS_KEY) or "")
        qt.QSettings().setValue(_TASK_SETTINGS_KEY, task_index)
        existing_weights_path = weights_path if weights_path.is_file() else None
        ui.register.visible = task_index > 0
        ui.network.text = _("Network \u2713") if existing_weights_path else _("Network\u2026")
        rule = "barcist" if task_index == 2 else "co-segmentation"
        brown_fat_task = BrownFatTask(rule=rule, register=ui.register.checked, weights_path=existing_weights_path)
        self._context.task = brown_fat_task if task_index else AbdomenTask(weights_path=existing_weights_path)
        self._update_widgets()

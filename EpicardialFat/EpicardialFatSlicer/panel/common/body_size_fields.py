"""The height and weight fields of the results card."""

from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError

from .context import AnyPanelContext


class BodySizeFields:
    def __init__(self, context: AnyPanelContext, ui: Any) -> None:
        self._workspace = context.workspace
        self.ui = ui
        for field in (ui.heightCm, ui.weightKg):
            field.connect("editingFinished()", context.wrap_action(self._commit_input))
            field.connect("returnPressed()", field.clearFocus)  # Release the focus, to re-enable shortcuts.
        context.about_to_leave_case.connect(self._commit_input)
        self._workspace.case_switched.connect(self._discard_input)

    def show_body_size(self, body_size: BodySize) -> None:
        """Display `body_size`, without overwriting a field that the reader is editing."""
        ui = self.ui
        ui.bsa.text = _("BSA {area:.2f} m\u00b2").format(area=body_size.bsa_m2) if body_size.bsa_m2 else _("BSA \u2013")
        for field, value in ((ui.heightCm, body_size.height_cm), (ui.weightKg, body_size.weight_kg)):
            if not field.modified:
                field.text = f"{value:g}" if value else ""

    def _commit_input(self) -> None:
        ui = self.ui
        case = self._workspace.case
        if case and (ui.heightCm.modified or ui.weightKg.modified):
            try:
                height_cm, weight_kg = (
                    float(text.replace(",", ".")) if (text := field.text.strip()) else None
                    for field in (ui.heightCm, ui.weightKg)
                )
            except ValueError as error:
                raise InputError(_("Height and weight must be numbers, in centimetres and kilograms.")) from error
            body_size = replace(case.record.body, height_cm=height_cm, weight_kg=weight_kg)
            self._discard_input()
            self._workspace.set_body_size(body_size)

    def _discard_input(self) -> None:
        self.ui.heightCm.modified = False
        self.ui.weightKg.modified = False

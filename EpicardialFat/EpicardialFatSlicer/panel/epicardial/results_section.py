"""The epicardial fat measurements and the patient's size, on the results card."""

from typing import Any

from slicer.i18n import tr as _

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.flags import Flag

from ..common.body_size_fields import BodySizeFields
from ..common.context import translate_message
from ..reading_list.decision_section import DecisionSection
from ..reading_list.export_menu import ExportMenu
from .body_size_import import prompt_and_import_body_sizes
from .context import EpicardialContext


class ResultsSection(DecisionSection):
    def __init__(self, context: EpicardialContext, layout: Any) -> None:
        super().__init__(context, layout, [_("Heart not covered"), _("Pericardium not visible")])
        self.export_menu = ExportMenu(context, self.ui.export, context.workspace.load_scene_cases)
        context.add_menu_action(
            self.menu, _("Import heights and weights\u2026"), lambda: prompt_and_import_body_sizes(context)
        )
        self._body_size_fields = BodySizeFields(context, self.ui)

    def _show_measurements(self, record: Record | None) -> None:
        ui = self.ui
        measurements = record.measurements if record else None
        ui.volume.text = _("{volume:.1f} mL").format(volume=measurements.eat_volume_ml) if measurements else "\u2013"
        index_ml_m2 = record.eat_index_ml_m2 if record else None
        ui.index.text = _("{index:.1f} mL/m\u00b2").format(index=index_ml_m2) if index_ml_m2 else ""
        self._body_size_fields.show_body_size(record.body if record else BodySize())
        self._update_derive_again_button(record)
        details = []
        if record and measurements:
            automatic_ml = record.automatic.eat_volume_ml
            if measurements.eat_mean_hu is not None:
                details.append(_("Mean {hu:.0f} HU").format(hu=measurements.eat_mean_hu))
            if record.is_denoised:
                details.append(_("denoised"))
            if record.contrast:
                details.append(_("with contrast, which lowers the volume"))
            if (measurements.hu_low, measurements.hu_high) != (STANDARD_WINDOW.low, STANDARD_WINDOW.high):
                details.append(
                    _("standard threshold {volume:.1f} mL").format(volume=measurements.eat_volume_standard_ml)
                )
            if measurements.eat_volume_subvoxel_ml is not None:
                details.append(_("level set"))
            if record.review.corrected and automatic_ml is not None:
                details.append(_("automatic {volume:.1f} mL").format(volume=automatic_ml))
            if self._workspace.is_paracardial_visible and measurements.paracardial_volume_ml is not None:
                details.append(_("paracardial {volume:.1f} mL").format(volume=measurements.paracardial_volume_ml))
                details += map(translate_message, record.paracardial_warnings)
            details += (translate_message(str(note)) for note in record.notes)
        ui.details.text = " \u00b7 ".join(details)

    def _update_derive_again_button(self, record: Record | None) -> None:
        """Show the button if an older release measured `record` without denoising, or filtered it in another plane."""
        button = self.ui.deriveAgain
        case = self._workspace.case
        lacks_denoising = bool(record and Flag.NOISE_NOT_REMOVED in record.flags)
        has_other_filter_plane = bool(record and case and case.delineation.filter_axis is not None)
        button.visible = lacks_denoising or has_other_filter_plane
        if lacks_denoising:
            button.text = _("Measure again with denoising")
            description = _("Measure the fat on a denoised image.")
        else:
            button.text = _("Measure again in the acquisition plane")
            description = _("An older release filtered this case in another plane. Filter it in the acquisition plane.")
        button.toolTip = description + " " + _("The contour and painted corrections are kept, and it can be undone")

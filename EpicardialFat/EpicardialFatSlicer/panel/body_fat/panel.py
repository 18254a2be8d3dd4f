"""The Body Fat panel. It shares the reading list and the decisions with the Epicardial Fat panel."""

from typing import Any

from slicer.i18n import tr as _

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.body_fat.abdomen.record import LEGACY_DEFINITION_NOTE, WITHIN_OUTER_WALL, AbdomenRecord
from EpicardialFatLib.body_fat.abdomen.task import AbdomenTask
from EpicardialFatLib.body_fat.record import BodyRecord
from EpicardialFatLib.body_fat.task import BodyTask

from ...scene.body_fat.workspace import BodyWorkspace
from ..common.body_size_fields import BodySizeFields
from ..common.context import translate_message
from ..common.packages import ensure_packages
from ..reading_list.base_panel import BasePanel
from ..reading_list.context import AnyReadingContext, ReadingContext
from ..reading_list.decision_section import DecisionSection
from ..reading_list.export_menu import ExportMenu
from .edit_section import BodyEditSection
from .task_section import BodyTaskSection


class BodyPanel(BasePanel[BodyWorkspace, BodyTask]):
    def __init__(self, layout: Any) -> None:
        context = ReadingContext[BodyWorkspace, BodyTask](
            BodyWorkspace, AbdomenTask(), lambda: ensure_packages("onnxruntime")
        )
        self.task_section = BodyTaskSection(
            context,
            layout,
            lambda results_directory, input_paths: self.list_section.open_list(results_directory, input_paths),
        )
        super().__init__("BodyFat", context, layout)
        self.edit_section = BodyEditSection(context, self.section_layout)
        self.results_section = BodyResultsSection(context, layout)
        self.finish_setup()

    def enter(self) -> None:
        super().enter()
        self.edit_section.set_overlays_visible(self.context.workspace.is_in_view)

    def exit(self) -> None:
        super().exit()
        # The overlays would otherwise cover what another module displays.
        self.edit_section.set_overlays_visible(False)


class BodyResultsSection(DecisionSection):
    def __init__(self, context: AnyReadingContext, layout: Any) -> None:
        super().__init__(context, layout, [_("Region not covered")])
        self._body_size_fields = BodySizeFields(context, self.ui)
        self.ui.volume.toolTip = ""
        self.ui.index.toolTip = ""
        self.export_menu = ExportMenu(context, self.ui.export, lambda: list(filter(None, [context.workspace.case])))

    def _show_measurements(self, record: BodyRecord | None) -> None:
        ui = self.ui
        measurements = record.measurements if record else None
        ui.volume.text = "\u2013"
        ui.index.text = ""
        # A PET case's SUV is not recomputed for another weight.
        ui.bodyBox.visible = isinstance(record, AbdomenRecord)
        self._body_size_fields.show_body_size(record.body if record else BodySize())
        lines: list[str] = []
        if record and measurements:
            ui.volume.text, ui.index.text, lines = (
                _format_abdomen_results(record)
                if isinstance(record, AbdomenRecord)
                else _format_brown_fat_results(vars(measurements))
            )
            lines += (translate_message(str(note)) for note in record.notes)
        ui.details.text = "\n".join(lines)


def _format_abdomen_results(record: AbdomenRecord) -> tuple[str, str, list[str]]:
    """Return the headline, its caption and the detail lines for `record`."""
    measurements = vars(record.measurements) | {"muscle_index": record.muscle_index_cm2_m2}

    def format_values(**templates: str) -> str:
        parts = (
            template.format(measurements[name])
            for name, template in templates.items()
            if measurements[name] is not None
        )
        # No-break spaces keep each label with its value.
        return ", ".join(part.replace(" ", "\u00a0") for part in parts)

    volumes = format_values(
        sat_volume_ml=_("subcutaneous {:.0f}"),
        imat_volume_ml=_("intermuscular {:.0f}"),
        muscle_volume_ml=_("muscle {:.0f}"),
    )
    areas = format_values(
        vat_area_cm2=_("visceral {:.0f}"),
        sat_area_cm2=_("subcutaneous {:.0f}"),
        imat_area_cm2=_("intermuscular {:.0f}"),
    )
    muscle = format_values(
        muscle_area_cm2=_("{:.0f} cm\u00b2"), muscle_mean_hu=_("{:.0f} HU"), muscle_index=_("{:.1f} cm\u00b2/m\u00b2")
    )
    slice_label = _("L3, estimated") if measurements["area_slice_source"] == "estimated L3" else _("Slice")
    lines = [
        volumes and _("Volume, mL: {volumes}").format(volumes=volumes),
        areas and _("{where}, cm\u00b2: {areas}").format(where=slice_label, areas=areas),
        muscle and _("Muscle in that slice: {muscle}").format(muscle=muscle),
        translate_message(LEGACY_DEFINITION_NOTE) if record.vat_definition == WITHIN_OUTER_WALL else "",
    ]
    headline = format_values(vat_volume_ml=_("{:.0f} mL")) or format_values(vat_area_cm2=_("{:.0f} cm\u00b2"))
    return headline, _("visceral"), list(filter(None, lines))


def _format_brown_fat_results(measurements: dict[str, Any]) -> tuple[str, str, list[str]]:
    """Return the headline, its caption and the detail lines for the fields in `measurements`."""
    uptake_template = _("SUV by {suv_kind}: max {suv_max:.1f}, mean {suv_mean:.1f}; activity {activity_suv_ml:.0f}")
    lines = [uptake_template.format(**measurements)] if measurements["depots"] else []
    return _("{bat_volume_ml:.1f} mL").format(**measurements), _("brown fat"), lines

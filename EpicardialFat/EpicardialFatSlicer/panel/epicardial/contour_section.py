"""The Pericardium section: contour editing, drawing, painting, and the superior and inferior limits."""

from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.edits import apply_contour
from EpicardialFatLib.cases.segments import FAT, PARACARDIAL_FAT, PERICARDIUM
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Array

from ...scene.common.observers import Callback
from ...scene.common.views import get_displayed_slice_index, jump_to_slice
from ...scene.epicardial.spline_tool import SplineTool
from ..common.context import load_ui
from ..common.paint_editor import PaintEditor, PaintTarget
from .context import EpicardialContext


class ContourSection:
    def __init__(self, context: EpicardialContext, layout: Any, open_empty_case: Callback) -> None:
        self._context = context
        self._workspace = context.workspace
        self._open_empty_case = open_empty_case
        ui = load_ui("Contour", layout)
        self.ui = ui
        self.spline_tool = SplineTool(self._workspace, context.defer_call)
        self.paint_editor = PaintEditor(
            context, ui.paintBox, [ui.paintFat, ui.paintParacardial], self._get_paint_target
        )
        ui.paintParacardial.connect("toggled(bool)", lambda _checked: context.changed.emit())
        for button, tool, key in ((ui.spline, "spline", "S"), (ui.draw, "draw", "D"), (ui.paint, "paint", "E")):
            context.bind_tool_button(button, tool, key)
        context.bind_button(ui.undo, context.undo_last_action, "Ctrl+Z")
        context.bind_button(ui.redo, self._workspace.redo_edit, "Ctrl+Y", "Ctrl+Shift+Z")
        context.bind_button(ui.setUpper, lambda: self._set_limit(upper_slice=self._get_displayed_slice_index()), "]")
        context.bind_button(ui.setLower, lambda: self._set_limit(lower_slice=self._get_displayed_slice_index()), "[")
        context.bind_button(ui.clearUpper, lambda: self._set_limit(upper_slice=None))
        context.bind_button(
            ui.restoreUpper, lambda: self._set_limit(upper_slice=_get_automatic_upper_slice(self._workspace.case))
        )
        context.bind_button(ui.clearLower, lambda: self._set_limit(lower_slice=None))
        context.bind_button(ui.upper, lambda: self._jump_to_end_slice(-1))
        context.bind_button(ui.lower, lambda: self._jump_to_end_slice(0))
        ui.radius.connect("valueChanged(double)", lambda value: setattr(self.spline_tool, "radius_mm", value))
        context.tool_changed.connect(self._on_tool_changed)
        context.changed.connect(self._update_widgets)
        self._workspace.case_switched.connect(self._on_case_switched)
        context.about_to_leave_case.connect(self._check_gesture_finished)

    def _get_paint_target(self) -> PaintTarget | None:
        nodes = self._workspace.nodes
        segment_type = FAT if self.ui.paintFat.checked else PERICARDIUM
        if self.ui.paintParacardial.checked:
            segment_type = PARACARDIAL_FAT
        return PaintTarget(nodes.segmentation, nodes.volume, segment_type.id) if nodes else None

    def _on_case_switched(self) -> None:
        if self._context.active_tool in ("draw", "probe"):
            self._context.select_tool("")

    def _check_gesture_finished(self) -> None:
        if self.spline_tool.has_active_gesture:
            raise InputError(_("Release the mouse button to finish the contour edit first."))

    def _on_tool_changed(self) -> None:
        if self._context.active_tool == "draw":
            if self._workspace.case is None:
                self._context.active_tool = ""  # Leave no tool active if the volume is rejected.
                self._open_empty_case()
                self._context.active_tool = "draw"
            self._context.point_placement.start_placement(
                self._context.wrap_action(self._on_contour_placed), is_contour=True
            )
        self.spline_tool.set_active(self._context.active_tool == "spline")

    def _on_contour_placed(self, points_mm: Array) -> None:
        self._context.select_tool("spline" if len(points_mm) else "")
        if len(points_mm):
            self._workspace.apply_edit(lambda case: apply_contour(case, points_mm, self.spline_tool.radius_mm))

    def _jump_to_end_slice(self, list_index: int) -> None:
        if (case := self._workspace.case) and (slice_rows := case.segmentation.measurements.slices):
            jump_to_slice(self._workspace.volume, case, case.scan.ct.grid.get_slice_index(slice_rows[list_index][0]))

    def _get_displayed_slice_index(self) -> int:
        assert self._workspace.case is not None
        return get_displayed_slice_index(self._workspace.volume, self._workspace.case)

    def _set_limit(self, **limit: Any) -> None:
        def apply_limit(case: Case) -> Delineation:
            delineation = replace(case.delineation, **limit)
            if not delineation.pericardium_mask.select_slices(delineation.lower_slice, delineation.upper_slice):
                raise InputError(_("That limit would exclude the entire pericardium."))
            return delineation

        self._workspace.apply_edit(apply_limit)

    def _update_widgets(self) -> None:
        ui = self.ui
        tool = self._context.active_tool
        case = self._workspace.case if self._workspace.is_in_view else None
        for button in (ui.spline, ui.paint, ui.setUpper, ui.setLower, ui.upper, ui.lower):
            button.enabled = case is not None
        ui.draw.enabled = self._workspace.volume is not None and self._workspace.is_in_view
        ui.undo.enabled = self._context.can_undo
        ui.redo.enabled = self._workspace.can_redo
        ui.splineBox.visible = tool == "spline"
        ui.paintBox.visible = tool == "paint"
        ui.hint.text = {
            "spline": _("Drag the contour, or trace along the pericardium."),
            "draw": _("Click around the heart on an axial slice. Press D to finish, or Esc to cancel."),
        }.get(tool, "")
        ui.hint.visible = bool(ui.hint.text)

        measurements = case.segmentation.measurements if case else None
        for limit_button, clear_button, limit_mm in (
            (ui.upper, ui.clearUpper, measurements and measurements.upper_limit_mm),
            (ui.lower, ui.clearLower, measurements and measurements.lower_limit_mm),
        ):
            limit_button.text = _("no limit") if limit_mm is None else _("{position:.1f} mm").format(position=limit_mm)
            clear_button.enabled = limit_mm is not None
        ui.restoreUpper.visible = bool(
            case and _get_automatic_upper_slice(case) not in (None, case.delineation.upper_slice)
        )
        bifurcation_mm = case.record.automatic.bifurcation_mm if case else None
        if (
            case
            and bifurcation_mm is not None
            and case.scan.ct.grid.get_slice_index(bifurcation_mm) == case.delineation.upper_slice
        ):
            ui.upper.text = _("bifurcation, {position}").format(position=ui.upper.text)


def _get_automatic_upper_slice(case: Case | None) -> int | None:
    """Return the slice index of the pulmonary bifurcation, or None if the model has not located it."""
    if case is None or (bifurcation_mm := case.record.automatic.bifurcation_mm) is None:
        return None
    grid = case.scan.ct.grid
    return min(grid.get_slice_index(bifurcation_mm), grid.shape[0] - 1)

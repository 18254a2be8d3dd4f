"""The Fat distribution tab: fat by ventricle, thickness, area by slice, and level-set refinement."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.errors import InputError

from ...scene.common.observers import Callback
from ...scene.common.views import align_views_to_cardiac_axes, reset_view_orientations
from ...scene.epicardial.area_chart import AreaChart
from ...scene.epicardial.plane_tool import PlaneTool
from ...scene.epicardial.thickness_surface import ThicknessSurface
from ..common.chart_view import ChartView
from ..common.context import load_ui
from .context import EpicardialContext


class AnalysisSection:
    def __init__(
        self,
        context: EpicardialContext,
        layout: Any,
        expand_section: Callback,
        request_3d_view: Callable[[str, bool], None],
    ) -> None:
        self._context = context
        self._workspace = context.workspace
        self._expand_section = expand_section
        self._request_3d_view = request_3d_view
        ui = load_ui("Analysis", layout)
        self.ui = ui
        self.plane_tool = PlaneTool(self._workspace, lambda action: context.defer_call(context.wrap_action(action)))
        self.chart_view = ChartView(
            ui.plotBox,
            AreaChart,
            height_px=120,
            on_click=lambda distance_mm: self.chart_view.get_chart().jump_to_distance(distance_mm),
        )
        self.thickness_surface: ThicknessSurface | None = None
        self._is_resliced = False
        self._is_chart_visible = False
        self._is_thickness_visible = False
        context.bind_button(ui.planes, self._toggle_planes, "V")
        context.bind_button(ui.confirm, self.plane_tool.confirm_planes, "Shift+V")
        context.bind_button(ui.removePlanes, self.plane_tool.remove_planes)
        context.bind_button(ui.reslice, self._toggle_reslice)
        context.bind_button(ui.thickness, self._toggle_thickness)
        context.bind_button(ui.areas, self._toggle_chart)
        context.bind_button(ui.levelSet, self._toggle_level_set)
        context.about_to_leave_case.connect(self._check_planes_confirmed)
        context.changed.connect(self._update_widgets)
        self._workspace.case_switched.connect(self._on_case_switched)
        context.view_guard.changed.connect(self._on_case_switched)
        self._workspace.edits_flushed.connect(lambda: context.defer_call(self._update_thickness_surface))

    def close(self) -> None:
        self.plane_tool.hide_planes()
        self.chart_view.close()
        self._remove_thickness_surface()

    def _on_case_switched(self) -> None:
        if self._is_resliced:
            reset_view_orientations(self._workspace.scene)
        self._is_resliced = False
        self.close()
        self._context.defer_call(self._update_thickness_surface)

    def _check_planes_confirmed(self) -> None:
        if self.plane_tool.has_unconfirmed_changes:
            self._expand_section()
            raise InputError(_("The planes were moved but not confirmed. Confirm them (Shift+V), or hide them (V)."))

    def _toggle_planes(self) -> None:
        if self.plane_tool.nodes:
            self.plane_tool.hide_planes()
        else:
            self.plane_tool.show_planes()
            self._expand_section()

    def _toggle_reslice(self) -> None:
        case = self._workspace.case
        assert case is not None
        if self._is_resliced:
            reset_view_orientations(self._workspace.scene)
            self._workspace.center_views()
        else:
            if case.delineation.planes is None:
                self.plane_tool.show_planes()
            align_views_to_cardiac_axes(self._workspace.volume, case.delineation.planes or self.plane_tool.get_planes())
        self._is_resliced = not self._is_resliced

    def _toggle_chart(self) -> None:
        self._is_chart_visible = not self._is_chart_visible
        self._expand_section()

    def _toggle_level_set(self) -> None:
        self._workspace.apply_edit(lambda case: replace(case.delineation, level_set=not case.delineation.level_set))

    def _toggle_thickness(self) -> None:
        self._is_thickness_visible = not self._is_thickness_visible
        self._update_thickness_surface()
        self._request_3d_view("thickness", self._is_thickness_visible)

    def _update_thickness_surface(self) -> None:
        if (nodes := self._workspace.nodes) and (display := nodes.segmentation.GetDisplayNode()):
            display.SetVisibility3D(not self._is_thickness_visible)
        if (case := self._workspace.case) and self._is_thickness_visible and self._workspace.is_in_view:
            self.thickness_surface = self.thickness_surface or ThicknessSurface(slicer.mrmlScene)
            self.thickness_surface.show_case(case, self._workspace.volume)
        else:
            self._remove_thickness_surface()

    def _remove_thickness_surface(self) -> None:
        if self.thickness_surface:
            self.thickness_surface.remove_nodes()
        self.thickness_surface = None

    def _update_widgets(self) -> None:
        ui = self.ui
        case = self._workspace.case
        case = case if case and case.record.measurements and self._workspace.is_in_view else None
        for button in (ui.planes, ui.reslice, ui.thickness, ui.areas, ui.levelSet):
            button.enabled = case is not None
        ui.confirm.enabled = self.plane_tool.is_initial_estimate
        ui.removePlanes.enabled = bool(case and case.delineation.planes)
        ui.planes.checked = bool(self.plane_tool.nodes)
        ui.reslice.checked = self._is_resliced
        ui.thickness.checked = self._is_thickness_visible
        ui.areas.checked = self._is_chart_visible
        ui.levelSet.checked = bool(case and case.delineation.level_set)
        estimate_hint = _("Initial estimate. Drag the planes by their handles onto the grooves, then confirm.")
        ui.regional.text = (
            estimate_hint if self.plane_tool.is_initial_estimate else _format_regional_volumes(case) if case else ""
        )
        ui.regional.visible = bool(ui.regional.text)
        ui.summary.text = _format_summary(case) if case else ""
        for widget in (ui.plotBox, ui.plotCaption):
            widget.visible = self._is_chart_visible and case is not None
        if case and self._is_chart_visible:
            self.chart_view.get_chart().show_case(case, self._workspace.volume)
        else:
            self.chart_view.close()


def _format_regional_volumes(case: Case) -> str:
    names = (_("Both ventricles"), _("Left ventricle"), _("Right ventricle"))
    lines = []
    for name, volume_ml in zip(names, case.segmentation.measurements.get_regional_volumes_ml().values(), strict=False):
        index_ml_m2 = case.record.body.normalize_by_bsa(volume_ml)
        lines.append(f"{name}: {volume_ml:.1f} mL" + ("" if index_ml_m2 is None else f", {index_ml_m2:.1f} mL/m\u00b2"))
    return "\n".join(lines)


def _format_summary(case: Case) -> str:
    thickness = case.record.thickness
    subvoxel_ml = case.segmentation.measurements.eat_volume_subvoxel_ml
    template = _("Thickness: mean {mean:.1f} mm, maximum {maximum:.1f} mm")
    lines = [template.format(mean=thickness.mean_mm, maximum=thickness.max_mm) if thickness else _("Thickness: \u2026")]
    lines += [] if subvoxel_ml is None else [_("Sub-voxel volume: {volume:.1f} mL").format(volume=subvoxel_ml)]
    return "\n".join(lines)

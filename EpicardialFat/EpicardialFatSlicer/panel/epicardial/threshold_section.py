"""The HU threshold section: the slider, presets, probe and histogram, and the denoised image overlay."""

from dataclasses import replace
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.probing import probe_case
from EpicardialFatLib.fat.probe import ProbeResult, is_large_volume_change
from EpicardialFatLib.fat.window import STANDARD_WINDOW, WINDOW_PRESETS, HuWindow
from EpicardialFatLib.images.geometry.volume import Array

from ...scene.epicardial.denoised_overlay import DenoisedOverlay
from ...scene.epicardial.histogram_chart import HistogramChart
from ..common.chart_view import ChartView
from ..common.context import load_ui
from .context import EpicardialContext


class ThresholdSection:
    def __init__(self, context: EpicardialContext, layout: Any) -> None:
        self._context = context
        self._workspace = context.workspace
        ui = load_ui("Window", layout)
        self.ui = ui
        self.probe: ProbeResult | None = None
        self.probe_options: dict[str, float] = {}
        self.denoised_overlay = DenoisedOverlay(self._workspace.scene)
        self._probe_points_mm: list[Array] = []  # The points pooled in the current proposal.
        self._is_chart_visible = False
        self._is_denoised_visible = False
        self._drag_count = 0
        self._gesture_id = ""
        # Entered with the slider or its spin boxes, and not applied yet.
        self._requested_range_hu: tuple[int, int] | None = None
        self._chart_view = ChartView(ui.plotBox, HistogramChart, height_px=110)
        ui.presets.addItems([_("Presets"), *map(_format_hu_range, WINDOW_PRESETS)])
        ui.presets.connect(
            "activated(int)",
            context.wrap_action(lambda row: self._set_threshold(WINDOW_PRESETS[row - 1]) if row else None),
        )
        self._connect_range_slider()
        context.bind_button(ui.denoised, lambda: setattr(self, "_is_denoised_visible", not self._is_denoised_visible))
        context.bind_button(ui.reset, lambda: self._set_threshold(STANDARD_WINDOW))
        context.bind_button(ui.apply, lambda: self._set_threshold(self.probe.window) if self.probe else None, "Ctrl+P")
        context.bind_button(ui.plot, lambda: setattr(self, "_is_chart_visible", not self._is_chart_visible))
        context.bind_tool_button(ui.probe, "probe", "P")
        context.tool_changed.connect(self._start_probe)
        context.changed.connect(lambda: context.defer_call(self._update_widgets))
        context.about_to_leave_case.connect(self._commit_input)
        self._workspace.case_switched.connect(self._on_case_switched)

    def close(self) -> None:
        self._chart_view.close()
        self.denoised_overlay.remove_nodes()

    def _connect_range_slider(self) -> None:
        """Connect the slider so that each drag, and each typed value, is one undo step."""
        (slider,) = slicer.util.findChildren(self.ui.range, className="ctkRangeSlider")
        slider.connect("sliderPressed()", lambda: setattr(self, "_drag_count", self._drag_count + 1))
        for spin_box in self.ui.range.findChildren(qt.QDoubleSpinBox):
            spin_box.keyboardTracking = False
            # Release the focus, to re-enable shortcuts such as undo.
            spin_box.connect("editingFinished()", spin_box.clearFocus)

        def on_values_changed(*_values: float) -> None:
            self._gesture_id = f"slider {self._drag_count}" if slider.sliderDown else ""
            self._requested_range_hu = round(self.ui.range.minimumValue), round(self.ui.range.maximumValue)
            self._context.defer_call(self._apply_requested_range)

        self.ui.range.connect("valuesChanged(double,double)", on_values_changed)

    def _on_case_switched(self) -> None:
        self.probe = None
        self._probe_points_mm = []
        self._requested_range_hu = None  # A value typed for one patient must not apply to the next.
        for spin_box in self.ui.range.findChildren(qt.QDoubleSpinBox):
            spin_box.setValue(spin_box.value)  # This discards uncommitted text.
        self.denoised_overlay.remove_nodes()
        if self._workspace.case is None:
            self.close()

    def _commit_input(self) -> None:
        """Apply a value that was typed without Enter to the case that is about to be closed."""
        for spin_box in self.ui.range.findChildren(qt.QDoubleSpinBox):
            spin_box.interpretText()
        if self._requested_range_hu:
            self._apply_requested_range()

    def _apply_requested_range(self) -> None:
        range_hu = self._requested_range_hu
        self._requested_range_hu = None
        if range_hu and range_hu[0] < range_hu[1]:
            self._set_threshold(HuWindow(*range_hu), self._gesture_id)
        else:
            self._update_widgets()

    def _set_threshold(self, window: HuWindow, gesture_id: str = "") -> None:
        self._probe_points_mm = []
        self._workspace.apply_edit(lambda case: replace(case.delineation, window=window), gesture_id=gesture_id)

    def apply_required_denoising(self) -> None:
        self._context.ensure_dependencies()
        self.probe = None
        self._probe_points_mm = []
        with slicer.util.WaitCursor():
            self._workspace.apply_edit(Case.create_denoised_delineation)

    def _start_probe(self) -> None:
        if self._context.active_tool == "probe":
            self._context.point_placement.start_placement(
                self._context.wrap_action(self._on_probe_placed), is_contour=False
            )

    def _on_probe_placed(self, points_mm: Array) -> None:
        self._context.select_tool("")
        if len(points_mm) and (case := self._workspace.case):
            pooled_points_mm = [*self._probe_points_mm, points_mm[0]]
            # A click outside fat raises `InputError`, which keeps the earlier points.
            self.probe = probe_case(case, pooled_points_mm, **self.probe_options)
            self._probe_points_mm = pooled_points_mm
            self._is_chart_visible = True

    def _update_widgets(self) -> None:
        ui = self.ui
        case = self._workspace.case
        probe = self.probe
        window = case.delineation.window if case else STANDARD_WINDOW
        for widget in (ui.range, ui.probe, ui.presets, ui.plot):
            widget.enabled = case is not None
        ui.reset.enabled = window != STANDARD_WINDOW or bool(self._probe_points_mm)
        ui.plot.checked = self._is_chart_visible
        ui.presets.currentIndex = WINDOW_PRESETS.index(window) + 1 if window in WINDOW_PRESETS else 0
        ui.range.blockSignals(True)
        ui.range.setValues(window.low, window.high)
        ui.range.blockSignals(False)
        ui.proposalBox.visible = bool(self._probe_points_mm)
        ui.apply.enabled = bool(self._probe_points_mm)
        if case and probe and self._probe_points_mm:
            self._show_proposal(case, probe)
        self._update_denoised_overlay(case)
        ui.plotBox.visible = self._is_chart_visible and case is not None
        if case and self._is_chart_visible:
            self._chart_view.get_chart().show_case(case, probe)

    def _show_proposal(self, case: Case, probe: ProbeResult) -> None:
        measurements = case.segmentation.measurements
        proposed_volume_ml = case.segmenter.segment_fat(
            replace(case.delineation, window=probe.window)
        ).measurements.eat_volume_ml
        text = _(
            "Samples: {clicks}; P adds one. {mean:.0f} \u00b1 {sd:.0f} HU. "
            "{window} gives {volume:.1f} mL ({change:+.1f})."
        ).format(
            clicks=probe.point_count,
            mean=probe.mean_hu,
            sd=probe.sd_hu,
            window=_format_hu_range(probe.window),
            volume=proposed_volume_ml,
            change=proposed_volume_ml - measurements.eat_volume_ml,
        )
        is_large_change = is_large_volume_change(measurements.eat_volume_standard_ml, proposed_volume_ml)
        caution = _("Caution: this differs greatly from the volume at the standard threshold.")
        self.ui.proposal.text = f"{text} {caution}" if is_large_change else text
        self.ui.proposal.styleSheet = "color: #c75000" if is_large_change else ""

    def _update_denoised_overlay(self, case: Case | None) -> None:
        ui = self.ui
        is_denoised = bool(case and case.delineation.denoising)
        ui.denoised.visible = is_denoised
        ui.denoised.enabled = is_denoised
        ui.denoised.checked = self._is_denoised_visible
        if (
            case
            and self._is_denoised_visible
            and case.delineation.denoising
            and slicer.util.selectedModule() == "EpicardialFat"
        ):
            self.denoised_overlay.show_case(case, self._workspace.volume)
        else:
            self.denoised_overlay.remove_nodes()


def _format_hu_range(window: HuWindow) -> str:
    return str(_("{low} to {high} HU").format(low=window.low, high=window.high))

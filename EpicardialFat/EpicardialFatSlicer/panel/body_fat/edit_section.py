"""The editing section of the Body Fat panel: the limits, the area slice, painting and the depot table."""

from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any, cast

import qt
from slicer.i18n import tr as _

from EpicardialFatLib.body_fat.abdomen.case import AbdomenCase
from EpicardialFatLib.body_fat.brown.case import BrownFatCase, Depot
from EpicardialFatLib.images.io.segmentation_file import SegmentType

from ...scene.body_fat.area_slice_marker import AreaSliceMarker
from ...scene.body_fat.workspace import BodyWorkspace
from ...scene.common.views import get_displayed_slice_index, jump_to_point, jump_to_slice
from ..common.context import load_ui, translate_message
from ..common.paint_editor import PaintEditor, PaintTarget
from ..reading_list.context import ReadingContext


class BodyEditSection:
    def __init__(self, context: ReadingContext[BodyWorkspace, Any], layout: Any) -> None:
        self._context = context
        self._workspace = context.workspace
        ui = load_ui("BodyEdit", layout)
        self.ui = ui
        self._target_buttons = [ui.paintFirst, ui.paintSecond, ui.paintThird, ui.paintFourth, ui.paintFifth]
        self.paint_editor = PaintEditor(context, ui.paintBox, self._target_buttons, self._get_paint_target)
        self.area_slice_marker = AreaSliceMarker(self._workspace, context.defer_call)
        self._are_overlays_hidden = False
        self._listed_depots: list[Depot] = []
        for button, field_name, key in (
            (ui.setUpper, "upper_slice", "]"),
            (ui.setLower, "lower_slice", "["),
            (ui.setArea, "area_slice", "L"),
        ):
            context.bind_button(button, partial(self._set_to_displayed_slice, field_name), key)
        context.bind_button(ui.goToArea, self._jump_to_area_slice)
        context.bind_tool_button(ui.paint, "paint", "E")
        context.bind_button(ui.overlays, lambda: self.set_overlays_visible(self._are_overlays_hidden), "H")
        context.bind_button(ui.undo, context.undo_last_action, "Ctrl+Z")
        context.bind_button(ui.redo, self._workspace.redo_edit, "Ctrl+Y", "Ctrl+Shift+Z")
        ui.depots.connect("itemClicked(QTreeWidgetItem*,int)", context.wrap_action(self._on_depot_clicked))
        ui.depots.header().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        context.changed.connect(self._update_widgets)
        self._workspace.case_switched.connect(self._on_case_switched)

    def set_overlays_visible(self, is_visible: bool) -> None:
        """Show or hide the segments, the PET overlay and the area slice marker according to `is_visible`."""
        self._are_overlays_hidden = not is_visible
        self._workspace.set_overlays_visible(is_visible)
        self._update_area_slice_marker()

    def _on_case_switched(self) -> None:
        self._are_overlays_hidden = False
        self._context.defer_call(self._jump_to_area_slice)  # Wait until the views show the case.

    def _get_paint_target(self) -> PaintTarget | None:
        if (case := self._workspace.case) is None:
            return None
        segment_types = case.get_segment_types()
        types_and_buttons = zip(segment_types, self._target_buttons, strict=False)
        segment_type = next(
            (segment_type for segment_type, button in types_and_buttons if button.checked), segment_types[0]
        )
        return PaintTarget(self._workspace.segmentation, self._workspace.volume, segment_type.id)

    def _set_to_displayed_slice(self, field_name: str) -> None:
        self._workspace.apply_edit(
            lambda case: replace(
                case.delineation, **{field_name: get_displayed_slice_index(self._workspace.volume, case)}
            )
        )

    def _jump_to_area_slice(self) -> None:
        if isinstance(case := self._workspace.case, AbdomenCase) and (slice_index := case.get_area_slice()) is not None:
            jump_to_slice(self._workspace.volume, case, slice_index)

    def _on_depot_clicked(self, row: Any, _column: int) -> None:
        depot = self._listed_depots[self.ui.depots.indexOfTopLevelItem(row)]
        jump_to_point(self._workspace.volume, depot.peak_mm)
        if (row.checkState(0) == qt.Qt.Checked) != depot.is_included:
            # Defer the edit, because it deletes the row whose click is being handled.
            self._context.defer_call(
                lambda: self._workspace.apply_edit(lambda case: cast(BrownFatCase, case).toggle_depot(depot))
            )

    def _update_widgets(self) -> None:
        ui = self.ui
        workspace = self._workspace
        case = self._workspace.case
        for button in (ui.setUpper, ui.setLower, ui.paint, ui.overlays):
            button.enabled = case is not None and workspace.is_in_view
        for button in (ui.setArea, ui.goToArea):
            button.enabled = isinstance(case, AbdomenCase) and workspace.is_in_view
            button.visible = not isinstance(case, BrownFatCase)
        self._context.defer_call(self._update_area_slice_marker)
        ui.undo.enabled = self._context.can_undo
        ui.redo.enabled = workspace.can_redo
        ui.overlays.checked = self._are_overlays_hidden
        ui.paintBox.visible = self._context.active_tool == "paint"
        measurements = case.record.measurements if case else None
        ui.limits.text = (
            _("From {lower:.0f} to {upper:.0f} mm").format(
                lower=measurements.lower_limit_mm, upper=measurements.upper_limit_mm
            )
            if measurements
            else ""
        )
        self._update_target_buttons(case.get_segment_types() if case else [])
        depots = case.depots if isinstance(case, BrownFatCase) else []
        ui.depots.visible = bool(depots)
        if depots is not self._listed_depots:
            self._listed_depots = depots
            self._populate_depot_table(case.record.get_detail_rows() if case and depots else [])

    def _update_area_slice_marker(self) -> None:
        self.area_slice_marker.set_visible(
            self._context.is_active and self._workspace.is_in_view and not self._are_overlays_hidden
        )

    def _update_target_buttons(self, segment_types: list[SegmentType]) -> None:
        for button, segment_type in zip_longest(self._target_buttons, segment_types):
            button.visible = segment_type is not None
            if segment_type:
                button.text = _get_short_name(segment_type)
                button.toolTip = translate_message(segment_type.name)
            elif button.checked and segment_types:
                self._target_buttons[0].checked = True

    def _populate_depot_table(self, detail_rows: list[list[Any]]) -> None:
        tree = self.ui.depots
        scroll_position = tree.verticalScrollBar().value
        tree.clear()
        for depot_number, is_included, region, *values in detail_rows:
            row = qt.QTreeWidgetItem(tree)
            row.setCheckState(0, qt.Qt.Checked if is_included else qt.Qt.Unchecked)
            cells = [f"{depot_number} {translate_message(region or '')}", *(f"{value:.1f}" for value in values[:4])]
            for column, text in enumerate(cells):
                row.setText(column, text)
        tree.doItemsLayout()
        tree.verticalScrollBar().value = scroll_position


def _get_short_name(segment_type: SegmentType) -> str:
    """Return a label for `segment_type` that is short enough for five to fit in one row."""
    short_names = {"Visceral fat": "VAT", "Subcutaneous fat": "SAT", "Intermuscular fat": "IMAT"}
    short_names |= {"Skeletal muscle": _("Muscle"), "Thoracic fat": _("Thoracic")}
    return short_names.get(segment_type.name) or translate_message(segment_type.name)

"""The display controls: the layout, overlays, slab and 3D view, and navigation to the review points."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.overview.mosaic import DisplaySettings
from EpicardialFatLib.cases.segments import PARACARDIAL_FAT

from ...scene.common.slab import SlabReconstruction, compute_slab_slice_count
from ...scene.common.views import find_views_crossing_surface, get_slice_nodes, jump_to_point
from ...scene.epicardial.automatic_contour_overlay import AutomaticContourOverlay
from ...scene.epicardial.spline_tool import SplineTool
from ...scene.epicardial.surfaces import fit_camera_to_heart, set_surfaces_visible
from .context import EpicardialContext
from .mouse_handler import SliceViewMouseHandler
from .overview_widget import OverviewWidget
from .reading_layout import ReadingLayout


class ViewSection:
    """Controls a row of buttons in the Pericardium section, whose `ui` it receives."""

    def __init__(self, context: EpicardialContext, ui: Any, spline_tool: SplineTool) -> None:
        self._context = context
        self._workspace = context.workspace
        self.ui = ui
        self._spline_tool = spline_tool
        self.overview_widget = OverviewWidget(context)
        self.reading_layout = ReadingLayout(self.overview_widget.widget)
        self.automatic_contour_overlay = AutomaticContourOverlay(self._workspace.scene)
        self.slab_reconstruction = SlabReconstruction()
        self._mouse_handlers: dict[str, SliceViewMouseHandler] = {}
        self._are_overlays_hidden = False
        self._is_3d_enabled = False
        self._is_layout_applied = False
        self._3d_view_requesters: set[str] = set()
        self._original_3d_settings: tuple[Any, int, int] | None = None
        self._review_point_number = 0
        context.bind_button(ui.overlays, self._toggle_overlays, "H")
        context.bind_button(ui.threeD, self._toggle_3d)
        context.bind_button(ui.doubt, self._jump_to_next_review_point, "U")
        self.menu = qt.QMenu(ui.view)
        ui.view.setMenu(self.menu)
        self.option_actions = {
            "outlineOnly": self._add_option("outlineOnly", _("Outline only"), "O", default=False),
            "paracardial": self._add_option("paracardial", _("Paracardial fat"), default=False),
            "ghost": self._add_option("ghost", _("Automatic contour overlay")),
            "slab": self._add_option("slab", _("3 mm slab for thin or noisy slices")),
            "readingLayout": self._add_option("readingLayout", _("Reading layout")),
        }
        self.option_actions["readingLayout"].connect("triggered()", self._apply_layout)
        context.add_menu_action(self.menu, _("Reset window/level"), context.window_level.reset_window_level)
        context.tool_changed.connect(self._on_tool_changed)
        for signal in (context.changed, context.window_level.changed, spline_tool.gesture_changed):
            signal.connect(lambda: context.defer_call(self._update_widgets))
        context.active_changed.connect(self._on_active_changed)
        self._workspace.case_switched.connect(self._on_case_switched)
        self._workspace.views_centered.connect(lambda: context.defer_call(self._jump_to_first_review_point))
        self._workspace.edits_flushed.connect(lambda: context.defer_call(self._update_surfaces))

    def request_3d_view(self, requester: str, is_requested: bool) -> None:
        """Add or withdraw `requester`'s request for a 3D view of the heart, according to `is_requested`.

        The view stays visible while any request remains.
        """
        (self._3d_view_requesters.add if is_requested else self._3d_view_requesters.discard)(requester)
        if is_requested:
            self.reading_layout.show_3d_layout()
            self._fit_3d_view()
        elif not self._3d_view_requesters:
            self._apply_layout()

    def close(self) -> None:
        self.overview_widget.close()
        self.reading_layout.close()

    def _add_option(self, name: str, text: str, key: str = "", *, default: bool = True) -> Any:
        """Add a checkable menu item, which persists under the settings key `name`."""

        def save_setting() -> None:
            qt.QSettings().setValue(settings_key, action.checked)

        settings_key = f"EpicardialFat/{name}"
        action = self._context.add_menu_action(self.menu, text, save_setting, key)
        action.checkable = True
        action.checked = slicer.util.settingsValue(settings_key, default, converter=slicer.util.toBool)
        return action

    def _on_active_changed(self) -> None:
        self._is_layout_applied = False
        if not self._context.is_active:
            self.reading_layout.restore_user_layout()
        self._update_widgets()

    def _on_case_switched(self) -> None:
        # Show the overlays again, so that no case is accepted with its contours hidden.
        self._are_overlays_hidden = False
        self._review_point_number = 0
        self.automatic_contour_overlay.remove_nodes()
        self._context.defer_call(self._update_surfaces)
        self._context.defer_call(self._fit_3d_view)

    def _apply_layout(self) -> None:
        self._is_layout_applied = True  # From now on, a layout that the user selects is kept.
        if not self.option_actions["readingLayout"].checked:
            self.reading_layout.restore_user_layout()
        elif self._3d_view_requesters:
            self.reading_layout.show_3d_layout()
        elif not self.reading_layout.is_current:
            self.reading_layout.show_reading_layout()
        qt.QTimer.singleShot(0, self._workspace.fit_views_to_heart)  # Wait until the views are resized.

    def _on_tool_changed(self) -> None:
        self._are_overlays_hidden = self._are_overlays_hidden and not self._context.active_tool

    def _toggle_overlays(self) -> None:
        self._are_overlays_hidden = not self._are_overlays_hidden

    def _toggle_3d(self) -> None:
        self._is_3d_enabled = not self._is_3d_enabled
        self._update_surfaces()
        self.request_3d_view("fat", self._is_3d_enabled)

    def _update_surfaces(self) -> None:
        if nodes := self._workspace.nodes:
            set_surfaces_visible(nodes.segmentation, self._is_3d_enabled)

    def _fit_3d_view(self) -> None:
        if self._3d_view_requesters and (case := self._workspace.case) and case.segmentation.pericardium:
            view = slicer.app.layoutManager().threeDWidget(0).threeDView()
            fit_camera_to_heart(view.cameraNode(), view.width / max(1, view.height), self._workspace.volume, case)

    def _set_3d_annotations_hidden(self, is_hidden: bool) -> None:
        """Hide or restore the 3D view's bounding box and axis labels, which would intersect the heart."""
        if is_hidden and self._original_3d_settings is None:
            view = slicer.app.layoutManager().threeDWidget(0).mrmlViewNode()
            self._original_3d_settings = view, view.GetBoxVisible(), view.GetAxisLabelsVisible()
            view.SetBoxVisible(False)
            view.SetAxisLabelsVisible(False)
        elif not is_hidden and self._original_3d_settings:
            (view, was_box_visible, were_labels_visible) = self._original_3d_settings
            self._original_3d_settings = None
            view.SetBoxVisible(was_box_visible)
            view.SetAxisLabelsVisible(were_labels_visible)

    def _jump_to_first_review_point(self) -> None:
        if (overview := self.overview_widget.overview) and overview.review_points:
            volume = self._workspace.volume
            review_point = overview.review_points[0]
            jump_to_point(
                volume,
                review_point.center_mm,
                find_views_crossing_surface(volume, review_point.center_mm - review_point.surface.center_mm),
            )

    def _jump_to_next_review_point(self) -> None:
        if (overview := self.overview_widget.overview) and (positions_mm := overview.get_review_positions_mm()):
            point_index = self._review_point_number % len(positions_mm)
            self._review_point_number = point_index + 1
            jump_to_point(self._workspace.volume, positions_mm[point_index])

    def _step_view(self, view: Any, direction: int) -> bool:
        case = self._workspace.case
        return case is not None and self.slab_reconstruction.step_view(
            view, self._workspace.volume, case.scan.ct.grid, direction
        )

    def _update_widgets(self) -> None:
        ui = self.ui
        workspace = self._workspace
        is_active = self._context.is_active
        case = workspace.case if workspace.is_in_view and is_active else None
        is_checked = {name: action.checked for name, action in self.option_actions.items()}
        if case and not self._is_layout_applied:
            self._apply_layout()
        self._is_layout_applied = self._is_layout_applied and bool(workspace.case or self._context.reading_session)
        self._update_mouse_handlers(is_active)
        is_paracardial_visible = is_checked["paracardial"] or (
            self._context.active_tool == "paint" and ui.paintParacardial.checked
        )
        if workspace.is_paracardial_visible != is_paracardial_visible:
            workspace.is_paracardial_visible = is_paracardial_visible
            self._context.changed.emit()
        self._set_3d_annotations_hidden(bool(case and self._3d_view_requesters))
        # Hide the overlays during a gesture too, because the pericardium is faint.
        are_overlays_hidden = is_active and (self._are_overlays_hidden or self._spline_tool.has_active_gesture)
        self._spline_tool.set_line_visible(not are_overlays_hidden)
        if (nodes := workspace.nodes) and (display := nodes.segmentation.GetDisplayNode()):
            display.SetVisibility2D(not are_overlays_hidden)
            display.SetSegmentVisibility(PARACARDIAL_FAT.id, is_paracardial_visible)
            display.SetVisibility2DFill(not (is_active and is_checked["outlineOnly"]))
        if not (case and is_checked["ghost"]):
            self.automatic_contour_overlay.remove_nodes()
        elif workspace.is_flushed:  # This is slow, so it waits for a pause in editing.
            self.automatic_contour_overlay.show_case(case, workspace.volume)
        self.automatic_contour_overlay.set_visible(not are_overlays_hidden)
        is_noisy = bool(case and case.delineation.denoising.strength_pct)
        slab_slice_count = (
            compute_slab_slice_count(case.scan.ct.grid.spacing_mm[0], is_noisy) if case and is_checked["slab"] else 1
        )
        if case and slab_slice_count > 1:
            self.slab_reconstruction.enable_slab(
                get_slice_nodes(workspace.scene), workspace.volume, case.scan.ct.grid, is_noisy
            )
        else:
            self.slab_reconstruction.disable_slab()
        is_fill_visible = not (self._are_overlays_hidden or is_checked["outlineOnly"])
        # The mosaic of a noisy scan shows the denoised image, which needs no slab.
        mosaic_slice_count = 1 if is_noisy else slab_slice_count
        self.overview_widget.set_display_options(
            DisplaySettings(
                self._context.window_level.display_range_hu,
                slab_slice_count=mosaic_slice_count,
                is_fill_visible=is_fill_visible,
                is_outline_visible=not self._are_overlays_hidden,
            )
        )
        ui.overlays.enabled = case is not None
        ui.threeD.enabled = case is not None
        ui.overlays.checked = self._are_overlays_hidden
        ui.threeD.checked = self._is_3d_enabled
        automatic_result = case.record.automatic if case and case.segmentation.pericardium else None
        ui.doubt.enabled = bool(
            automatic_result and (automatic_result.least_certain_mm or automatic_result.locator_surface)
        )
        ui.doubt.text = _("Next review point") + (
            f" ({self._review_point_number})" if self._review_point_number else ""
        )

    def _update_mouse_handlers(self, is_active: bool) -> None:
        view_names = set(slicer.app.layoutManager().sliceViewNames()) if is_active else set()
        for name in self._mouse_handlers.keys() - view_names:
            self._mouse_handlers.pop(name).close()
        for name in view_names - self._mouse_handlers.keys():
            self._mouse_handlers[name] = SliceViewMouseHandler(self._context, name, self._spline_tool, self._step_view)

"""The overview view of the reading layout. It displays the library's mosaic and unrolled map, and handles clicks."""

import io
from typing import Any

import qt
import vtk
from PIL import Image
from slicer.i18n import tr as _

from EpicardialFatLib.cases.overview.mosaic import DisplaySettings, Mosaic
from EpicardialFatLib.cases.overview.overview import Overview
from EpicardialFatLib.cases.overview.unrolled import UnrolledMap
from EpicardialFatLib.results.preview import DISPLAY_RANGE_HU

from ...scene.common.observers import ObserverGroup
from ...scene.common.views import get_slice_nodes, get_view_plane, jump_to_point
from ..common.shortcuts import EventFilter
from .context import EpicardialContext

MAP_HEIGHT_FRACTION = 0.25
REDRAW_DELAY_MS = 120  # The delay after the last change of size or window/level.


class OverviewWidget:
    def __init__(self, context: EpicardialContext) -> None:
        self._context = context
        self._workspace = context.workspace
        self.display_options = DisplaySettings(DISPLAY_RANGE_HU)
        self.mosaic: Mosaic | None = None
        self.unrolled_map: UnrolledMap | None = None
        self._overview: Overview | None = None
        self._rendered_state: tuple[Any, ...] = ()
        self.widget = qt.QWidget()
        # A click must take the focus, or keys would still go to the last text field.
        self.widget.focusPolicy = qt.Qt.ClickFocus
        self.widget.setMinimumSize(200, 200)
        self.widget.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Expanding)
        self.widget.setAttribute(qt.Qt.WA_StyledBackground)
        self.widget.objectName = "overview"
        self.widget.styleSheet = "#overview { background: black }"
        self.mosaic_label = qt.QLabel(self.widget)
        self.map_label = qt.QLabel(self.widget)
        self.mosaic_label.toolTip = _(
            "Axial slices, superior to inferior. Red marks an uncertain contour. Click to go to that point."
        )
        self.map_label.toolTip = _("Fat thickness on the unrolled pericardium. Click to go to that point.")
        self._slice_marker = qt.QFrame(self.mosaic_label)
        self._slice_marker.styleSheet = "QFrame { border: 1px dashed white }"
        self._slice_marker.setAttribute(qt.Qt.WA_TransparentForMouseEvents)
        self._redraw_timer = qt.QTimer()
        self._redraw_timer.setSingleShot(True)
        self._redraw_timer.timeout.connect(self.render_images)
        self._event_filter = EventFilter(
            (qt.QEvent.Resize, qt.QEvent.Show, qt.QEvent.MouseButtonPress), self._on_widget_event
        )
        self.widget.installEventFilter(self._event_filter)
        self._observers = ObserverGroup()
        for signal in (self._workspace.case_switched, context.view_guard.changed):
            signal.connect(self._invalidate_images)
        self._workspace.edits_flushed.connect(lambda: context.defer_call(self.render_images))
        self._invalidate_images()

    @property
    def overview(self) -> Overview | None:
        """The overview of the current case, or None unless it is displayed and has a pericardium."""
        case = self._workspace.case
        if case is None or not case.segmentation.pericardium or not self._workspace.is_in_view:
            self._overview = None
        elif self._overview is None or self._overview.case.segmentation is not case.segmentation:
            self._overview = Overview(case)
        return self._overview

    def set_display_options(self, display_options: DisplaySettings) -> None:
        """Redraw with `display_options` after `REDRAW_DELAY_MS`, if they have changed."""
        if display_options != self.display_options:
            self.display_options = display_options
            self._redraw_timer.start(REDRAW_DELAY_MS)

    def close(self) -> None:
        self._redraw_timer.stop()
        self._observers.remove_observers()
        self.widget.removeEventFilter(self._event_filter)

    def render_images(self) -> None:
        overview = self.overview
        width = self.widget.width
        height = self.widget.height
        if overview is None:
            self._clear_images()
        elif self.widget.visible and (state := (overview, width, height, self.display_options)) != self._rendered_state:
            self._rendered_state = state
            map_height = round(MAP_HEIGHT_FRACTION * height)
            self.mosaic = Mosaic(overview, (width, height - map_height), self.display_options)
            self.unrolled_map = UnrolledMap(overview, (width, map_height))
            _set_label_image(self.mosaic_label, self.mosaic.image, top=0)
            _set_label_image(self.map_label, self.unrolled_map.image, top=height - map_height)
            self._observers.remove_observers()
            view = get_slice_nodes(self._workspace.scene)[0]
            self._observers.add_observer(view, vtk.vtkCommand.ModifiedEvent, lambda: self._update_slice_marker(view))
            self._update_slice_marker(view)

    def _invalidate_images(self) -> None:
        """Clear stale images at once, and schedule a redraw.

        One patient's images must never appear beside another's.
        """
        if not self._rendered_state or self._rendered_state[0] is not self.overview:
            self._clear_images()
        self._context.defer_call(self.render_images)

    def _clear_images(self) -> None:
        self.mosaic = None
        self.unrolled_map = None
        self._overview = None
        self._rendered_state = ()
        self._observers.remove_observers()
        for label in (self.mosaic_label, self.map_label):
            label.hide()

    def _update_slice_marker(self, view: Any) -> None:
        case = self._workspace.case
        view_slice = case and get_view_plane(view, self._workspace.volume).find_slice(case.scan.ct.grid)
        self._slice_marker.visible = bool(self.mosaic and view_slice and view_slice[0] == 0)
        if self.mosaic and view_slice and view_slice[0] == 0:
            left, top, width, height = self.mosaic.get_tile_rectangle(self.mosaic.find_nearest_tile(view_slice[1]))
            self._slice_marker.setGeometry(left - 1, top - 1, width + 2, height + 2)

    def _on_widget_event(self, _widget: Any, event: Any) -> None:
        if event.type() != qt.QEvent.MouseButtonPress:
            self._redraw_timer.start(REDRAW_DELAY_MS if self.mosaic else 0)
        elif self.mosaic and self.unrolled_map:
            x = event.pos().x()
            y = event.pos().y()
            top = self.mosaic.image.height
            point_mm = self.mosaic.get_point_at(x, y) if y < top else self.unrolled_map.get_point_at(x, y - top)
            if point_mm is not None:
                jump_to_point(self._workspace.volume, point_mm)


def _set_label_image(label: Any, image: Image.Image, top: int) -> None:
    image.save(buffer := io.BytesIO(), "PPM")
    pixmap = qt.QPixmap()
    pixmap.loadFromData(qt.QByteArray(buffer.getvalue()))
    label.setPixmap(pixmap)
    label.setGeometry(0, top, *image.size)
    label.show()

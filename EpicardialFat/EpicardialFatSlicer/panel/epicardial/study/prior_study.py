"""Comparison with the patient's prior study: the change in volume, and matching slices of both studies."""

import io
from contextlib import suppress
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.follow_up import FollowUpPair, find_pair_with_prior
from EpicardialFatLib.cases.heart_view import HeartView
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.review.second_read import FixedReadingList

from ....scene.common.observers import ObserverGroup
from ....scene.common.views import get_displayed_slice_index, get_slice_nodes
from ...common.context import translate_message
from ...common.worker import WorkerProcess
from ..context import EpicardialContext

IMAGE_SIZE_PX = 260


class PriorStudyViewer:
    """Shows images that are not scene nodes, so that the wrong study cannot be edited or accepted."""

    def __init__(self, context: EpicardialContext) -> None:
        self._context = context
        self._workspace = context.workspace
        self.study_pair: FollowUpPair | None = None
        self.is_requested = False
        self._case: Case | None = None
        self._request_key = ""
        self._error_message = ""
        self._prior_view: HeartView | None = None
        self._current_view: HeartView | None = None
        self._worker = WorkerProcess()
        self._observers = ObserverGroup()
        # The dialog floats, because a laptop has no room for a dock. The keyboard focus stays in the main window.
        self.dialog = qt.QDialog(slicer.util.mainWindow())
        self.dialog.setWindowFlags(qt.Qt.Tool | qt.Qt.WindowDoesNotAcceptFocus)
        self.dialog.setAttribute(qt.Qt.WA_ShowWithoutActivating)
        self.dialog.setWindowTitle(_("Compare with prior"))
        self.dialog.connect("rejected()", context.wrap_action(self.toggle_dialog))
        layout = qt.QVBoxLayout(self.dialog)
        self.caption_labels = [qt.QLabel(), qt.QLabel()]
        self.image_labels = [qt.QLabel(), qt.QLabel()]
        for caption_label, image_label in zip(self.caption_labels, self.image_labels, strict=True):
            image_label.setFixedSize(IMAGE_SIZE_PX, IMAGE_SIZE_PX)
            image_label.alignment = qt.Qt.AlignCenter
            image_label.wordWrap = True
            image_label.styleSheet = "background: black; color: white"
            layout.addWidget(caption_label)
            layout.addWidget(image_label)

    def toggle_dialog(self) -> None:
        self.is_requested = not self.is_requested
        self.dialog.adjustSize()
        central_widget = slicer.util.mainWindow().centralWidget()
        self.dialog.move(central_widget.mapToGlobal(qt.QPoint(central_widget.width - self.dialog.width, 0)))

    def update_comparison(self) -> None:
        session = self._context.reading_session
        case = self._workspace.case
        if session is None or isinstance(session.reading_list, FixedReadingList) or not self._workspace.is_in_view:
            case = None  # A second reader must not see the first reader's measurements of any study.
        if case is not self._case:
            records: list[Any] = [entry.record for entry in session.reading_list.entries.values()] if session else []
            self._case = case
            self._current_view = None
            self.study_pair = find_pair_with_prior(case.record, filter(None, records)) if case else None
        is_visible = self.is_requested and self.study_pair is not None and self._context.is_active
        self.dialog.visible = is_visible
        self._observers.remove_observers()
        if is_visible:
            for view in get_slice_nodes(self._workspace.scene):
                self._observers.add_observer(
                    view, "ModifiedEvent", lambda: self._context.defer_call(self._render_images)
                )
            self._load_prior_study()
            self._context.defer_call(self._render_images)

    def format_change(self) -> str:
        if (pair := self.study_pair) is None:
            return ""
        change = _("Since {date}: {ml:+.1f} mL ({percent:+.0f}%, {yearly:+.1f} mL/year).").format(
            date=pair.earlier.scan.study_date,
            ml=pair.change_ml,
            percent=pair.change_pct or 0,
            yearly=pair.change_ml_per_year,
        )
        significance = {
            None: _("Not comparable."),
            False: _("Within the repeatability of {ml:.0f} mL."),
            True: _("Beyond the repeatability of {ml:.0f} mL."),
        }[pair.exceeds_repeatability]
        return " ".join([change, significance.format(ml=pair.repeatability_ml), *map(translate_message, pair.warnings)])

    def close(self) -> None:
        self._observers.remove_observers()
        self._worker.stop_process()
        self.dialog.hide()
        self.dialog.deleteLater()

    def _load_prior_study(self) -> None:
        session = self._context.reading_session
        pair = self.study_pair
        assert session is not None and pair is not None
        request_key = repr((pair.earlier.origin, pair.earlier.review, len(session.relocated_sources)))
        if request_key == self._request_key:
            return

        def on_loaded(view: HeartView | None, error: str) -> None:
            self._prior_view = view
            self._error_message = translate_message(error)
            self._render_images()

        self._request_key = request_key
        self._prior_view = None
        self._error_message = _("Loading\u2026")
        for label in (*self.image_labels, *self.caption_labels):  # These may show another patient.
            label.clear()
        self._worker.submit_call(
            HeartView.from_record,
            (session.reading_list.results_directory, pair.earlier, session.relocated_sources),
            on_loaded,
        )

    def _render_images(self) -> None:
        """Render both studies at the level of the axial view, and at the same scale."""
        pair = self.study_pair
        case = self._case
        if pair is None or case is None or case is not self._workspace.case or not self.dialog.visible:
            return
        self._current_view = self._current_view or HeartView.from_case(case)
        views = (self._prior_view, self._current_view)
        matched_volumes = pair.matched_volumes
        pixels_per_mm = IMAGE_SIZE_PX / max(view.width_mm for view in views if view)
        with suppress(InputError):  # Raised if no view is axial.
            slice_position_mm = case.scan.ct.grid.get_slice_position_mm(
                get_displayed_slice_index(self._workspace.volume, case)
            )
            for label, view, position_mm in zip(
                self.image_labels, views, (slice_position_mm - matched_volumes.shift_mm, slice_position_mm), strict=True
            ):
                if image := view and view.render_slice(position_mm, pixels_per_mm):
                    image.save(buffer := io.BytesIO(), "PPM")
                    pixmap = qt.QPixmap()
                    pixmap.loadFromData(qt.QByteArray(buffer.getvalue()))
                    label.setPixmap(pixmap)
                else:
                    label.text = _("This level is outside the heart in this study") if view else self._error_message
        self.caption_labels[0].text = _("Prior, {0}: {1:.1f} mL").format(
            pair.earlier.scan.study_date, matched_volumes.earlier_ml
        )
        self.caption_labels[1].text = _("Current, {0}: {1:.1f} mL").format(
            pair.later.scan.study_date, matched_volumes.later_ml
        )

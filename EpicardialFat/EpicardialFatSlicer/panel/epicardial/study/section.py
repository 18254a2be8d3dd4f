"""The Study menu, and the status line for the second read, the adjudication or the change since the prior study."""

from html import escape
from typing import Any

import qt
from slicer.i18n import tr as _

from EpicardialFatLib.images.io.segmentation_file import SegmentType
from EpicardialFatLib.review.second_read import AdjudicationList, BlindedReadingList

from ....scene.common.views import jump_to_slice
from ....scene.epicardial.reading_comparison import (
    FIRST_READING_SEGMENT,
    SECOND_READING_SEGMENT,
    DisplayedReading,
    ReadingComparison,
)
from ...common.context import translate_message
from ...common.dialogs import show_list_dialog
from ...reading_list.list_section import ReadingListSection
from ...reading_list.table_export import flush_reading_list
from ..context import EpicardialContext
from .prior_study import PriorStudyViewer
from .second_read import SecondReadController


class StudySection:
    def __init__(self, context: EpicardialContext, list_section: ReadingListSection) -> None:
        self._context = context
        self._workspace = context.workspace
        self.second_read_controller = SecondReadController(context, list_section)
        self.prior_study_viewer = PriorStudyViewer(context)
        self.reading_comparison: ReadingComparison | None = None
        self.menu_button = qt.QToolButton()
        self.status_label = qt.QLabel()
        self.menu_button.text = _("Study")
        self.menu_button.focusPolicy = qt.Qt.NoFocus
        self.menu_button.popupMode = qt.QToolButton.InstantPopup
        self.status_label.wordWrap = True
        self.status_label.textFormat = qt.Qt.RichText
        list_section.ui.section.layout().itemAt(0).layout().addWidget(self.menu_button)
        list_section.ui.listBox.layout().addWidget(self.status_label)
        menu = qt.QMenu(self.menu_button)
        self.menu = menu
        self.menu_button.setMenu(menu)
        context.add_menu_action(menu, _("Blinded second read\u2026"), self.second_read_controller.start_second_read)
        context.add_menu_action(menu, _("Reader agreement\u2026"), self.second_read_controller.compare_readings)
        self._adopt_reading_actions = [
            context.add_menu_action(menu, _("Use the first reading"), lambda: self._adopt_reading(use_second=False)),
            context.add_menu_action(menu, _("Use the second reading"), lambda: self._adopt_reading(use_second=True)),
        ]
        menu.addSeparator()
        self._reading_history_action = context.add_menu_action(
            menu, _("Reading history\u2026"), self._show_reading_history
        )
        self._compare_with_prior_action = context.add_menu_action(
            menu, _("Compare with prior"), self.prior_study_viewer.toggle_dialog
        )
        self._compare_with_prior_action.checkable = True
        self._workspace.case_switched.connect(self._clear_reading_comparison)
        for signal in (context.changed, context.active_changed):
            signal.connect(self._update_widgets)

    def close(self) -> None:
        for signal in (self._context.changed, self._context.active_changed):
            signal.disconnect(self._update_widgets)
        self._clear_reading_comparison()
        self.prior_study_viewer.close()

    def _adopt_reading(self, *, use_second: bool) -> None:
        if comparison := self.reading_comparison:
            self._workspace.apply_edit(
                lambda _case: (comparison.second_reading if use_second else comparison.first_reading).delineation
            )

    def _show_reading_history(self) -> None:
        flush_reading_list(self._context)
        if (session := self._context.reading_session) and session.current_entry:
            lines = []
            for reading in session.background_store.store.load_readings(session.current_entry.case_id):
                record = reading.record
                review = reading.record.review
                volume = f"{record.primary_volume_ml:.1f} mL" if record.measurements else ""
                decision_text = translate_message(review.decision) or _("edited")
                parts = [
                    review.time[:16].replace("T", " "),
                    review.reader,
                    decision_text,
                    volume,
                    translate_message(reading.role),
                ]
                lines.append(" \u00b7 ".join(filter(None, [*parts, review.reason, review.note])))
            show_list_dialog(
                _("Reading history"), session.current_entry.case_id, lines or [_("This case has no readings.")]
            )

    def _clear_reading_comparison(self) -> None:
        if self.reading_comparison:
            self.reading_comparison.remove_nodes()
        self.reading_comparison = None
        self._context.defer_call(self._show_reading_comparison)

    def _show_reading_comparison(self) -> None:
        session = self._context.reading_session
        case = self._workspace.case
        volume = self._workspace.volume
        if not (
            session and isinstance(session.reading_list, AdjudicationList) and case and self.reading_comparison is None
        ):
            return
        self.reading_comparison = ReadingComparison(
            session.background_store.store, session.reading_list.second_read, case, volume
        )
        self._update_widgets()
        if (slice_index := self.reading_comparison.find_max_disagreement_slice()) is not None:
            jump_to_slice(volume, case, slice_index)

    def _update_widgets(self) -> None:
        context = self._context
        comparison = self.reading_comparison
        reading_list: Any = context.reading_session.reading_list if context.reading_session else None
        self.prior_study_viewer.update_comparison()
        if isinstance(reading_list, BlindedReadingList):
            text = _("<b>Blinded second read</b> by {reader}").format(reader=escape(reading_list.second_read.reader))
        elif comparison:
            comparison.set_visible(context.is_active and self._workspace.is_in_view)
            text = " ".join(
                [
                    _format_legend(FIRST_READING_SEGMENT, comparison.first_reading),
                    _format_legend(SECOND_READING_SEGMENT, comparison.second_reading),
                    _("The reading that you accept is reported."),
                ]
            )
        else:
            text = escape(self.prior_study_viewer.format_change())
        self.status_label.text = text
        self.status_label.visible = bool(text)
        for action in self._adopt_reading_actions:
            action.visible = comparison is not None
        self._reading_history_action.enabled = reading_list is not None and not isinstance(
            reading_list, BlindedReadingList
        )
        self._compare_with_prior_action.enabled = (
            self.prior_study_viewer.study_pair is not None or self.prior_study_viewer.is_requested
        )
        self._compare_with_prior_action.checked = self.prior_study_viewer.is_requested


def _format_legend(segment_type: SegmentType, reading: DisplayedReading) -> str:
    color = "#{:02x}{:02x}{:02x}".format(*segment_type.color)
    reader = escape(reading.record.review.reader)
    volume_ml = reading.record.primary_volume_ml or 0
    swatch = f'<span style="color:{color}">&#9632;</span>'
    return f"{swatch}&nbsp;{translate_message(segment_type.name)} ({reader}): {volume_ml:.1f} mL."

"""The table of a reading list's cases, with search, filtering and sorting."""

import html
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.results.status import Status
from EpicardialFatLib.review.reading_list import ReadingListEntry

from ...scene.reading_list.list_view import (
    FILTERS,
    SORT_KEYS,
    get_deciding_reader,
    get_review,
    get_study_date,
    get_volume_ml,
)
from ..common.context import translate_message
from ..common.shortcuts import EventFilter
from .context import AnyReadingContext
from .decision_section import STATUS_COLORS, get_status_text

SINGLE_KEY_TIMEOUT_MS = 450
_COLUMNS = list(SORT_KEYS)


class CaseTable:
    def __init__(self, context: AnyReadingContext, ui: Any) -> None:
        self._context = context
        self._ui = ui
        self._rows: dict[str, Any] = {}
        self._pending_text = ""
        self._single_key_timer = qt.QTimer()
        self._single_key_timer.setSingleShot(True)
        self._single_key_timer.timeout.connect(self._dispatch_single_key)
        self._event_filter = EventFilter(
            (qt.QEvent.ShortcutOverride, qt.QEvent.KeyPress, qt.QEvent.Leave), self._on_key_event
        )
        ui.cases.installEventFilter(self._event_filter)
        ui.cases.connect("itemClicked(QTreeWidgetItem*,int)", context.wrap_action(self._open_row))
        header = ui.cases.header()
        header.setSectionsClickable(True)
        header.setSortIndicator(0, qt.Qt.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.connect("sortIndicatorChanged(int,Qt::SortOrder)", lambda *_order: self.rebuild_rows())
        ui.search.connect("textChanged(QString)", lambda _text: self._apply_filters())
        ui.search.connect("returnPressed()", context.wrap_action(self._open_first_match))
        ui.filter.connect("activated(int)", lambda _row: self._apply_filters())
        context.shortcut_actions["/"] = ui.search.setFocus

    def reset_filters(self) -> None:
        """Clear the search and the filter, so that they hide no case of a newly opened list."""
        self._ui.filter.currentIndex = 0
        self._ui.search.text = ""
        self.rebuild_rows()

    def rebuild_rows(self) -> None:
        tree = self._ui.cases
        self._rows.clear()
        tree.clear()
        # The other sections need 790 px of the window's height.
        tree.setFixedHeight(max(96, min(360, slicer.util.mainWindow().height - 790)))
        if session := self._context.reading_session:
            column = tree.header().sortIndicatorSection()
            order = tree.header().sortIndicatorOrder()
            session.list_view.sort_cases(_COLUMNS[column], is_descending=order == qt.Qt.DescendingOrder)
            self._rows = {case_id: qt.QTreeWidgetItem(tree) for case_id in session.reading_list.ordered_case_ids}
            session.dirty_case_ids.update(self._rows)
            self.update_rows()

    def update_rows(self) -> None:
        session = self._context.reading_session
        tree = self._ui.cases
        if session is None:
            return
        entries = session.reading_list.entries
        if entries.keys() != self._rows.keys():
            self.rebuild_rows()
        elif session.dirty_case_ids:
            while session.dirty_case_ids:
                entry = entries[session.dirty_case_ids.pop()]
                _populate_row(self._rows[entry.case_id], entry)
                self._rows[entry.case_id].setHidden(not session.list_view.matches_filter(entry))
            decided_count = sum(entry.is_decided for entry in entries.values())
            self._ui.progress.text = _("{decided} of {total} decided").format(decided=decided_count, total=len(entries))
            tree.setColumnHidden(_COLUMNS.index("date"), not any(map(get_study_date, entries.values())))
            for column in range(len(_COLUMNS) - 1):  # The last column takes the remaining width.
                tree.resizeColumnToContents(column)
            if session.current_entry and tree.currentItem() != (row := self._rows[session.current_entry.case_id]):
                tree.setCurrentItem(row)
                tree.scrollToItem(row, qt.QAbstractItemView.PositionAtCenter)

    def _apply_filters(self) -> None:
        if session := self._context.reading_session:
            session.list_view.search_text = self._ui.search.text
            session.list_view.filter_name = list(FILTERS)[self._ui.filter.currentIndex]
            for case_id, row in self._rows.items():
                row.setHidden(not session.list_view.matches_filter(session.reading_list.entries[case_id]))
            self._context.changed.emit()

    def _open_first_match(self) -> None:
        self._ui.search.clearFocus()  # Release the focus, to re-enable shortcuts.
        if self._ui.search.text and (visible_rows := [row for row in self._rows.values() if not row.isHidden()]):
            self._open_row(visible_rows[0], 0)

    def _open_row(self, row: Any, _column: int) -> None:
        if session := self._context.reading_session:
            if session.current_entry:
                # Marking the current case dirty reselects its row if a listener prevents leaving it.
                session.dirty_case_ids.add(session.current_entry.case_id)
            self._context.about_to_leave_case.emit()
            session.go_to_case(row.text(0), is_browsing=True)

    def _on_key_event(self, tree: Any, event: Any) -> bool:
        """Treat a word typed in the table as a search, and a single letter as a shortcut."""
        if event.type() == qt.QEvent.Leave:
            tree.clearFocus()
            return False
        navigation_key = {qt.Qt.Key_Down: "N", qt.Qt.Key_Up: "Shift+N"}.get(event.key())
        text = event.text()
        if not navigation_key and not (text.strip() and text.isprintable()):
            # Consume the key press, or the tree would select a row that is not the open case.
            return bool(event.type() == qt.QEvent.KeyPress)
        event.accept()
        if event.type() == qt.QEvent.KeyPress and not event.isAutoRepeat():
            if navigation_key:
                self._context.shortcut_actions[navigation_key]()
            elif self._pending_text:
                self._start_search(self._pending_text + text)
            else:
                self._pending_text = text
                self._single_key_timer.start(SINGLE_KEY_TIMEOUT_MS)
        return True

    def _dispatch_single_key(self) -> None:
        key = ("Shift+" if self._pending_text.isupper() else "") + self._pending_text.upper()
        if action := self._context.shortcut_actions.get(key):
            self._pending_text = ""
            action()
        else:
            self._start_search(self._pending_text)

    def _start_search(self, text: str) -> None:
        self._single_key_timer.stop()
        self._pending_text = ""
        self._ui.search.text = text
        self._ui.search.setFocus()


def _populate_row(row: Any, entry: ReadingListEntry) -> None:
    review = get_review(entry)
    volume_ml = get_volume_ml(entry)
    status_messages = [translate_message(reason) for reason in entry.record.status_messages] if entry.record else []
    status = _("Deferred") if review.come_back else get_status_text(entry.status)
    color = STATUS_COLORS.get(entry.status)
    if status_messages and entry.status == Status.ACCEPTED:
        status = _("Accepted, flagged")
        color = STATUS_COLORS[Status.NEEDS_REVIEW]
    remarks = " ".join(filter(None, [review.note, review.reason, *status_messages]))
    cells = [
        entry.case_id,
        get_study_date(entry),
        "" if volume_ml is None else f"{volume_ml:.1f}",
        status,
        get_deciding_reader(entry),
    ]
    for column, text in enumerate([*cells, remarks]):
        row.setText(column, text)
    row.setTextAlignment(_COLUMNS.index("volume"), qt.Qt.AlignRight | qt.Qt.AlignVCenter)
    row.setToolTip(_COLUMNS.index("remarks"), f"<p>{html.escape(remarks)}</p>" if remarks else "")
    row.setData(_COLUMNS.index("status"), qt.Qt.ForegroundRole, qt.QColor(color) if color else None)

"""Accepting, rejecting and deferring a case, with guards against accidental acceptance."""

import qt
from slicer.i18n import tr as _

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.results.record import BaseRecord
from EpicardialFatLib.results.status import Decision, Status

from ...scene.reading_list.notes import get_reader_note, merge_reader_note
from ..common.dialogs import prompt_for_text
from .context import AnyReadingContext

MIN_DISPLAY_TIME_MS = 700


class DecisionController:
    def __init__(self, context: AnyReadingContext, reject_reasons: list[str]) -> None:
        self._context = context
        self._workspace = context.workspace
        self._reject_reasons = reject_reasons
        # True once the case's current state has been displayed for longer than a key bounce.
        self.has_min_display_time_elapsed = False
        self._displayed_delineation: object = None
        self._warned_state: tuple[object, list[str]] | None = None
        self._display_timer = qt.QTimer()
        self._display_timer.setSingleShot(True)
        self._display_timer.timeout.connect(lambda: setattr(self, "has_min_display_time_elapsed", True))
        for signal in (self._workspace.case_switched, context.view_guard.changed):
            signal.connect(self._reset_display_timer)
        self._workspace.changed.connect(self._on_workspace_changed)

    @property
    def record(self) -> BaseRecord | None:
        """The record of the open case, or else of the list's current case if that could not be opened."""
        session = self._context.reading_session
        case = self._workspace.case
        return case.record if case else session.current_entry.record if session and session.current_entry else None

    @property
    def has_flag_warning(self) -> bool:
        """Whether the reader tried to accept this exact delineation, and was warned about its flags."""
        case = self._workspace.case
        return bool(
            case and not case.record.review.decision and self._warned_state == (case.delineation, case.record.flags)
        )

    def accept_case(self) -> None:
        if self._context.shortcut_manager.is_typing:
            raise InputError(_("Not accepted: the A key was pressed while you were typing."))
        self._context.about_to_leave_case.emit()
        if not self.has_min_display_time_elapsed:
            raise InputError(_("Not accepted: the measurement has only just been displayed. Review it first."))
        self._workspace.flush_edits()  # Flushing computes the flags of the last edit.
        if (case := self._workspace.case) and case.record.flags and case.record.status != Status.ACCEPTED:
            self._warned_state = case.delineation, case.record.flags
            return
        self._record_decision(Decision.ACCEPTED)

    def accept_despite_flags(self) -> None:
        self._context.about_to_leave_case.emit()
        if self.has_flag_warning:
            self._record_decision(Decision.ACCEPTED)
        elif self._workspace.case:
            raise InputError(_("Not accepted: press A first."))

    def reject_case(self) -> None:
        record = self.record
        reasons = self._reject_reasons
        reason = prompt_for_text(_("Reject this case"), _("Reason (no patient names):"), reasons[0], reasons)
        if reason == "":
            raise InputError(_("A rejection needs a reason."))
        if reason:
            self._check_case_unchanged(record)
            self._record_decision(Decision.REJECTED, reason)

    def withdraw_decision(self) -> None:
        self._record_decision(Decision.NONE)

    def edit_note(self) -> None:
        if record := self.record:
            reader = self._context.reader_name_setting.require_name()
            review = record.review
            note = prompt_for_text(
                _("Note on this case"), _("Note (no patient names):"), get_reader_note(review, reader)
            )
            if note is not None:
                self._check_case_unchanged(record)
                note = merge_reader_note(review, reader, note)
                (self._context.reading_session or self._workspace).annotate_case(note, review.come_back)

    def toggle_deferred(self) -> None:
        self._context.about_to_leave_case.emit()
        session = self._context.reading_session
        if record := self.record:
            (session or self._workspace).annotate_case(record.review.note, not record.review.come_back)
            if session and not record.review.come_back:
                session.go_to_case(session.list_view.find_next_undecided(record.case_id))

    def go_to_adjacent_case(self, direction: int) -> None:
        """Open the next listed case if `direction` is 1, or the previous one if it is -1."""
        self._context.about_to_leave_case.emit()
        if session := self._context.reading_session:
            session.go_to_adjacent_case(direction)

    def _record_decision(self, decision: Decision, reason: str = "") -> None:
        record = self.record
        self._context.reader_name_setting.require_name()
        self._check_case_unchanged(record)
        (self._context.reading_session or self._workspace).record_decision(decision, reason)

    def _check_case_unchanged(self, record: BaseRecord | None) -> None:
        """Raise `InputError` unless `record` is still current. Background work can switch the case behind a dialog."""
        if not (
            record
            and self.record
            and (record.case_id, record.measurements) == (self.record.case_id, self.record.measurements)
        ):
            raise InputError(_("The case changed while the dialog was open. Review it again."))

    def _on_workspace_changed(self) -> None:
        """Restart the display timer after an edit: the click on Accept can itself commit a typed threshold."""
        if (case := self._workspace.case) and case.delineation is not self._displayed_delineation:
            self._reset_display_timer()

    def _reset_display_timer(self) -> None:
        self._displayed_delineation = self._workspace.case and self._workspace.case.delineation
        self.has_min_display_time_elapsed = False
        self._warned_state = None
        self._display_timer.stop()
        # Start after the case has loaded, or key presses queued during loading would count.
        self._context.defer_call(self._start_display_timer)

    def _start_display_timer(self) -> None:
        self._display_timer.start(MIN_DISPLAY_TIME_MS)

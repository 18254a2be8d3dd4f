"""The results card: the case's ID, status and decision buttons. Each module's subclass adds its measurements."""

import html
import re
from abc import ABC, abstractmethod
from typing import Any

import qt
from slicer.i18n import tr as _

from EpicardialFatLib.results.record import BaseRecord
from EpicardialFatLib.results.status import Status

from ...scene.reading_list.list_view import format_date
from ..common.context import load_ui, translate_message
from ..common.cursor_readout import CursorReadout
from .context import AnyReadingContext
from .decision_controller import DecisionController

STATUS_COLORS = {
    Status.ACCEPTED: "#2e9245",
    Status.NEEDS_REVIEW: "#c75000",
    Status.REJECTED: "#c62828",
    Status.FAILED: "#c62828",
}
MAX_MESSAGE_LENGTH = 300


def get_status_text(status: Status) -> str:
    """Return the translated label of `status`."""
    labels = {
        Status.WAITING: _("Measuring"),
        Status.AUTOMATIC: _("Not reviewed"),
        Status.NEEDS_REVIEW: _("Needs review"),
        Status.ACCEPTED: _("Accepted"),
        Status.REJECTED: _("Rejected"),
        Status.FAILED: _("No result"),
    }
    return str(labels[status])


class DecisionSection(ABC):
    def __init__(self, context: AnyReadingContext, layout: Any, reject_reasons: list[str]) -> None:
        self._context = context
        self._workspace = context.workspace
        ui = load_ui("Results", layout)
        self.ui = ui
        controller = DecisionController(context, [_("Poor image quality"), *reject_reasons, _("Wrong scan")])
        self.decision_controller = controller
        self._cursor_readout = CursorReadout(self._workspace, ui.hu)
        context.bind_button(ui.accept, controller.accept_case, "A")
        context.bind_button(ui.acceptAnyway, controller.accept_despite_flags)
        # Register the shortcut separately, so that it also responds while the button is disabled.
        context.shortcut_actions["Shift+A"] = context.wrap_action(controller.accept_despite_flags)
        context.bind_button(ui.reject, controller.reject_case, "X")
        context.bind_button(ui.previous, lambda: controller.go_to_adjacent_case(-1), "Shift+N")
        context.bind_button(ui.next, lambda: controller.go_to_adjacent_case(1), "N")
        context.bind_button(ui.backToCase, context.return_to_case)
        self.menu = qt.QMenu(ui.more)
        ui.more.setMenu(self.menu)
        self._note_action = context.add_menu_action(self.menu, _("Note\u2026"), controller.edit_note, "Ctrl+M")
        self._defer_action = context.add_menu_action(
            self.menu, _("Defer this case"), controller.toggle_deferred, "Ctrl+L"
        )
        self._defer_action.checkable = True
        self._withdraw_action = context.add_menu_action(
            self.menu, _("Withdraw the decision"), controller.withdraw_decision
        )
        self.menu.addSeparator()
        context.add_menu_action(self.menu, _("Reader's name\u2026"), context.reader_name_setting.prompt_for_name)
        context.changed.connect(self._update_widgets)
        context.active_changed.connect(lambda: self._cursor_readout.set_enabled(context.is_active))

    @abstractmethod
    def _show_measurements(self, record: Any) -> None:
        """Display the measurements of `record`, or clear them if it is None."""

    def _update_widgets(self) -> None:
        ui = self.ui
        context = self._context
        workspace = self._workspace
        session = self._context.reading_session
        entry = session.current_entry if session else None
        is_out_of_view = bool(workspace.case and not workspace.is_in_view)
        displayed_record = workspace.case.record if workspace.case and not is_out_of_view else None
        record = None if is_out_of_view else self.decision_controller.record
        previous_volume_text = ui.volume.text
        self._show_measurements(displayed_record)
        remarks = self._show_status(record, entry.case_id if entry and not is_out_of_view else "")
        messages = [
            context.error_message,
            translate_message(workspace.error_message),
            translate_message(workspace.warning_message),
        ]
        messages += self._get_session_errors() if session else []
        if is_out_of_view:
            messages.insert(0, _("The views do not show the open case."))
        _set_label_text(ui.message, "\n".join(message for message in messages if message and message not in remarks))
        ui.backToCase.visible = is_out_of_view or bool(session and session.is_removed_from_scene)
        ui.details.visible = bool(ui.details.text)
        ui.bodyBox.enabled = displayed_record is not None
        ui.accept.enabled = bool(displayed_record and displayed_record.measurements)
        can_accept_despite_flags = ui.accept.enabled and self.decision_controller.has_flag_warning
        ui.acceptAnyway.visible = can_accept_despite_flags
        ui.acceptAnyway.enabled = can_accept_despite_flags
        for control in (ui.reject, self._note_action, self._defer_action):
            control.enabled = record is not None
        self._defer_action.checked = bool(record and record.review.come_back)
        self._withdraw_action.enabled = bool(record and record.review.decision)
        for button, direction in ((ui.previous, -1), (ui.next, 1)):
            button.visible = session is not None
            button.enabled = bool(session and entry and session.list_view.find_adjacent_case(entry.case_id, direction))
        # Repaint at once after an edit, because the views take longer to render.
        if ui.volume.text != previous_volume_text and not workspace.is_flushed:
            ui.volume.repaint()

    def _show_status(self, record: BaseRecord | None, waiting_case_id: str) -> str:
        """Display the ID, status and remarks of `record`. Return the remarks, so that no message repeats them."""
        ui = self.ui
        status = record.status if record else Status.WAITING if waiting_case_id else None
        title_parts = [record.case_id, format_date(record.scan.study_date)] if record else [waiting_case_id]
        _set_label_text(ui.caseName, " \u00b7 ".join(filter(None, title_parts)))
        ui.caseName.visible = True
        ui.status.text = get_status_text(status) if status else self._context.worker.activity
        ui.status.styleSheet = f"font-weight: bold; color: {STATUS_COLORS[status]}" if status in STATUS_COLORS else ""
        remarks = []
        if record:
            review = record.review
            remarks = [review.reason, *map(translate_message, record.status_messages)]
            remarks.append(_("Deferred.") if review.come_back else "")
            remarks.append(_("Note: {note}").format(note=review.note) if review.note else "")
            if review.decision:
                ui.status.text = _("{decision} by {reader:.16}").format(decision=ui.status.text, reader=review.reader)
        _set_label_text(ui.flags, text := " ".join(filter(None, remarks)))
        return text

    def _get_session_errors(self) -> list[str]:
        session = self._context.reading_session
        assert session is not None
        store = session.background_store
        conflict_template = _(
            "Another reader saved {case} first. Theirs is reported; yours is kept in the reading history."
        )
        return [
            translate_message(str(session.case_error or "")),
            store.error_message
            and _("Not saved yet, retrying: {cause}.").format(cause=store.error_message.rstrip(".")),
            " ".join(conflict_template.format(case=case_id) for case_id in sorted(store.conflicting_case_ids)),
        ]


def _set_label_text(label: Any, text: str) -> None:
    """Set `text` on `label` without enlarging the panel: long words can wrap, and overflow goes to the tooltip."""
    truncated_text = text if len(text) <= MAX_MESSAGE_LENGTH else text[:MAX_MESSAGE_LENGTH] + "\u2026"
    label.text = re.sub(r"(\S{40})(?=\S)", "\\1\u200b", truncated_text)
    label.toolTip = f"<p>{html.escape(text)}</p>" if text != truncated_text else ""
    label.visible = bool(text)

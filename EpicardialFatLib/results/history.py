"""The edit history of a case of any analysis type: edits, decisions, undo and redo."""

from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple

from ..body.size import BodySize
from ..errors import InputError
from .case import AnyCase
from .record import Review
from .status import Decision

MAX_UNDO_STEPS = 30


class HistoryStep(NamedTuple):
    delineation: Any
    review: Review


class EditHistory[CaseT: AnyCase]:
    """Applies a reader's actions to `case`, which is always the current state, including its reader and time."""

    def __init__(self, case: CaseT) -> None:
        self.case = case
        self.undo_steps: deque[HistoryStep] = deque(maxlen=MAX_UNDO_STEPS)
        self.redo_steps: list[HistoryStep] = []
        self._gesture_id = ""

    def apply_edit(self, delineation: Any, reader: str = "", gesture_id: str = "") -> None:
        """Apply `delineation` as an edit by `reader`.

        Consecutive edits with the same `gesture_id`, such as those of one slider drag, form one undo step.
        """
        if delineation.get_changed_fields(self.case.delineation):
            self._push_case(self.case.apply_edit(delineation, reader, is_preview=bool(gesture_id)), gesture_id)

    def set_decision(self, decision: Decision, reason: str = "", reader: str = "") -> None:
        """Record the `decision` of `reader`, with the `reason` for a rejection.

        `Decision.NONE` withdraws a decision.
        """
        if decision == Decision.ACCEPTED and self.case.record.measurements is None:
            raise InputError("There is no number to accept. Draw the contour, or reject the case.")
        self._push_case(self.case.apply_review(decision, reason, reader=reader))

    def set_body_size(self, body_size: BodySize, reader: str = "") -> None:
        """Set `body_size` as entered by `reader`. Any decision is kept, because it concerns the contour."""
        if body_size != self.case.record.body:
            record = replace(self.case.record, body=body_size, is_size_from_reader=True)
            self.case = replace(self.case, record=record.ensure_review(reader))

    def set_note(self, note: str, is_deferred: bool, reader: str = "") -> None:
        """Set the `note` of `reader`, and whether the case `is_deferred`."""
        self.case = replace(self.case, record=self.case.record.apply_note(note, is_deferred, reader))

    def undo_step(self, reader: str = "") -> None:
        """Undo the last step, if there is one, as an edit by `reader`."""
        if self.undo_steps:
            self.redo_steps.append(self._get_current_step())
            self._restore_step(self.undo_steps.pop(), reader)

    def redo_step(self, reader: str = "") -> None:
        """Redo the last undone step, if there is one, as an edit by `reader`."""
        if self.redo_steps:
            self.undo_steps.append(self._get_current_step())
            self._restore_step(self.redo_steps.pop(), reader)

    def _get_current_step(self) -> HistoryStep:
        return HistoryStep(self.case.delineation, self.case.record.review)

    def _push_case(self, case: CaseT, gesture_id: str = "") -> None:
        if not gesture_id or gesture_id != self._gesture_id:
            self.undo_steps.append(self._get_current_step())
        self.redo_steps.clear()
        self.case = case
        self._gesture_id = gesture_id

    def _restore_step(self, step: HistoryStep, reader: str) -> None:
        """Restore `step`. Its decision keeps the original reader and time, because the contour is identical."""
        case = (
            self.case if step.delineation is self.case.delineation else self.case.measure_delineation(step.delineation)
        )
        record = case.record.apply_review(reader=reader, is_corrected=step.review.corrected)
        if step.review.decision:
            record = replace(record, review=replace(step.review, note=record.review.note))
        self.case = replace(case, record=record)
        self._gesture_id = ""

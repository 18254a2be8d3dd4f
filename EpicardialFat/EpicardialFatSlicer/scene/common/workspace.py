"""The base class that holds the open case of any analysis. All changes pass through it, to keep the display current."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.results.case import AnyCase
from EpicardialFatLib.results.history import EditHistory
from EpicardialFatLib.results.record import Review
from EpicardialFatLib.results.status import Decision

from .observers import Callback, Signal
from .views import is_only_displayed_volume

NOT_IN_VIEW_MESSAGE = "Nothing was changed: the views do not show the open case."
PAINT_IGNORED_MESSAGE = "That brush stroke changed nothing, so it added no undo step."


class Workspace[CaseT: AnyCase](ABC):
    """The selected volume, its case and the edit history.

    `defer` runs a callback after the current event, because nodes must not be modified inside their own observers.
    """

    def __init__(self, scene: Any, defer: Callable[[Callback], object]) -> None:
        self.scene = scene
        self._defer = defer
        self.volume: Any = None
        self.history: EditHistory[CaseT] | None = None
        self.reader = ""
        self.error_message = ""  # Why a stored case cannot be displayed.
        self.warning_message = ""  # Why the reader's last action had no effect.
        self.changed = Signal()  # Emitted on any change.
        self.edits_flushed = Signal()  # Emitted when the changed case is ready to be saved.
        self.case_switched = Signal()  # Emitted when another case, or none, is opened.
        self._flushed_case: CaseT | None = None
        self.case_switched.connect(lambda: setattr(self, "warning_message", ""))

    @property
    def case(self) -> CaseT | None:
        return self.history.case if self.history else None

    @property
    def is_in_view(self) -> bool:
        """False while the views show another volume, or none, instead of `volume`."""
        return self.volume is None or is_only_displayed_volume(self.scene, self.volume)

    @property
    def is_flushed(self) -> bool:
        """False between an edit and the next `flush_edits`."""
        return self.case is self._flushed_case

    @property
    def can_undo(self) -> bool:
        return bool(self.history and self.history.undo_steps)

    @property
    def can_redo(self) -> bool:
        return bool(self.history and self.history.redo_steps)

    def apply_edit(self, edit_function: Callable[[CaseT], Any], *, gesture_id: str = "") -> None:
        """Replace the delineation with `edit_function(case)`.

        Consecutive edits with the same non-empty `gesture_id` form one undo step.
        """
        self._apply_history_action(
            lambda history: history.apply_edit(edit_function(history.case), self.reader, gesture_id)
        )

    def undo_edit(self) -> None:
        self._apply_history_action(lambda history: history.undo_step(self.reader))

    def redo_edit(self) -> None:
        self._apply_history_action(lambda history: history.redo_step(self.reader))

    def set_body_size(self, body_size: BodySize) -> None:
        """Set the patient's height, weight and BSA formula to `body_size`."""
        self._apply_history_action(lambda history: history.set_body_size(body_size, self.reader))

    def annotate_case(self, note: str, is_deferred: bool) -> None:
        """Set the case's `note`, and whether it `is_deferred` for later review."""
        self._apply_history_action(lambda history: history.set_note(note, is_deferred, self.reader))

    def record_decision(self, decision: Decision, reason: str = "") -> None:
        """Record the reader's `decision` with its `reason`, and flush it at once."""
        self._apply_history_action(lambda history: history.set_decision(decision, reason, self.reader))
        self.flush_edits()

    def restore_review(self, review: Review) -> None:
        """Replace the case's review with `review`, to undo a decision from when the case was last open."""

        def replace_review(history: EditHistory[CaseT]) -> None:
            history.case = replace(history.case, record=replace(history.case.record, review=review))

        self._apply_history_action(replace_review)
        self.flush_edits()

    def flush_edits(self) -> None:
        """Do the work that is postponed until editing pauses: compute the flags, and save the case."""
        self._process_scene_changes()
        if (history := self.history) and history.case is not self._flushed_case:
            if (completed_case := history.case.complete_measurements()) is not history.case:
                self._update_segments(completed_case)
            history.case = completed_case
            self._flushed_case = completed_case
            self._save_to_scene(history.case)
            self.edits_flushed.emit()
            self.changed.emit()

    def _apply_history_action(self, action: Callable[[EditHistory[CaseT]], object]) -> None:
        self._process_scene_changes()
        if history := self.history:
            if not self.is_in_view:
                raise InputError(NOT_IN_VIEW_MESSAGE)
            previous_case = history.case
            self.warning_message = ""
            action(history)
            if history.case is not previous_case:
                self._update_segments(history.case)
                self.changed.emit()

    def _warn_paint_ignored(self) -> None:
        """Warn that a stroke had no effect, because Undo would otherwise revert the preceding correction."""
        self.warning_message = PAINT_IGNORED_MESSAGE
        self.changed.emit()

    @abstractmethod
    def select_volume(self, volume: Any) -> None:
        """Make the node `volume`, which may be None, the workspace's volume."""

    @abstractmethod
    def open_case(self, case: CaseT, volume: Any) -> None:
        """Open `case` on the node `volume`, with an empty undo history."""

    @abstractmethod
    def center_views(self) -> None:
        """Show the case's volume, and center the views on the case."""

    @abstractmethod
    def set_overlays_visible(self, is_visible: bool) -> None:
        """Show or hide the case's overlays according to `is_visible`."""

    @abstractmethod
    def discard_case(self) -> None:
        """Remove the volume and its case from the scene."""

    @abstractmethod
    def close(self) -> None:
        """Release the case and remove all observers."""

    @abstractmethod
    def _process_scene_changes(self) -> None:
        """Apply pending changes from the scene, such as paint, to the case."""

    @abstractmethod
    def _update_segments(self, case: CaseT) -> None:
        """Update the segments to match `case`."""

    def _save_to_scene(self, case: CaseT) -> None:
        """Store `case` in the scene. Only analyses that are saved with the scene override this."""
        return

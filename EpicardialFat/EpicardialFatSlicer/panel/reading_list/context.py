"""The panel context, extended with the open reading list."""

from typing import Any

from EpicardialFatLib.batch.task import Task

from ...scene.common.workspace import Workspace
from ...scene.reading_list.session import ReadingSession
from ..common.context import PanelContext


class ReadingContext[WorkspaceT: Workspace[Any], TaskT: Task](PanelContext[WorkspaceT, TaskT]):
    """A `PanelContext` that holds the reading session, and whose undo also covers the last decision."""

    reading_session: ReadingSession | None = None  # None while no list is open.

    @property
    def can_undo(self) -> bool:
        return super().can_undo or bool(self.reading_session and self.reading_session.can_undo_decision)

    def undo_last_action(self) -> None:
        """Undo the last point or edit, or the previous case's decision if the list has just advanced from it."""
        session = self.reading_session
        if session and session.can_undo_decision and not self.point_placement.point_count:
            session.undo_decision()
        else:
            super().undo_last_action()

    def return_to_case(self) -> None:
        """Show the open case in the views again, and reload it if its nodes were deleted."""
        if (session := self.reading_session) and session.current_entry and session.is_removed_from_scene:
            session.go_to_case(session.current_entry.case_id)
        else:
            self.workspace.center_views()


AnyReadingContext = ReadingContext[Any, Any]

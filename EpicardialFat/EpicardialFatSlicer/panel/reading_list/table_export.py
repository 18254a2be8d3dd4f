"""The steps that all exports of a table share."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.errors import InputError

from .context import AnyReadingContext


def prompt_and_export_table(write_table: Callable[[Path], object]) -> None:
    """Ask for the path of a CSV file, and call `write_table` with it unless the user cancels."""
    if path := qt.QFileDialog.getSaveFileName(
        slicer.util.mainWindow(), _("Export the table"), "results.csv", "CSV (*.csv)"
    ):
        write_table(Path(path))


def flush_reading_list(context: AnyReadingContext) -> Path | None:
    """Save all pending edits in `context`, and return the open list's results directory, or None without a list.

    Raise `InputError` if a case could not be saved.
    """
    context.workspace.flush_edits()
    if (session := context.reading_session) is None:
        return None
    session.background_store.wait_for_saves()
    if session.background_store.unsaved_cases:
        raise InputError(_("Some cases are not saved yet, so the export would be out of date."))
    return session.reading_list.results_directory

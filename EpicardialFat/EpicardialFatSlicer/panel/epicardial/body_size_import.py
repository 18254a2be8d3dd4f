"""Import of heights and weights from a spreadsheet, for the reading list or the open case."""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.body.patient_matching import match_rows
from EpicardialFatLib.body.patient_table import read_patient_table
from EpicardialFatLib.errors import InputError

from ...scene.reading_list.session import UNKNOWN_LOCATION, merge_body_size
from ..common.context import translate_message
from ..common.dialogs import show_list_dialog
from ..common.packages import ensure_packages
from .context import EpicardialContext


def prompt_and_import_body_sizes(context: EpicardialContext) -> None:
    """Ask for a spreadsheet, and import it into the cases of `context`."""
    file_filter = _("Spreadsheets (*.csv *.tsv *.txt *.xlsx);;All files (*)")
    if path := qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), _("Heights and weights"), "", file_filter):
        import_body_sizes(context, Path(path))


def import_body_sizes(context: EpicardialContext, path: Path) -> None:
    """Apply the heights and weights in the table at `path` to the cases of `context`, and show a summary."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        ensure_packages("openpyxl")
    table = read_patient_table(path)
    session = context.reading_session
    case = context.workspace.case
    if session:
        scan_identifiers = session.get_scan_identifiers()
    elif case:
        scan_identifiers = {case.record.case_id: (case.record.scan.patient_id, UNKNOWN_LOCATION)}
    else:
        raise InputError(_("Open a reading list, or segment a scan, first."))
    matches = match_rows(table.rows, scan_identifiers)
    body_sizes = {
        case_id: row.body_size
        for case_id, row in matches.rows.items()
        if row.body_size.height_cm or row.body_size.weight_kg
    }
    error_messages = {}
    if session:
        with slicer.util.WaitCursor():
            error_messages = session.set_body_sizes(body_sizes)
    elif case and body_sizes:
        context.workspace.set_body_size(merge_body_size(case.record.body, body_sizes[case.record.case_id]))
    lines = [translate_message(warning) for warning in (*table.warnings, *matches.warnings)]
    lines += [
        _("Line {line} matches no case: {key}").format(line=row.line_number, key=row.key)
        for row in matches.unmatched_rows
    ]
    lines += [f"{case_id}: {message}" for case_id, message in error_messages.items()]
    lines += [
        _("{case} has no row.").format(case=case_id) for case_id in sorted(scan_identifiers.keys() - body_sizes.keys())
    ]
    summary = _("{count} of {total} cases received a height or a weight.")
    summary = summary.format(count=len(body_sizes) - len(error_messages), total=len(scan_identifiers))
    if session and any(session.reading_list.entries[case_id].record is None for case_id in body_sizes):
        summary += " " + _("Some are not measured yet: keep the list open until they are, or import again.")
    context.changed.emit()
    show_list_dialog(_("Heights and weights"), summary, lines)

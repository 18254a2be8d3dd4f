"""The Export menu. It exports the open reading list, or the cases in the scene if no list is open."""

import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.exports.export import export_results
from EpicardialFatLib.images.io.temporary_files import create_temporary_directory
from EpicardialFatLib.results.case import AnyCase
from EpicardialFatLib.results.status import Status
from EpicardialFatLib.results.store import AnyStore
from EpicardialFatLib.review.second_read import BlindedReadingList

from ...scene.common.observers import Callback
from ..common.context import prompt_for_directory
from ..common.packages import ensure_packages
from .context import AnyReadingContext
from .table_export import flush_reading_list, prompt_and_export_table

_PACKAGE_BY_FORMAT = {"pdf": "matplotlib", "xlsx": "openpyxl"}


def open_in_viewer(path: Path) -> None:
    """Open `path` in the system's default application, or show the path if there is none."""
    if not qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path))):
        slicer.util.infoDisplay(_("No application is associated with this file:\n{path}").format(path=path))


class _TemporaryDirectory:
    """A temporary directory that outlives the function that creates it.

    It is removed by `remove`, on garbage collection or when Slicer exits. After a kill, the next run removes it.
    """

    def __init__(self) -> None:
        stack = ExitStack()
        self.path = stack.enter_context(create_temporary_directory())
        self.remove = weakref.finalize(self, stack.close)


class ExportMenu:
    def __init__(
        self, context: AnyReadingContext, button: Any, get_scene_cases: Callable[[], Sequence[AnyCase]]
    ) -> None:
        self._context = context
        self._button = button
        self._get_scene_cases = get_scene_cases
        self.open_report: Callable[[Path], object] = open_in_viewer
        self._report_directory: _TemporaryDirectory | None = None
        menu = qt.QMenu(button)
        self._menu = menu
        self._case_report_action = context.add_menu_action(menu, _("Report of this case (PDF)"), self.show_report, "F9")
        menu.addSeparator()
        context.add_menu_action(menu, _("Table (CSV)\u2026"), lambda: prompt_and_export_table(self.export_table))
        labels_by_format = {
            "xlsx": _("Table (Excel)\u2026"),
            "slices": _("Details by slice (CSV)\u2026"),
            "follow-up": _("Follow-up (CSV)\u2026"),
            "readings": _("Every reading and decision (CSV)\u2026"),
            "summary": _("Cohort summary\u2026"),
            "pdf": _("Reports (PDF)\u2026"),
            "report": _("Reports (HTML)\u2026"),
            "sheet": _("Contact sheet\u2026"),
            "dicom": _("DICOM segmentation and report\u2026"),
        }
        for format_name, text in labels_by_format.items():
            if context.task.store_type is EpicardialStore or format_name not in ("follow-up", "summary"):
                context.add_menu_action(menu, text, partial(self._prompt_and_export, format_name))
        menu.addSeparator()
        self.accepted_only_action = menu.addAction(_("Accepted cases only"))
        self.accepted_only_action.checkable = True
        button.setMenu(menu)
        context.changed.connect(self._update_widgets)

    def export_table(self, path: Path) -> None:
        """Write the CSV table of the cases to `path`."""
        results_directory = self._flush_reading_list()
        create_store = self._store_factory
        records = (
            create_store(results_directory).read_records()
            if results_directory
            else [case.record for case in self._get_uniquely_named_cases()]
        )
        selected_records = [
            record for record in records if record.status == Status.ACCEPTED or not self.accepted_only_action.checked
        ]
        if not selected_records:
            raise InputError(_("No case has been accepted yet."))
        create_store(path.parent).write_tables(path, selected_records)
        slicer.util.showStatusMessage(_("Exported."), 5000)

    def export_format(self, format_name: str, output_directory: Path) -> None:
        """Export the cases to `output_directory` as `format_name`, which is one of the command line's formats."""
        results_directory = self._flush_reading_list()
        session = self._context.reading_session
        accepted_only = self.accepted_only_action.checked
        if results_directory and session:
            self._start_export(
                results_directory,
                format_name,
                output_directory,
                [source.location for source in session.relocated_sources],
                accepted_only,
            )
        else:
            self._export_cases(self._get_uniquely_named_cases(), format_name, output_directory, accepted_only)

    def show_report(self) -> None:
        """Open the current case's PDF report in the system's viewer, from which it can be printed or saved."""
        self._flush_reading_list()
        case = self._context.workspace.case
        if case is None or not case.record.has_reportable_measurements:
            raise InputError(_("A report requires a case that has measurements and is not rejected."))
        self._report_directory = self._report_directory or _TemporaryDirectory()
        # Use a new subdirectory, because a viewer may still have this case's previous report open.
        output_directory = Path(tempfile.mkdtemp(dir=self._report_directory.path))
        self._export_cases(
            [case],
            "pdf",
            output_directory,
            accepted_only=False,
            on_success=lambda: self.open_report(next(output_directory.glob("*.pdf"))),
        )

    @property
    def _store_factory(self) -> Callable[[Path], AnyStore]:
        session = self._context.reading_session
        return session.reading_list.create_store if session else self._context.task.store_type

    @property
    def _is_blinded(self) -> bool:
        return bool(
            self._context.reading_session and isinstance(self._context.reading_session.reading_list, BlindedReadingList)
        )

    def _flush_reading_list(self) -> Path | None:
        if self._is_blinded:
            raise InputError(_("Export is disabled during a blinded read, because it would reveal the first reading."))
        return flush_reading_list(self._context)

    def _export_cases(
        self,
        cases: Sequence[AnyCase],
        format_name: str,
        output_directory: Path,
        accepted_only: bool,
        on_success: Callback = lambda: None,
    ) -> None:
        # Only `on_exported` keeps this alive, so Cancel and errors remove it too, by dropping that callback.
        temporary_directory = _TemporaryDirectory()
        results_directory = temporary_directory.path / "results"
        results_directory.mkdir()
        for case in cases:
            self._store_factory(results_directory).save_case(case)
        database = slicer.dicomDatabase
        series_uids = [case.record.scan.series_uid for case in cases if format_name == "dicom" and database.isOpen]
        scan_paths = [Path(file) for uid in series_uids if uid for file in database.filesForSeries(uid)]

        def on_exported() -> None:
            temporary_directory.remove()
            on_success()

        self._start_export(results_directory, format_name, output_directory, scan_paths, accepted_only, on_exported)

    def _start_export(
        self,
        results_directory: Path,
        format_name: str,
        output_directory: Path,
        scan_paths: list[Path],
        accepted_only: bool,
        on_success: Callback = lambda: None,
    ) -> None:
        def on_finished(export_errors: list[str] | None, error: str) -> None:
            if error or export_errors:
                summary = _("{count} not exported.").format(count=len(export_errors or []))
                raise InputError(error or " ".join([summary, *(export_errors or [])[:2]]))
            slicer.util.showStatusMessage(_("Exported."), 5000)
            on_success()

        if format_name in _PACKAGE_BY_FORMAT:
            ensure_packages(_PACKAGE_BY_FORMAT[format_name])
        arguments = results_directory, output_directory, [format_name], scan_paths, accepted_only
        self._context.worker.submit_call(
            export_results, arguments, self._context.wrap_action(on_finished), _("Exporting")
        )

    def _prompt_and_export(self, format_name: str) -> None:
        if path := prompt_for_directory(_("Select the export folder")):
            self.export_format(format_name, path)

    def _get_uniquely_named_cases(self) -> list[AnyCase]:
        """Return the scene's cases with a suffix on duplicate IDs. Volumes can share a name, but cases cannot."""
        cases: dict[str, AnyCase] = {}
        for case in self._get_scene_cases():
            case_id = case.record.case_id
            copy_number = 1
            while case_id.casefold() in cases:
                copy_number += 1
                case_id = f"{case.record.case_id}_{copy_number}"
            cases[case_id.casefold()] = replace(case, record=replace(case.record, case_id=case_id))
        return list(cases.values())

    def _update_widgets(self) -> None:
        context = self._context
        self._button.enabled = bool(context.reading_session or context.workspace.case) and not self._is_blinded
        self._case_report_action.enabled = context.workspace.case is not None and context.workspace.is_in_view

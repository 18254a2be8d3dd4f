"""The Reading list section: opening, resuming and closing a list, and selecting another series."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.sources import Source, find_sources
from EpicardialFatLib.results.atomic import is_writable
from EpicardialFatLib.results.location import encode_location, follow_location
from EpicardialFatLib.results.provenance import SeriesReference
from EpicardialFatLib.review.reading_list import ReadingList, has_other_phases, is_results_directory, open_reading_list

from ...scene.reading_list.session import ReadingSession
from ..common.context import load_ui, prompt_for_directory, translate_message
from ..common.dialogs import show_list_dialog
from ..common.worker import WorkerProcess
from .case_table import CaseTable
from .context import AnyReadingContext
from .dicom_picker import prompt_for_dicom_files


class ReadingListSection:
    def __init__(self, context: AnyReadingContext, layout: Any, module_name: str) -> None:
        self._context = context
        self._last_list_key = f"{module_name}/lastList"
        ui = load_ui("ReadingList", layout)
        self.ui = ui
        self._background_worker = WorkerProcess()
        self.case_table = CaseTable(context, ui)
        self.resolve_reading_list: Callable[[ReadingList], ReadingList] = lambda reading_list: reading_list
        self._other_series: list[SeriesReference] | None = None
        self._store_state: object = None
        context.bind_button(ui.openFolder, self._prompt_and_open_directory)
        context.bind_button(ui.openDatabase, self._prompt_and_open_series)
        context.bind_button(ui.resume, self._resume_last_list)
        context.bind_button(ui.closeList, self._confirm_and_close)
        context.bind_button(ui.locate, self._prompt_and_locate_scans)
        context.bind_button(ui.skipped, self._show_skipped_inputs)
        ui.series.connect("activated(int)", context.wrap_action(self._on_series_selected))
        self._timers = [qt.QTimer(), qt.QTimer()]
        for timer, interval_ms, callback in zip(
            self._timers, (10, 3000), (self._yield_to_threads, self._poll_results_directory), strict=True
        ):
            timer.setInterval(interval_ms)
            timer.timeout.connect(callback)
        ui.resume.visible = bool(self._get_last_results_directory())
        # Hide these now, because Slicer sizes the panel to its initial contents.
        ui.listBox.visible = False
        ui.closeList.visible = False
        context.changed.connect(self._update_widgets)

    def open_list(self, results_directory: Path, input_paths: Sequence[Path] = ()) -> None:
        """Open the list of `results_directory` in the worker process, adding the scans found in `input_paths`."""

        def on_opened(reading_list: ReadingList | None, error: str) -> None:
            if reading_list is None:
                raise InputError(error)
            # Ask before an edit is saved under another name. If the user cancels, a decision asks again.
            with suppress(InputError):
                self._context.reader_name_setting.require_name()
            self.start_session(self.resolve_reading_list(reading_list))

        self._context.worker.submit_call(
            open_reading_list,
            (self._context.task.store_type, results_directory, input_paths),
            self._context.wrap_action(on_opened),
            _("Searching for scans"),
        )

    def close(self) -> None:
        if session := self._context.reading_session:
            session.close()
        self._context.reading_session = None
        self._background_worker.stop_process()
        for timer in self._timers:
            timer.stop()
        self.case_table.rebuild_rows()

    def start_session(self, reading_list: ReadingList) -> None:
        """Start reviewing `reading_list`, after closing any open list."""
        context = self._context
        records = [entry.record for entry in reading_list.entries.values()]
        if any(record is None or record.is_denoised for record in records):
            context.ensure_dependencies()  # Opening a denoised case needs the same package as measuring.
        if not self._confirm_and_close():
            return
        context.workspace.select_volume(None)
        session = ReadingSession(
            context.workspace, reading_list, lambda: context.task, self._background_worker.submit_call
        )
        context.reading_session = session
        session.changed.connect(context.changed.emit)
        qt.QSettings().setValue(
            self._last_list_key, encode_location(reading_list.results_directory, reading_list.results_directory)[0]
        )
        self.case_table.reset_filters()
        for timer in self._timers:
            timer.start()
        session.go_to_case(reading_list.get_initial_case_id(context.workspace.reader))

    def _get_last_results_directory(self) -> Path | None:
        location = qt.QSettings().value(self._last_list_key) or ""
        path, remaining_depth = follow_location(location, Path())
        return path if location and remaining_depth == 0 else None

    def _resume_last_list(self) -> None:
        if (results_directory := self._get_last_results_directory()) is None:
            raise InputError(_("The last reading list was moved or deleted. Open its folder."))
        self.open_list(results_directory)

    def _prompt_and_open_directory(self) -> None:
        if directory := prompt_for_directory(_("Select a folder of scans, or a results folder")):
            if is_results_directory(directory):
                self.open_list(directory)
            elif is_writable(directory):
                self.open_list(directory / self._context.task.store_type.default_directory_name, [directory])
            elif results_directory := prompt_for_directory(_("Select the results folder")):
                self.open_list(results_directory, [directory])

    def _prompt_and_open_series(self) -> None:
        if (files := prompt_for_dicom_files()) and (
            results_directory := prompt_for_directory(_("Select the results folder"))
        ):
            self.open_list(results_directory, files)

    def _prompt_and_locate_scans(self) -> None:
        if directory := prompt_for_directory(_("Select the folder that now contains the scans")):
            self.locate_scans(directory)

    def locate_scans(self, scan_directory: Path) -> None:
        """Search `scan_directory` for scans that have moved, and reopen the current case."""

        def on_sources_found(sources: list[Source] | None, error: str) -> None:
            if sources is None:
                raise InputError(error)
            if (session := self._context.reading_session) and session.current_entry:
                session.relocated_sources += sources
                session.go_to_case(session.current_entry.case_id)

        self._context.worker.submit_call(
            find_sources, ([scan_directory],), self._context.wrap_action(on_sources_found), _("Searching for scans")
        )

    def _confirm_and_close(self) -> bool:
        self._context.about_to_leave_case.emit()
        if session := self._context.reading_session:
            self._context.workspace.flush_edits()
            session.background_store.wait_for_saves()
            question = _("Changes to {count} cases could not be saved. Close the list and lose them?")
            if session.background_store.unsaved_cases and not slicer.util.confirmYesNoDisplay(
                question.format(count=len(session.background_store.unsaved_cases))
            ):
                return False
        self.close()
        return True

    def _on_series_selected(self, row: int) -> None:
        if row and (session := self._context.reading_session):
            self._context.about_to_leave_case.emit()
            self._context.ensure_dependencies()
            if row > len(self._other_series or []):
                session.measure_all_phases()
            else:
                self._context.reader_name_setting.require_name()
                session.select_series(row - 1)

    def _show_skipped_inputs(self) -> None:
        if session := self._context.reading_session:
            lines = [
                f"{skipped.path}: {translate_message(skipped.reason)}"
                for skipped in session.reading_list.skipped_inputs
            ]
            show_list_dialog(_("Skipped"), _("These inputs are not in the reading list."), lines)

    def _yield_to_threads(self) -> None:
        """Release the GIL, which Slicer holds while idle and which the loading and saving threads need."""
        if session := self._context.reading_session:
            if session.background_store.is_busy:
                time.sleep(0.015)
            state = session.background_store.error_message, len(session.background_store.conflicting_case_ids)
            if state != self._store_state:
                self._store_state = state
                self._context.changed.emit()

    def _poll_results_directory(self) -> None:
        if session := self._context.reading_session:
            if session.background_store.error_message and not session.background_store.is_busy:
                session.background_store.retry_saves()
            if session.reading_list.discover_new_cases():
                self.case_table.rebuild_rows()
                self._update_widgets()

    def _update_widgets(self) -> None:
        ui = self.ui
        session = self._context.reading_session
        ui.listBox.visible = session is not None
        ui.closeList.visible = session is not None
        ui.locate.visible = bool(session and session.has_missing_scan)
        if session is None:
            return
        ui.resume.visible = False
        self.case_table.update_rows()
        ui.skipped.visible = bool(session.reading_list.skipped_inputs)
        ui.skipped.text = _("{count} skipped").format(count=len(session.reading_list.skipped_inputs))
        other_series = (
            session.current_entry.record.other_series if session.current_entry and session.current_entry.record else []
        )
        if other_series != self._other_series:
            self._other_series = other_series
            ui.series.clear()
            ui.series.addItems(
                [_("Measure another series instead\u2026"), *(reference.summary for reference in other_series)]
            )
            if (
                session.current_entry
                and session.current_entry.record
                and has_other_phases(session.current_entry.record)
            ):
                ui.series.addItem(_("Measure all phases as well"))
        ui.series.currentIndex = 0
        ui.series.visible = bool(other_series)

"""Starting and resuming a blinded second read, and comparing it with the first reading."""

from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.second_read import open_second_read
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.results.scan_lookup import ScanNotFoundError
from EpicardialFatLib.review.reading_list import ReadingList, is_results_directory
from EpicardialFatLib.review.second_read import (
    AdjudicationList,
    BlindedReadingList,
    SecondRead,
    create_second_read,
    load_second_reads,
)

from ...common.context import prompt_for_directory, translate_message
from ...common.dialogs import show_list_dialog
from ...common.packages import ensure_packages
from ...reading_list.list_section import ReadingListSection
from ...reading_list.table_export import flush_reading_list
from ..context import EpicardialContext
from .dialogs import prompt_for_choice, prompt_for_sample, show_agreement_dialog


class SecondReadController:
    def __init__(self, context: EpicardialContext, list_section: ReadingListSection) -> None:
        self._context = context
        self._list_section = list_section
        list_section.resolve_reading_list = self._prompt_to_resume

    def start_second_read(self) -> None:
        """Start a second read. No list need be open, since an open list would reveal the first reading."""
        if (results_directory := self._select_results_directory()) and (
            answer := prompt_for_sample(self._context.workspace.reader)
        ):
            reader, sample_pct, seed = answer
            if not reader:
                raise InputError(_("A second read needs the reader's name or initials."))
            self._context.ensure_dependencies()
            self._context.reader_name_setting.save_name(reader)
            self._open_second_read(
                results_directory,
                create_second_read(EpicardialStore(results_directory), reader, sample_pct, seed),
                self._get_relocated_scan_paths(),
            )

    def compare_readings(self) -> None:
        session = self._context.reading_session
        if session and isinstance(reading_list := session.reading_list, BlindedReadingList):
            if not all(entry.is_decided for entry in reading_list.entries.values()):
                raise InputError(_("Finish your second read first: the agreement reveals the first reading."))
            self._write_agreement(
                flush_reading_list(self._context) or reading_list.results_directory, reading_list.second_read
            )
        elif results_directory := self._select_results_directory():
            if not (second_reads := load_second_reads(results_directory)):
                raise InputError(_("This results folder has no second read."))
            choices = [
                f"{second_read.name}: {second_read.reader}, {second_read.started[:10]}" for second_read in second_reads
            ]
            if (choice_index := prompt_for_choice(_("Reader agreement"), _("Which second read?"), choices)) is not None:
                self._write_agreement(results_directory, second_reads[choice_index])

    def _select_results_directory(self) -> Path | None:
        if results_directory := flush_reading_list(self._context):
            return results_directory
        if (selected_directory := prompt_for_directory(_("Select the results folder"))) is None:
            return None
        for directory in (selected_directory, selected_directory / EpicardialStore.default_directory_name):
            if is_results_directory(directory):
                return directory
        raise InputError(_("That folder contains no results. Measure its scans first."))

    def _get_relocated_scan_paths(self) -> list[Path]:
        session = self._context.reading_session
        return [source.location for source in session.relocated_sources] if session else []

    def _open_second_read(self, results_directory: Path, second_read: SecondRead, scan_paths: list[Path]) -> None:
        def on_opened(result: tuple[BlindedReadingList, dict[str, InputError]] | None, error: str) -> None:
            if result is None:
                raise InputError(error)
            reading_list, case_errors = result
            have_scans_moved = not scan_paths and any(
                isinstance(exception, ScanNotFoundError) for exception in case_errors.values()
            )
            if have_scans_moved and (
                directory := prompt_for_directory(_("Select the folder that now contains the scans"))
            ):
                self._open_second_read(results_directory, second_read, [directory])
                return
            self._list_section.start_session(reading_list)
            if scan_paths:
                self._list_section.locate_scans(scan_paths[0])
            if case_errors:
                lines = [
                    f"{case_id}: {translate_message(str(case_error))}" for case_id, case_error in case_errors.items()
                ]
                show_list_dialog(_("Blinded second read"), _("These cases of the sample cannot be read:"), lines)

        arguments = results_directory, second_read, self._context.task, scan_paths
        self._context.worker.submit_call(
            open_second_read, arguments, self._context.wrap_action(on_opened), _("Preparing the second read")
        )

    def _prompt_to_resume(self, reading_list: ReadingList) -> ReadingList:
        """Offer the reader's unfinished second read instead of `reading_list`, which would reveal the first reading."""
        store = EpicardialStore(reading_list.results_directory)
        for second_read in reversed(load_second_reads(reading_list.results_directory)):
            if second_read.reader.casefold() != self._context.workspace.reader.casefold():
                continue
            decided_count = second_read.count_decided_cases(store)
            total_count = len(second_read.read_sampled_records(store))
            question = _(
                "Resume your blinded second read, of which {decided} of {total} cases are decided?\n"
                "The full reading list would reveal the first reading."
            ).format(decided=decided_count, total=total_count)
            if decided_count < total_count and _confirm_resume(question):
                blinded_list = BlindedReadingList.from_second_read(store, second_read)
                if len(blinded_list.entries) < total_count:  # The preparation was canceled, or some scans were missing.
                    self._context.defer_call(
                        partial(self._open_second_read, reading_list.results_directory, second_read, [])
                    )
                return blinded_list
        return reading_list

    def _write_agreement(self, results_directory: Path, second_read: SecondRead) -> None:
        ensure_packages("matplotlib")
        if (directory := prompt_for_directory(_("Select a folder for the agreement report"))) is None:
            return
        from EpicardialFatLib.evaluation.reader_agreement import AgreementSummary, write_agreement

        output_directory = directory / f"agreement-{second_read.name}"
        session = self._context.reading_session
        relocated_sources = session.relocated_sources if session else []

        def on_written(summary: AgreementSummary | None, error: str) -> None:
            if summary is None:
                raise InputError(error)
            lines = [summary.text, "", _("Most discordant cases:"), *summary.discordant_cases.values()]
            if show_agreement_dialog(
                output_directory / "report.html",
                lines if summary.discordant_cases else lines[:1],
                bool(summary.discordant_cases),
            ):
                self._list_section.start_session(
                    AdjudicationList.from_second_read(
                        EpicardialStore(results_directory), second_read, list(summary.discordant_cases)
                    )
                )

        self._context.worker.submit_call(
            write_agreement,
            (results_directory, second_read, output_directory, relocated_sources),
            self._context.wrap_action(on_written),
            _("Comparing the readings"),
        )


def _confirm_resume(question: str) -> bool:
    """Ask `question`. Cancel raises `InputError`, because only an explicit No may reveal the first reading."""
    message_box = qt.QMessageBox
    answer = message_box.question(
        slicer.util.mainWindow(),
        _("Blinded second read"),
        question,
        message_box.Yes | message_box.No | message_box.Cancel,
    )
    if answer not in (message_box.Yes, message_box.No):
        raise InputError(_("The list was not opened."))
    return bool(answer == message_box.Yes)

"""Initial cases for a blinded second read: the automatic contour, without any of the first reader's work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import progress
from ..errors import InputError
from ..fat.window import STANDARD_WINDOW, HuWindow
from ..results.record import Review
from ..results.scan_lookup import locate_scan
from ..review.second_read import BlindedReadingList, SecondRead
from .case import Case
from .measure import Options, measure_scan
from .store import EpicardialStore
from .task import EpicardialTask


def open_second_read(
    results_directory: Path, second_read: SecondRead, task: EpicardialTask, scan_paths: Sequence[Path] = ()
) -> tuple[BlindedReadingList, dict[str, InputError]]:
    """Prepare the cases of `second_read` in `results_directory`.

    Return the reading list, and the error for each case ID that could not be prepared. `task` provides the model for
    cases without an automatic contour. `scan_paths` are searched for scans that have moved.
    """
    store = EpicardialStore(results_directory)
    errors_by_case = {}
    blinded_store = store.select_reading(second_read.name)
    sampled_records = second_read.read_sampled_records(store)
    relocated_sources = store.find_scans(scan_paths)
    for index, first_record in enumerate(sampled_records):
        progress.report_progress("Preparing the second read", index / len(sampled_records))
        try:
            if blinded_store.read_record(first_record.case_id) is None:
                blinded_store.save_case(
                    _reset_to_automatic(
                        store.open_case(first_record.case_id, locate_scan(first_record, store.path, relocated_sources)),
                        task,
                    )
                )
        except InputError as error:
            errors_by_case[first_record.case_id] = error
    return BlindedReadingList.from_second_read(store, second_read), errors_by_case


def _reset_to_automatic(case: Case, task: EpicardialTask) -> Case:
    """Return `case` with its automatic delineation and no review."""
    record = case.record
    if case.automatic_delineation is not None:
        return (
            replace(case, record=replace(record, review=Review()))
            .measure_delineation(case.automatic_delineation)
            .run_quality_checks()
        )
    # No automatic contour is stored, as when a reader drew the pericardium, so the scan is measured again.
    original_settings = record.settings
    window = HuWindow(*original_settings["hu"]) if "hu" in original_settings else STANDARD_WINDOW
    options = Options(
        window,
        upper_limit=original_settings.get("upper_limit") != "none",
        level_set=bool(original_settings.get("level_set")),
    )
    new_case = measure_scan(
        case.scan, case_id=record.case_id, model=task.load_model(), body=record.body, options=options
    )
    settings = replace(task, options=options, pericardium=None, planes=None).get_settings(record.case_id, None)
    return replace(
        new_case, record=replace(new_case.record, origin=record.origin, settings=settings, notes=record.notes)
    )

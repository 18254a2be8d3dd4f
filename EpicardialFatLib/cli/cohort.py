"""The workflow of every subcommand that measures scans into a results directory."""

import os
import shutil
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from ..batch.job import Job, JobOutcome
from ..batch.plan import Plan
from ..batch.planning import plan_cases
from ..batch.runner import JobRunner
from ..batch.task import Task
from ..body.patient_matching import match_rows
from ..body.patient_table import PatientTable, read_patient_table
from ..body.size import BodySize
from ..diagnostics import logger
from ..errors import InputError
from ..images.discovery.phases import parse_phase_option
from ..images.discovery.skipped_inputs import is_non_identifying_name
from ..images.io.cache import CACHE_FILE
from ..images.io.file_names import to_long_path
from ..images.scan import is_anonymous
from ..images.sources import ScanSearch, Source
from ..results.atomic import LOCK_FILE
from ..results.store import TABLE_FILE, AnyStore
from .run_summary import RunSummary, print_warning

SourceFilter = Callable[[list[Source]], list[Source]]


def run_cohort(arguments: Namespace, task: Task, filter_sources: SourceFilter = list) -> bool:
    """Run `task` on the inputs in `arguments`, and return whether every scan was measured.

    `filter_sources` may exclude scans, or raise `InputError` to reject the call.
    """
    body_size = BodySize(arguments.height, arguments.weight)
    phase = parse_phase_option(arguments.phase)
    patient_table = read_patient_table(arguments.patients) if arguments.patients else None
    inputs = [Path(os.path.abspath(path)) for path in arguments.inputs]
    for input_number, path in enumerate(inputs, start=1):  # Errors omit the path, which may name a patient.
        if not os.path.lexists(to_long_path(path)):
            raise InputError(f"Input {input_number} does not exist.")
    store = task.store_type(arguments.out)
    summary = RunSummary(show_paths=arguments.show_paths)
    # Each process would load its own copy of the networks on the one GPU.
    process_count = arguments.jobs or (1 if getattr(arguments, "device", "") in ("cuda", "mps") else None)
    with JobRunner(process_count, arguments.scheduler) as runner:
        with (
            _prepare_store(store),
            tqdm(desc="Searching", unit=" files", leave=False, disable=None, delay=1) as progress,
        ):
            search = ScanSearch(inputs, phase, store.path, runner.read_batches, report_progress=progress.update)
            sources = filter_sources(_find_requested_sources(search, task, arguments.series))
            if body_size != BodySize() and (patient_table or len(set(map(_get_patient_key, sources))) > 1):
                raise InputError("--height and --weight are for one patient; for several, use --patients alone.")
        try:
            _delete_table(store)
            plan = plan_cases(sources, store, use_given_series=bool(phase))
            summary.add_skipped(search.skipped_inputs, copies=plan.describe_copies())
            action_counts = Counter(case.action.name for case in plan.cases)
            logger.info("Found %d scans; planned %s.", len(sources), dict(action_counts))
            for warning in plan.warnings:
                print_warning(warning)
            outcomes = runner.run_jobs(_iter_jobs(plan, store, task, body_size, patient_table))
            summary.add_outcomes(_delete_table_after_each(outcomes, store), len(plan.cases))
        finally:
            store.rebuild_tables()
    summary.write_skipped_table(store.path)
    summary.print_counts(len(plan.absent_ids))
    return bool(sources) and summary.is_complete


@contextmanager
def _prepare_store(store: AnyStore) -> Iterator[None]:
    """Create the directory of `store`, in which the search caches headers. If it is new, remove it on `InputError`."""
    is_new = not store.path.exists()
    try:
        store.prepare_directory()
    except OSError as error:
        raise InputError(f"The results directory cannot be written: {error.strerror or error}.") from error
    store.read_records()  # Raises `AnalysisTypeError` for another subcommand's results.
    try:
        yield
    except InputError:
        if is_new and set(os.listdir(store.path)) <= {LOCK_FILE, CACHE_FILE}:
            shutil.rmtree(store.path, ignore_errors=True)
        raise


def _find_requested_sources(search: ScanSearch, task: Task, series_uids: Sequence[str]) -> list[Source]:
    sources = task.store_type.find_scans(search, series_uids)
    found_uids = {series.info.series_uid for source in sources for series in (source, source.pet) if series}
    for uid in set(series_uids) - found_uids:
        raise InputError(f"The inputs contain no series {uid}.")
    return sources


def _get_patient_key(source: Source) -> object:
    info = source.info
    return (info.study_key or source.paths[0]) if is_anonymous(info.patient_id) else info.patient_id


def _iter_jobs(
    plan: Plan, store: AnyStore, task: Task, body_size: BodySize, patient_table: PatientTable | None
) -> Iterator[Job]:
    rows = {}
    sources = {planned_case.case_id: planned_case.source for planned_case in plan.cases}
    name_counts = Counter(source.name for source in sources.values())
    if patient_table:
        matches = match_rows(
            patient_table.rows, {case_id: _get_table_match_keys(source) for case_id, source in sources.items()}
        )
        rows = matches.rows
        for warning in (*patient_table.warnings, *matches.warnings):
            print_warning(warning)
        for row in matches.unmatched_rows:
            # The key may be a patient's name.
            key = f": {row.key_column} {row.key}" if is_non_identifying_name(row.key) else ""
            print_warning(f"Line {row.line_number} of the patient table matches no scan{key}.")
        if unmatched_ids := [case_id for case_id in sources if case_id not in rows]:
            print_warning(f"The patient table has no row for {', '.join(unmatched_ids)}.")
    for planned_case in plan.cases:
        case_body_size = body_size
        blank_quantities = frozenset[str]()
        if patient_table and planned_case.case_id in rows:
            case_body_size = rows[planned_case.case_id].body_size
            blank_quantities = patient_table.quantities - {
                name for name, value in _get_quantities(case_body_size).items() if value
            }
        alias = planned_case.source.name if name_counts[planned_case.source.name] == 1 else ""
        yield Job(planned_case, store.path, task, case_body_size, blank_quantities, alias)


def _get_quantities(body_size: BodySize) -> dict[str, float | None]:
    return {"height": body_size.height_cm, "weight": body_size.weight_kg}


def _get_table_match_keys(source: Source) -> tuple[str, Path]:
    """Return the patient ID and the path by which a row of the patient table may refer to `source`.

    The path of a file in a zip archive includes its directories within the archive.
    """
    if source.is_dicom:
        return "" if is_anonymous(source.info.patient_id) else source.info.patient_id, source.location
    return source.name if source.part_key else "", source.paths[0]  # The phases of one file share its row.


def _delete_table(store: AnyStore) -> None:
    """Delete the results table, so that a killed run leaves no stale one. It is rebuilt from the cases."""
    with suppress(OSError):  # If a spreadsheet program has locked it, rebuilding it reports the error.
        (store.path / TABLE_FILE).unlink()


def _delete_table_after_each(outcomes: Iterable[JobOutcome], store: AnyStore) -> Iterator[JobOutcome]:
    for outcome in outcomes:  # A reader's panel may have rebuilt the table in the meantime.
        _delete_table(store)
        yield outcome

"""Bringing one planned case up to date. A job runs in any process that can access the files."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..body.size import BodySize
from ..diagnostics import ErrorReport, logger
from ..errors import InputError
from ..flags import Flag
from ..messages import Message, MessageCode
from ..results.case import AnyCase
from ..results.provenance import Provenance, SeriesReference, get_stat_hash
from ..results.record import BaseRecord
from ..results.status import Status
from ..results.store import AnyStore, get_record
from .body_size import merge_size_of_changed_scan, merge_size_of_same_scan
from .plan import PlannedCase
from .planning import plan_single_case, retry_on_conflict
from .rules import Action
from .task import Task


@dataclass(frozen=True)
class Job:
    planned_case: PlannedCase
    results_directory: Path
    task: Task
    body_size: BodySize = field(default_factory=BodySize)
    blank_quantities: frozenset[str] = (
        frozenset()
    )  # Of "height" and "weight", those that the patient's row leaves empty.
    alias: str = ""  # Names the scan's mask if none is named after the case ID, which may have gained a suffix.


@dataclass(frozen=True)
class JobOutcome:
    record: BaseRecord
    is_kept: bool = False  # The case existed, and was not measured again.
    error: str = ""  # Why measuring failed, where `record` is the earlier result.
    superseded_ids: tuple[str, ...] = ()  # The IDs of the superseded cases.
    warning: str = ""
    error_report: ErrorReport | None = None
    duration_s: float = 0

    @property
    def has_failed(self) -> bool:
        return bool(self.error) or self.record.status == Status.FAILED

    def write_log(self) -> None:
        """Log the outcome under the scan's stamp, which `case.json` holds. A case ID may be a patient's name."""
        logger.info("Scan %s: %s after %.2f s.", self.record.origin.stamp, self.record.status, self.duration_s)
        if self.error_report:
            self.error_report.log_traceback()


def run_job(job: Job, crash_message: str = "") -> JobOutcome:
    """Keep or measure the case. A failure is returned, and stored as the case's record unless it has a result.

    With `crash_message`, the job's worker process has died, and that message is stored instead of a measurement.
    """
    store = job.task.store_type(job.results_directory)
    start_s = time.monotonic()

    def update_or_plan_again() -> JobOutcome | None:
        nonlocal job
        if not (outcome := _update_case(job, store, crash_message)):
            job = replace(job, planned_case=plan_single_case(job.planned_case.source, store))
        return outcome

    try:
        outcome = retry_on_conflict(update_or_plan_again)
    except (InputError, OSError) as error:
        message = f"The case could not be saved: {error.strerror or error}." if isinstance(error, OSError) else error
        record = store.record_type(job.planned_case.case_id, error=str(message))
        outcome = JobOutcome(record, error_report=ErrorReport.from_exception(error))
    return replace(outcome, duration_s=time.monotonic() - start_s)


def needs_voxels(job: Job) -> bool:
    """Return whether `job` has to decode its scan, and so is worth sending to another process."""
    record = job.planned_case.record
    if not (record and record.noise_measured and job.planned_case.origin.slice_hashes):
        return True
    return not _is_current(job, record)


def describe_error(error: BaseException) -> str:
    """Return the message for the user. The text of an unexpected exception is omitted: it could quote a path."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"The scan could not be read: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this scan."
    return f"Measuring stopped unexpectedly ({type(error).__name__})."


def attach_source(
    record: BaseRecord, planned_case: PlannedCase, origin: Provenance, results_directory: Path
) -> BaseRecord:
    """Return `record` under the planned ID, with `origin` and what the search found out about the scan."""
    other_series = [SeriesReference.from_source(other, results_directory) for other in planned_case.source.alternatives]
    return replace(record.set_source(planned_case.source, origin, other_series), case_id=planned_case.case_id)


def _update_case(job: Job, store: AnyStore, crash_message: str) -> JobOutcome | None:
    """Return None if the plan is out of date: another writer has changed the case, or the scan has changed."""
    planned = job.planned_case
    existing = store.read_record(planned.case_id)
    if existing and planned.action is Action.SKIP:
        return JobOutcome(existing, is_kept=True)
    if existing != planned.record:
        if not existing or existing.origin.stamp != planned.origin.stamp:
            return None
        job = replace(job, planned_case=replace(planned, action=Action.KEEP, origin=existing.origin))  # The same scan.
    if existing and _is_current(job, existing):
        return _refresh_case(job, existing, store, can_decode=not crash_message)
    if get_stat_hash(planned.source) != planned.origin.stamp:
        return None

    earlier = [record for record in (existing, *planned.superseded) if record]
    previous = next((record for record in earlier if record.measurements), next(iter(earlier), None))
    result, error_report = _measure_case(job, previous, crash_message)
    record = get_record(result)
    if existing and store.is_reviewed(existing) and planned.action is Action.REPLACE:
        return None if record.measurements else JobOutcome(existing, is_kept=True, error=record.error)
    if previous and previous.measurements and not record.measurements:
        flagged = _flag_failed_rerun(previous, record.error)
        store.save_case(flagged, lambda current: current == previous)
        return JobOutcome(flagged, is_kept=True, error=record.error, error_report=error_report)
    if not store.save_case(result, lambda current: current == existing):
        return None
    return JobOutcome(record, superseded_ids=_remove_superseded(job, record, store), error_report=error_report)


def _is_current(job: Job, record: BaseRecord) -> bool:
    """Return whether `record` is a reader's work on this scan, or was measured on it with the same settings."""
    if job.planned_case.action not in (Action.KEEP, Action.RENAME):
        return False
    if record.has_review:
        return True
    if job.planned_case.source.error_message or record.measurements is None or record.software_version != __version__:
        return False
    with suppress(InputError, OSError):
        is_same_size = not job.task.needs_body_size or _get_body_size(job, record, is_same_scan=True) == record.body
        return is_same_size and record.settings == _get_settings(job)[1]
    return False


def _get_settings(job: Job) -> tuple[str, dict[str, Any]]:
    """Return the ID under which the task finds the case's other input files, and the task's settings."""
    try:
        return job.planned_case.case_id, job.task.get_settings(job.planned_case.case_id, job.planned_case.source)
    except InputError:
        if not job.alias:
            raise
        return job.alias, job.task.get_settings(job.alias, job.planned_case.source)


def _get_body_size(job: Job, record: BaseRecord | None, *, is_same_scan: bool) -> BodySize:
    given = replace(job.body_size, formula=job.task.bsa_formula or (record.body if record else BodySize()).formula)
    is_swapped = job.planned_case.is_displaced and job.planned_case.action is Action.KEEP
    if record is None or (is_swapped and not record.is_size_from_reader):
        return given
    merge_size = merge_size_of_same_scan if is_same_scan else merge_size_of_changed_scan
    return merge_size(given, job.blank_quantities, record, job.planned_case.source)


def _refresh_case(job: Job, record: BaseRecord, store: AnyStore, *, can_decode: bool) -> JobOutcome | None:
    """Update the size and the scan's location of a kept case, and what a case in an older format lacks."""
    source = job.planned_case.source
    if source.error_message:
        return JobOutcome(record, is_kept=True, error=source.error_message)
    refreshed = record
    if can_decode and record.measurements and not record.noise_measured:
        with suppress(InputError, OSError):  # The next run tries again.
            refreshed = store.open_case(record.case_id, source).record
    origin = job.planned_case.origin
    if can_decode and not origin.slice_hashes:
        origin = origin.add_content(source)

    body = _get_body_size(job, record, is_same_scan=True)
    warning = ""
    if record.has_review:
        body = replace(body, formula=record.body.formula)
    if record.is_size_from_reader or (record.has_review and job.task.needs_body_size):
        given = job.body_size
        body = record.body.fill_missing(given.height_cm, given.weight_kg)[0]
        if given.height_cm not in (None, body.height_cm) or given.weight_kg not in (None, body.weight_kg):
            warning = "The given height or weight differs from the reader's, which stays. Change it in the panel."
    refreshed = replace(attach_source(refreshed, job.planned_case, origin, store.path), body=body)
    if refreshed != record and not store.save_case(refreshed, lambda current: current == record):
        return None
    return JobOutcome(
        refreshed, is_kept=True, superseded_ids=_remove_superseded(job, refreshed, store), warning=warning
    )


def _flag_failed_rerun(record: BaseRecord, error: str) -> BaseRecord:
    """A file may be locked or partly copied for a while, so an error never replaces a measurement."""
    notes = [note for note in record.scan.notes if note.code is not MessageCode.RERUN_FAILED]
    flags = tuple(dict.fromkeys([*record.scan.flags, Flag.RERUN_FAILED]))
    scan = replace(record.scan, flags=flags, notes=(*notes, Message(MessageCode.RERUN_FAILED, (error,))))
    other_notes = [note for note in record.notes if note not in record.scan.notes]
    return replace(record, scan=scan, notes=[*scan.notes, *other_notes])


def _remove_superseded(job: Job, record: BaseRecord, store: AnyStore) -> tuple[str, ...]:
    removable = (
        old for old in job.planned_case.superseded if record.has_reportable_measurements or not old.measurements
    )
    return tuple(old.case_id for old in removable if store.move_cases([(old, None)]))


def _measure_case(
    job: Job, previous: BaseRecord | None, crash_message: str
) -> tuple[AnyCase | BaseRecord, ErrorReport | None]:
    """Return the measured case, or a failed record and the report of the error."""
    source = job.planned_case.source
    origin = job.planned_case.origin
    body = _get_body_size(job, previous, is_same_scan=False)
    try:
        if crash_message:
            raise InputError(crash_message)
        with ThreadPoolExecutor(1) as pool:
            decoding = pool.submit(source.read)
            input_id, settings = _get_settings(job)
            job.task.load_resources()
            scan = decoding.result()
            hashing = pool.submit(origin.add_content, source, scan)
            if previous and origin.fingerprint and previous.origin.fingerprint == origin.fingerprint:
                is_same_scan = job.task.get_auxiliary_scan_key(previous.settings) == job.task.get_auxiliary_scan_key(
                    settings
                )
                body = _get_body_size(job, previous, is_same_scan=is_same_scan)
            case = job.task.measure_case(input_id, source, scan, body)
        record = attach_source(
            replace(case.record, settings=settings), job.planned_case, hashing.result(), job.results_directory
        )
        return replace(case, record=record), None
    except Exception as error:  # A fault in one case must not end the batch.
        if not crash_message and not origin.fingerprint:
            origin = origin.add_content(source)
        failure = job.task.store_type.record_type("", source.info, body=body, error=describe_error(error))
        return attach_source(failure, job.planned_case, origin, job.results_directory), ErrorReport.from_exception(
            error
        )

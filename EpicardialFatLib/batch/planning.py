"""The planner's one entry point, for the command line, the panel and `Result.save`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ..body.size import BodySize
from ..errors import InputError
from ..images.sources import Source
from ..results.bookmarks import remove_case_references
from ..results.record import BaseRecord
from ..results.store import AnyStore
from .plan import Plan, PlannedCase, create_plan
from .rules import Action
from .scan_identity import identify_scans

_MAX_ATTEMPTS = 50


def retry_on_conflict[Result](attempt: Callable[[], Result | None]) -> Result:
    """Call `attempt` until it returns a result. It returns None when another writer has changed the store first."""
    for _ in range(_MAX_ATTEMPTS):
        if result := attempt():
            return result
    raise InputError(f"Another program changed the case or its scan during each of {_MAX_ATTEMPTS} attempts to save.")


def plan_cases(
    sources: Sequence[Source],
    store: AnyStore,
    *,
    use_given_series: bool = False,
    keep_existing: bool = False,
    reserved_ids: Collection[str] = (),
) -> Plan:
    """Plan the cases of `sources`, and apply the plan's renames and removals to `store` in one transaction.

    A new case's ID is claimed atomically when the case is first saved; a job that loses its ID plans again.
    `reserved_ids` are given to no new case. See `create_plan` for the other options.
    """

    def plan_and_apply() -> Plan | None:
        records, entry_names = store.read_snapshot()
        scans, cases = identify_scans(sources, records, store)
        used_names = {*entry_names, *reserved_ids}
        plan = create_plan(scans, cases, used_names, use_given_series=use_given_series, keep_existing=keep_existing)
        return apply_plan(plan, store)

    return retry_on_conflict(plan_and_apply)


def plan_single_case(source: Source, store: AnyStore, reserved_ids: Collection[str] = ()) -> PlannedCase:
    """Plan exactly the series and phase `source`, without superseding any case."""
    plan = plan_cases([source], store, use_given_series=True, keep_existing=True, reserved_ids=reserved_ids)
    return (plan.cases + plan.copies)[0]


def apply_plan(plan: Plan, store: AnyStore) -> Plan | None:
    """Return `plan` with its renamed records, or None if `store` has changed and nothing was applied."""
    renames = [(case, case.record) for case in plan.cases if case.record and case.action is Action.RENAME]
    old_ids = {record.case_id for _, record in renames}
    renamed = {case.case_id: _rename_record(case, record, old_ids) for case, record in renames}
    moves = [(record, renamed[case.case_id]) for case, record in renames]
    if not store.move_cases([*moves, *((record, None) for record in plan.removed)]):
        return None
    remove_case_references(store.path, old_ids)
    return replace(plan, cases=[replace(case, record=renamed.get(case.case_id, case.record)) for case in plan.cases])


def _rename_record(case: PlannedCase, record: BaseRecord, old_ids: Collection[str]) -> BaseRecord:
    """A height and weight are dropped if they may have been given for another patient's ID."""
    info = case.source.info
    is_id_corrected = record.scan.patient_id and info.patient_id not in ("", record.scan.patient_id)
    has_other_cases_id = case.case_id != record.case_id and case.case_id in old_ids
    if is_id_corrected or case.is_displaced or has_other_cases_id:
        body = BodySize(formula=record.body.formula).fill_missing(info.height_cm, info.weight_kg)[0]
        record = replace(record, body=body, is_size_from_reader=False)
    return replace(record.set_source(case.source, case.origin, record.other_series), case_id=case.case_id)

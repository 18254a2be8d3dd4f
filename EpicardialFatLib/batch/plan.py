"""The planner: a pure function that decides which case each scan is, so that no patient is lost or counted twice."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..flags import Flag
from ..images.discovery.skipped_inputs import SkippedInput
from ..images.io.file_names import to_portable_name
from ..images.scan import is_anonymous
from ..images.sources import Source
from ..results.provenance import Provenance
from ..results.record import BaseRecord
from ..results.status import Status
from .case_ids import assign_case_ids
from .conflicts import find_conflicts
from .rules import Action, Match, match_scans
from .scan_identity import FoundScan, StoredScan

_WARNING_TEMPLATES = {
    Flag.DUPLICATE_SCAN: "{} and {} are the same scan.",
    Flag.SAME_STUDY: "{} and {} are of one study; reject one.",
}


@dataclass(frozen=True)
class PlannedCase:
    action: Action
    case_id: str
    source: Source  # With the flags that the planner raised.
    origin: Provenance  # What the case is to store.
    record: BaseRecord | None = None  # The stored case that `action` applies to.
    superseded: tuple[BaseRecord, ...] = ()  # Automatic cases to remove once this one has a measurement.
    is_displaced: bool = False  # The scan took another case's file name and directory, or another scan took its own.


@dataclass(frozen=True)
class Plan:
    cases: list[PlannedCase]
    copies: list[PlannedCase]  # With the action SKIP, and the ID of the case that each is a copy of.
    removed: list[BaseRecord]  # Failed cases whose file is now another case's scan.
    absent_ids: list[str]  # Of the stored cases that none of the scans belongs to.
    warnings: list[str]

    def describe_copies(self) -> list[SkippedInput]:
        """Return an entry for each skipped copy, for the run's summary."""
        skipped = []
        for copy in self.copies:
            is_partial = copy.source.is_dicom and copy.record and copy.record.scan.series_uid
            reason = f"It is {'an incomplete' if is_partial else 'a'} copy of the scan of {copy.case_id}."
            skipped.append(
                SkippedInput(copy.source.location, to_portable_name(copy.source.name), reason, may_be_scan=False)
            )
        return skipped


def create_plan(
    scans: Sequence[FoundScan],
    cases: Sequence[StoredScan],
    used_names: Collection[str],
    *,
    use_given_series: bool = False,
    keep_existing: bool = False,
) -> Plan:
    """Decide what to do with each of `scans`, given the stored `cases`. Nothing is read or written.

    Args:
        scans: From `identify_scans`.
        cases: From `identify_scans`.
        used_names: The entries of the results directory, which a new case ID must not equal.
        use_given_series: Do not substitute a series or phase that a user chose earlier.
        keep_existing: Do not let a better series supersede an automatic case.
    """
    matches = match_scans(scans, cases)
    selected = _select_scans(scans, matches, use_given_series=use_given_series, keep_existing=keep_existing)
    copies = {scan: matches.pop(scan) for scan in selected if scan in matches and matches[scan].action is Action.SKIP}
    selected = [scan for scan in selected if scan not in copies]
    studies = {match.case: scan.study_group for scan, match in matches.items() if match.action is not Action.SKIP}
    matches = {scan: matches[scan] for scan in selected if scan in matches}
    unassigned = set(cases) - {match.case for match in matches.values()}

    paired_addresses = {(scan.address, scan.info.phase) for scan in (*matches, *copies)}
    removed = [case for case in unassigned if case.has_failed and (case.address, case.info.phase) in paired_addresses]
    unassigned -= set(removed)
    superseded = _find_superseded(selected, matches, set() if keep_existing else unassigned, studies)
    for scan, older_cases in superseded.items():
        unassigned -= set(older_cases)
        if scan not in matches and (case := next((old for old in older_cases if old.address == scan.address), None)):
            matches[scan] = Match(Action.REPLACE, case)  # Another phase of the same file keeps the case ID.
            older_cases.remove(case)

    kept_ids = {scan: case.record.case_id for scan, (action, case) in matches.items() if action is not Action.RENAME}
    released = [*removed, *(case for action, case in matches.values() if action is Action.RENAME)]
    case_ids = assign_case_ids(selected, kept_ids, set(used_names) - {case.record.case_id for case in released})
    stored_ids = {case: case.record.case_id for case in cases}
    stored_ids |= {case: case_ids[scan] for scan, (_, case) in matches.items()}

    sources = {scan: scan.source for scan in selected}
    warnings = []
    for flag, scan, other in find_conflicts(selected, matches, [case for case in cases if case in unassigned]):
        sources[scan] = sources[scan].copy_with_flags([flag])
        other_id = case_ids[other] if isinstance(other, FoundScan) else stored_ids[other]
        warnings.append(_WARNING_TEMPLATES[flag].format(case_ids[scan], other_id))
    displaced = _find_displaced(matches, scans, cases)
    for scan, (_, case) in matches.items():
        if scan in displaced and (case.record.body.height_cm or case.record.body.weight_kg):
            warnings.append(f"{case_ids[scan]} and another scan changed names; check its height and weight.")
    return Plan(
        [
            replace(
                _plan_case(scan, case_ids[scan], sources[scan], matches.get(scan), superseded[scan]),
                is_displaced=scan in displaced,
            )
            for scan in selected
        ],
        [_plan_case(scan, stored_ids[match.case], scan.source, match, []) for scan, match in copies.items()],
        [case.record for case in removed],
        sorted(case.record.case_id for case in unassigned),
        warnings,
    )


def _plan_case(
    scan: FoundScan, case_id: str, source: Source, match: Match | None, superseded: Sequence[StoredScan]
) -> PlannedCase:
    action, case = match or (Action.MEASURE, None)
    origin = scan.origin
    if case and case.origin.content_hash == origin.content_hash and action is not Action.REPLACE:
        origin = replace(origin, fingerprint=case.origin.fingerprint)
    if case and case.origin.is_asked_for and case.info.phase == scan.info.phase:
        origin = replace(origin, is_asked_for=True)
    record = case.record if case else None
    return PlannedCase(action, case_id, source, origin, record, tuple(old.record for old in superseded))


def _select_scans(
    scans: Sequence[FoundScan], matches: Mapping[FoundScan, Match], *, use_given_series: bool, keep_existing: bool
) -> list[FoundScan]:
    """Select from each study the series that a user chose or a reader worked on, or else the preferred one."""
    cases = {scan: case for scan, (action, case) in matches.items() if action is not Action.SKIP}
    fixed_studies = {scan.study_group for scan in scans if use_given_series or scan.source.is_requested}
    rejected_studies = {
        scan.study_group for scan, case in cases.items() if scan.is_preferred and case.record.status == Status.REJECTED
    }
    chosen = {
        scan
        for scan, case in cases.items()
        if case.record.has_reportable_measurements
        and scan.study_group not in fixed_studies
        and (keep_existing or case.is_protected or scan.study_group in rejected_studies)
    }
    chosen_studies = {scan.study_group for scan in chosen}
    return [scan for scan in scans if scan in chosen or (scan.is_preferred and scan.study_group not in chosen_studies)]


def _find_displaced(
    matches: Mapping[FoundScan, Match], scans: Sequence[FoundScan], cases: Sequence[StoredScan]
) -> set[FoundScan]:
    """Find the scans of `matches` that moved to the address of one of `cases`, or left theirs to one of `scans`."""
    scan_addresses = {scan.address for scan in scans}
    case_addresses = {case.address for case in cases}
    return {
        scan
        for scan, (_, case) in matches.items()
        if scan.address != case.address and (scan.address in case_addresses or case.address in scan_addresses)
    }


def _find_superseded(
    selected: Sequence[FoundScan],
    matches: Mapping[FoundScan, Match],
    unassigned: Collection[StoredScan],
    studies: Mapping[StoredScan, Hashable],
) -> dict[FoundScan, list[StoredScan]]:
    """Find the automatic cases whose series lost to one of `selected`, or whose scan is gone and has a successor."""
    successors: dict[Hashable, FoundScan] = {}
    for scan in selected:
        # A scan that has its own case is not a new version of another scan that had the same address.
        has_own_case = scan in matches and matches[scan].action is not Action.REPLACE
        for key in (scan.study_group, *(scan.lookup_keys - {scan.address} if has_own_case else scan.lookup_keys)):
            successors.setdefault(key, scan)
    superseded: dict[FoundScan, list[StoredScan]] = {scan: [] for scan in selected}
    for case in sorted(unassigned, key=lambda case: case.record.case_id):
        keys = [studies.get(case)]
        if not case.current_label:
            keys += [case.origin.content_hash, case.info.pixel_key]
            if case.has_failed or not (case.info.series_uid and is_anonymous(case.info.patient_id)):
                keys += [case.info.study_key, case.address]
        if not case.is_protected and (successor := next(filter(None, map(successors.get, keys)), None)):
            superseded[successor].append(case)
    return superseded

"""The table that pairs scans with stored cases."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ..images.scan import is_anonymous
from .scan_identity import FoundScan, ScanIdentity, StoredScan


class Action(Enum):
    KEEP = auto()  # The scan has a case, which is measured again only if the settings have changed.
    RENAME = auto()  # Likewise, but the case takes the scan's new name.
    SKIP = auto()  # The scan is a copy of a case's scan.
    REPLACE = auto()  # The scan has changed, and its measurement replaces the case's.
    MEASURE = auto()  # The scan gets a new case.


class Rule(NamedTuple):
    action: Action
    get_key: Callable[[ScanIdentity], Hashable]  # The rule pairs only a scan and a case that have equal keys.
    predicate: Callable[[FoundScan, StoredScan], object]


class Match(NamedTuple):
    action: Action
    case: StoredScan


def _get_content_key(identity: ScanIdentity) -> Hashable:
    return identity.origin.content_hash or identity


def _get_address_key(identity: ScanIdentity) -> Hashable:
    return identity.address, identity.info.phase


def _is_moved(scan: FoundScan, case: StoredScan) -> bool:
    return scan.label == case.label and case.origin.has_same_geometry(scan.origin.corners_mm)


def _is_renamed(scan: FoundScan, case: StoredScan) -> bool:
    return case.current_label in (None, scan.label) and case.origin.has_same_geometry(scan.origin.corners_mm)


def _is_copy(scan: FoundScan, case: StoredScan) -> bool:
    """A series under other DICOM identifiers is flagged instead, since either set of identifiers may be correct."""
    are_both_dicom = scan.info.series_uid and case.info.series_uid
    has_result = case.is_reviewed or case.record.has_reportable_measurements
    return has_result and not are_both_dicom and case.origin.has_same_geometry(scan.origin.corners_mm)


def _is_partial_copy(scan: FoundScan, case: StoredScan) -> bool:
    is_present = bool(scan.info.series_uid and case.current_label and case.record.measurements)
    return is_present and scan.slice_hashes < case.slice_hashes and _is_same_patient(scan, case)


def _is_overwritten(scan: FoundScan, case: StoredScan) -> bool:
    """A reader's case is paired only with a scan that cannot be decoded, so that the case reports the error."""
    is_completed = (
        bool(scan.info.series_uid)
        and case.slice_hashes < scan.slice_hashes
        and bool(case.slice_hashes or case.has_failed)
    )
    is_replaceable = not (case.is_reviewed and scan.slice_hashes)
    return is_replaceable and (is_completed or not case.current_label) and _is_same_patient(scan, case)


def _is_same_patient(scan: FoundScan, case: StoredScan) -> bool:
    """Anonymizers give many patients one ID and one series UID, so only shared slices identify such a patient."""
    if not (scan.info.series_uid and is_anonymous(scan.info.patient_id)) or case.has_failed:
        return True
    if scan.slice_hashes and case.slice_hashes:
        return 2 * len(scan.slice_hashes & case.slice_hashes) > min(len(scan.slice_hashes), len(case.slice_hashes))
    return scan.info.pixel_key == case.info.pixel_key or not (scan.slice_hashes or case.current_label)


# In order of priority. The manual's table of reruns has the same rows. A scan that no rule pairs gets a new case.
RULES = (
    Rule(Action.KEEP, lambda identity: (_get_content_key(identity), identity.address), _is_moved),
    Rule(Action.KEEP, _get_content_key, _is_moved),
    Rule(Action.RENAME, _get_content_key, _is_renamed),
    Rule(Action.SKIP, _get_content_key, _is_copy),
    Rule(Action.SKIP, _get_address_key, _is_partial_copy),
    Rule(Action.REPLACE, _get_address_key, _is_overwritten),
)


def match_scans(scans: Sequence[FoundScan], cases: Sequence[StoredScan]) -> dict[FoundScan, Match]:
    """Apply `RULES`. Each of `cases` is assigned to at most one of `scans`, but may have any number of copies."""
    matches: dict[FoundScan, Match] = {}
    assigned: set[StoredScan] = set()
    for action, get_key, applies in RULES:
        cases_by_key = defaultdict(list)
        for case in cases:
            cases_by_key[get_key(case)].append(case)
        for scan in scans:
            for case in cases_by_key[get_key(scan)]:
                is_available = scan.is_preferred if action is Action.SKIP else case not in assigned
                if scan not in matches and is_available and applies(scan, case):
                    matches[scan] = Match(action, case)
                    assigned.update([] if action is Action.SKIP else [case])
    return matches

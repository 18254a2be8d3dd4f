"""Finding the cases that would count a patient twice. Each keeps its row, since only the user knows which is right."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from ..flags import Flag
from ..images.scan import is_anonymous
from ..results.status import Status
from .rules import Match
from .scan_identity import FoundScan, ScanIdentity, StoredScan


def find_conflicts(
    selected: Sequence[FoundScan], matches: Mapping[FoundScan, Match], unassigned: Sequence[StoredScan]
) -> Iterator[tuple[Flag, FoundScan, FoundScan | StoredScan]]:
    """Yield a flag for each scan that would count a patient twice, with the older case, which stays unflagged."""
    records = {scan: matches[scan].case.record for scan in selected if scan in matches}
    counted = [scan for scan in selected if scan not in records or records[scan].status != Status.REJECTED]
    for flag, get_keys in ((Flag.DUPLICATE_SCAN, _get_scan_keys), (Flag.SAME_STUDY, _get_study_keys)):
        older = [case for case in unassigned if case.record.has_reportable_measurements and flag not in case.info.flags]
        counted.sort(key=lambda scan: scan not in records or flag in records[scan].scan.flags)
        groups: dict[Hashable, list[FoundScan | StoredScan]] = defaultdict(list)
        identities: list[FoundScan | StoredScan] = [*older, *counted]
        for identity in identities:
            others = [other for key in get_keys(identity) for other in groups[key]]
            other = next((other for other in others if _is_conflict(identity, other, flag)), None)
            if other and isinstance(identity, FoundScan):
                yield flag, identity, other
            else:
                for key in get_keys(identity):
                    groups[key].append(identity)


def _get_scan_keys(identity: ScanIdentity) -> Iterable[Hashable]:
    return {identity.origin.slice_hashes, identity.info.pixel_key} - {""}


def _get_study_keys(identity: ScanIdentity) -> Iterable[Hashable]:
    series_key = "" if is_anonymous(identity.info.patient_id) else (identity.info.patient_id, identity.info.series_uid)
    return {identity.info.study_key, series_key} - {""}


def _is_conflict(scan: ScanIdentity, other: ScanIdentity, flag: str) -> bool:
    if isinstance(scan, FoundScan) and isinstance(other, FoundScan) and other.study_group == scan.study_group:
        return False  # The user asked for several series or phases of the study.
    if flag == Flag.DUPLICATE_SCAN:
        return not scan.info.study_key or scan.info.study_key != other.info.study_key
    is_other_patient = is_anonymous(scan.info.patient_id) and scan.label == other.label
    return not is_other_patient and not (scan.origin.is_asked_for and scan.info.phase != other.info.phase)

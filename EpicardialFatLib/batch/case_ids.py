"""Giving each scan a case ID that nothing else in the results directory has."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ..images.io.file_names import to_portable_name
from ..images.io.hashing import compute_short_hash
from ..results.location import split_sample_hash
from ..results.store import SKIPPED_FILE, TABLE_FILE
from .scan_identity import FoundScan


def assign_case_ids(
    scans: Sequence[FoundScan], kept_ids: Mapping[FoundScan, str], used_names: Collection[str]
) -> dict[FoundScan, str]:
    """Name the scans that `kept_ids` lacks. A name that collides, in any letter case, gets its phase or a hash."""
    used = {name.casefold() for name in (*used_names, TABLE_FILE, SKIPPED_FILE, "")}
    name_counts = Counter(to_portable_name(scan.origin.name).casefold() for scan in scans)
    case_ids = dict(kept_ids)
    for scan in (scan for scan in scans if scan not in kept_ids):
        name = to_portable_name(scan.origin.name)
        case_id = name
        if name_counts[name.casefold()] > 1 or name.casefold() in used:
            # The suffix depends on the content alone, since a directory's name may be a patient's.
            content = scan.info.study_key or split_sample_hash(scan.origin.absolute)[1] + str(scan.origin.corners_mm)
            suffix = compute_short_hash(content + scan.source.part_key)
            phase = scan.info.phase.rstrip("%") if scan.source.part_key else ""
            case_id = f"{name}_phase-{phase}" if phase else f"{name}_{suffix}"
            while case_id.casefold() in used:
                case_id = f"{name}_{suffix}"
                suffix = compute_short_hash(suffix)
        case_ids[scan] = case_id
        used.add(case_id.casefold())
    return case_ids

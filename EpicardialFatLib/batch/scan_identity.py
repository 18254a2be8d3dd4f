"""The inputs of the planner: the identity of each scan that was found, and of each stored case's scan."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import progress
from ..images.scan import ScanInfo
from ..images.sources import Source
from ..results.location import get_parent_id
from ..results.provenance import GEOMETRY_TOLERANCE_MM, Provenance
from ..results.record import BaseRecord
from ..results.store import AnyStore
from ..threads import map_in_threads
from .migration import add_missing_identities
from .system_resources import get_default_process_count


@dataclass(frozen=True, eq=False)
class ScanIdentity:
    """Content, location and DICOM identifiers. The content is unknown for a scan that resembles no other."""

    origin: Provenance
    info: ScanInfo
    directory_id: str  # Of the directory that contains the scan. Empty if the file system has no IDs.

    @property
    def label(self) -> tuple[str, str]:
        """The name and the cardiac phase. A DICOM name consists of patient ID, study date and series UID."""
        return self.origin.name, self.info.phase

    @property
    def address(self) -> Hashable:
        """What stays equal when a scan is overwritten: its DICOM name, or its file's name and directory."""
        return self.origin.name, "" if self.info.series_uid else self.directory_id or self

    @cached_property
    def slice_hashes(self) -> frozenset[str]:
        """The hashes of the slices. Empty if the scan was not decoded, or cannot be."""
        return frozenset(self.origin.slice_hashes.split())

    @property
    def lookup_keys(self) -> set[Hashable]:
        """Two scans can be related only if they share one of these."""
        return {self.origin.content_hash, self.address, self.info.study_key, self.info.pixel_key} - {""}


@dataclass(frozen=True, eq=False)
class FoundScan(ScanIdentity):
    source: Source
    study_group: Hashable  # Shared by the series of one DICOM study, or by the phases of one file.
    is_preferred: bool  # False for an alternative series or phase.


@dataclass(frozen=True, eq=False)
class StoredScan(ScanIdentity):
    record: BaseRecord
    is_reviewed: bool  # By any reader, including a blinded second one.
    current_label: tuple[str, str] | None = None  # Under which the scan exists now; None if it was not found.

    @property
    def is_protected(self) -> bool:
        """Whether a better series of the study must not supersede the case."""
        return self.is_reviewed or (self.origin.is_asked_for and self.record.has_reportable_measurements)

    @property
    def has_failed(self) -> bool:
        """Whether the case holds neither a measurement nor a reader's work."""
        return not self.is_reviewed and self.record.measurements is None


def identify_scans(
    sources: Sequence[Source], records: Sequence[BaseRecord], store: AnyStore
) -> tuple[list[FoundScan], list[StoredScan]]:
    """Identify `sources` and the `records` of `store`. A scan is decoded only if it may equal another."""
    cases = [
        StoredScan(record.origin, record.scan, get_parent_id(record.origin.absolute), record, store.is_reviewed(record))
        for record in records
        if record.origin.name
    ]
    scans = list(_iter_scans(sources, cases, store))
    origins = add_missing_identities([case.record for case in cases], [scan.source for scan in scans], store)
    cases = [replace(case, origin=origin) for case, origin in zip(cases, origins, strict=True)]
    scans = _add_contents(scans, cases)

    unchanged = {(scan.origin.content_hash, scan.label): scan for scan in scans if scan.origin.content_hash}
    found = {
        case: scan
        for case in cases
        if (scan := unchanged.get((case.origin.content_hash, case.label)))
        and case.origin.has_same_geometry(scan.origin.corners_mm)
    }
    # A directory that was exported anew has a new ID, and is recognized by the unchanged scans in it.
    new_directory_ids = {case.directory_id: scan.directory_id for case, scan in found.items() if case.directory_id}
    keys = {key for scan in scans for key in scan.lookup_keys}

    def locate_case(case: StoredScan) -> StoredScan:
        if case in found:
            return replace(case, current_label=case.label)
        if case.address not in keys:
            case = replace(case, directory_id=new_directory_ids.get(case.directory_id, case.directory_id))
        is_related = not keys.isdisjoint(case.lookup_keys)
        source = case.origin.find_source(store.path, case.info.series_uid) if is_related else None
        return replace(case, current_label=(source.name, source.info.phase)) if source else case

    return scans, [locate_case(case) for case in cases]


def _iter_scans(sources: Sequence[Source], cases: Sequence[StoredScan], store: AnyStore) -> Iterator[FoundScan]:
    """Yield each of `sources`, and those of its alternatives that may be the scan of one of `cases`."""
    labels = {(option.name, option.info.phase) for source in sources for option in (source, *source.alternatives)}
    stored_labels = {case.label for case in cases}
    renamed_geometries = _stack_geometries([case for case in cases if case.label not in labels])
    seen = set(map(_get_source_key, sources))

    def create_scan(source: Source, study: Hashable, *, is_preferred: bool) -> FoundScan:
        origin = Provenance.from_source(source, store.path)
        return FoundScan(origin, source.info, get_parent_id(origin.absolute), source, study, is_preferred)

    for source in sources:
        options = (source, *source.alternatives)
        study = frozenset(map(_get_source_key, options))
        yield create_scan(source, study, is_preferred=True)
        for option in source.alternatives:
            is_related = (option.name, option.info.phase) in stored_labels or _count_matches(option, renamed_geometries)
            if is_related and _get_source_key(option) not in seen:
                seen.add(_get_source_key(option))
                others = tuple(replace(other, alternatives=()) for other in options if other is not option)
                yield create_scan(replace(option, alternatives=others, pet=source.pet), study, is_preferred=False)


def _add_contents(scans: Sequence[FoundScan], cases: Sequence[StoredScan]) -> list[FoundScan]:
    decoded = [case.origin for case in cases if case.origin.slice_hashes or case.record.measurements]
    by_stamp = {origin.stamp: origin for origin in decoded if origin.stamp}
    geometries = _stack_geometries([*scans, *cases])
    addresses = {case.address for case in cases}

    def add_content(index: int) -> FoundScan:
        scan = scans[index]
        if known := by_stamp.get(scan.origin.stamp):
            origin = replace(scan.origin, fingerprint=known.content_hash, slice_hashes=known.slice_hashes)
        elif _count_matches(scan.source, geometries) == 1 and scan.address not in addresses:
            origin = scan.origin  # Its job hashes the voxels that it decodes for measuring.
        else:
            progress.report_progress("Identifying scans", index / len(scans))
            origin = scan.origin.add_content(scan.source)
        return replace(scan, origin=origin)

    return map_in_threads(add_content, range(len(scans)), get_default_process_count())


def _get_source_key(source: Source) -> Hashable:
    return source.directory, source.relative_paths, source.info.series_uid, source.part_key


def _stack_geometries(scans: Sequence[ScanIdentity]) -> np.ndarray:
    return np.array([scan.origin.corners_mm for scan in scans if scan.origin.corners_mm]).reshape(-1, 12)


def _count_matches(source: Source, geometries: np.ndarray) -> int:
    """Count the rows of `geometries` that equal the geometry of `source`."""
    if not source.corners_mm:
        return 0
    return int((np.abs(geometries - source.corners_mm) <= GEOMETRY_TOLERANCE_MM).all(axis=1).sum())

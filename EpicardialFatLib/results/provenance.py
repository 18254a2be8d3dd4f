"""Which scan a case was measured on, and where that scan and the study's other series are."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError
from ..images.io.hashing import compute_short_hash
from ..images.io.volume_file import get_volume_name
from ..images.scan import Scan
from ..images.sources import ScanSearch, Source, find_sources
from .location import encode_location, find_first_image, iter_candidate_paths, split_sample_hash

GEOMETRY_TOLERANCE_MM = 0.1  # File formats round positions differently.

_slice_hashes_by_stat_hash: dict[str, str] = {}  # So that a process decodes a scan only once to identify it.


@dataclass(frozen=True)
class Provenance:
    """The identity and location of a scan. The identity is its voxels and geometry, whatever its file format."""

    name: str = ""  # `Source.name`.
    absolute: str = ""  # See `encode_location`.
    relative: str = ""
    stamp: str = ""  # `Source.compute_stat_hash`. While it is unchanged, the scan need not be decoded again.
    fingerprint: str = ""  # The key by which readings refer to the scan. It is constant while the voxels are.
    is_asked_for: bool = False  # The user chose this series, so no automatic choice replaces it.
    corners_mm: tuple[float, ...] = ()  # `Source.corners_mm`.
    slice_hashes: str = ""  # See `hash_slices`. If it is empty, `fingerprint` hashes the files' bytes or is empty.

    @classmethod
    def from_source(cls, source: Source, results_directory: Path) -> Self:
        """Record what is known about `source` without decoding it."""
        absolute, relative = encode_location(source.location, results_directory)
        return cls(source.name, absolute, relative, get_stat_hash(source), "", source.is_requested, source.corners_mm)

    @property
    def content_hash(self) -> str:
        """Equal for scans with equal voxels, and for undecodable scans with equal bytes. Empty if unknown."""
        return compute_short_hash(self.slice_hashes, 16) if self.slice_hashes else self.fingerprint

    def add_content(self, source: Source, scan: Scan | None = None) -> Self:
        """Return a copy with the hashes of `source`, which is decoded unless its `scan` is given."""
        slice_hashes = _slice_hashes_by_stat_hash.get(self.stamp, "")
        fingerprint = self.fingerprint
        try:
            slice_hashes = slice_hashes or hash_slices(scan or replace(source, error_message="").read())
            _slice_hashes_by_stat_hash[self.stamp] = slice_hashes if self.stamp else ""
            fingerprint = fingerprint or compute_short_hash(slice_hashes, 16)
        except Exception:  # Measuring the scan reports the error.
            with suppress(InputError, OSError):
                fingerprint = fingerprint or source.compute_content_hash()
        return replace(self, slice_hashes=slice_hashes, fingerprint=fingerprint)

    def has_same_geometry(self, corners_mm: tuple[float, ...]) -> bool:
        """Return whether `corners_mm` is this scan's geometry, or either geometry is unknown."""
        is_unknown = not (corners_mm and self.corners_mm)
        return is_unknown or np.allclose(corners_mm, self.corners_mm, rtol=0, atol=GEOMETRY_TOLERANCE_MM)

    def matches_source(self, source: Source) -> bool:
        """Return whether `source` is this scan."""
        stamp = get_stat_hash(source)
        if stamp and stamp == self.stamp:
            return True
        if not stamp or not self.has_same_geometry(source.corners_mm):
            return False
        if self.slice_hashes:
            return Provenance(stamp=stamp).add_content(source).slice_hashes == self.slice_hashes
        with suppress(InputError, OSError):
            return source.has_content_hash(self.fingerprint)
        return False

    def find_source(self, results_directory: Path, series_uid: str) -> Source | None:
        """Find this scan at its stored location, also after it was renamed, copied or saved in another format."""
        exact = SeriesReference("", series_uid, self.absolute, self.relative)
        absolute, relative = (split_sample_hash(location)[0] for location in (self.absolute, self.relative))
        by_name = SeriesReference("", series_uid, absolute, relative, name=self.name)
        for reference in (exact, by_name) if exact.has_sample_hash else (by_name,):
            for sources in reference.iter_source_groups(results_directory):
                if source := next(filter(self.matches_source, sources), None):
                    return source
        return None


@dataclass(frozen=True)
class SeriesReference:
    """The location of a scan that has not been measured. `.waiting.json` stores the fields in this order."""

    summary: str
    series_uid: str
    absolute: str
    relative: str
    selector: str = ""  # `Source.selector`.
    flags: tuple[str, ...] = ()  # Some come from the study's other series, which may be in another directory.
    name: str = ""  # Of a volume file.
    phase: str = ""  # `ScanInfo.phase`.
    is_pet: bool = False

    @classmethod
    def from_source(cls, source: Source, results_directory: Path) -> Self:
        """Refer to `source` from `results_directory`."""
        locations = encode_location(source.location, results_directory)
        name = get_volume_name(source.location) or ""
        return cls(
            source.summary,
            source.info.series_uid,
            *locations,
            source.selector,
            source.info.flags,
            name,
            source.info.phase,
        )

    @property
    def has_sample_hash(self) -> bool:
        return bool(split_sample_hash(self.relative or self.absolute)[1])

    def find_source(self, results_directory: Path) -> Source | None:
        """Find the scan. Volume files that match equally well could be of two patients, so neither is returned."""
        for group in self.iter_source_groups(results_directory):
            sources = list(group)
            if sources and (self.series_uid or len({source.location for source in sources}) == 1):
                return sources[0]
        return None

    def iter_source_groups(self, results_directory: Path) -> Iterator[Iterator[Source]]:
        """Yield the matching sources in each group of `iter_candidate_paths`."""
        for paths in iter_candidate_paths(self.relative, self.absolute, results_directory):
            yield (
                source.copy_with_flags(self.flags)
                for path in paths
                if self._may_contain_scan(path, is_only_candidate=len(paths) == 1)
                for found in find_sources(
                    ScanSearch([path], results_directory=results_directory), series_uids=[self.series_uid]
                )
                for source in (replace(found, is_requested=False), *found.alternatives)
                if source.info.series_uid == self.series_uid and self.selector in ("", source.selector)
            )

    def _may_contain_scan(self, path: Path, *, is_only_candidate: bool) -> bool:
        """Check one name or one header, to avoid reading every header below `path`."""
        if not self.series_uid:
            return self.name in ("", get_volume_name(path))
        if self.has_sample_hash or is_only_candidate:
            return True
        image_path = find_first_image(path)[0]
        sources = find_sources([image_path] if image_path else [])
        return any(source.info.series_uid == self.series_uid for source in sources)


def hash_slices(scan: Scan) -> str:
    """Return the CRC-32 of each axial slice of `scan`, separated by spaces."""
    return " ".join(f"{zlib.crc32(np.ascontiguousarray(plane).data):08x}" for plane in scan.ct.voxels)


def get_stat_hash(source: Source) -> str:
    """Return `Source.compute_stat_hash`, or an empty string if a file of `source` is inaccessible."""
    with suppress(InputError, OSError):
        return source.compute_stat_hash()
    return ""

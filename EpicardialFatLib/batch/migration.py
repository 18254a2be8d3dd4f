"""Identifying the scans of cases in formats 1 to 3, which stored only a hash of the files' bytes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import isclose

from ..errors import InputError
from ..images.sources import Source
from ..results.provenance import Provenance, get_stat_hash
from ..results.record import BaseRecord
from ..results.store import AnyStore

_MAX_REMEASURED_SOURCES = 3  # For each case whose files have changed.


def add_missing_identities(
    records: Sequence[BaseRecord], sources: Sequence[Source], store: AnyStore
) -> list[Provenance]:
    """Return the provenance of each of `records`, with voxel hashes where a new one of `sources` may be its scan."""
    if all(record.origin.slice_hashes for record in records):
        return [record.origin for record in records]
    stamps = {record.origin.stamp for record in records}
    new_sources = [source for source in sources if get_stat_hash(source) not in stamps]

    @cache
    def get_fingerprint(index: int) -> str | None:
        with suppress(InputError, OSError):
            return new_sources[index].compute_content_hash()
        return None

    def identify_case(record: BaseRecord) -> Provenance:
        if record.origin.slice_hashes or not record.origin.fingerprint or not new_sources:
            return record.origin
        grid = store.read_saved_grid(record.case_id)
        origin = replace(record.origin, corners_mm=grid.corners_mm if grid else ())
        indices = [index for index, source in enumerate(new_sources) if source.name == origin.name]
        if grid and origin.fingerprint not in map(get_fingerprint, indices):
            indices += [index for index, other in enumerate(new_sources) if origin.has_same_geometry(other.corners_mm)]
        source = next((new_sources[index] for index in indices if get_fingerprint(index) == origin.fingerprint), None)
        if indices and not source:
            source = record.origin.find_source(store.path, record.scan.series_uid)
        if not source and record.measurements:
            similar = (new_sources[index] for index in list(dict.fromkeys(indices))[:_MAX_REMEASURED_SOURCES])
            source = next((other for other in similar if _reproduces_case(other, record, store)), None)
        if not source:
            return record.origin
        slice_hashes = Provenance(stamp=get_stat_hash(source)).add_content(source).slice_hashes
        return replace(origin, corners_mm=source.corners_mm, slice_hashes=slice_hashes)

    return [identify_case(record) for record in records]


def _reproduces_case(source: Source, record: BaseRecord, store: AnyStore) -> bool:
    """Return whether the case's masks give its stored mean attenuation on `source`, to nine digits."""
    with suppress(InputError, OSError, ValueError, IndexError):  # The masks may not fit another scan.
        case = store.open_case(record.case_id, source)
        measured = vars(case.measure_delineation(case.delineation).record.measurements)
        stored = {name: hu for name, hu in vars(record.measurements).items() if name.endswith("mean_hu") and hu}
        return bool(stored) and all(isclose(hu, measured[name] or 0) for name, hu in stored.items())
    return False

"""Finding the scan of a stored case."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..images.sources import Source
from .record import BaseRecord


class ScanNotFoundError(InputError):
    """The scan is not at its stored location. The user can resolve this by giving its new directory."""


def locate_scan(record: BaseRecord, results_directory: Path, candidates: Sequence[Source] = ()) -> Source:
    """Return the scan that `record` was measured on, or raise `ScanNotFoundError`.

    `candidates` are searched first, then the location that is stored relative to `results_directory`.
    """
    for candidate in candidates:
        for source in (candidate, *candidate.alternatives):
            if source.name == record.origin.name and record.origin.matches_source(source):
                return source
    if located_source := record.origin.find_source(results_directory, record.scan.series_uid):
        return located_source
    raise ScanNotFoundError("The scan of this case has moved or changed since it was measured.")

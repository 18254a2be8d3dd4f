"""Reading the DICOM headers of a batch of files, from the cache if the files are unchanged."""

import os
from collections.abc import Mapping
from typing import Any

from ...errors import InputError
from ..io.archives import FileReader
from ..io.cache import HeaderCache, get_headers_cache_key
from ..scan import ScanInfo
from .headers import PixelEncoding, SliceHeader, read_headers

_CACHE_SCHEMA = SliceHeader._fields, PixelEncoding._fields, tuple(ScanInfo.__dataclass_fields__)


def read_batch_headers(
    directory: str, signatures: Mapping[str, tuple[int, ...]], cache: HeaderCache, file_reader: FileReader
) -> tuple[list[SliceHeader], int, list[str]]:
    """Return the headers, the count of unreadable files, and the names of the files that are not DICOM.

    `signatures` maps the name of each file in `directory` to its signature. The files are opened with `file_reader`
    unless `cache` has an entry for those signatures.
    """
    names = list(signatures)
    paths = [os.path.join(directory, name) for name in names]
    cache_key = get_headers_cache_key(signatures[names[0]])
    batch_signature = repr((_CACHE_SCHEMA, list(signatures.values())))
    if entry := cache.get_value(cache_key, batch_signature):
        rows, damaged_count, non_dicom_indices = entry
        return (
            [_decode_header(row, paths) for row in rows],
            damaged_count,
            [names[index] for index in non_dicom_indices],
        )
    headers: list[SliceHeader] = []
    rows = []  # The headers, each with the index of its file in place of the path.
    non_dicom_indices = []
    damaged_count = 0
    is_cacheable = True
    for index, path in enumerate(paths):
        try:
            if (file_headers := read_headers(path, file_reader)) is None:
                non_dicom_indices.append(index)
            headers += file_headers or ()
            rows += [(index, *header[1:]) for header in file_headers or ()]
        except (InputError, OSError) as error:
            damaged_count += 1
            is_cacheable &= isinstance(error, InputError)  # A lock or a lost connection is transient.
    if is_cacheable and headers:
        cache.put_value(cache_key, batch_signature, [rows, damaged_count, non_dicom_indices])
    return headers, damaged_count, [names[index] for index in non_dicom_indices]


def _decode_header(row: list[Any], paths: list[str]) -> SliceHeader:
    """Restore the path, the tuples and the dataclass of a header that was stored as JSON."""
    header: Any = SliceHeader._make([tuple(value) if isinstance(value, list) else value for value in row])
    info = ScanInfo(**header.info | {"flags": tuple(header.info["flags"]), "notes": ()})
    encoding = PixelEncoding._make([*header.encoding[:-1], tuple(header.encoding[-1])])
    return SliceHeader._make(header)._replace(path=paths[header.path], info=info, encoding=encoding)

"""Reading the headers of a batch of files. This is the slow part of a search, so it can run in worker processes."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import InputError
from ..io.archives import FileReader
from ..io.cache import HeaderCache, get_headers_cache_key
from ..io.detached_data import find_data_files
from ..io.extraction import extract_if_archived
from ..io.itk_files import VOLUME_EXTENSIONS
from ..io.volume_file import get_volume_name, read_grid, read_header_flags, read_phase_names
from ..scan import ScanInfo
from ..source import Source
from .phases import assign_phase_names, compute_distance_from_diastole
from .traversal import FileBatch, ReadError

if TYPE_CHECKING:
    from ..dicom.headers import SliceHeader

# Files that are not opened: tables, notes and images are often stored with scans.
_DOCUMENT_PATTERN = re.compile(r"\.(json|csv|tsv|txt|md|xlsx?|docx?|pdf|html?|xml|png|log|py)$", re.IGNORECASE)
_DICOM_EXTENSION_PATTERN = re.compile(r"\.(dcm|dic|dicom|ima)$", re.IGNORECASE)
_NUMBERED_NAME_PATTERN = re.compile(r"(?!.*\.[a-z]\w{0,6}$).*\d", re.IGNORECASE)  # As in IM0001, or a UID.
_UNSUPPORTED_FORMAT_MESSAGES = {
    r"\.zip$": "A zip archive inside another is not read; unpack the outer one.",
    r"\.(tar|tgz|tar\.\w+|7z|rar|iso|z\d\d|dcm\.gz)$": "Of archives, only zip is read; unpack it first.",
    r"\.hdr(\.gz)?$": "A .hdr and .img pair is not read; save it as one .nii.gz or NRRD file.",
    r"\.(mnc|mgz|mgh|vtk|vti|gipl|mrb|rec|nrrd\.gz|mha\.gz)$": "This format is not read; save it as NIfTI or NRRD.",
}
_MIN_SLOW_FILE_COUNT = 20
_RAW_EXTENSION_PATTERN = re.compile(r"\.(z?raw|raw\.gz)$", re.IGNORECASE)


@dataclass
class BatchContents:
    """The volume files, DICOM headers and unreadable files in one `FileBatch`."""

    directory: str
    file_count: int
    volumes: list[list[Source]] = field(default_factory=list)  # The phases of each volume file, diastole first.
    headers: list["SliceHeader"] = field(default_factory=list)
    damaged_count: int = 0  # Unreadable files with a DICOM preamble or extension.
    suspect_count: int = 0  # Non-DICOM files that are empty or have a name typical of slices.
    read_errors: list[ReadError] = field(default_factory=list)


def is_document(name: str) -> bool:
    """Return whether `name` has the extension of a document, which is never opened."""
    return bool(_DOCUMENT_PATTERN.search(name))


def is_slow_to_read(batch: FileBatch, cache: HeaderCache) -> bool:
    """Return whether `batch` may contain many DICOM files that are not in `cache`."""
    signatures = [
        signature for name, signature in zip(batch.file_names, batch.signatures, strict=True) if _may_be_dicom(name)
    ]
    return len(signatures) >= _MIN_SLOW_FILE_COUNT and not cache.has_entry(get_headers_cache_key(signatures[0]))


def _may_be_dicom(name: str) -> bool:
    return not name.lower().endswith(VOLUME_EXTENSIONS) and not is_document(name)


def read_contents(batch: FileBatch, cache: HeaderCache, file_reader: FileReader | None = None) -> BatchContents:
    """Classify the files of `batch` and read their headers, from `cache` where possible.

    Without a `file_reader`, one is opened for this call.
    """
    if file_reader is None:
        with FileReader() as new_reader:
            return read_contents(batch, cache, new_reader)
    contents = BatchContents(batch.directory, len(batch.file_names))
    candidate_signatures = {}
    for name, signature in zip(batch.file_names, batch.signatures, strict=True):
        if name.lower().endswith(VOLUME_EXTENSIONS):
            contents.volumes.append(_create_volume_sources(os.path.join(batch.directory, name), file_reader))
        elif not is_document(name):
            candidate_signatures[name] = signature
    for phases in contents.volumes:
        for path in phases[0].paths[1:]:
            candidate_signatures.pop(path.name, None)
    if not candidate_signatures:
        return contents
    from ..dicom.batches import read_batch_headers

    contents.headers, contents.damaged_count, non_dicom_names = read_batch_headers(
        batch.directory, candidate_signatures, cache, file_reader
    )
    for name in non_dicom_names:
        reasons = [
            reason
            for pattern, reason in _UNSUPPORTED_FORMAT_MESSAGES.items()
            if re.search(pattern, name, re.IGNORECASE)
        ]
        if _RAW_EXTENSION_PATTERN.search(name) and not contents.volumes:
            reasons.append("The file contains raw voxels without their .mhd or .nhdr header.")
        if reasons:
            contents.read_errors.append(ReadError(os.path.join(batch.directory, name), reasons[0]))
        elif _DICOM_EXTENSION_PATTERN.search(name):
            contents.damaged_count += 1
        elif _NUMBERED_NAME_PATTERN.match(name) or (
            not candidate_signatures[name][0] and "." not in name and not name.isupper()
        ):
            contents.suspect_count += 1
    return contents


def _create_volume_sources(path: str, file_reader: FileReader) -> list[Source]:
    """Create a source for each phase of the volume file at `path`, nearest to diastole first."""
    paths = [path]
    labels = [""]
    info = ScanInfo()
    corners_mm: tuple[float, ...] = ()
    # An unreadable file is reported when it is measured.
    with suppress(InputError, OSError), extract_if_archived(paths, file_reader, header_only=True) as header_path:
        data_names = (os.path.relpath(data_path, header_path.parent) for data_path in find_data_files(header_path))
        paths = [path, *(os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in data_names)]
        labels = read_phase_names(header_path)
        info = ScanInfo(flags=read_header_flags(header_path))
        corners_mm = read_grid(header_path).corners_mm
    source = replace(Source.from_files(get_volume_name(Path(path)) or "", paths, info), corners_mm=corners_mm)
    if len(labels) == 1:
        return [source]
    phases = [
        replace(
            source, info=replace(info, phase=name), summary=f"phase {name}", part_key=f"phase {name}", phase_index=index
        )
        for index, name in enumerate(assign_phase_names(labels))
    ]
    return sorted(phases, key=lambda phase: compute_distance_from_diastole(phase.info.phase, len(phases)))

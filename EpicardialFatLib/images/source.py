"""A reference to a scan on disk whose voxels have not been read."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..messages import Message
from .geometry.volume import Grid
from .io.archives import FileReader, split_at_archive
from .io.extraction import extract_if_archived
from .io.hashing import compute_short_hash
from .io.volume_file import read_volume
from .migration import matches_legacy_content_hash
from .scan import Scan, ScanInfo

if TYPE_CHECKING:  # pydicom is imported only where there is DICOM.
    from .dicom.headers import SliceHeader
    from .dicom.stack import SliceStack


@dataclass(frozen=True)
class Source:
    """A volume file or a DICOM series, or one phase or pass of either."""

    name: str
    directory: Path  # A zip archive counts as a directory.
    relative_paths: tuple[str, ...]  # Relative to `directory`.
    info: ScanInfo
    alternatives: tuple["Source", ...] = ()  # The study's other CT series and phases, best first.
    summary: str = ""  # A description that distinguishes it from its alternatives.
    pet: "Source | None" = None  # The PET series of this CT, if the analysis needs one.
    part_key: str = ""  # Identifies this volume if its files contain several.
    phase_index: int | None = None  # The zero-based index in a 4D file.
    is_requested: bool = False  # Whether the user selected this series.
    corners_mm: tuple[float, ...] = ()  # `Grid.corners_mm` according to the headers. Empty if they are unreadable.
    error_message: str = ""  # Set if the source does not satisfy the user's request.

    @classmethod
    def from_files(cls, name: str, paths: list[str], info: ScanInfo) -> "Source":
        """Create the source `name` with metadata `info`. In `paths`, a volume file precedes its data files."""
        parents = {os.path.dirname(path) for path in (paths if info.series_uid else paths[:1])}
        directory = split_at_archive(os.path.commonpath(parents))[0]
        prefix = os.path.join(directory, "")
        return cls(name, Path(directory), tuple(path.removeprefix(prefix) for path in paths), info)

    @property
    def is_dicom(self) -> bool:
        return bool(self.info.series_uid)

    @property
    def location(self) -> Path:
        """The path of the file, directory or archive on disk."""
        return self.directory if self.is_dicom else Path(split_at_archive(self._get_path_strings()[0])[0])

    @property
    def paths(self) -> list[Path]:
        return list(map(Path, self._get_path_strings()))

    @property
    def selector(self) -> str:
        """A key that distinguishes it from the other scans at `location` with the same series UID, or with none."""
        is_zipped_volume = not self.is_dicom and self.location == self.directory
        return self.compute_stat_hash() if is_zipped_volume else self.part_key

    def read(self, grid: Grid | None = None) -> Scan:
        """Read and validate the scan.

        `grid` is the grid of a stored case's segmentation, and selects the voxels that the case was measured on.
        """
        if self.error_message and grid is None:
            raise InputError(self.error_message)
        with FileReader() as file_reader:
            if self.is_dicom:
                from .dicom.series import read_series

                return read_series(self.stack_slices(file_reader, grid=grid), self.info, file_reader)
            with extract_if_archived(self._get_path_strings(), file_reader) as path:
                return Scan.from_volume(read_volume(path, phase_index=self.phase_index, grid=grid), self.info)

    def stack_slices(
        self,
        file_reader: FileReader,
        *,
        modality: str = "CT",
        grid: Grid | None = None,
        datasets: dict[str, Any] | None = None,
    ) -> "SliceStack":
        """Read the headers of a DICOM series with `file_reader`, and arrange its slices on a grid.

        `modality` and `grid` are as in `dicom.series.stack_slices`. `datasets`, if given, receives the complete header
        of each file, by path.
        """
        from .dicom.series import stack_slices

        return stack_slices(
            self._read_headers(file_reader, datasets), file_reader, modality=modality, part_key=self.part_key, grid=grid
        )

    def read_headers(self) -> list["SliceHeader"]:
        with FileReader() as file_reader:
            return self._read_headers(file_reader, datasets=None)

    def compute_stat_hash(self) -> str:
        """Hash the file signatures. This is fast, and the hash changes whenever a file may have changed."""
        with FileReader() as file_reader:
            signatures = sorted(map(file_reader.get_signature, self._get_path_strings()))
        return compute_short_hash(repr(signatures) + self.part_key, length=16)

    def compute_content_hash(self) -> str:
        """Hash the contents of the files. Copying, moving, renaming or zipping them does not change the hash."""
        digests = []
        with FileReader() as file_reader:
            for path in self._get_path_strings():
                with file_reader.open_file(path) as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]
        return compute_short_hash("".join(sorted(digests)) + self.part_key, length=16)

    def has_content_hash(self, content_hash: str) -> bool:
        """Return whether `content_hash`, which a case stored, is the content hash of this source."""
        return content_hash == self.compute_content_hash() or matches_legacy_content_hash(self, content_hash)

    def copy_with_flags(self, flags: Iterable[str] = (), notes: Iterable[Message] = ()) -> "Source":
        """Return a copy with `flags` and `notes` added to its `info`."""
        all_flags = tuple(dict.fromkeys([*self.info.flags, *flags]))
        return replace(self, info=replace(self.info, flags=all_flags, notes=(*self.info.notes, *notes)))

    def _get_path_strings(self) -> list[str]:
        """Return the full paths as strings, which are many times faster than `Path` objects."""
        directory = str(self.directory)
        return [os.path.join(directory, relative_path) for relative_path in self.relative_paths]

    def _read_headers(self, file_reader: FileReader, datasets: dict[str, Any] | None) -> list["SliceHeader"]:
        from .dicom.headers import read_headers

        try:
            headers_by_file = [read_headers(path, file_reader, datasets) for path in self._get_path_strings()]
        except OSError:
            headers_by_file = [None]
        if not all(headers_by_file):
            raise InputError("Files of the series are missing or have become unreadable.")
        return [header for headers in headers_by_file for header in headers or ()]


def format_dicom_case_name(info: ScanInfo) -> str:
    """Format a case name from the patient ID, the study date and a hash of the series UID in `info`."""
    patient_id = re.sub(r"[^\w.-]+", "-", info.patient_id).strip(".-")[:64] or "unknown"
    return "_".join([patient_id, re.sub(r"\D", "", info.study_date) or "undated", compute_short_hash(info.series_uid)])

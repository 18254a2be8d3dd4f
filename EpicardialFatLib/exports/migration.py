"""Migration of the output directories that release 0.3.1 and earlier releases exported to.

Their manifest, `.exported.json`, maps each case ID to the results directory's inode number and the scan's study key or
fingerprint. It has no content hashes, and does not list the contact-sheet pages.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..results.record import BaseRecord

_LEGACY_MANIFEST_FILE = ".exported.json"
_FORMATS_BY_SUFFIX = {"-report.html": "report", "-report.pdf": "pdf", "-seg.dcm": "dicom", "-sr.dcm": "dicom"}


class LegacyFile(NamedTuple):
    """A file that an earlier release exported."""

    name: str
    results_id: str
    format_name: str
    case_keys: dict[str, str]  # The study key or fingerprint, by case ID.


def get_legacy_results_id(results_directory: Path) -> str:
    """Return the ID that the legacy manifest uses for `results_directory`."""
    return str(results_directory.stat().st_ino)


def list_legacy_case_keys(record: BaseRecord) -> list[str]:
    """Return the key that the legacy manifest would have for `record`, or no key if it has no reportable volume."""
    return [record.scan.study_key or record.origin.fingerprint] if record.has_reportable_measurements else []


def consume_legacy_manifest(output_directory: Path, is_tracked: Callable[[str], bool]) -> Iterator[LegacyFile]:
    """Yield the existing files that the legacy manifest in `output_directory` lists, and then delete that manifest.

    Files for whose name `is_tracked` is true are omitted. A missing or damaged manifest is ignored.
    """
    manifest_path = output_directory / _LEGACY_MANIFEST_FILE
    with suppress(FileNotFoundError, ValueError, AttributeError):
        for case_id, value in json.loads(manifest_path.read_bytes()).items():
            results_id, _, case_key = value.partition(" ")
            for suffix, format_name in _FORMATS_BY_SUFFIX.items():
                name = case_id + suffix
                if (output_directory / name).exists() and not is_tracked(name):
                    yield LegacyFile(name, results_id, format_name, {case_id: case_key})
        manifest_path.unlink()


def iter_legacy_pages(
    output_directory: Path, is_tracked: Callable[[str], bool], results_id: str
) -> Iterator[LegacyFile]:
    """Yield the contact-sheet pages after the first in `output_directory`, as files of `results_id`.

    These pages become orphans when the first is overwritten. Those for whose name `is_tracked` is true are omitted.
    """
    for name in os.listdir(output_directory):
        is_untracked_page = re.fullmatch(r"contact-sheet-\d+\.html", name) and not is_tracked(name)
        if is_untracked_page and b"<body class=sheet>" in (output_directory / name).read_bytes():
            yield LegacyFile(name, results_id, format_name="sheet", case_keys={})


def is_edited_pdf(path: Path) -> bool:
    """Return whether `path`, a legacy file without a content hash, is a PDF that was modified after its export.

    Signing or annotating a PDF appends a revision, or rewrites the file under another producer's name.
    """
    if path.suffix != ".pdf":
        return False
    content = path.read_bytes()
    return content.count(b"%%EOF") > 1 or b"Matplotlib" not in content

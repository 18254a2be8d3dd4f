"""Inputs that a search skipped, with their paths redacted for logs and tables."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ..io.archives import FileReader, split_at_archive
from ..io.volume_file import get_volume_name

# A name made of these words, single letters and short numbers cannot be a person's name or birth date.
_GENERIC_WORD_PATTERN = re.compile(
    "[a-z]|pat|patients?|pt|pa|cases?|sub|subj|subject|id|study|studies|st|series|ser|se|scans?|exam|visit|site|part"
    "|cta?|pet|chest|thorax|cardiac|heart|dicom|dcm|ima?|img|images?|slice|data|export|cohort|folder|file|archive"
    "|old|new|copy|backup|link|empty|bad|broken|damaged|corrupt|locked|unreadable|zip|tar|tgz|gz|xz|rar|hdr|raw"
)
_DATE_PATTERN = re.compile(r"(?<!\d)(\d{6}|\d{8})(?!\d)|\d+([./_ -])\d\d?\2\d\d+")


@dataclass(frozen=True)
class SkippedInput:
    """A file or directory that yielded no scan, and the reason."""

    path: Path  # For display only: it may contain a patient's name.
    redacted_path: str  # For logs and tables.
    reason: str
    may_be_scan: bool = True  # If true, the run counts as incomplete.

    @classmethod
    def from_path(
        cls, path: str, root: str, input_number: int, reason: str, *, may_be_scan: bool = True
    ) -> "SkippedInput":
        """Create a record that `path` was skipped for `reason`.

        `root` is the input that contains `path`, and `input_number` is its 1-based number. Path components that may
        identify a patient are replaced by their entry number. `may_be_scan` is false if no scan can have been missed.
        """
        components = [f"Input {input_number}"]
        parent = root
        with FileReader() as file_reader:  # One reader for all components, so that an archive is listed once.
            for name in Path(path).relative_to(root).parts:
                components.append(
                    name if is_non_identifying_name(name) else f"#{_get_entry_number(parent, name, file_reader)}"
                )
                parent = os.path.join(parent, name)
        return cls(Path(path), "/".join(components), reason, may_be_scan)


def is_non_identifying_name(name: str) -> bool:
    """Return whether the file or directory name `name` is safe to print."""
    if get_volume_name(Path(name)):  # It would have been a case ID.
        return name.isprintable()
    words = re.findall(r"[^\W\d_]+", name.lower())
    return (
        name.isascii()
        and name.isprintable()
        and not _DATE_PATTERN.search(name)
        and all(map(_GENERIC_WORD_PATTERN.fullmatch, words))
    )


def _get_entry_number(directory: str, name: str, file_reader: FileReader) -> int:
    """Return the 1-based position of `name` among the visible entries of `directory`, in alphabetical order."""
    names = {name}
    with suppress(OSError, InputError):
        archive_path, prefix = split_at_archive(os.path.join(directory, ""))
        if os.path.isdir(directory):
            names.update(os.listdir(directory))
        else:
            members = (
                entry.removeprefix(prefix)
                for entry in file_reader.get_members(archive_path)
                if entry.startswith(prefix)
            )
            names.update(member.split(os.sep)[0] for member in members)
    visible_names = (entry for entry in names if entry == name or not entry.startswith("."))
    return sorted(visible_names, key=str.casefold).index(name) + 1

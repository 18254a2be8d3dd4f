"""Parsing the text headers of MetaImage and NRRD files, and finding their detached data files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .file_names import to_long_path

MAX_HEADER_BYTES = 1 << 20
MAX_DATA_FILES = 20_000
METAIMAGE_EXTENSIONS = (".mha", ".mhd")
NRRD_EXTENSIONS = (".nrrd", ".nhdr")
_METAIMAGE_FIELD_PATTERN = re.compile(rb"^[ \t]*ElementDataFile[ \t]*[=:][ \t]*(.*?)[ \t\r]*(?:\n|\Z)", re.MULTILINE)
_NRRD_HEADER_END_PATTERN = re.compile(rb"\n\r?\n|\Z")
_NRRD_FIELD_PATTERN = re.compile(rb"^data ?file: [ \t]*(.*?)[ \t\r]*(?:\n|\Z)", re.MULTILINE | re.IGNORECASE)
_NUMBERED_FILES_PATTERN = re.compile(
    rb"([^%]*%\d{0,2}[di][^%]*?) +(-?\d{1,18}) +(-?\d{1,18})(?: +(-?[1-9]\d{0,17}))?( +\d)?"
)


@dataclass(frozen=True)
class DetachedData:
    """The data files that a header refers to, and the text that is needed to rewrite the header."""

    paths: list[Path]
    other_fields: bytes
    field_prefix: bytes
    list_keyword: bytes = b""  # For several files: "LIST", with the number of dimensions in each file.

    def format_header(self, file_names: list[str]) -> bytes:
        """Return the header with its data files replaced by `file_names`."""
        lines = [self.list_keyword] if self.list_keyword else []
        return self.other_fields + self.field_prefix + b"\n".join([*lines, *map(os.fsencode, file_names)]) + b"\n"

    def write_generic_header(self, header_path: Path) -> dict[Path, Path]:
        """Write the header to `header_path` with numbered data files. Return the new path for each of `paths`."""
        names = {path: f"{index}.raw" for index, path in enumerate(dict.fromkeys(self.paths))}
        header_path.write_bytes(self.format_header([names[path] for path in self.paths]))
        # MetaImage's reader decompresses 0.raw.gz if 0.raw is missing.
        return {
            path: header_path.with_name(f"{name}.gz" if (header_path.suffix, path.suffix) == (".mhd", ".gz") else name)
            for path, name in names.items()
        }


def find_data_files(header_path: Path) -> list[Path]:
    """Return the data files that the header at `header_path` names, even missing ones; none if its data is attached."""
    try:
        detached_data = parse_detached_header(header_path)
    except OSError:
        return []
    return detached_data.paths if detached_data else []


def read_text_header(path: Path) -> bytes:
    """Return the header of the NRRD or MetaImage file at `path`. Its length is the offset of any attached data.

    A NRRD header ends with a blank line, and a MetaImage header with the ElementDataFile field. The result is empty
    if that field is missing.
    """
    is_metaimage = path.name.lower().endswith(METAIMAGE_EXTENSIONS)
    text = _read_header_bytes(path)
    match = (_METAIMAGE_FIELD_PATTERN if is_metaimage else _NRRD_HEADER_END_PATTERN).search(text)
    return text[: match.end()] if match else b""


def read_nrrd_header(path: Path) -> bytes:
    """Return the header of the NRRD file at `path`, or empty bytes for any other format."""
    if path.suffix.lower() not in NRRD_EXTENSIONS:
        return b""
    return read_text_header(path).rstrip() + b"\n"


def parse_detached_header(header_path: Path) -> DetachedData | None:
    """Parse the data file field of the header at `header_path`. Return None if it names no detached data."""
    is_metaimage = header_path.suffix.lower() in METAIMAGE_EXTENSIONS
    text = _read_header_bytes(header_path) if is_metaimage else read_nrrd_header(header_path)
    match = (_METAIMAGE_FIELD_PATTERN if is_metaimage else _NRRD_FIELD_PATTERN).search(text)
    if not match or (is_metaimage and match[1].upper() == b"LOCAL"):
        return None
    text_before = text[: match.start()]
    text_after = text[match.end() :]
    names = [match[1]]
    list_keyword = b""
    if re.fullmatch(rb"LIST( +\dD?)?", match[1]):
        names = [line.strip() for line in text_after.splitlines() if line.strip()]
        list_keyword = match[1]
        text_after = b""
    elif numbered_match := _NUMBERED_FILES_PATTERN.fullmatch(match[1]):
        first = int(numbered_match[2])
        last = int(numbered_match[3])
        step = int(numbered_match[4] or 1)
        numbers = range(first, last + (1 if step > 0 else -1), step)[:MAX_DATA_FILES]
        names = [numbered_match[1] % number for number in numbers]
        list_keyword = b"LIST" + (numbered_match[5] or b"")
    paths = [_resolve_data_file(header_path.parent, name) for name in names[:MAX_DATA_FILES]]
    field_prefix = text[match.start() : match.start(1)]
    return DetachedData(paths, text_before if is_metaimage else text_before + text_after, field_prefix, list_keyword)


def _read_header_bytes(path: Path) -> bytes:
    with to_long_path(path).open("rb") as file:
        return file.read(MAX_HEADER_BYTES)


def _resolve_data_file(directory: Path, name: bytes) -> Path:
    """Return the path of the data file `name` in `directory`.

    Headers declare no encoding: those written on Windows use its code page, and may contain backslashes.
    """
    name = name.replace(b"\0", b"")
    decoded_names = name.decode("utf-8", "surrogateescape"), name.decode("cp1252", "replace").replace("\\", "/")
    paths = [Path(os.path.abspath(directory / decoded_name)) for decoded_name in decoded_names]
    # MetaImage's reader also tries the name with a .gz extension.
    return next((path for path in (*paths, Path(f"{paths[0]}.gz")) if os.path.exists(to_long_path(path))), paths[0])

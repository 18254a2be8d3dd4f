"""SHA-256 hashes of strings and files."""

import hashlib
import os
from pathlib import Path


def compute_short_hash(text: str, length: int = 8) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

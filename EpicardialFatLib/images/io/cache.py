"""A persistent cache of values read from DICOM files, so that a rerun does not open the files again.

Entries are keyed by file signature, never by name. Values are JSON, never pickles, because the database may be on a
network share. Any failure is a cache miss, so deleting the database loses nothing.
"""

import json
import os
import sqlite3
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import __version__
from .hashing import compute_short_hash

CACHE_FILE = ".headers.sqlite"


@dataclass
class HeaderCache:
    """A SQLite cache. It connects for each statement, so that threads can share it and it can be pickled."""

    directory: Path | None  # None disables the cache.
    timeout_s: float = 2  # The time to wait for another process's lock. It is zero after the first timeout.

    def has_entry(self, key: str) -> bool:
        """Return whether `key` has an entry, with any signature."""
        return bool(self._execute_statement("SELECT 1 FROM entries WHERE key = ?", key))

    def get_value(self, key: str, signature: str) -> Any:
        """Return the value that was stored for `key` with `signature`, or None."""
        with suppress(TypeError, ValueError, zlib.error):  # No row, or a wrong checksum.
            (content,) = self._execute_statement("SELECT content FROM entries WHERE key = ?", key)
            signature_hash, value = json.loads(zlib.decompress(content))
            if signature_hash == compute_short_hash(__version__ + signature, length=24):
                return value
        return None

    def put_value(self, key: str, signature: str, value: Any) -> None:
        """Store `value` as JSON under `key` and `signature`. Dataclasses become JSON objects."""
        if self.directory:
            with suppress(OSError):
                self.directory.mkdir(parents=True, exist_ok=True)
            content = json.dumps([compute_short_hash(__version__ + signature, length=24), value], default=vars).encode()
            self._execute_statement("REPLACE INTO entries VALUES (?, ?)", key, zlib.compress(content, 1))

    def remove_legacy_files(self) -> None:
        """Delete the entries of release 0.3's `.headers` directory, and the directory if it is then empty."""
        if self.directory:
            with suppress(OSError):
                for path in self.directory.glob(".headers/" + 24 * "[0-9a-f]"):
                    path.unlink()
                (self.directory / ".headers").rmdir()

    def _execute_statement(self, statement: str, key: str, *values: bytes) -> Any:
        """Execute `statement` for `key`, and return the first row or None. Only a write creates the database."""
        if not self.directory or not (values or os.path.exists(self.directory / CACHE_FILE)):
            return None
        path = self.directory / CACHE_FILE
        try:
            with closing(sqlite3.connect(path, timeout=self.timeout_s, autocommit=True)) as database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, content BLOB)")
                return database.execute(statement, (compute_short_hash(key, length=24), *values)).fetchone()
        except (sqlite3.Error, UnicodeDecodeError) as error:  # The message of a corrupt schema quotes its bytes.
            error_name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if error_name.startswith("SQLITE_BUSY"):
                self.timeout_s = 0
            elif error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                with suppress(OSError):
                    path.unlink()
            return None


def get_headers_cache_key(first_file_signature: tuple[int, ...]) -> str:
    """Return the cache key for the headers of the batch whose first file has `first_file_signature`."""
    return f"headers {first_file_signature}"

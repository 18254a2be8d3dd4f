"""Suppressing the warnings and pydicom's log records of one thread. Both can quote a patient's name.

`warnings.catch_warnings` is not thread-safe: it replaces the filters of the whole process, and overlapping calls
restore each other's.
"""

import logging
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _ThreadPattern(threading.local):
    """The message pattern of a warnings filter. It matches only in a thread that is inside `suppress_warnings`."""

    # A built-in method, so that no thread switch shifts the filter list while `warnings` iterates over it.
    match: Callable[..., object] = re.compile("(?!)").match


_PATTERN = _ThreadPattern()
_FILTER = ("ignore", _PATTERN, Warning, None, 0)
logging.getLogger("pydicom").addFilter(lambda _record: not _PATTERN.match(""))


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Discard the calling thread's warnings and pydicom log records. Other threads are unaffected."""
    filters: Any = warnings.filters
    previous_match = _PATTERN.match
    _PATTERN.match = re.compile("").match
    filters.insert(0, _FILTER)  # `warnings.filterwarnings` accepts only a string as the pattern.
    try:
        yield
    finally:
        _PATTERN.match = previous_match
        with suppress(ValueError):  # Another thread called `warnings.resetwarnings`.
            filters.remove(_FILTER)

"""The review state of a case. The values are stored in `case.json` and in `results.csv`."""

from enum import StrEnum, auto


class Decision(StrEnum):
    NONE = ""
    ACCEPTED = auto()
    REJECTED = auto()

    __repr__ = str.__repr__  # The file names of replaced readings are hashes of `ascii(review)`.


class Status(StrEnum):
    WAITING = auto()  # Only in a reading list: the scan has not been measured yet.
    AUTOMATIC = auto()
    NEEDS_REVIEW = auto()
    ACCEPTED = auto()
    REJECTED = auto()
    FAILED = auto()

"""The notes on a case. Each is a code with parameters, so that no program has to parse English text."""

from dataclasses import dataclass
from enum import StrEnum, auto


class MessageCode(StrEnum):
    """The values are stored in `case.json`."""

    TEXT = auto()  # Text from an exception, or from a case in format 3 or older.
    SELECTED_SERIES = auto()
    SELECTED_PHASE = auto()
    SUBSTITUTED_SERIES = auto()
    UNREADABLE_FILES = auto()
    EXCLUDED_IMAGES = auto()
    PHASE_RANGE = auto()
    RERUN_FAILED = auto()
    NO_PLANES = auto()
    NO_L3 = auto()


_TEMPLATES = {
    MessageCode.TEXT: "{0}",
    MessageCode.SELECTED_SERIES: "Of {0} CT series, this is {1}.",
    MessageCode.SELECTED_PHASE: "Of {0} phases, this is {1}.",
    MessageCode.SUBSTITUTED_SERIES: "Not measured: {0}. {1}",
    MessageCode.UNREADABLE_FILES: "Empty or damaged files in the series' directory: {0}.",
    MessageCode.EXCLUDED_IMAGES: "Duplicate slices and secondary images that were excluded: {0}.",
    MessageCode.PHASE_RANGE: "The cardiac phase varies from {0:g} to {1:g}%.",
    MessageCode.RERUN_FAILED: "The last run failed: {0}",
    MessageCode.NO_PLANES: "No planes were given for this case.",
    MessageCode.NO_L3: "L3 was not found in the scan, so there are no areas unless a slice is chosen.",
}


@dataclass(frozen=True)
class Message:
    code: MessageCode
    parameters: tuple[str | float, ...] = ()  # For the placeholders of the code's template.

    @classmethod
    def from_text(cls, text: str) -> "Message":
        """Wrap a sentence that has no code of its own."""
        return cls(MessageCode.TEXT, (text,))

    def __str__(self) -> str:
        return _TEMPLATES[self.code].format(*self.parameters)

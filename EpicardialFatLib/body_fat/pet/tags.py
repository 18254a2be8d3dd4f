"""Access to the PET tags that an SUV needs, with errors that name the missing tag."""

from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.valuerep import DT

from ...errors import InputError


def create_missing_tag_error(keyword: str) -> InputError:
    """Return the error for a missing or unreadable tag with the DICOM `keyword`."""
    return InputError(f"Cannot compute the SUV: {keyword} {Tag(keyword)} is missing or unreadable.")


def get_required_value(dataset: Dataset, keyword: str) -> Any:
    """Return the value of `keyword` in `dataset`. Raises `InputError` if it is missing or empty."""
    if not (value := dataset.get(keyword)):
        raise create_missing_tag_error(keyword)
    return value


def get_positive_value(dataset: Dataset, keyword: str) -> float:
    """Return the value of `keyword` in `dataset`. Raises `InputError` unless it is a positive number."""
    try:
        if (value := float(get_required_value(dataset, keyword))) > 0:
            return value
    except (ValueError, TypeError):
        pass
    raise create_missing_tag_error(keyword)


def get_private_text(dataset: Dataset, tag: int) -> str:
    """Return the private `tag` of `dataset` as text, or "". With implicit VR, pydicom gives such a tag as bytes."""
    value = dataset[tag].value if tag in dataset else None
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value or "")).strip("\0 ")


def parse_datetime(text: str, keyword: str) -> datetime:
    """Parse the DICOM date and time `text`, and raise an `InputError` that names `keyword` if it is invalid.

    The result is the scanner's local time. A time zone is ignored, because most tags have none.
    """
    try:
        if len(text := text.strip().replace(":", "")) >= 12:
            parsed = DT(text)
            return datetime.combine(parsed.date(), parsed.time())
    except ValueError:
        pass
    raise create_missing_tag_error(keyword)


def get_event_datetime(dataset: Dataset, event: str) -> datetime:
    """Combine the date and time tags of `dataset` that start with `event`, such as "Series" or "Acquisition"."""
    return parse_datetime(
        f"{get_required_value(dataset, event + 'Date')}{get_required_value(dataset, event + 'Time')}", event + "Time"
    )

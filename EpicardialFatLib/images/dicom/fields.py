"""Parsing the values of a DICOM header from their raw bytes.

pydicom's conversion is several times slower, and fails on what anonymizers and converters write in practice: decimal
commas, and numbers with a non-standard value representation.
"""

import math
import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.multival import MultiValue

_STRUCT_CODES_BY_VR = {"US": "H", "US or SS": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
_DELIMITERS = {ord(character) for character in "^=\\"}
FieldKey = str | int  # A keyword, or the tag of a private field.


class DicomFields:
    """The fields of `dataset`. A field that it lacks is looked up in `parent`."""

    def __init__(self, dataset: Dataset, parent: "DicomFields | None" = None) -> None:
        self._datasets: list[Dataset] = [dataset, *(parent._datasets if parent else ())]
        self._elements: dict[int, Any] = {int(tag): element for tag, element in dataset.items()}
        if parent:
            self._elements = parent._elements | self._elements

    def get_texts(self, key: FieldKey) -> list[str]:
        """Return the values of the field `key` as strings, or an empty list if it is missing or blank."""
        value = getattr(self._elements.get(_get_tag(key)), "value", None)
        if isinstance(value, bytes):
            if value.isascii() and b"\x1b" not in value:
                text = value.decode()
            else:
                text = decode_bytes(
                    value, convert_encodings(self._datasets[-1].get("SpecificCharacterSet")), _DELIMITERS
                )
        else:
            text = "\\".join(map(str, value)) if isinstance(value, MultiValue | list) else str(value or "")
        return [part.strip("\0 ") for part in text.split("\\")] if text.strip("\0 ") else []

    def get_text(self, key: FieldKey) -> str:
        """Return the values of the field `key`, joined by spaces."""
        return " ".join(self.get_texts(key))

    def get_numbers(self, keyword: str) -> tuple[float, ...]:
        """Return the values of the field `keyword`, or an empty tuple if it is missing or not all finite numbers."""
        element = self._elements.get(_get_tag(keyword))
        if element is None or element.value is None:
            return ()
        try:
            struct_code = _STRUCT_CODES_BY_VR.get(
                _get_standard_vr(keyword) if element.VR in (None, "UN") else element.VR
            )
            if struct_code and isinstance(element.value, bytes):
                struct_format = ("<" if getattr(element, "is_little_endian", True) else ">") + struct_code
                values = [float(value) for (value,) in struct.iter_unpack(struct_format, element.value)]
            elif isinstance(element.value, int | float):
                values = [float(element.value)]
            else:
                values = [float(number) for text in self.get_texts(keyword) for number in _split_numbers(text)]
        except (ValueError, struct.error):
            return ()
        return tuple(values) if all(map(math.isfinite, values)) else ()

    def get_number(self, keyword: str) -> float | None:
        """Return the first number in the field `keyword`, or None."""
        return next(iter(self.get_numbers(keyword)), None)

    def get_sequence_items(self, keyword: str) -> list[Dataset]:
        """Return the items of the field `keyword`, which must be a sequence."""
        tag = _get_tag(keyword)
        return (
            list(next(dataset for dataset in self._datasets if tag in dataset)[tag].value or ())
            if tag in self._elements
            else []
        )

    def get_first_item(self, keyword: str) -> "DicomFields":
        """Return the fields of the first item of the sequence `keyword`, without inherited fields."""
        return DicomFields(next(iter(self.get_sequence_items(keyword)), Dataset()))

    def iter_frames(self) -> Iterator["DicomFields"]:
        """Yield for each frame of a multi-frame file the fields that a single-frame file of that slice would have."""
        shared_fields = self
        for group in self.get_sequence_items("SharedFunctionalGroupsSequence"):
            shared_fields = shared_fields._merge_functional_group(group)
        return map(shared_fields._merge_functional_group, self.get_sequence_items("PerFrameFunctionalGroupsSequence"))

    def _merge_functional_group(self, group: Dataset) -> "DicomFields":
        fields = DicomFields(group, self)
        for element in group:
            if element.VR == "SQ" and element.value and not element.tag.is_private:
                fields = DicomFields(element.value[0], fields)
        return fields


def _split_numbers(text: str) -> list[str]:
    """Split `text` into numbers. A comma is a decimal separator unless `text` contains a decimal point."""
    return re.split(r"[, ]+", text) if "." in text else text.replace(",", ".").split()


@cache
def _get_tag(key: FieldKey) -> int:
    tag = tag_for_keyword(key) if isinstance(key, str) else key
    assert tag is not None, key
    return tag


@cache
def _get_standard_vr(keyword: str) -> str:
    return dictionary_VR(keyword)

"""Identifying a scan by its pixels, because anonymizers give one UID to many scans and new UIDs to the same scan.

A pixel key has the form `position:hash`, and is computed from the middle slice.
"""

from collections.abc import Sequence

from .headers import SliceHeader
from .sampling import SliceSampler


def compute_pixel_key(slices: Sequence[SliceHeader], sampler: SliceSampler) -> str:
    """Return the pixel key of `slices`, or an empty string if `sampler` cannot decode the middle slice."""
    if not (decodable_slices := sorted(filter(_is_decodable, slices), key=lambda header: header.position_mm)):
        return ""
    middle_header = decodable_slices[len(decodable_slices) // 2]
    return (
        f"{_get_position_key(middle_header)}:{pixel_hash}" if (pixel_hash := sampler.hash_pixels(middle_header)) else ""
    )


def _is_decodable(header: SliceHeader) -> bool:
    return header.is_complete and len(header.shape) == 2 and bool(header.position_mm)


def _get_position_key(header: SliceHeader) -> str:
    return f"{sum(header.position_mm):.1f}"

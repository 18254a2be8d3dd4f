"""Reproducing how releases 0.1 and 0.2 hashed and stacked a scan, so that the cases they stored still open."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # pydicom is imported only where there is DICOM.
    from .dicom.headers import SliceHeader
    from .dicom.stack import SliceStack
    from .source import Source


def matches_legacy_content_hash(source: "Source", content_hash: str) -> bool:
    """Return whether `content_hash` is the hash of the header file of `source`, without its data files.

    Release 0.2 omitted a header's data file from the hash unless the two were named alike.
    """
    if source.is_dicom or len(source.relative_paths) <= 1:
        return False
    return content_hash == replace(source, relative_paths=source.relative_paths[:1]).compute_content_hash()


def stack_legacy_slices(headers: Sequence["SliceHeader"]) -> "SliceStack":
    """Arrange `headers` on the grid that release 0.2 stored its cases on.

    It used every image of the series except scout views, and did not join slabs: any uneven gap gave a finer grid.
    """
    from .dicom.stack import stack_parallel_slices

    images = [header for header in headers if "LOCALIZER" not in header.image_type]
    return stack_parallel_slices(images, join_slabs=False)

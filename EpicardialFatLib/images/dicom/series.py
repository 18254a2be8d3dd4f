"""Reading one DICOM series as a validated scan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...errors import InputError
from ..geometry.itk import is_same_grid
from ..geometry.volume import Grid, Volume
from ..io.archives import FileReader
from ..migration import stack_legacy_slices
from ..scan import Scan, ScanInfo
from .duplicates import deduplicate_slices
from .headers import SliceHeader
from .image_categories import get_unsupported_category_message
from .pixels import DAMAGED_SLICE_MESSAGE, check_limits, read_hu
from .sampling import SliceSampler
from .series_parts import SeriesPart, split_series
from .stack import SliceStack, stack_parallel_slices


def read_series(stack: SliceStack, info: ScanInfo, file_reader: FileReader) -> Scan:
    """Decode the slices of `stack` with `file_reader`, and return them as a scan with the metadata `info`."""
    voxels = read_hu(stack.slices, file_reader)
    max_thickness_mm = max(header.info.slice_thickness_mm or 0 for header in stack.slices) or stack.max_gap_mm
    scan = Scan.from_volume(
        Volume(stack.to_grid(voxels), stack.grid), replace(info, slice_thickness_mm=max_thickness_mm)
    )
    return replace(
        scan,
        original_slice_indices=stack.grid_indices[stack.source_indices]
        if len(stack.source_indices) > len(stack.slices)
        else None,
    )


def stack_slices(
    headers: Sequence[SliceHeader],
    file_reader: FileReader,
    *,
    modality: str = "CT",
    part_key: str = "",
    grid: Grid | None = None,
) -> SliceStack:
    """Arrange the slices of one volume of a series on a grid. Raises `InputError` if it cannot be measured.

    Args:
        headers: The headers of the series.
        file_reader: Opens the files whose pixels must be compared.
        modality: The required modality.
        part_key: The `SeriesPart.key` of the volume, if the series has several.
        grid: The grid of a stored case. The stack that the case was measured on is returned, even if it fails the
            current validation.
    """
    check_modality(headers[0], modality)
    sampler = SliceSampler(file_reader)
    parts = split_series(deduplicate_slices(headers, sampler)[0], sampler)
    selected_part = parts[0] if len(parts) == 1 else next((part for part in parts if part.key == part_key), None)
    if selected_part is None or (len(parts) > 1 and modality != "CT"):
        raise InputError("The series mixes several phases or acquisitions; export one of them.")
    if grid is not None:
        for create_stack in (
            partial(stack_parallel_slices, selected_part.slices),
            partial(stack_legacy_slices, headers),
        ):
            with suppress(InputError, ValueError):
                stack = create_stack()
                if is_same_grid(stack.grid, grid):
                    return stack
    return stack_part(selected_part)


def stack_part(part: SeriesPart) -> SliceStack:
    """Arrange the slices of `part` on a grid. Raises `InputError` if it cannot be measured."""
    for image_category in {header.image_category for header in part.slices}:
        check_image_category(image_category)
    check_limits(part.slices)
    if len({header.path for header in part.slices}) == len(part.slices) and part.slices[0].encoding.frame_count > 1:
        raise InputError("The series is multi-frame DICOM without a position for each frame; export single slices.")
    if part.error_message:
        raise InputError(part.error_message)
    if not all(header.is_complete for header in part.slices):
        raise InputError(DAMAGED_SLICE_MESSAGE)
    return stack_parallel_slices(part.slices)


def check_modality(header: SliceHeader, modality: str = "CT") -> None:
    """Raise `InputError` unless `header` has the given `modality`."""
    if header.modality != modality:
        raise InputError(f"The series is not {modality}: its modality is {header.modality or 'not stated'}.")


def check_image_category(image_category: str) -> None:
    """Raise `InputError` if images of `image_category` cannot be measured."""
    if message := get_unsupported_category_message(image_category):
        raise InputError(message)

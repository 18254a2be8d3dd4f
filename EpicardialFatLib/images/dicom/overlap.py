"""Positions of parallel slices, and detecting and removing overlap between groups of them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..geometry.volume import Array
from .headers import SliceHeader

POSITION_TOLERANCE_MM = 0.02
MIN_RUN_SLICE_COUNT = 4  # Fewer slices do not count as a separate slab or volume.
SliceHeaders = list[SliceHeader]


def group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    """Group `items` by the result of `key`, preserving their order."""
    groups: dict[Any, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def compute_slice_positions_mm(slices: Sequence[SliceHeader]) -> Array:
    """Return the position of each of `slices` along the normal of the first."""
    row_x, row_y, row_z, column_x, column_y, column_z = slices[0].orientation
    normal = (
        row_y * column_z - row_z * column_y,
        row_z * column_x - row_x * column_z,
        row_x * column_y - row_y * column_x,
    )
    return np.asarray(np.array([header.position_mm for header in slices]) @ normal)


def sort_by_position(slices: Sequence[SliceHeader]) -> SliceHeaders:
    """Return `slices` sorted by their position along the slice normal."""
    return [slices[index] for index in np.argsort(compute_slice_positions_mm(slices), kind="stable")]


def compute_median_gap_mm(slices: Sequence[SliceHeader]) -> float:
    """Return the median distance between adjacent distinct positions of `slices`, or 0 if there is only one."""
    gaps_mm = np.diff(np.sort(compute_slice_positions_mm(slices)))
    return float(np.median(gaps_mm[gaps_mm > POSITION_TOLERANCE_MM])) if (gaps_mm > POSITION_TOLERANCE_MM).any() else 0


def is_typical_gap(gaps_mm: Array) -> Array:
    """Return for each of `gaps_mm` whether it equals the median within rounding error."""
    median_mm = float(np.median(gaps_mm))
    return np.asarray(np.abs(gaps_mm - median_mm) <= max(0.02 * median_mm, 0.11))  # Some scanners round to 0.1 mm.


def is_covered_by(slices: Sequence[SliceHeader], other_slices: Sequence[SliceHeader]) -> Array:
    """Return for each of `slices` whether one of `other_slices` covers its position."""
    widths_mm = [
        min(compute_median_gap_mm(group), group[0].info.slice_thickness_mm or np.inf)
        for group in (slices, other_slices)
    ]
    positions_mm = compute_slice_positions_mm(slices)
    other_positions_mm = np.sort(compute_slice_positions_mm(other_slices))
    next_indices = np.searchsorted(other_positions_mm, positions_mm).clip(max=len(other_positions_mm) - 1)
    distances_mm = np.minimum(
        np.abs(other_positions_mm[next_indices] - positions_mm),
        np.abs(other_positions_mm[(next_indices - 1).clip(min=0)] - positions_mm),
    )
    return np.asarray(distances_mm <= max(widths_mm) / 2 + POSITION_TOLERANCE_MM)


def merge_adjacent_groups(groups: Iterable[SliceHeaders], max_overlap_fraction: float) -> list[SliceHeaders]:
    """Merge the `groups` that continue each other: those that overlap by at most `max_overlap_fraction` of each."""
    merged_groups: list[SliceHeaders] = []
    for group in groups:
        for merged in reversed(merged_groups):
            if max(is_covered_by(group, merged).mean(), is_covered_by(merged, group).mean()) <= max_overlap_fraction:
                merged.extend(group)
                break
        else:
            merged_groups.append(list(group))
    return merged_groups


def group_by_position(slices: Sequence[SliceHeader]) -> list[SliceHeaders]:
    """Group `slices` by their position along the slice normal, in ascending order."""
    slices = sort_by_position(slices)
    starts = [0, *(np.flatnonzero(np.diff(compute_slice_positions_mm(slices)) >= POSITION_TOLERANCE_MM) + 1)]
    return [slices[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]


def split_into_runs(slices: Sequence[SliceHeader]) -> list[SliceHeaders]:
    """Sort `slices` by instance number, and split them wherever the table position stops advancing.

    Return one run if the instance numbers are not unique or do not follow the positions.
    """
    ordered = sorted(slices, key=lambda header: (header.instance_number or 0, header.frame_index))
    steps_mm = np.diff(compute_slice_positions_mm(ordered))
    if len({(header.instance_number, header.frame_index) for header in slices}) < len(slices) or not steps_mm.size:
        return [ordered]
    starts = [0, *(np.flatnonzero(steps_mm * np.sign(np.median(steps_mm)) < POSITION_TOLERANCE_MM) + 1)]
    if len(starts) * MIN_RUN_SLICE_COUNT > len(slices):
        return [ordered]
    return [ordered[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]


def remove_overlap(slices: Sequence[SliceHeader]) -> SliceHeaders:
    """Return one of `slices` per position, in spatial order.

    Of two overlapping passes, the superior one is kept complete, because it contains the heart.
    """
    passes = list(group_by(slices, lambda header: header.acquisition).values())
    passes = (
        [run for acquisition in passes for run in split_into_runs(acquisition)]
        if len(passes) * MIN_RUN_SLICE_COUNT <= len(slices)
        else [list(slices)]
    )
    passes.sort(key=lambda scan_pass: (-max(header.position_mm[2] for header in scan_pass), -len(scan_pass)))
    longest_pass = max(passes, key=len)
    kept_slices: SliceHeaders = []
    for scan_pass in passes:
        if scan_pass is not longest_pass and is_covered_by(scan_pass, longest_pass).all():
            continue
        kept_slices += (
            [
                header
                for header, is_covered in zip(scan_pass, is_covered_by(scan_pass, kept_slices), strict=True)
                if not is_covered
            ]
            if kept_slices
            else scan_pass
        )
    kept_slices = [
        max(coincident, key=lambda header: header.is_complete) for coincident in group_by_position(kept_slices)
    ]
    gaps_mm = np.diff(compute_slice_positions_mm(kept_slices))
    if gaps_mm.size < MIN_RUN_SLICE_COUNT:
        return kept_slices
    # Where the end slices of two slabs nearly coincide, the gap is narrow and both adjacent gaps are typical.
    is_typical = np.pad(is_typical_gap(gaps_mm), 1, constant_values=True)
    repeat_mask = (gaps_mm < 0.45 * np.median(gaps_mm)) & is_typical[:-2] & is_typical[2:]
    return [header for header, is_repeat in zip(kept_slices, [False, *repeat_mask], strict=True) if not is_repeat]

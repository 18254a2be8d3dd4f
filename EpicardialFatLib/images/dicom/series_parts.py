"""Splitting a series into its volumes: usually one, or else one per cardiac phase, pass or reconstruction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .duplicates import has_uid_collision
from .headers import SliceHeader
from .overlap import (
    MIN_RUN_SLICE_COUNT,
    SliceHeaders,
    compute_median_gap_mm,
    compute_slice_positions_mm,
    group_by,
    group_by_position,
    is_covered_by,
    merge_adjacent_groups,
    remove_overlap,
    split_into_runs,
)
from .sampling import SliceSampler

_MIXED_PHASES_MESSAGE = (
    "The series mixes several phases or acquisitions that no header field distinguishes; export one of them."
)
_NO_GEOMETRY_MESSAGE = "The series' files have no position, orientation or pixel size of a slice."
_MIXED_RECONSTRUCTIONS_MESSAGE = "The slices differ in matrix or pixel size: the series mixes reconstructions."
_NOT_A_VOLUME_MESSAGE = "The slices are not parallel, or differ in size: the series is not a volume."
_UID_COLLISION_MESSAGE = (
    "Different scans, perhaps of several patients, share one directory and one UID; give each its own directory."
)


@dataclass(frozen=True)
class SeriesPart:
    """One volume of a series."""

    slices: SliceHeaders  # In spatial order, unless `error_message` is set.
    key: str = ""  # Unique in the series, and part of stored hashes. Empty for the main part if there are no phases.
    phase: str = ""
    error_message: str = ""  # Set if the slices do not form a volume.
    excluded_count: int = 0  # The number of reference images and repeated slices that were dropped.


def split_series(headers: Sequence[SliceHeader], sampler: SliceSampler) -> list[SeriesPart]:
    """Split the deduplicated `headers` of a series into its volumes, comparing pixels with `sampler` if necessary."""
    images = [header for header in headers if "LOCALIZER" not in header.image_type]
    if not images:
        return [SeriesPart(list(headers), error_message="The series is a 2D scout view; a 3D CT volume is needed.")]
    slices = [header for header in images if has_slice_geometry(header)]
    if not slices:
        return [SeriesPart(images, error_message=_NO_GEOMETRY_MESSAGE)]
    if has_uid_collision(slices, sampler):
        return [SeriesPart(slices, error_message=_UID_COLLISION_MESSAGE)]
    main_group, *other_groups = _group_by_geometry(slices)
    other_groups = [
        group for group in other_groups if len(group) >= max(MIN_RUN_SLICE_COUNT, min(10, len(main_group) / 4))
    ]
    if any(
        _are_parallel(group[0], main_group[0]) and is_covered_by(group, main_group).mean() < 0.5
        for group in other_groups
    ):
        return [SeriesPart(slices, error_message=_MIXED_RECONSTRUCTIONS_MESSAGE)]
    if not other_groups and 2 * len(main_group) < len(slices):
        return [SeriesPart(slices, error_message=_NOT_A_VOLUME_MESSAGE)]
    parts = [
        part
        for geometry_group in (main_group, *other_groups)
        for reconstruction in _split_by_field(
            _drop_reference_images(geometry_group), "reconstruction", max_overlap_fraction=0.5
        )
        for part in _split_phases(reconstruction, sampler)
    ]
    parts = [part for part in parts if len(part.slices) >= MIN_RUN_SLICE_COUNT] or parts[:1]
    parts = [part if part.error_message else replace(part, slices=remove_overlap(part.slices)) for part in parts]
    if len(parts) == 1:
        return [replace(parts[0], excluded_count=len(images) - len(parts[0].slices))]
    return _assign_keys(parts)


def has_slice_geometry(header: SliceHeader) -> bool:
    """Return whether `header` has a valid shape, pixel spacing, position and orientation."""
    lengths = len(header.shape), len(header.pixel_spacing_mm), len(header.position_mm), len(header.orientation)
    return (
        lengths == (2, 2, 3, 6)
        and min(header.pixel_spacing_mm) > 0
        and min(header.shape) > 1
        and any(header.orientation)
    )


def _are_parallel(first: SliceHeader, second: SliceHeader) -> bool:
    return all(abs(a - b) <= 1e-3 for a, b in zip(first.orientation, second.orientation, strict=True))


def _group_by_geometry(slices: SliceHeaders) -> list[SliceHeaders]:
    """Group `slices` by shape, pixel spacing and orientation, within rounding error. The largest group is first."""
    groups: list[SliceHeaders] = []
    slices_by_geometry = group_by(
        slices,
        lambda header: (header.shape, header.pixel_spacing_mm, header.orientation, header.encoding.samples_per_pixel),
    )
    for identical_slices in slices_by_geometry.values():
        new_header = identical_slices[0]
        for group in groups:
            group_header = group[0]
            if (
                group_header.shape == new_header.shape
                and group_header.encoding.samples_per_pixel == new_header.encoding.samples_per_pixel
                and _are_parallel(group_header, new_header)
                and np.allclose(group_header.pixel_spacing_mm, new_header.pixel_spacing_mm, rtol=0, atol=1e-4)
            ):
                group.extend(identical_slices)
                break
        else:
            groups.append(identical_slices)
    return sorted(groups, key=len, reverse=True)


def _drop_reference_images(slices: SliceHeaders) -> SliceHeaders:
    """Drop the small groups of `slices` with a different image type, which are reference images.

    Such an image is kept if it has the main group's category and lies one slice spacing from it.
    """
    main_group, *other_groups = sorted(
        group_by(slices, lambda header: (header.image_type[:2], header.image_category)).values(), key=len, reverse=True
    )
    if not other_groups or len(main_group) < MIN_RUN_SLICE_COUNT:
        return slices
    kept_slices = list(main_group)
    gap_mm = compute_median_gap_mm(main_group)
    main_positions_mm = compute_slice_positions_mm(main_group)
    for group in other_groups:
        for header, position_mm in zip(group, compute_slice_positions_mm(group), strict=True):
            fills_gap = (
                header.image_category == main_group[0].image_category
                and abs(np.abs(main_positions_mm - position_mm).min() - gap_mm) < 0.1 * gap_mm
            )
            if fills_gap or len(group) >= MIN_RUN_SLICE_COUNT:
                kept_slices.append(header)
    return kept_slices


def _split_by_field(slices: SliceHeaders, field_name: str, max_overlap_fraction: float) -> list[SliceHeaders]:
    """Split `slices` by `field_name`, but only where the groups overlap by more than `max_overlap_fraction`.

    Adjacent groups stay together, because each slab of a gated scan has its own phase and acquisition number.
    """
    if field_name == "reconstruction":
        groups = group_by(
            slices,
            lambda header: (
                header.image_category,
                header.info.kernel,
                header.info.slice_thickness_mm or 0,
                header.info.kvp or 0,
            ),
        )
    else:
        groups = group_by(slices, lambda header: getattr(header, field_name) or 0)
    return merge_adjacent_groups((groups[value] for value in sorted(groups)), max_overlap_fraction)


def _split_phases(slices: SliceHeaders, sampler: SliceSampler) -> list[SeriesPart]:
    parts = []
    for phase_slices in _split_by_field(slices, "phase_percent", max_overlap_fraction=0.5):
        percents = [header.phase_percent for header in phase_slices if header.phase_percent is not None]
        time_groups = _split_by_field(phase_slices, "time_point", max_overlap_fraction=0.5)
        for time_number, time_slices in enumerate(time_groups, start=1):
            for pass_slices in _split_by_field(time_slices, "acquisition", max_overlap_fraction=0.9):
                if not (repeats := _split_unlabeled_repeats(pass_slices, sampler)):
                    parts.append(SeriesPart(pass_slices, error_message=_MIXED_PHASES_MESSAGE))
                for repeat_number, repeat in enumerate(repeats, start=1):
                    if len(time_groups) > 1 or len(repeats) > 1:
                        phase = str(repeat_number if len(repeats) > 1 else time_number)
                    else:
                        phase = f"{np.median(percents):.0f}%" if percents else ""
                    parts.append(SeriesPart(repeat, phase=phase))
    return parts


def _split_unlabeled_repeats(slices: SliceHeaders, sampler: SliceSampler) -> list[SliceHeaders]:
    """Split `slices` into phases by trigger time and instance number, if most positions have several slices.

    Identical copies are not split. Return an empty list if the phases cannot be separated.
    """
    position_groups = group_by_position(slices)
    repeated_groups = [group for group in position_groups if len(group) > 1]
    if 2 * len(repeated_groups) <= len(position_groups):
        return [slices]
    if len({sampler.hash_pixels(header) for header in repeated_groups[len(repeated_groups) // 2]}) == 1:
        return [slices]

    def get_sort_key(header: SliceHeader) -> tuple[float, ...]:
        return header.trigger_ms or 0, header.instance_number or 0, header.frame_index

    if any(len(set(map(get_sort_key, group))) < len(group) for group in repeated_groups):
        return []
    if len(set(map(len, position_groups))) == 1:
        return [
            list(phase) for phase in zip(*(sorted(group, key=get_sort_key) for group in position_groups), strict=True)
        ]
    passes = split_into_runs(slices)
    return merge_adjacent_groups(passes, max_overlap_fraction=0.9) if len(passes) == 2 else []


def _assign_keys(parts: list[SeriesPart]) -> list[SeriesPart]:
    has_phases = len({part.phase for part in parts}) > 1
    parts = sorted(parts, key=lambda part: -len(part.slices)) if not has_phases else parts
    name_counts: Counter[str] = Counter()
    keyed_parts = []
    for part in parts:
        name = f"phase {part.phase}" if has_phases else ""
        name_counts[name] += 1
        keyed_parts.append(
            replace(part, key=name if name_counts[name] == 1 else f"{name} volume {name_counts[name]}".strip())
        )
    return keyed_parts

"""Distinguishing files that were exported twice from other patients' files with the same UIDs."""

import os
from collections.abc import Hashable, Sequence

from ..scan import is_anonymous
from .headers import SliceHeader
from .overlap import group_by
from .sampling import SliceSampler

_MIN_COLLISION_COUNT = 10  # Fewer may be overlapping slabs, or reference images in the series.


def deduplicate_slices(headers: Sequence[SliceHeader], sampler: SliceSampler) -> list[list[SliceHeader]]:
    """Remove duplicates from the `headers` of one series, comparing pixels with `sampler`.

    Return one list of slices per scan. There are several if different scans share the series UID.
    """
    scans: list[list[SliceHeader]] = []
    headers_by_directory = group_by(headers, lambda header: os.path.dirname(header.path))
    colliding_groups = []
    groups = [group for slices in headers_by_directory.values() for group in _split_uid_collision(slices, sampler)]
    for slices in sorted(groups, key=len, reverse=True):
        if has_uid_collision(slices, sampler):
            colliding_groups.append(slices)
            continue
        unique_slices = _drop_duplicates(slices)
        for scan in scans:
            if not _are_different_scans(unique_slices, scan, sampler):
                scan[:] = _drop_duplicates(scan + unique_slices)
                break
        else:
            scans.append(unique_slices)
    return scans + colliding_groups


def has_uid_collision(headers: Sequence[SliceHeader], sampler: SliceSampler) -> bool:
    """Return whether `headers` include many slices with the same identifiers but, per `sampler`, different pixels."""
    if headers[0].modality != "CT":
        return False
    is_placeholder_id = is_anonymous(headers[0].info.patient_id)

    def get_collision_key(header: SliceHeader) -> Hashable:
        return (
            "" if is_placeholder_id else header.instance_uid or header.path,
            _get_slice_key(header),
            header.info,
            header.image_type,
        )

    headers_by_key = group_by(
        (header for header in headers if header.is_complete and len(header.shape) == 2), get_collision_key
    )
    collisions = [group for group in headers_by_key.values() if len(group) > 1]
    if len(collisions) < _MIN_COLLISION_COUNT or _are_slabs(collisions):
        return False
    return len({sampler.hash_pixels(header) for header in collisions[len(collisions) // 2]} - {""}) > 1


def _are_slabs(collisions: list[list[SliceHeader]]) -> bool:
    """Return whether `collisions` are slabs or passes: each numbered from 1, but adjacent and with distinct UIDs."""
    first, second, *_ = collisions[0]
    if first.instance_uid == second.instance_uid != "" or _get_field_of_view(first) != _get_field_of_view(second):
        return False
    z_positions_mm = [sorted(sum(header.position_mm[2:]) for header in group) for group in collisions]
    min_z_mm = [group_z_mm[0] for group_z_mm in z_positions_mm]
    return z_positions_mm[0][1] - z_positions_mm[0][0] > (max(min_z_mm) - min(min_z_mm)) / 2


def _get_field_of_view(header: SliceHeader) -> Hashable:
    return header.shape, header.pixel_spacing_mm, header.position_mm[:2]


def _split_uid_collision(headers: list[SliceHeader], sampler: SliceSampler) -> list[list[SliceHeader]]:
    """Split colliding `headers` by field of view, which usually differs between two patients in one directory.

    File names and times are not reliable for this.
    """
    if not has_uid_collision(headers, sampler):
        return [headers]
    groups = list(group_by(headers, _get_field_of_view).values())
    return groups if min(map(len, groups)) >= _MIN_COLLISION_COUNT else [headers]


def _drop_duplicates(headers: Sequence[SliceHeader]) -> list[SliceHeader]:
    copies_by_key = group_by(
        headers, lambda header: (header.instance_uid or header.path, header.position_mm, _get_slice_key(header))
    )
    return [max(copies, key=lambda header: header.is_complete) for copies in copies_by_key.values()]


def _get_slice_key(header: SliceHeader) -> Hashable:
    """Return the fields that distinguish a slice from the others in its series."""
    slice_id = header.position_mm if header.instance_number is None else (header.instance_number, header.frame_index)
    return (
        slice_id,
        header.phase_percent,
        header.time_point,
        header.trigger_ms,
        header.acquisition,
        header.image_category,
    )


def _are_different_scans(
    slices: Sequence[SliceHeader], other_slices: Sequence[SliceHeader], sampler: SliceSampler
) -> bool:
    others_by_key = {
        _get_slice_key(header): header for header in other_slices if header.is_complete and len(header.shape) == 2
    }
    pairs = [
        (header, others_by_key[_get_slice_key(header)])
        for header in slices
        if header.is_complete and _get_slice_key(header) in others_by_key
    ]
    if len(pairs) < 2 and len(slices) > 1:
        return False
    if not pairs or slices[0].modality != "CT":
        return False
    first, second = sorted(pairs, key=lambda pair: pair[0].position_mm)[len(pairs) // 2]
    if first.position_mm != second.position_mm:
        return first.instance_uid == second.instance_uid or is_anonymous(first.info.patient_id)
    pixel_hashes = {sampler.hash_pixels(first), sampler.hash_pixels(second)}
    return len(pixel_hashes) == 2 and "" not in pixel_hashes

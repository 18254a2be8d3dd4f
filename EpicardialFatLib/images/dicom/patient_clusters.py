"""Clustering the volumes of one study UID by patient, where name, birth date, sex and study date agree."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby
from pathlib import Path

import numpy as np

from ..scan import is_anonymous
from .anatomy import Thumbnail, compute_similarity, read_thumbnail
from .duplicates import deduplicate_slices
from .headers import SliceHeader
from .image_categories import get_unsupported_category_message
from .overlap import (
    SliceHeaders,
    compute_slice_positions_mm,
    group_by,
    is_typical_gap,
    merge_adjacent_groups,
    sort_by_position,
)
from .sampling import SliceSampler
from .series_parts import has_slice_geometry

# Thresholds on `compute_similarity`; docs/reference/input.md gives their calibration.
MIN_SAME_SIMILARITY = 0.48
MAX_DIFFERENT_SIMILARITY = 0.42
_MIN_SLICE_COUNT = 10
_MIN_LENGTH_MM = 60  # Shorter stacks are slabs of a gated scan, or too short to compare.
_ADJACENCY_TOLERANCE_MM = 12  # Volumes whose gap or overlap is smaller are adjacent.


class PatientMatch(IntEnum):
    """Whether two volumes are of one patient. A higher value overrides a lower one."""

    NO_EVIDENCE = 0
    AMBIGUOUS = 1
    DIFFERENT = 2
    SAME = 3


@dataclass(eq=False)
class _SliceGroup:
    """Slices that are assumed to be of one patient."""

    slices: SliceHeaders
    scan_slices: SliceHeaders  # The list from `deduplicate_slices` that contains them.
    is_comparable: bool = False
    thumbnail: Thumbnail | None = None


def get_series_name(header: SliceHeader) -> Hashable:
    """Return the fields of `header` that identify a series without its UID."""
    return header.modality, header.info.series_number, header.description, header.info.kernel, header.label_checksum


def cluster_by_patient(
    all_series: Sequence[SliceHeaders], sampler: SliceSampler
) -> list[tuple[list[SliceHeaders], bool]]:
    """Cluster the scans in `all_series` by patient, reading pixels with `sampler` if the headers are insufficient.

    Return the scans of each patient, and whether one of them may be another patient's.
    """
    scans = [scan for series in all_series for scan in deduplicate_slices(series, sampler)]
    if is_anonymous(scans[0][0].info.patient_id):
        volumes = [_SliceGroup(slices, scan, _is_comparable(slices)) for scan in scans for slices in _split_scan(scan)]
    elif len(scans) > len(all_series):
        volumes = [_SliceGroup(scan, scan) for scan in scans]
    else:
        return [(scans, False)]
    if len(comparable_volumes := [volume for volume in volumes if volume.is_comparable]) > 1:
        for volume in comparable_volumes:
            volume.thumbnail = read_thumbnail([header for header in volume.slices if header.is_complete], sampler)

    def get_priority(volume: _SliceGroup) -> tuple[bool, ...]:
        """Return a sort key that is highest for the volumes that can start a cluster."""
        has_collision = any(_compare_headers(volume, other) is PatientMatch.DIFFERENT for other in volumes)
        return has_collision, bool(volume.thumbnail and volume.thumbnail.is_chest), volume.is_comparable

    clusters: list[dict[_SliceGroup, PatientMatch]] = []
    for volume in sorted(volumes, key=get_priority, reverse=True):
        matches = [(_compare_with_cluster(volume, list(cluster)), cluster) for cluster in clusters]
        if matches := [pair for pair in matches if pair[0] is not PatientMatch.DIFFERENT]:
            match, cluster = max(
                matches, key=lambda pair: (pair[0], max(_get_affinity(volume, member) for member in pair[1]))
            )
            cluster[volume] = match
        else:
            clusters.append({volume: PatientMatch.SAME})
    return [(_select_slices(scans, list(cluster)), PatientMatch.AMBIGUOUS in cluster.values()) for cluster in clusters]


def _split_scan(scan: SliceHeaders) -> list[SliceHeaders]:
    """Split `scan` by geometry, acquisition number and directory. Slabs that continue each other stay together."""

    def get_slab_key(header: SliceHeader) -> Hashable:
        return header.acquisition, os.path.dirname(header.path), header.position_mm[:2]

    def get_image_key(header: SliceHeader) -> Hashable:
        geometry = header.shape, header.pixel_spacing_mm, header.orientation
        return has_slice_geometry(header), header.info, header.image_category, geometry

    volumes = []
    for slices in group_by(scan, get_image_key).values():
        groups = list(group_by(slices, get_slab_key).values())
        if len(groups) == 1 or not _is_comparable(slices):
            volumes.append(slices)
            continue
        ordered = sort_by_position(slices)
        is_evenly_spaced = is_typical_gap(np.diff(compute_slice_positions_mm(ordered))).all()
        if is_evenly_spaced and len(list(groupby(ordered, get_slab_key))) == len(groups):
            volumes.append(slices)
        else:
            volumes += filter(_is_comparable, groups)
            volumes += merge_adjacent_groups((group for group in groups if not _is_comparable(group)), 0.5)
    return volumes


def _is_comparable(slices: SliceHeaders) -> bool:
    first_header = slices[0]
    if (
        first_header.modality != "CT"
        or "LOCALIZER" in first_header.image_type
        or get_unsupported_category_message(first_header.image_category)
        or not has_slice_geometry(first_header)
    ):
        return False
    complete_slices = [header for header in slices if header.is_complete]
    return len(complete_slices) >= _MIN_SLICE_COUNT and bool(
        np.ptp(compute_slice_positions_mm(complete_slices)) >= _MIN_LENGTH_MM
    )


def _compare_with_cluster(volume: _SliceGroup, cluster: Sequence[_SliceGroup]) -> PatientMatch:
    header_match = max(_compare_headers(volume, other) for other in cluster)
    if header_match is PatientMatch.DIFFERENT:
        return header_match
    match = PatientMatch.NO_EVIDENCE
    for other in cluster:
        if volume.is_comparable and other.is_comparable and match is not PatientMatch.SAME:
            match = max(match, _compare_anatomy(volume, other))
    return header_match if header_match is PatientMatch.AMBIGUOUS and match is not PatientMatch.DIFFERENT else match


def _compare_headers(first: _SliceGroup, second: _SliceGroup) -> PatientMatch:
    """Compare by header: no patient has two different scans with one series UID, or one series number and name."""
    first_header = first.scan_slices[0]
    second_header = second.scan_slices[0]
    if first.scan_slices is second.scan_slices:
        return PatientMatch.NO_EVIDENCE
    has_same_name = get_series_name(first_header) == get_series_name(second_header)
    if first_header.info.series_uid == second_header.info.series_uid and (
        first_header.info.series_uid or has_same_name
    ):
        return PatientMatch.DIFFERENT
    is_numbered_ct = (
        first_header.modality == "CT" and first_header.info.series_number and is_anonymous(first_header.info.patient_id)
    )
    are_volumes = min(len(first.scan_slices), len(second.scan_slices)) >= _MIN_SLICE_COUNT
    if not (
        has_same_name and is_numbered_ct and are_volumes and first_header.phase_percent == second_header.phase_percent
    ):
        return PatientMatch.NO_EVIDENCE
    if os.path.dirname(first_header.path) != os.path.dirname(second_header.path):
        return PatientMatch.DIFFERENT
    has_same_type = (first_header.info.slice_thickness_mm, first_header.image_type) == (
        second_header.info.slice_thickness_mm,
        second_header.image_type,
    )
    return PatientMatch.AMBIGUOUS if has_same_type else PatientMatch.NO_EVIDENCE


def _compare_anatomy(first: _SliceGroup, second: _SliceGroup) -> PatientMatch:
    """Compare by thumbnail. A low similarity is evidence only if both volumes should show the same body region."""
    first_thumbnail = first.thumbnail
    second_thumbnail = second.thumbnail
    if first_thumbnail is None or second_thumbnail is None:
        return PatientMatch.AMBIGUOUS
    low_mm = max(first_thumbnail.z_mm[0], second_thumbnail.z_mm[0])
    high_mm = min(first_thumbnail.z_mm[-1], second_thumbnail.z_mm[-1])
    overlap_mm = high_mm - low_mm
    are_coincident = overlap_mm >= min(np.ptp(first_thumbnail.z_mm), np.ptp(second_thumbnail.z_mm)) / 2
    similarity = compute_similarity(first_thumbnail.voxels, second_thumbnail.voxels)
    if similarity < MIN_SAME_SIMILARITY and not are_coincident and overlap_mm > -_ADJACENCY_TOLERANCE_MM:
        similarity = max(
            similarity,
            compute_similarity(
                first_thumbnail.crop_z_range(low_mm, high_mm), second_thumbnail.crop_z_range(low_mm, high_mm)
            ),
        )
    if similarity >= MIN_SAME_SIMILARITY:
        return PatientMatch.SAME
    headers = first.slices[0], second.slices[0]
    has_same_frame = headers[0].frame_of_reference_uid == headers[1].frame_of_reference_uid != ""
    if (first_thumbnail.is_chest and second_thumbnail.is_chest) or (are_coincident and has_same_frame):
        may_be_slabs = (
            abs(overlap_mm) < _ADJACENCY_TOLERANCE_MM and headers[0].pixel_spacing_mm == headers[1].pixel_spacing_mm
        )
        return (
            PatientMatch.DIFFERENT
            if similarity < MAX_DIFFERENT_SIMILARITY and not may_be_slabs
            else PatientMatch.AMBIGUOUS
        )
    may_be_same_region = are_coincident or first_thumbnail.is_chest == second_thumbnail.is_chest
    return (
        PatientMatch.AMBIGUOUS
        if may_be_same_region and headers[0].hints == headers[1].hints
        else PatientMatch.NO_EVIDENCE
    )


def _get_affinity(first: _SliceGroup, second: _SliceGroup) -> tuple[int, ...]:
    """Break ties between clusters: by scan, then by common parent directories, then by frame of reference."""
    first_header = first.slices[0]
    second_header = second.slices[0]
    common_parents = set(Path(first_header.path).parents) & set(Path(second_header.path).parents)
    return (
        first.scan_slices is second.scan_slices,
        len(common_parents),
        first_header.frame_of_reference_uid == second_header.frame_of_reference_uid,
    )


def _select_slices(scans: Sequence[SliceHeaders], cluster: Sequence[_SliceGroup]) -> list[SliceHeaders]:
    """Return the slices of `scans` that are in `cluster`, in their original order."""
    members = {(header.path, header.frame_index) for volume in cluster for header in volume.slices}
    return [
        slices
        for scan in scans
        if (slices := [header for header in scan if (header.path, header.frame_index) in members])
    ]

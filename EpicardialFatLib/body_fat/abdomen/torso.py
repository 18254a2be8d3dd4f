"""Segmentation of the torso in an axial slice, without the table and the arms, and of the lungs within it."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from ...fat.window import STANDARD_WINDOW
from ...images.geometry.morphology import dilate_slice, fill_holes, keep_largest_component
from ...images.geometry.volume import Array, Mask

SKIN_HU = -300
BONE_HU = 250
MIN_BODY_RADIUS_MM = 8  # Thinner structures are the table top, a blanket or a lead.
MAX_LIMB_RADIUS_MM = 58  # Every arm is thinner than this.
MIN_LUNG_AREA_MM2 = 11_000
_DOWNSAMPLING_FACTOR = 2


def find_torso(hu: Array, pixel_mm: float) -> Mask:
    """Return the mask of the torso in the slice `hu` with pixel size `pixel_mm`, which is empty if there is none."""
    row_count, column_count = (size // _DOWNSAMPLING_FACTOR for size in hu.shape)
    coarse_hu = (
        hu[: row_count * _DOWNSAMPLING_FACTOR, : column_count * _DOWNSAMPLING_FACTOR]
        .reshape(row_count, _DOWNSAMPLING_FACTOR, column_count, _DOWNSAMPLING_FACTOR)
        .mean(axis=(1, 3))
    )
    step_mm = pixel_mm * _DOWNSAMPLING_FACTOR
    depth_mm = _compute_distance_mm(np.pad(fill_holes(coarse_hu > SKIN_HU), 1), step_mm)[1:-1, 1:-1]
    if depth_mm.max() < 3 * MIN_BODY_RADIUS_MM:
        return np.zeros(hu.shape, bool)
    # An opening with a large disk gives the trunk. A component that it removes is kept if it is a fat fold or a breast.
    radius_mm = min(MAX_LIMB_RADIUS_MM, 0.7 * depth_mm.max())
    core_labels, _ = ndimage.label(depth_mm > radius_mm)
    trunk = _compute_distance_mm(core_labels != core_labels.flat[depth_mm.argmax()], step_mm) <= radius_mm + step_mm
    core_distance_mm = _compute_distance_mm(depth_mm <= MIN_BODY_RADIUS_MM, step_mm)
    body = (core_distance_mm <= MIN_BODY_RADIUS_MM + step_mm) & (depth_mm > 0)
    labels, label_count = ndimage.label(body & ~trunk)
    pixel_counts, fat_counts, bone_counts = (
        np.bincount(labels.ravel(), weights.ravel(), label_count + 1)
        for weights in (body, STANDARD_WINDOW.contains_hu(coarse_hu), coarse_hu > BONE_HU)
    )
    is_fat_fold = (fat_counts > 0.4 * pixel_counts) & (bone_counts == 0) & (np.arange(label_count + 1) > 0)
    coarse_torso = (trunk & body) | is_fat_fold[labels]
    labels, _ = ndimage.label(coarse_torso)
    coarse_torso = ndimage.binary_dilation(labels == labels.flat[depth_mm.argmax()])
    upsampled_torso = np.pad(
        coarse_torso.repeat(_DOWNSAMPLING_FACTOR, 0).repeat(_DOWNSAMPLING_FACTOR, 1),
        [(0, size % _DOWNSAMPLING_FACTOR) for size in hu.shape],
        "edge",
    )
    # The opening extends into an arm or the table where they touch the trunk. Their fat is separated by skin, and lies
    # mostly outside the mask.
    fat_labels, label_count = ndimage.label(STANDARD_WINDOW.contains_hu(hu) & (hu < -65) & ~dilate_slice(hu < SKIN_HU))
    is_torso_fat = np.bincount(fat_labels[upsampled_torso], minlength=label_count + 1) > 0.5 * np.bincount(
        fat_labels.ravel()
    )
    is_torso_fat[0] = True
    return fill_holes(
        keep_largest_component(upsampled_torso & (hu > SKIN_HU) & ~dilate_slice(~is_torso_fat[fat_labels]))
    )


def find_lungs(hu: Array, torsos: Mapping[int, Mask], pixel_mm: float) -> Mask:
    """Return the air components of the volume `hu` that have a larger cross-section than any bowel loop.

    `torsos` maps slice indices to torso masks, and `pixel_mm` is the pixel size.
    """
    air = np.zeros(hu.shape, bool)
    for slice_index, torso in torsos.items():
        air[slice_index] = ndimage.minimum_filter(torso & (hu[slice_index] < -450), 3)
    labels, label_count = ndimage.label(air)
    is_lung = np.zeros(label_count + 1, bool)
    for plane in labels[np.count_nonzero(air, axis=(1, 2)) * pixel_mm**2 > MIN_LUNG_AREA_MM2]:
        is_lung |= np.bincount(plane.ravel(), minlength=label_count + 1) * pixel_mm**2 > MIN_LUNG_AREA_MM2 / 3
    is_lung[0] = False
    return np.asarray(is_lung[labels])


def _compute_distance_mm(mask: Mask, step_mm: float) -> Array:
    return np.asarray(ndimage.distance_transform_edt(mask, step_mm))

"""Detection of a pericardial effusion along rays that cross the contour.

The network may place the contour inside, outside or within the fluid. The rays therefore search for a layer that
touches the contour, and that either has lower HU than the heart or lies between the epicardial fat and its
surroundings.
"""

import numpy as np

from ...fat.window import STANDARD_WINDOW
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.volume import Array, Volume

SLICE_COUNT = 10
SECTOR_COUNT = 48
RAYS_PER_SECTOR = 8
PROFILE_DEPTHS_MM = np.arange(-18, 6.0)  # Measured outward from the contour.
LAYER_DEPTHS_MM = range(-5, 5)  # Candidate depths for the center of a 3 mm layer.
FLUID_RANGE_HU = (-5, 50)  # The upper bound includes blood.
# These are fractions of the sectors. Hearts without an effusion reach 0.10 and 0.37, respectively.
OUTSIDE_FAT_FRACTION_THRESHOLD = 0.17
ANY_LAYER_FRACTION_THRESHOLD = 0.55


def has_fluid_layer(ct: Volume, pericardium_mask: CroppedMask) -> bool:
    """Return whether `ct` shows a layer of fluid along enough of the surface of `pericardium_mask`."""
    outside_fat_fraction, any_layer_fraction = compute_fluid_layer_fractions(ct, pericardium_mask)
    return outside_fat_fraction > OUTSIDE_FAT_FRACTION_THRESHOLD or any_layer_fraction > ANY_LAYER_FRACTION_THRESHOLD


def compute_fluid_layer_fractions(ct: Volume, pericardium_mask: CroppedMask) -> tuple[float, float]:
    """Return two fractions of the sectors around `pericardium_mask` in `ct`.

    The first counts sectors with a uniform fluid layer outside fat. The second also counts those with a fluid layer of
    lower HU than the heart.
    """
    profiles = _sample_sector_profiles(ct, pericardium_mask)
    if not len(profiles):
        return 0, 0
    heart_hu = np.median(profiles[:, PROFILE_DEPTHS_MM < -10])
    is_outside_fat, is_hypodense = np.zeros((2, len(profiles)), bool)
    for depth_mm in LAYER_DEPTHS_MM:
        layer_hu = profiles[:, np.abs(PROFILE_DEPTHS_MM - depth_mm) <= 1]
        inner_hu = profiles[:, (PROFILE_DEPTHS_MM - depth_mm < -1) & (PROFILE_DEPTHS_MM - depth_mm > -10)]
        hu = layer_hu.mean(axis=1)
        is_fluid = (hu > FLUID_RANGE_HU[0]) & (hu < FLUID_RANGE_HU[1]) & (np.ptp(layer_hu, axis=1) < 25)
        is_outside_fat |= is_fluid & (inner_hu.min(axis=1) < STANDARD_WINDOW.high)
        is_hypodense |= is_fluid & (hu < heart_hu - 18)
    return float(is_outside_fat.mean()), float((is_outside_fat | is_hypodense).mean())


def _sample_sector_profiles(ct: Volume, pericardium_mask: CroppedMask) -> Array:
    """Return the HU at `PROFILE_DEPTHS_MM` for each sector of the sampled slices, averaged over its rays."""
    angles = np.linspace(0, 2 * np.pi, SECTOR_COUNT * RAYS_PER_SECTOR, endpoint=False)
    pixels_per_mm = np.array([np.sin(angles), np.cos(angles)]) / ct.grid.spacing_mm[1:, None]
    corner = np.array([axis_range.start - 1 for axis_range in pericardium_mask.box[1:]])[:, None]
    profiles = [np.zeros((0, len(PROFILE_DEPTHS_MM)))]
    # Below this range the diaphragm abuts the heart, and above it the great vessels do.
    for slice_index in np.unique(np.linspace(0.15, 0.75, SLICE_COUNT) * len(pericardium_mask.mask) // 1).astype(int):
        slice_mask = np.pad(pericardium_mask.mask[slice_index], 1)
        if not slice_mask[::4, ::4].any():
            continue
        center = 4 * np.argwhere(slice_mask[::4, ::4]).mean(axis=0)[:, None]
        radii_mm = np.zeros(len(angles))
        for step_mm in 64 / 2 ** np.arange(8):  # Bisection works because the slice is star-shaped about its center.
            radii_mm += step_mm * _sample_nearest(slice_mask, center + (radii_mm + step_mm) * pixels_per_mm)
        points = (corner + center)[..., None] + (radii_mm[:, None] + PROFILE_DEPTHS_MM) * pixels_per_mm[..., None]
        hu = _sample_nearest(ct.voxels[pericardium_mask.box[0].start + slice_index], points).clip(-400, 400)
        profiles.append(hu.reshape(SECTOR_COUNT, RAYS_PER_SECTOR, -1).mean(axis=1))
    return np.concatenate(profiles)


def _sample_nearest(plane: Array, points: Array) -> Array:
    rows, columns = (points + 0.5).astype(np.int32)
    return np.asarray(plane[rows.clip(0, plane.shape[0] - 1), columns.clip(0, plane.shape[1] - 1)])

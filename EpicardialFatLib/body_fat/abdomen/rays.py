"""Candidates for the outer surface of the muscle wall, found along rays from the skin to the center."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Array, Mask

RAY_COUNT = 180
RAY_ANGLES = np.arange(RAY_COUNT) * 2 * np.pi / RAY_COUNT
RAY_DIRECTIONS = np.column_stack([np.sin(RAY_ANGLES), np.cos(RAY_ANGLES)])  # As (row, column).
MIN_MUSCLE_HU = -25
MAX_SKIN_THICKNESS_MM = 7  # A ray with no fat within this depth has no subcutaneous fat.
COMPRESSED_SKIN_THICKNESS_MM = 11
MIN_FAT_PAD_MM = 5
BREAST_BEYOND_LUNG_MM = 16
MIN_WALL_THICKNESS_MM = 3  # Thinner structures are vessels and fascia.
HOG_CELL_MM = 14
HOG_BIN_COUNT = 8


@dataclass(frozen=True, eq=False)
class WallCandidates:
    """One candidate per ray of a slice. The fields in mm are radii from `center`."""

    center: Array  # Row and column.
    skin_mm: Array
    wall_mm: Array
    lung_mm: Array  # Zero where the ray meets no lung.
    # A histogram of oriented gradients (HOG), relative to the ray so that it does not depend on the ray's angle.
    appearance: Array


def find_wall_candidates(hu: Array, torso: Mask, lung: Mask, pixel_mm: float) -> WallCandidates:
    """Find the outermost muscle under the skin along each ray of the axial slice `hu`.

    `torso` and `lung` are masks of that slice, and `pixel_mm` is its pixel size.
    """
    pixels = np.argwhere(torso[::2, ::2]) * 2
    center = pixels.mean(axis=0)
    radii_mm = np.arange(int(np.linalg.norm(pixels - center, axis=1).max() * pixel_mm) + HOG_CELL_MM, dtype=np.float32)
    points = center[:, None, None] + RAY_DIRECTIONS.T[..., None] * radii_mm / pixel_mm
    profiles_hu = ndimage.map_coordinates(np.where(torso, hu, -400).clip(-400, 100), points, order=1, cval=-400)
    skin_mm = _find_outermost_hit(profiles_hu > -300)
    depth_mm = skin_mm[:, None] - radii_mm
    subcutaneous_mm = _find_outermost_hit(
        (profiles_hu < MIN_MUSCLE_HU - 20) & (depth_mm >= 2) & (depth_mm <= MAX_SKIN_THICKNESS_MM)
    )
    start_mm = np.where(subcutaneous_mm > 0, subcutaneous_mm, skin_mm - 2)
    # Where the back presses on the table, the skin and the sheet appear thicker. They are not mistaken for the wall,
    # because no wall that thin covers so thick a fat pad.
    is_fat_pad = ndimage.minimum_filter1d(profiles_hu < MIN_MUSCLE_HU - 20, MIN_FAT_PAD_MM, axis=1) & (
        profiles_hu > -200
    )
    fat_pad_mm = _find_outermost_hit(
        is_fat_pad & (depth_mm <= COMPRESSED_SKIN_THICKNESS_MM + MIN_FAT_PAD_MM // 2) & (depth_mm > 2)
    )
    start_mm = np.where((fat_pad_mm > 0) & (RAY_DIRECTIONS[:, 0] > 0.5), fat_pad_mm, start_mm)
    # Anteriorly, tissue far outside the lungs is breast.
    lung_mm = _find_outermost_hit(ndimage.map_coordinates(lung, points, order=0))
    start_mm = np.where(
        (lung_mm > 0) & (RAY_DIRECTIONS[:, 0] < 0), np.minimum(start_mm, lung_mm + BREAST_BEYOND_LUNG_MM), start_mm
    )
    is_muscle = ndimage.minimum_filter1d(profiles_hu > MIN_MUSCLE_HU, MIN_WALL_THICKNESS_MM, axis=1)
    wall_mm = _find_outermost_hit(is_muscle & (radii_mm <= start_mm[:, None])) + MIN_WALL_THICKNESS_MM // 2
    return WallCandidates(center, skin_mm, wall_mm, lung_mm, _compute_hog_features(profiles_hu.clip(-130, 70), wall_mm))


def _find_outermost_hit(hits: Mask) -> Array:
    """Return the index of the last true value in each row of `hits`, or zero if there is none."""
    return np.asarray((hits.shape[1] - 1 - hits[:, ::-1].argmax(axis=1)) * hits.any(axis=1))


def _compute_hog_features(profiles_hu: Array, wall_mm: Array) -> Array:
    """Return the HOG of the inner and the outer half of a cell around each candidate."""
    rays = (np.arange(RAY_COUNT)[:, None, None] + np.arange(-2, 3)[:, None]) % RAY_COUNT
    radii = (wall_mm[:, None, None] + np.arange(HOG_CELL_MM) - HOG_CELL_MM // 2).clip(0, profiles_hu.shape[1] - 1)
    tangential, radial = np.gradient(profiles_hu[rays, radii], axis=(1, 2))
    tangential /= np.maximum(1, wall_mm * RAY_ANGLES[1])[:, None, None]
    bins = np.rint(np.arctan2(tangential, radial) * HOG_BIN_COUNT / (2 * np.pi)).astype(int) % HOG_BIN_COUNT
    bins += HOG_BIN_COUNT * (2 * np.arange(RAY_COUNT)[:, None, None] + (np.arange(HOG_CELL_MM) > HOG_CELL_MM // 2 + 1))
    histograms = np.bincount(bins.ravel(), np.hypot(tangential, radial).ravel(), 2 * HOG_BIN_COUNT * RAY_COUNT)
    histograms = histograms.reshape(RAY_COUNT, -1)
    return np.asarray(np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + 1e-6)))

"""Review points: regions where the contour disagrees with the locator network's coarse pericardium.

The locator is a few millimeters off everywhere, but it was trained separately and sees the whole chest, so it rarely
repeats the segmenter's errors. A region needs review if the two surfaces are unusually far apart and fat lies between
them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...fat.window import STANDARD_WINDOW
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.radial_surface import (
    RadialSurface,
    compute_ray_directions,
    compute_ring_weights,
    smooth_on_sphere,
)
from ...images.geometry.volume import Array, Mask, Volume
from ..prediction.locator_surface import LocatorSurface

TYPICAL_GAP_MM = 2.5
# The fat at a review point must exceed both a volume and a fraction of the total to justify a reader's time.
MIN_FAT_ML = 0.3
MIN_FAT_FRACTION = 0.0125
MAX_REVIEW_POINT_COUNT = 3
_COMPARISON_RING_COUNT = 48


@dataclass(frozen=True, eq=False)
class ReviewPoint:
    """A patch of the contour that a reader should check."""

    fat_ml: float  # Positive if the contour includes fat that the locator excludes; negative for the reverse.
    center_mm: Array  # On the contour, in LPS.
    surface: RadialSurface
    patch_mask: Mask  # Indexed by the rings and meridians of `surface`.

    def contains_points(self, points_mm: Array) -> Mask:
        """Return which of `points_mm` (LPS), which are on the contour, lie in the patch."""
        return self.surface.sample_by_direction(points_mm, self.patch_mask.astype(np.float32)) > 0.5


def find_review_points(
    ct: Volume, pericardium_mask: CroppedMask, slices: slice, locator_surface: LocatorSurface, fat_ml: float
) -> list[ReviewPoint]:
    """Return the review points, in descending order of the fat volume that they affect.

    Args:
        ct: The denoised CT.
        pericardium_mask: The pericardium, not clipped to the limits.
        slices: The range of slices between the limits.
        locator_surface: The surface to compare it with.
        fat_ml: The total fat volume, which sets the minimum size of a review point.
    """
    grid = ct.grid
    surface = RadialSurface.from_mask(pericardium_mask, grid, _COMPARISON_RING_COUNT)
    slice_coordinates = grid.to_index(surface.points_mm)[..., 0]
    valid_mask = (slice_coordinates > max(0, slices.start - 0.5)) & (
        slice_coordinates < min(slices.stop - 0.5, grid.shape[0] - 1)
    )
    gaps_mm = np.where(
        valid_mask, locator_surface.compute_signed_distances_mm(surface.points_mm, grid).clip(-25, 25), 0
    )
    # Subtract the low-frequency part, because a uniform offset between the surfaces is not an error.
    gaps_mm = smooth_on_sphere(gaps_mm - smooth_on_sphere(gaps_mm.clip(-3, 3), sigma_degrees=25), sigma_degrees=2)
    review_points = []
    for sign in (1, -1):
        for patch_mask in _find_connected_patches((sign * gaps_mm > TYPICAL_GAP_MM) & valid_mask):
            gap_fat_ml = _compute_gap_fat_ml(ct, surface, patch_mask, gaps_mm)
            if gap_fat_ml.sum() > max(MIN_FAT_ML, MIN_FAT_FRACTION * fat_ml):
                points_mm = surface.points_mm[patch_mask]
                center_mm = np.average(points_mm, axis=0, weights=gap_fat_ml)
                center_mm = points_mm[np.linalg.norm(points_mm - center_mm, axis=1).argmin()]
                review_points.append(ReviewPoint(sign * float(gap_fat_ml.sum()), center_mm, surface, patch_mask))
    return sorted(review_points, key=lambda review_point: -abs(review_point.fat_ml))[:MAX_REVIEW_POINT_COUNT]


def _find_connected_patches(mask: Mask) -> list[Mask]:
    """Return the connected components of `mask`, joining those that cross the seam at the first meridian."""
    labels, _ = ndimage.label(mask)
    for first_label, last_label in zip(labels[:, 0], labels[:, -1], strict=True):
        if first_label and last_label:
            labels[labels == last_label] = first_label
    return [labels == label for label in np.unique(labels[mask])]


def _compute_gap_fat_ml(ct: Volume, surface: RadialSurface, patch_mask: Mask, gaps_mm: Array) -> Array:
    """Return, for each ray of `patch_mask`, the fat volume between the contour and the locator's surface."""
    ring_count = len(patch_mask)
    step_count = 16
    radii_mm = (
        surface.radii_mm[patch_mask][:, None]
        - gaps_mm[patch_mask][:, None] * (np.arange(step_count) + 0.5) / step_count
    )
    points_mm = surface.center_mm + radii_mm[..., None] * compute_ray_directions(ring_count)[patch_mask][:, None]
    hu = ndimage.map_coordinates(ct.voxels, np.moveaxis(ct.grid.to_index(points_mm), -1, 0), order=0, cval=-1000)
    solid_angles = (
        np.broadcast_to(compute_ring_weights(ring_count), patch_mask.shape)[patch_mask] * (np.pi / ring_count) ** 2
    )
    return np.asarray(
        (STANDARD_WINDOW.contains_hu(hu) * radii_mm**2).mean(axis=1) * np.abs(gaps_mm[patch_mask]) * solid_angles / 1000
    )

"""The fat area in parallel slices from the base of the heart to its apex."""

from dataclasses import dataclass

import numpy as np

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Array, Grid
from .regions import TYPICAL_APEX_DIRECTION, compute_plane_distances_mm

OBLIQUE_SLICE_MM = 3.0


@dataclass(frozen=True, eq=False)
class AreaProfile:
    """Fat areas at increasing distances from `base_mm` along the unit vector `direction`."""

    base_mm: Array  # A point of the first slice, in LPS.
    direction: Array
    distances_mm: Array
    areas_cm2: Array

    def get_point_at(self, distance_mm: float) -> Array:
        """Return a point (LPS) in the slice that is nearest to `distance_mm` from the base."""
        nearest_mm = self.distances_mm[np.abs(self.distances_mm - distance_mm).argmin()]
        return np.asarray(self.base_mm + nearest_mm * self.direction)


def compute_area_profile(fat: CroppedMask, grid: Grid, normal: Array) -> AreaProfile:
    """Compute the area of `fat`, a mask on `grid`, in slices perpendicular to `normal`.

    The scan's own slices are used if they have that normal.
    """
    direction = normal if normal @ TYPICAL_APEX_DIRECTION > 0 else -normal
    grid = grid.crop_to_box(fat.box)
    strides_mm = np.abs(direction @ grid.steps_mm)
    step_mm = strides_mm.max() if np.sort(strides_mm)[1] < 1e-3 else max(OBLIQUE_SLICE_MM, strides_mm.max())
    center_mm = grid.to_lps(np.array(grid.shape) // 2)
    slice_indices = np.rint(compute_plane_distances_mm(grid, center_mm, direction)[fat.mask] / step_mm).astype(int)
    first_index = slice_indices.min() if slice_indices.size else 0
    voxel_counts = np.bincount(slice_indices - first_index, minlength=1)
    distances_mm = np.arange(len(voxel_counts)) * step_mm
    return AreaProfile(
        center_mm + first_index * step_mm * direction,
        direction,
        distances_mm,
        voxel_counts * grid.voxel_ml * 10 / step_mm,
    )

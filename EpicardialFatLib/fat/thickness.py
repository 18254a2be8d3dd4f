"""Fat thickness, measured inward from the pericardium along its surface normal."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.radial_surface import RadialSurface, compute_ray_directions
from ..images.geometry.volume import Array, Grid, Mask

RING_COUNT = 48  # Rings of latitude from pole to pole. Each ring has twice this number of points.
RAY_STEP_MM = 0.5
MAX_DEPTH_MM = 36
RAY_START_OFFSET_MM = 3
COLOR_RANGE_MM = (0, 20)  # The color scale is fixed, so that cases can be compared visually.
MAX_FAT_GAP_MM = 4  # A gap of this length ends the fat layer; a coronary artery within the layer does not.


@dataclass(frozen=True)
class ThicknessSummary:
    """The area-weighted mean and the maximum of a thickness map."""

    mean_mm: float
    max_mm: float


@dataclass(frozen=True, eq=False)
class ThicknessMap:
    """The fat thickness over the pericardium. Each array is indexed by ring of latitude and meridian."""

    points_mm: Array  # On the pericardium, in LPS.
    thickness_mm: Array
    areas_mm2: Array
    valid_mask: Mask  # True between the limits, except where the scan truncates the pericardium.

    def compute_summary(self) -> ThicknessSummary | None:
        """Return the mean and maximum thickness, or None if no point is valid."""
        if (maximum := self.find_maximum()) is None:
            return None
        values_mm = self.thickness_mm[self.valid_mask]
        areas_mm2 = self.areas_mm2[self.valid_mask]
        return ThicknessSummary(float(np.average(values_mm, weights=areas_mm2)), maximum[1])

    def find_maximum(self) -> tuple[Array, float] | None:
        """Return the point (LPS) with the greatest thickness and that thickness, or None if no point is valid."""
        if not self.valid_mask.any():
            return None
        # Without smoothing, a single ray along a groove or a voxel staircase would determine the maximum.
        smoothed_mm = ndimage.gaussian_filter(self.thickness_mm, 1, mode=("nearest", "wrap"))[self.valid_mask]
        return self.points_mm[self.valid_mask][smoothed_mm.argmax()], float(smoothed_mm.max())


def compute_thickness_map(pericardium_mask: CroppedMask, slices: slice, fat: CroppedMask, grid: Grid) -> ThicknessMap:
    """Measure the thickness of `fat` under the surface of `pericardium_mask`. Both are masks on `grid`.

    `pericardium_mask` must be unclipped, so that a limit is not mistaken for its surface. `slices` is the range between
    the limits.
    """
    surface = RadialSurface.from_mask(pericardium_mask, grid, RING_COUNT)
    points_mm = surface.points_mm
    smooth_radii_mm = ndimage.gaussian_filter(surface.radii_mm, 1.2, mode=("nearest", "wrap"))
    smooth_mm = smooth_radii_mm[..., None] * compute_ray_directions(RING_COUNT)
    inward_normals = np.cross(np.roll(smooth_mm, -1, 1) - np.roll(smooth_mm, 1, 1), np.gradient(smooth_mm, axis=0)) / 2
    areas_mm2 = np.linalg.norm(inward_normals, axis=-1)
    inward_normals /= areas_mm2[..., None] + 1e-12
    start_indices = grid.to_index(points_mm)
    index_steps_per_mm = inward_normals @ np.linalg.inv(grid.steps_mm).T
    slice_coordinates = start_indices[..., 0]
    lower_bound = max(slices.start - 0.5, 0)
    upper_bound = min(slices.stop - 0.5, grid.shape[0] - 1)
    return ThicknessMap(
        points_mm,
        _integrate_along_rays(fat, start_indices, index_steps_per_mm),
        areas_mm2,
        (slice_coordinates > lower_bound) & (slice_coordinates < upper_bound),
    )


def _integrate_along_rays(fat: CroppedMask, start_indices: Array, index_steps_per_mm: Array) -> Array:
    """Integrate `fat` along each ray until it reaches the myocardium. Most rays end within a few millimeters."""
    thickness_mm = np.zeros(start_indices.shape[:-1])
    gap_mm = np.zeros(start_indices.shape[:-1])
    for depth_mm in np.arange(-RAY_START_OFFSET_MM, MAX_DEPTH_MM, RAY_STEP_MM):
        active_rays = np.nonzero(gap_mm < MAX_FAT_GAP_MM)
        fat_fraction = _sample_mask(fat, start_indices[active_rays] + depth_mm * index_steps_per_mm[active_rays])
        thickness_mm[active_rays] += fat_fraction * RAY_STEP_MM
        gap_mm[active_rays] = (gap_mm[active_rays] + RAY_STEP_MM) * ((fat_fraction < 0.5) & (depth_mm > 0))
    return thickness_mm


def _sample_mask(region: CroppedMask, indices: Array) -> Array:
    if not region.mask.size:
        return np.zeros(indices.shape[:-1])
    local_indices = np.moveaxis(indices - [axis_range.start for axis_range in region.box], -1, 0)
    return np.asarray(
        ndimage.map_coordinates(region.mask.view(np.uint8), local_indices, np.float32, order=1, mode="grid-constant")
    )

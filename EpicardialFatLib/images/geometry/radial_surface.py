"""The surface of a star-shaped region, represented by its radius in every direction from a center."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .cropped_mask import CroppedMask
from .volume import Array, Grid, Volume


@dataclass(frozen=True, eq=False)
class RadialSurface:
    """A surface sampled on rings of latitude and twice as many meridians.

    Arrays are indexed by ring, from superior to inferior, and by meridian, from left towards posterior.
    """

    center_mm: Array  # LPS.
    radii_mm: Array

    @classmethod
    def from_mask(
        cls,
        mask: CroppedMask,
        grid: Grid,
        ring_count: int,
        center_mm: Array | None = None,
        *,
        is_open_ended: bool = False,
    ) -> "RadialSurface":
        """Sample the surface of `mask` on `grid` with `ring_count` rings around `center_mm` (default: the centroid).

        With `is_open_ended`, the region is taken to continue above and below the scan.
        """
        slice_range = grid.pad_box(mask.box, grid.spacing_mm)[0]
        # The in-plane padding may extend outside the grid.
        box = (slice_range, *(slice(axis_range.start - 1, axis_range.stop + 1) for axis_range in mask.box[1:]))
        field = Volume(mask.to_array(box).view(np.uint8), grid.crop_to_box(box))
        center_mm = compute_centroid_mm(mask, grid) if center_mm is None else center_mm
        max_radius_mm = float(np.linalg.norm(mask.mask.shape * grid.spacing_mm))
        return cls.from_isosurface(field, 0.5, ring_count, center_mm, max_radius_mm, is_open_ended=is_open_ended)

    @classmethod
    def from_isosurface(
        cls,
        field: Volume,
        threshold: float,
        ring_count: int,
        center_mm: Array,
        max_radius_mm: float,
        *,
        is_open_ended: bool,
    ) -> "RadialSurface":
        """Find the surface of the region where `field` exceeds `threshold`, by bisection along rays from `center_mm`.

        Each ray must cross the surface once, within `max_radius_mm`. `ring_count` and `is_open_ended` are as in
        `from_mask`.
        """
        grid = field.grid
        center_index = grid.to_index(center_mm)
        index_steps_per_mm = compute_ray_directions(ring_count) @ np.linalg.inv(grid.steps_mm).T
        radii_mm = np.zeros((ring_count, 2 * ring_count))
        boundary_mode = "nearest" if is_open_ended else "grid-constant"
        while (max_radius_mm := max_radius_mm / 2) > 0.1:
            sample_indices = np.moveaxis(
                center_index + (radii_mm + max_radius_mm)[..., None] * index_steps_per_mm, -1, 0
            )
            samples = ndimage.map_coordinates(
                field.voxels, sample_indices, output=np.float32, order=1, mode=boundary_mode
            )
            radii_mm += max_radius_mm * (samples > threshold)
        return cls(center_mm, radii_mm)

    @property
    def points_mm(self) -> Array:
        return np.asarray(self.center_mm + self.radii_mm[..., None] * compute_ray_directions(len(self.radii_mm)))

    def smooth_radii(self, sigma_degrees: float) -> "RadialSurface":
        """Return the surface with its radii smoothed by a Gaussian of `sigma_degrees`."""
        return RadialSurface(self.center_mm, smooth_on_sphere(self.radii_mm, sigma_degrees))

    def compute_center_distances_mm(self, points_mm: Array) -> Array:
        """Return the distance of each of `points_mm` from the center."""
        return np.asarray(np.linalg.norm(points_mm - self.center_mm, axis=-1))

    def sample_by_direction(self, points_mm: Array, values: Array) -> Array:
        """Interpolate `values`, indexed by ring and meridian, in the direction of each of `points_mm`."""
        left, posterior, superior = np.moveaxis(points_mm - self.center_mm, -1, 0)
        samples_per_radian = len(values) / np.pi
        ring = np.arctan2(np.hypot(left, posterior), superior) * samples_per_radian - 0.5
        meridian = np.arctan2(posterior, left) % (2 * np.pi) * samples_per_radian
        wrapped_values = np.column_stack([values, values[:, 0]])
        return np.asarray(ndimage.map_coordinates(wrapped_values, [ring, meridian], order=1, mode="nearest"))


def compute_ray_directions(ring_count: int) -> Array:
    """Return a unit vector in LPS for each of `ring_count` rings and each meridian."""
    polar, azimuth = np.meshgrid(
        (np.arange(ring_count) + 0.5) * np.pi / ring_count,
        np.arange(2 * ring_count) * np.pi / ring_count,
        indexing="ij",
    )
    return np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], axis=-1)


def compute_ring_weights(ring_count: int) -> Array:
    """Return the area weight of each of `ring_count` rings as a column: its circumference relative to the equator's."""
    return np.sin((np.arange(ring_count) + 0.5) * np.pi / ring_count)[:, None]


def smooth_on_sphere(values: Array, sigma_degrees: float) -> Array:
    """Smooth `values` with a Gaussian of `sigma_degrees` that is as wide at the poles as at the equator."""
    ring_count = len(values)
    scaled_frequencies = np.arange(ring_count + 1) * np.radians(sigma_degrees) / compute_ring_weights(ring_count)
    values = np.fft.irfft(np.fft.rfft(values) * np.exp(-0.5 * scaled_frequencies**2))
    great_circles = np.vstack([values, np.roll(values, ring_count, axis=1)[::-1]])
    return np.asarray(
        ndimage.gaussian_filter1d(great_circles, sigma_degrees * ring_count / 180, axis=0, mode="wrap")[:ring_count]
    )


def compute_centroid_mm(mask: CroppedMask, grid: Grid) -> Array:
    """Return the LPS centroid of `mask` on `grid`, estimated from every fourth row and column."""
    sampled_indices = np.argwhere(mask.mask[:, ::4, ::4]) * (1, 4, 4)
    return grid.crop_to_box(mask.box).to_lps(
        (sampled_indices if len(sampled_indices) else np.argwhere(mask.mask)).mean(axis=0)
    )

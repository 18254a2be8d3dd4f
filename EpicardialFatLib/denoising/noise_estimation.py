"""Estimation of the coarseness and the nonuniformity of noise, neither of which the median noise level shows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..images.geometry.volume import Array, Mask
from ..images.noise import MIN_TILE_COUNT, compute_tile_size, estimate_local_noise_hu
from . import denoiser

EFFECTIVE_NOISE_EXPONENT = 4  # Around 30 HU, the false fat volume grows at least with this power of the noise.
PEAK_NOISE_PERCENTILE = 95  # Of the tiles. The few above it may be bowel or bone.
# Brighter blood is too far from the HU threshold to become false fat, and nonuniform contrast would be mistaken for
# noise.
MAX_TILE_TISSUE_HU = 200
# Fewer tiles are not representative of the heart: with contrast, they may all be muscle between the chambers.
MIN_EFFECTIVE_NOISE_TILE_COUNT = 24
COARSE_NOISE_WEIGHT = 1.9  # Of coarse noise relative to total noise, for working pixels of 1 mm.
MAX_COARSE_NOISE_PIXEL_MM = 1.3  # With larger pixels, half the resolution shows anatomy rather than coarse noise.
NONUNIFORM_NOISE_RATIO = 1.4  # Relative to the median. The denoiser tolerates about this error in its noise level.
TYPICAL_COARSENESS = 1.1
LOW_FREQUENCY_COARSENESS = 1.35
STREAK_ANISOTROPY_THRESHOLD = 2  # The ratio of pixel differences across the streaks to those along them.
# Streaks and low-frequency noise extend further than a tile, and further than the denoiser's training noise.
COARSE_NOISE_GAIN = 1.5


class NoiseLevels(NamedTuple):
    """The noise levels to pass to the denoiser, and whether the noise is of a type that it only partly removes."""

    fine_hu: float
    coarse_hu: float
    has_low_frequency_noise: bool = False
    has_streaks: bool = False


class NoiseEstimator:
    """Noise statistics of a set of slices. Those for the denoiser use its working pixels, computed on demand."""

    def __init__(self, slices: Array, region_mask: Mask, pixel_mm: Array) -> None:
        """Prepare to analyze `slices` within `region_mask`. `pixel_mm` is their row and column spacing."""
        self._binning_factors = denoiser.get_binning_factors(pixel_mm)
        row_factor, column_factor = self._binning_factors
        row_count, column_count = slices.shape[1:] // self._binning_factors * self._binning_factors
        self._slices = slices[:, :row_count, :column_count]
        self._region_mask = region_mask[:, :row_count:row_factor, :column_count:column_factor]
        self._pixel_mm = float((pixel_mm * self._binning_factors).mean())
        self.tile_shape = self._binning_factors * compute_tile_size(self._pixel_mm)  # In rows and columns of the scan.
        # The smaller the pixels, the more of any noise remains at half their resolution.
        self._coarse_weight = COARSE_NOISE_WEIGHT * float(np.sqrt(min(self._pixel_mm, denoiser.MAX_WORKING_PIXEL_MM)))
        if self._pixel_mm > MAX_COARSE_NOISE_PIXEL_MM:
            self._coarse_weight = 0

    def estimate_effective_nonuniform_noise_hu(self) -> float:
        """Estimate the level of uniform noise that would add as much false fat as the actual noise."""
        hu = self._slices[:, :: self._binning_factors[0], :: self._binning_factors[1]]
        valid_noise_hu = _select_finite(
            estimate_local_noise_hu(hu, self._pixel_mm, self._region_mask, MAX_TILE_TISSUE_HU)
        )
        if valid_noise_hu.size < MIN_EFFECTIVE_NOISE_TILE_COUNT:
            return 0
        valid_noise_hu = valid_noise_hu.clip(max=np.percentile(valid_noise_hu, PEAK_NOISE_PERCENTILE))
        return float(np.mean(valid_noise_hu**EFFECTIVE_NOISE_EXPONENT) ** (1 / EFFECTIVE_NOISE_EXPONENT))

    def estimate_effective_coarse_noise_hu(self) -> float:
        """Estimate the level of fine noise that would add as much false fat as the coarse noise."""
        return self._coarse_weight * self._median_noise_hu[1] if self._median_noise_hu else 0

    def is_nonuniform(self) -> bool:
        """Return whether the noise varies too much between tiles for the denoiser to use a single level."""
        valid_noise_hu = _select_finite(self.tile_noise_hu)
        if self._median_noise_hu is None or valid_noise_hu.size < MIN_TILE_COUNT:
            return False
        low_hu, high_hu = np.percentile(valid_noise_hu, (10, PEAK_NOISE_PERCENTILE))
        return bool(
            high_hu > NONUNIFORM_NOISE_RATIO * self._median_noise_hu[0] or high_hu > NONUNIFORM_NOISE_RATIO**2 * low_hu
        )

    def estimate_levels(self, *, use_noisiest_tiles: bool) -> NoiseLevels | None:
        """Estimate the noise levels of the whole region, or of its noisiest part if `use_noisiest_tiles`."""
        hu = self._working_hu
        region_mask = self._region_mask
        noise_levels = self._median_noise_hu
        if use_noisiest_tiles:
            tile_size = compute_tile_size(self._pixel_mm)
            min_noise_hu = (
                np.percentile(_select_finite(self.tile_noise_hu), PEAK_NOISE_PERCENTILE) / NONUNIFORM_NOISE_RATIO
            )
            region_mask = (self.tile_noise_hu >= min_noise_hu).repeat(tile_size, 1).repeat(tile_size, 2)
            hu = hu[:, : region_mask.shape[1], : region_mask.shape[2]]
            noise_levels = denoiser.estimate_noise_levels(hu, self._pixel_mm, region_mask) or noise_levels
        if noise_levels is None:
            return None
        fine_hu, coarse_hu = noise_levels
        coarseness = self._coarse_weight * coarse_hu / max(1, fine_hu)
        has_streaks = _compute_anisotropy(hu, region_mask) > STREAK_ANISOTROPY_THRESHOLD
        coarse_gain = float(
            np.interp(coarseness, (TYPICAL_COARSENESS, LOW_FREQUENCY_COARSENESS), (1, COARSE_NOISE_GAIN))
        )
        coarse_hu *= COARSE_NOISE_GAIN if has_streaks else coarse_gain
        return NoiseLevels(fine_hu, coarse_hu, coarseness > LOW_FREQUENCY_COARSENESS, has_streaks)

    @cached_property
    def tile_noise_hu(self) -> Array:
        """The fine noise around each tile, or NaN where it is unknown."""
        return estimate_local_noise_hu(self._working_hu, self._pixel_mm, self._region_mask)

    @cached_property
    def _working_hu(self) -> Array:
        return denoiser.to_working_resolution(self._slices, self._binning_factors)

    @cached_property
    def _median_noise_hu(self) -> tuple[float, float] | None:
        return denoiser.estimate_noise_levels(self._working_hu, self._pixel_mm, self._region_mask)


def _compute_anisotropy(hu: Array, region_mask: Mask) -> float:
    """Return the largest ratio of the median differences between neighboring pixels in two orthogonal directions."""
    corners = (hu[:, :-1, :-1], hu[:, :-1, 1:], hu[:, 1:, :-1], hu[:, 1:, 1:])
    inner_mask = region_mask[:, 1:, 1:]
    top_left, top_right, bottom_left, bottom_right = (corner[inner_mask] for corner in corners)
    orthogonal_differences = (
        (top_left - top_right, top_left - bottom_left),
        (top_left - bottom_right, top_right - bottom_left),
    )
    median_differences = np.median(np.abs(orthogonal_differences), axis=-1).clip(min=1)
    return float((median_differences.max(axis=1) / median_differences.min(axis=1)).max())


def _select_finite(tiles_hu: Array) -> Array:
    return np.asarray(tiles_hu[np.isfinite(tiles_hu)])

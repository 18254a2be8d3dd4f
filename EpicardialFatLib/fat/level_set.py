"""Level-set refinement of the thresholded fat in one slice. docs/reference/method.md defines the energy.

The level-set function `phi` is negative in fat and positive elsewhere. Lengths are in working pixels.
"""

import numpy as np
from scipy import ndimage

from ..images.geometry.resampling import SamplingGrid, resample_array
from ..images.geometry.volume import Array, Mask
from .mixture import fit_log_density
from .window import HuWindow

WORKING_PIXEL_MM = 0.7  # Smaller pixels are averaged to about this size, and the result is interpolated back.
LENGTH_WEIGHT = 0.3  # Penalizes contour length.
DATA_WEIGHT = 0.35  # Rewards the fit to the Gaussian mixtures.
DISTANCE_REGULARIZATION_WEIGHT = 0.04  # Keeps `phi` close to a signed distance function.
TIME_STEP = 1.5
ITERATION_COUNT = 6
EDGE_GRADIENT_HU = 40  # The gradient per pixel at which the edge indicator is 0.5.
HEAVISIDE_EPSILON = 1.0  # The half-width of the smoothed Heaviside function.
BAND_HALF_WIDTH = 2.0  # `phi` is clipped to this magnitude.
MAX_LOG_ODDS = 6
MIN_LOG_ODDS_PER_HU = 0.04
MIN_PIXEL_COUNT = 20
_BIN_CENTERS_HU = np.arange(-252, 152, 4.0) + 1.5


def refine_slice(
    hu: Array, fat_mask: Mask, pericardium_mask: Mask, candidate_mask: Mask, pixel_mm: Array, window: HuWindow
) -> tuple[Mask, float]:
    """Return the refined fat within the pericardium, and its sub-voxel area in pixels.

    Args:
        hu: The slice.
        fat_mask: The thresholded fat, which initializes the level set.
        pericardium_mask: The pixels inside the pericardium.
        candidate_mask: The pixels that may be classified as fat.
        pixel_mm: The row and column spacing.
        window: The HU threshold, whose upper bound sets the decision boundary.
    """
    factors = np.maximum(1, np.rint(WORKING_PIXEL_MM / pixel_mm - 0.1)).astype(int)
    native_grid = SamplingGrid(np.zeros(3), np.ones(3), (1, *hu.shape))
    working_grid = native_grid.downsample_by(np.r_[1, factors])
    domain_mask = _downsample_mean(pericardium_mask & candidate_mask, factors) > 0.5
    working_hu = _downsample_mean(hu.clip(_BIN_CENTERS_HU[0], _BIN_CENTERS_HU[-1]), factors)
    bin_indices = ((working_hu - _BIN_CENTERS_HU[0]) / 4 + 0.5).astype(np.uint8)
    fat_fraction = _downsample_mean(fat_mask, factors)
    # Training pixels are labeled by their neighborhood. Labeled by their own HU, both histograms would be truncated at
    # the threshold and would not represent the noise.
    local_fat_fraction = ndimage.uniform_filter(fat_fraction, 3)
    class_masks = local_fat_fraction < 0.5, local_fat_fraction >= 0.5
    histograms = np.array(
        [
            np.bincount(bin_indices[domain_mask & class_mask], minlength=len(_BIN_CENTERS_HU))
            for class_mask in class_masks
        ]
    )
    if histograms.sum(axis=1).min() < MIN_PIXEL_COUNT:
        return fat_mask & pericardium_mask, float(np.count_nonzero(fat_mask & pericardium_mask))
    # The length term is disabled where fat ends at the pericardium or the lung; otherwise it would erode thin fat.
    edge_indicator = _compute_edge_indicator(working_hu) * domain_mask
    edge_indicator[:-1, :-1] *= domain_mask[1:, :-1] & domain_mask[:-1, 1:]
    # This approximates a signed distance, and is much faster to compute.
    initial_phi = BAND_HALF_WIDTH * (1 - fat_fraction - local_fat_fraction)
    phi = _evolve_level_set(
        initial_phi, _compute_log_odds(histograms, window).astype(np.float32)[bin_indices], edge_indicator
    )
    if factors.max() > 1:
        phi = resample_array(phi[None] - BAND_HALF_WIDTH, working_grid, native_grid)[0] + BAND_HALF_WIDTH
    eligible_mask = pericardium_mask & candidate_mask
    scaled_phi = phi[eligible_mask & (phi < HEAVISIDE_EPSILON)].clip(min=-HEAVISIDE_EPSILON) / HEAVISIDE_EPSILON
    return eligible_mask & (phi < 0), float((1 - scaled_phi - np.sin(np.pi * scaled_phi) / np.pi).sum() / 2)


def _downsample_mean(values: Array, factors: Array) -> Array:
    row_count, column_count = values.shape // factors * factors
    sums = np.zeros((row_count // factors[0], column_count // factors[1]), np.float32)
    for row, column in np.ndindex(*factors):
        sums += values[row : row_count : factors[0], column : column_count : factors[1]]
    return sums / int(factors.prod())


def _compute_log_odds(histograms: Array, window: HuWindow) -> Array:
    """Return the log odds against fat at each of `_BIN_CENTERS_HU`, from the non-fat and the fat histogram."""
    non_fat_log_density, fat_log_density = fit_log_density(histograms, _BIN_CENTERS_HU)
    log_odds = non_fat_log_density - fat_log_density
    # Far from both means the wider Gaussian dominates, so force the odds to be monotonic in HU.
    peak_index = int(histograms[1].argmax())
    log_odds[:peak_index] = log_odds[peak_index]
    log_odds = np.maximum.accumulate(log_odds)
    # Without this offset, the mixtures cross well above the threshold on real scans and add up to 20% to the volume.
    log_odds -= np.interp(window.high + 0.5, _BIN_CENTERS_HU, log_odds)
    # If all fat is thin, some of it enters the non-fat mixture too, and the odds alone would be uninformative.
    min_log_odds = MIN_LOG_ODDS_PER_HU * (_BIN_CENTERS_HU - window.high - 0.5)
    log_odds = np.where(min_log_odds > 0, np.maximum(log_odds, min_log_odds), np.minimum(log_odds, min_log_odds))
    return np.asarray(log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))


def _compute_edge_indicator(working_hu: Array) -> Array:
    d_row, d_column = _compute_gradient(ndimage.gaussian_filter(working_hu, 0.8, radius=2) / EDGE_GRADIENT_HU)
    return np.asarray(1 / (1 + d_row**2 + d_column**2))


def _compute_gradient(values: Array) -> tuple[Array, Array]:
    d_row = np.zeros_like(values)
    d_column = np.zeros_like(values)
    d_row[1:-1] = (values[2:] - values[:-2]) / 2
    d_column[:, 1:-1] = (values[:, 2:] - values[:, :-2]) / 2
    return d_row, d_column


def _evolve_level_set(initial_phi: Array, log_odds: Array, edge_indicator: Array) -> Array:
    """Run explicit gradient descent. On the flattened slice, every neighbor is one contiguous shift away."""
    width = initial_phi.shape[1]
    phi = initial_phi.ravel()
    interior = slice(width, -width)
    force = DATA_WEIGHT * log_odds.ravel()[interior]
    length_weight = LENGTH_WEIGHT * edge_indicator.ravel()[:-width]

    def compute_divergence(d_row: Array, d_column: Array) -> Array:
        return np.asarray(d_row[width:] - d_row[:-width] + d_column[width:] - d_column[width - 1 : -1])

    for _ in range(ITERATION_COUNT):
        d_row = phi[width:] - phi[:-width]
        d_column = phi[1 : 1 - width] - phi[:-width]
        inverse_norm = 1 / np.sqrt(d_row * d_row + d_column * d_column + 0.1)
        weight = length_weight * inverse_norm
        excess = (1 - inverse_norm).clip(min=0)  # Only slopes above 1 are penalized, because the far field is flat.
        delta = 1 / (1 + np.square(phi[interior] / BAND_HALF_WIDTH))
        change = delta * (compute_divergence(weight * d_row, weight * d_column) + force)
        change += DISTANCE_REGULARIZATION_WEIGHT * compute_divergence(excess * d_row, excess * d_column)
        phi[interior] += TIME_STEP * change
        np.clip(phi, -BAND_HALF_WIDTH, BAND_HALF_WIDTH, out=phi)
    return phi.reshape(initial_phi.shape)

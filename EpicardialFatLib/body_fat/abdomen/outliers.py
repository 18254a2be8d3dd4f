"""Outlier scores of the wall candidates, from their position and from their appearance."""

import numpy as np
from scipy import ndimage, special

from ...images.geometry.volume import Array

MAD_LIMIT = 2.5
# In slices and rays. The paper uses the whole ring, but fat is thicker on the flanks, so the window is local.
MAD_WINDOW = (5, 21)
MIN_MAD_MM = 1.5
NEIGHBOR_COUNT = 20
LOOP_SIGNIFICANCE = 3


def compute_mad_scores(skin_mm: Array, wall_mm: Array) -> Array:
    """Return how far each candidate's depth, `skin_mm - wall_mm`, is from the local median, in MADs.

    Both arrays have shape (slices, rays). The score of `wall_mm` itself is used if it is lower, because the depth is
    misleading where the skin is indented, as at the navel. MAD is the median absolute deviation.
    """
    return np.asarray(
        np.minimum(_compute_normalized_deviations(skin_mm - wall_mm), _compute_normalized_deviations(wall_mm))
    )


def _compute_normalized_deviations(values_mm: Array) -> Array:
    deviations_mm = np.abs(values_mm - _compute_local_median(values_mm))
    return np.asarray(deviations_mm / np.maximum(_compute_local_median(deviations_mm), MIN_MAD_MM))


def _compute_local_median(values: Array) -> Array:
    ray_medians = ndimage.median_filter(values, (1, MAD_WINDOW[1]), mode="wrap")
    return np.asarray(ndimage.median_filter(ray_medians, (MAD_WINDOW[0], 1), mode="mirror"))


def compute_local_outlier_probabilities(features: Array) -> Array:
    """Return the LoOP (Kriegel et al., 2009) of each row of one slice's `features`, by correlation distance."""
    centered = features - features.mean(axis=1, keepdims=True)
    centered /= np.linalg.norm(centered, axis=1, keepdims=True) + 1e-9
    distances = 1 - centered @ centered.T
    np.fill_diagonal(distances, np.inf)
    neighbor_indices = np.argpartition(distances, NEIGHBOR_COUNT, axis=1)[:, :NEIGHBOR_COUNT]
    neighbor_distances = np.sqrt(np.square(np.take_along_axis(distances, neighbor_indices, 1)).mean(axis=1)) + 1e-3
    outlier_factors = neighbor_distances / neighbor_distances[neighbor_indices].mean(axis=1) - 1
    normalizer = LOOP_SIGNIFICANCE * np.sqrt(np.square(outlier_factors).mean()) + 1e-9
    return np.asarray(special.erf(outlier_factors / (normalizer * np.sqrt(2))).clip(min=0))

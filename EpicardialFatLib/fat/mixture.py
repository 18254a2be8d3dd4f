"""Two-component Gaussian mixtures, fitted to histograms by expectation maximization (EM)."""

import numpy as np

from ..images.geometry.volume import Array

EM_ITERATION_COUNT = 8
MIN_SD_HU = 8


def fit_log_density(counts: Array, bin_centers_hu: Array) -> Array:
    """Fit a mixture to each row of `counts`, a histogram over `bin_centers_hu`, and return its log density.

    The result has the shape of `counts`.
    """
    counts = counts[:, None] + 1e-9
    is_below_median = counts.cumsum(axis=-1) <= counts.sum(axis=-1, keepdims=True) / 2
    # Initialize the components with the halves below and above the median.
    responsibilities = np.concatenate([is_below_median, ~is_below_median], axis=1) + 1e-3
    for _ in range(EM_ITERATION_COUNT):
        component_counts = responsibilities * counts
        component_totals = component_counts.sum(axis=-1, keepdims=True)
        squared_deviations = np.square(
            bin_centers_hu - (component_counts @ bin_centers_hu)[..., None] / component_totals
        )
        variance = np.maximum(
            (component_counts * squared_deviations).sum(axis=-1, keepdims=True) / component_totals, MIN_SD_HU**2
        )
        weight = component_totals / component_totals.sum(axis=1, keepdims=True)
        component_log_densities = np.log(weight / np.sqrt(2 * np.pi * variance)) - squared_deviations / (2 * variance)
        log_density = np.logaddexp(component_log_densities[:, :1], component_log_densities[:, 1:])
        responsibilities = np.exp(component_log_densities - log_density)
    return np.asarray(log_density[:, 0])

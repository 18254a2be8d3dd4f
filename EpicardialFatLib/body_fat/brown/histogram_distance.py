"""The distance between a region's HU distribution and that of fat."""

import numpy as np
from scipy import special

from ...images.geometry.volume import Array

# The distribution covers both white fat and brown fat, which is denser.
FAT_MEAN_HU = -80
FAT_SD_HU = 35
_BIN_EDGES_HU = np.r_[-np.inf, np.arange(-200.5, 60, 20), np.inf]


def compute_distance_from_fat(hu: Array) -> float:
    """Return the distance of the sample `hu` from the normal distribution of fat.

    It is the root sum of squares of the total variation (0 to 1) and the Cramér-von Mises distance (0 to 0.58).
    """
    expected_fractions = np.diff(special.ndtr((_BIN_EDGES_HU - FAT_MEAN_HU) / FAT_SD_HU))
    total_variation = np.abs(np.histogram(hu, _BIN_EDGES_HU)[0] / hu.size - expected_fractions).sum() / 2
    cdf_values = special.ndtr((np.sort(hu) - FAT_MEAN_HU) / FAT_SD_HU)
    # This is the usual sample form of the integral of (P - C)^2 dC.
    omega_squared = np.square(cdf_values - (np.arange(hu.size) + 0.5) / hu.size).mean() + 1 / (12 * hu.size**2)
    return float(np.sqrt(total_variation**2 + omega_squared))

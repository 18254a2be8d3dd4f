"""Detection and correction of the edge overshoot of a sharp reconstruction kernel.

A sharp kernel produces a bright line inside every border with the lung, which hides the thin fat there. It is modeled
as a soft kernel multiplied by 1 + (a k)² at wavenumber k, so the *low-pass length* a is its only parameter.
"""

import numpy as np
from scipy import ndimage

from ..images.geometry.volume import Array, Mask

PROFILE_DEPTHS_MM = np.arange(-7, 7.01, 0.25)  # Across the border, from lung into tissue.
EDGE_HU = -430  # Halfway between lung and tissue.
SEARCH_PIXEL_MM = 1.2
MIN_PROFILE_COUNT = 60
MAX_PROFILES_PER_SLICE = 150
# Overshoots are fractions of the step from lung to tissue.
SOFT_KERNEL_MAX_OVERSHOOT = 0.02
SHARP_KERNEL_MIN_OVERSHOOT = 0.03  # Kernels with at least this overshoot are corrected.
CANDIDATE_LOW_PASS_LENGTHS_MM = np.arange(0.2, 1.01, 0.025)
# The blur of the border itself hides part of the overshoot, and it increases with the slice thickness.
SLICE_THICKNESSES_MM = (0.6, 2.5, 5)
EDGE_BLUR_LENGTHS_MM = (0.45, 0.65, 0.95)
FILTER_TRUNCATION_FACTOR = 6  # The filter's radius, in low-pass lengths.
FILTER_QUANTIZATION_STEPS = 2**20


def estimate_low_pass_length_mm(slices: Array, spacing_mm: Array, region_mask: Mask, noise_hu: float) -> float:
    """Estimate the kernel's low-pass length from the borders between `region_mask` and lung in `slices`.

    Return 0 unless these borders overshoot on both sides. `spacing_mm` starts with the slice spacing. The required
    overshoot increases with `noise_hu`.
    """
    profile = compute_edge_profile(slices, spacing_mm[1:], region_mask)
    # Selecting the steepest borders also selects noise that resembles overshoot.
    min_overshoot = SHARP_KERNEL_MIN_OVERSHOOT + min(0.05, (noise_hu / 550) ** 2)
    if (
        profile is None
        or min(_compute_overshoots(profile)) <= 0
        or np.mean(_compute_overshoots(profile)) < min_overshoot
    ):
        return 0.0
    for apparent_length_mm in CANDIDATE_LOW_PASS_LENGTHS_MM:
        # This is the response of `apply_kernel_correction` across a straight border.
        weights = np.exp(-np.abs(PROFILE_DEPTHS_MM) / apparent_length_mm)
        corrected_profile = ndimage.convolve1d(profile, weights / weights.sum(), mode="nearest")
        if np.mean(_compute_overshoots(corrected_profile)) < SOFT_KERNEL_MAX_OVERSHOOT:
            break
    return round(
        float(np.hypot(apparent_length_mm, np.interp(spacing_mm[0], SLICE_THICKNESSES_MM, EDGE_BLUR_LENGTHS_MM))), 2
    )


def get_filter_radius(low_pass_length_mm: float, pixel_mm: Array) -> Array:
    """Return the radius of the filter for `low_pass_length_mm`, in rows and columns of size `pixel_mm`."""
    return np.asarray(np.ceil(FILTER_TRUNCATION_FACTOR * low_pass_length_mm / pixel_mm.round(3)).astype(int))


def apply_kernel_correction(hu: Array, low_pass_length_mm: float, pixel_mm: Array) -> Array:
    """Divide the spectrum of the slice `hu` by 1 + (a k)², where a is `low_pass_length_mm`.

    `pixel_mm` is the row and column spacing. The result is invalid within `get_filter_radius` of the slice's edges.
    """
    radius = get_filter_radius(low_pass_length_mm, pixel_mm)
    row_frequencies, column_frequencies = (
        np.fft.fftfreq(2 * axis_radius + 1, size_mm)
        for axis_radius, size_mm in zip(radius, pixel_mm.round(3), strict=True)
    )
    response = 1 / (1 + (2 * np.pi * low_pass_length_mm) ** 2 * (row_frequencies[:, None] ** 2 + column_frequencies**2))
    # With integer weights every sum is an integer, so rounding removes the FFT's error, which depends on the size.
    weights = np.rint(FILTER_QUANTIZATION_STEPS * np.fft.fftshift(np.fft.ifft2(response).real))
    shape = -(-np.array(hu.shape) // 32) * 32  # The FFT is fast for multiples of 32.
    spectrum = np.fft.rfft2(hu.astype(float), shape) * np.fft.rfft2(weights, shape)
    sums = np.roll(np.rint(np.fft.irfft2(spectrum, shape)), -radius, (0, 1))
    return np.asarray(np.rint(sums[: hu.shape[0], : hu.shape[1]] / weights.sum()))


def _compute_overshoots(profile: Array) -> tuple[float, float]:
    """Return the undershoot in the lung and the overshoot in the tissue, as fractions of the step between them."""
    lung_hu = profile[PROFILE_DEPTHS_MM < -4].mean()
    tissue_hu = profile[PROFILE_DEPTHS_MM > 4].mean()
    edge_hu = profile[np.abs(PROFILE_DEPTHS_MM) < 3]
    return (lung_hu - edge_hu.min()) / (tissue_hu - lung_hu), (edge_hu.max() - tissue_hu) / (tissue_hu - lung_hu)


def compute_edge_profile(slices: Array, pixel_mm: Array, region_mask: Mask) -> Array | None:
    """Return the median HU at `PROFILE_DEPTHS_MM` across the steepest borders between `region_mask` and lung.

    `pixel_mm` is the row and column spacing of `slices`. Return None if there are too few profiles.
    """
    profiles = np.concatenate(
        [_sample_edge_profiles(hu, pixel_mm, mask) for hu, mask in zip(slices, region_mask, strict=True)]
    )
    lung_hu = profiles[:, PROFILE_DEPTHS_MM < -4].mean(axis=1)
    tissue_hu = profiles[:, PROFILE_DEPTHS_MM > 4].mean(axis=1)
    profiles = profiles[(lung_hu < -700) & (tissue_hu > -130) & (tissue_hu < 200)]
    if len(profiles) < MIN_PROFILE_COUNT:
        return None
    # A border that is oblique to the slice, or that moved, is blurred regardless of the kernel.
    steepness = profiles @ np.where(np.abs(PROFILE_DEPTHS_MM) < 3, np.sign(PROFILE_DEPTHS_MM), 0)
    return np.asarray(np.median(profiles[steepness >= np.percentile(steepness, 60)], axis=0))


def _sample_edge_profiles(hu: Array, pixel_mm: Array, region_mask: Mask) -> Array:
    """Sample the slice `hu` along the gradient at points where `region_mask` borders lung; one row per profile."""
    strides = np.maximum(1, SEARCH_PIXEL_MM // pixel_mm).astype(int)
    subsampling = (slice(None, None, strides[0]), slice(None, None, strides[1]))
    search_mm = pixel_mm * strides
    smooth_hu = ndimage.gaussian_filter(hu[subsampling], 1.2 / search_mm, output=np.float32, truncate=2.5)
    candidates = np.argwhere(np.abs(smooth_hu[1:-1, 1:-1] - EDGE_HU) < 100) + 1
    rows, columns = candidates.T
    differences = (
        smooth_hu[rows + 1, columns] - smooth_hu[rows - 1, columns],
        smooth_hu[rows, columns + 1] - smooth_hu[rows, columns - 1],
    )
    gradients = np.column_stack(differences) / (2 * search_mm)
    slopes = np.linalg.norm(gradients, axis=1, keepdims=True).clip(min=1)
    inward_steps = gradients / slopes / pixel_mm  # In pixels per millimeter.
    points = candidates * strides + inward_steps * (EDGE_HU - smooth_hu[rows, columns, None]) / slopes
    is_in_region = ndimage.map_coordinates(region_mask, (points + PROFILE_DEPTHS_MM[-1] * inward_steps).T, order=0)
    selected_indices = np.flatnonzero(is_in_region & (slopes[:, 0] > 80))
    selected_indices = selected_indices[:: 1 + len(selected_indices) // MAX_PROFILES_PER_SLICE]
    lines = points[selected_indices].T[..., None] + inward_steps[selected_indices].T[..., None] * PROFILE_DEPTHS_MM
    return np.asarray(ndimage.map_coordinates(hu, lines, np.float32, order=1, mode="nearest"))

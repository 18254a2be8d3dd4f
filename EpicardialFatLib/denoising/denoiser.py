"""Denoising of CT slices with a small network, which Resources/Models/denoiser/README.md describes.

Every step operates on integers whose sums a float represents exactly, so all processors produce identical voxels.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from ..images.geometry.volume import Array, Mask
from ..images.noise import estimate_noise_hu
from ..resources import RESOURCES_DIRECTORY

MODEL_DIRECTORY = RESOURCES_DIRECTORY / "Models" / "denoiser"
MAX_WORKING_PIXEL_MM = 0.85  # Smaller pixels are binned up to this size, which loses no detail that a CT resolves.
RECEPTIVE_RADIUS_PIXELS = 12  # In working pixels.
NETWORK_STRIDE = 2
LANCZOS_LOBES = 3
WEIGHT_QUANTIZATION_STEPS = 1024


def get_binning_factors(pixel_mm: Array) -> Array:
    """Return the number of rows and of columns of size `pixel_mm` that are binned into one working pixel."""
    return np.asarray(np.maximum(1, MAX_WORKING_PIXEL_MM // pixel_mm.round(3)).astype(int))


def get_receptive_radius(binning_factors: Array) -> Array:
    """Return the radius of the receptive field in rows and columns of the scan, given `binning_factors`."""
    return binning_factors * (RECEPTIVE_RADIUS_PIXELS + (2 * LANCZOS_LOBES if binning_factors.max() > 1 else 0))


def to_working_resolution(hu: Array, binning_factors: Array) -> Array:
    """Downsample one or more slices `hu` by `binning_factors` to working pixels."""
    return _resample_lanczos(hu, binning_factors, upsample=False)


def estimate_noise_levels(working_hu: Array, pixel_mm: float, region_mask: Mask) -> tuple[float, float] | None:
    """Estimate the fine and the coarse noise in HU within `region_mask`; None if it has too little uniform tissue.

    `working_hu` holds slices in working pixels of size `pixel_mm`. The coarse noise is the part of the noise that
    remains at half the resolution.
    """
    row_count, column_count = np.array(working_hu.shape[1:]) // 2 * 2
    working_hu = working_hu[:, :row_count, :column_count]
    region_mask = region_mask[:, :row_count, :column_count]
    halving_factors = np.array([2, 2])
    coarse_hu = _resample_lanczos(to_working_resolution(working_hu, halving_factors), halving_factors, upsample=True)
    fine_noise_hu, coarse_noise_hu = (estimate_noise_hu(hu, pixel_mm, region_mask) for hu in (working_hu, coarse_hu))
    return (
        None
        if fine_noise_hu is None or coarse_noise_hu is None
        else (fine_noise_hu, min(fine_noise_hu, coarse_noise_hu))
    )


def create_network_input(working_hu: Array, fine_noise_hu: float | Array, coarse_noise_hu: float | Array) -> Array:
    """Return the denoiser's four input channels for the slice `working_hu`.

    They are the full HU range, the range around fat at twice the contrast, `fine_noise_hu` and `coarse_noise_hu`.
    """
    noise_channels = (
        np.broadcast_to(np.rint(level), working_hu.shape) for level in (fine_noise_hu, 2 * coarse_noise_hu)
    )
    channels = working_hu.clip(-1100, 1000) // 2, working_hu.clip(-250, 150) + 50, *noise_channels
    return np.stack(channels, dtype=np.float32)


def denoise_slice(
    hu: Array, binning_factors: Array, version: int, fine_noise_hu: Array, coarse_noise_hu: Array
) -> Array:
    """Denoise the slice `hu` with the network of the given `version`.

    After binning by `binning_factors`, both sides of the slice must be multiples of `NETWORK_STRIDE`. `fine_noise_hu`
    and `coarse_noise_hu` hold the noise level at each pixel.
    """
    working_hu = to_working_resolution(hu, binning_factors)
    subsampling = np.s_[:: binning_factors[0], :: binning_factors[1]]
    network_input = create_network_input(working_hu, fine_noise_hu[subsampling], coarse_noise_hu[subsampling])
    residual_hu = _load_network(version)(network_input[None])[0, 0]
    return _resample_lanczos(working_hu + residual_hu, binning_factors, upsample=True)


@cache
def _load_network(version: int) -> Callable[[Array], Array]:
    from ..networks.onnx_runner import load_onnx_runner

    return load_onnx_runner(MODEL_DIRECTORY / f"denoiser-{version}.onnx", thread_count=1)


def _resample_lanczos(hu: Array, binning_factors: Array, *, upsample: bool) -> Array:
    if binning_factors.max() == 1:
        return hu.astype(np.float32)
    row_matrix, column_matrix = (
        _create_lanczos_matrix(size if upsample else size // factor, factor, upsample=upsample)
        for size, factor in zip(hu.shape[-2:], binning_factors.tolist(), strict=True)
    )
    return np.asarray(np.rint(np.rint(row_matrix @ hu.astype(np.float32)) @ column_matrix.T))


@lru_cache(maxsize=16)
def _create_lanczos_matrix(working_size: int, factor: int, *, upsample: bool) -> Array:
    """Return the matrix that resamples between `working_size` pixels and `factor` times as many.

    Lanczos interpolation is used because linear interpolation would blur thin fat.
    """
    distances = (np.arange(working_size * factor) + 0.5) / factor - 0.5 - np.arange(working_size)[:, None]
    weights = np.sinc(distances) * np.sinc(distances / LANCZOS_LOBES) * (np.abs(distances) < LANCZOS_LOBES)
    weights = weights.T if upsample else weights
    weights = (
        np.rint(weights / weights.sum(axis=1, keepdims=True) * WEIGHT_QUANTIZATION_STEPS) / WEIGHT_QUANTIZATION_STEPS
    )
    weights[np.arange(len(weights)), weights.argmax(axis=1)] += 1 - weights.sum(axis=1)
    return np.asarray(weights, np.float32)

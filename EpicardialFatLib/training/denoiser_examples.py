"""Patches of low-noise hearts with simulated noise, for training the denoiser."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special

from ..denoising.denoiser import create_network_input, estimate_noise_levels, get_binning_factors, to_working_resolution
from ..fat.threshold import FatClassifier
from ..fat.window import STANDARD_WINDOW
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Array, Grid, Mask, Volume
from ..images.scan import AIR_HU

PATCH_SIZE_PIXELS = 56
SLICES_PER_SCAN = 20
ADDED_NOISE_RANGE_HU = (15, 130)


@dataclass(frozen=True, eq=False)
class CleanSlices:
    """Low-noise slices of a heart, at the denoiser's working resolution."""

    hu: Array
    loss_mask: Mask  # In or near the pericardium, without the partial-volume rim between heart and lung.
    patch_centers: Array  # Voxel indices, in fat or anywhere in the heart.
    noise_hu: float
    coarse_noise_hu: float


def extract_clean_slices(ct: Volume, pericardium: CroppedMask, rng: np.random.Generator) -> list[CleanSlices]:
    """Return slices of `ct` around `pericardium`, both unchanged and in a variant that is drawn with `rng`.

    The variant simulates what the scan lacks: lungs and contrast, or small pixels.
    """
    box = ct.grid.pad_box(pericardium.box, margin_mm=(0, 25, 25))
    slice_indices = np.linspace(0, len(pericardium.mask) - 1, 2 * SLICES_PER_SCAN).astype(int)
    binning_factors = get_binning_factors(ct.grid.spacing_mm[1:])
    pixel_mm = float(ct.grid.spacing_mm[1] * binning_factors[0])
    row_count, column_count = ct.grid.crop_to_box(box).shape[1:] // binning_factors * binning_factors
    hu = to_working_resolution(ct.voxels[box][slice_indices, :row_count, :column_count], binning_factors)
    pericardium_mask = pericardium.to_array(box)[
        slice_indices, : row_count : binning_factors[0], : column_count : binning_factors[1]
    ]
    original = _create_clean_slices(hu[::2], pericardium_mask[::2], pixel_mm)
    hu = hu[1::2]
    pericardium_mask = pericardium_mask[1::2]
    if ct.voxels.min() >= AIR_HU:  # The calcium scans have no contrast, and their lung values are clipped.
        hu = _simulate_lungs(_simulate_contrast(hu, pericardium_mask, pixel_mm, rng), pixel_mm)
        return [original, _create_clean_slices(hu, pericardium_mask, pixel_mm)]
    zoom = (1, *np.full(2, rng.uniform(1.3, 1.9)))  # The chest scans have large pixels.
    hu = np.stack([ndimage.zoom(plane, zoom[1:]) for plane in hu])
    return [original, _create_clean_slices(hu, ndimage.zoom(pericardium_mask, zoom, order=0), pixel_mm=0.8)]


def _simulate_lungs(hu: Array, pixel_mm: float) -> Array:
    depth_mm = np.stack([ndimage.distance_transform_edt(plane < AIR_HU + 25) for plane in hu]) * pixel_mm
    return np.asarray(hu - 480 * special.erf((depth_mm - pixel_mm / 2).clip(min=0) / 1.2), np.float32)


def _simulate_contrast(hu: Array, pericardium_mask: Mask, pixel_mm: float, rng: np.random.Generator) -> Array:
    """In every other slice, enhance the myocardium slightly, and random blobs of the heart like blood."""
    sigma_per_mm = np.array([0, 1, 1]) / pixel_mm
    tissue = ((ndimage.gaussian_filter(hu, 0.7 * sigma_per_mm) + 60) / 90).clip(0, 1) * pericardium_mask
    blobs = (ndimage.gaussian_filter(rng.standard_normal(hu.shape), 7 * sigma_per_mm) > 0) & (tissue > 0.85)
    gains = rng.uniform(0.3, 1, (len(hu), 1, 1)) * (np.arange(len(hu)) % 2)[:, None, None]
    return np.asarray(hu + gains * ndimage.gaussian_filter(60 * tissue + 450 * blobs, 0.6 * sigma_per_mm), np.float32)


def _create_clean_slices(hu: Array, pericardium_mask: Mask, pixel_mm: float) -> CleanSlices:
    padding = ((0, 0), (PATCH_SIZE_PIXELS, PATCH_SIZE_PIXELS), (PATCH_SIZE_PIXELS, PATCH_SIZE_PIXELS))
    hu = np.pad(hu, padding, "edge").astype(np.float32)
    pericardium_mask = np.pad(pericardium_mask, padding)
    non_rim_mask = FatClassifier(Volume(hu, Grid.create_axial(hu.shape, (3, pixel_mm, pixel_mm)))).non_rim_mask
    fat = pericardium_mask & non_rim_mask & STANDARD_WINDOW.contains_hu(hu)
    patch_centers = np.concatenate([np.argwhere(fat)[::5], np.argwhere(pericardium_mask)[::150]])
    loss_mask = ndimage.maximum_filter(pericardium_mask, (1, 3, 3)) & non_rim_mask
    return CleanSlices(hu, loss_mask, patch_centers, *(estimate_noise_levels(hu, pixel_mm, pericardium_mask) or (0, 0)))


def sample_example(source: CleanSlices, rng: np.random.Generator) -> tuple[Array, Array, Array, Mask]:
    """Draw a patch of `source` with `rng`. Return the network input, the noisy and clean HU, and the loss mask."""
    center = source.patch_centers[rng.integers(len(source.patch_centers))]
    slice_index, row, column = center - (0, *rng.integers(12, PATCH_SIZE_PIXELS - 12, 2))
    patch_box = np.s_[slice_index, row : row + PATCH_SIZE_PIXELS, column : column + PATCH_SIZE_PIXELS]
    quarter_turns = rng.integers(4)
    clean, loss_mask = (np.rot90(values[patch_box], int(quarter_turns)) for values in (source.hu, source.loss_mask))
    clean = clean + np.float32(rng.normal(0, 5))
    noise, coarse_noise_fraction = _generate_noise(rng)
    added_hu = np.exp(rng.uniform(*np.log(ADDED_NOISE_RANGE_HU)))
    floor_hu = AIR_HU if clean.min() > AIR_HU - 80 and rng.random() < 0.2 else -1024
    noisy = np.rint(clean + added_hu * noise).clip(min=floor_hu).astype(np.float32)
    estimate_error = np.exp(rng.normal(0, 0.16))  # The noise is estimated once per heart, but varies within it.
    noise_levels_hu = estimate_error * np.hypot(
        [source.noise_hu, source.coarse_noise_hu], [added_hu, added_hu * coarse_noise_fraction]
    )
    return create_network_input(noisy, *noise_levels_hu), noisy, clean, loss_mask


def _generate_noise(rng: np.random.Generator) -> tuple[Array, float]:
    """Return unit-SD noise of a random soft to sharp kernel, often streaked, and its SD at half resolution."""
    row_frequency, column_frequency = np.meshgrid(
        fft.fftfreq(PATCH_SIZE_PIXELS), fft.rfftfreq(PATCH_SIZE_PIXELS), indexing="ij"
    )
    frequency = np.hypot(row_frequency, column_frequency)
    cutoff = np.exp(rng.uniform(*np.log([0.17, 0.9])))
    amplitude = frequency ** rng.uniform(0.2, 1.4) * np.exp(-((frequency / cutoff) ** 2))
    amplitude *= np.exp(
        rng.uniform(0, 0.8) ** 2 * np.cos(2 * np.arctan2(row_frequency, column_frequency) + rng.uniform(0, 7))
    )
    noise = fft.irfft2(fft.rfft2(rng.standard_normal((PATCH_SIZE_PIXELS, PATCH_SIZE_PIXELS))) * amplitude)
    noise /= noise.std()
    return noise, float(to_working_resolution(100 * noise, np.array([2, 2])).std() / 100)

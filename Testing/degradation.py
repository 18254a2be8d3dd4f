"""Image degradations simulated on real scans, for tests and benchmarks."""

import numpy as np
from scipy import ndimage

from EpicardialFatLib.denoising.parameters import choose_denoising
from EpicardialFatLib.images.geometry.volume import Volume


def replace_voxels(ct, hu):
    """Return a volume on the grid of `ct` with the values `hu`, rounded to 16-bit integers."""
    return Volume(np.rint(hu).astype(np.int16), ct.grid)


def generate_band_pass_noise(ct, sigma_mm=0.4, seed=0):
    """Return noise of SD 1 on the grid of `ct`, generated from `seed`.

    It is white noise smoothed in-plane by `sigma_mm`, minus a copy that is smoothed by a further 1 mm.
    """
    pixels_per_mm = np.array([0, 1, 1]) / ct.grid.spacing_mm
    noise = np.random.default_rng(seed).standard_normal(ct.grid.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, sigma_mm * pixels_per_mm)
    noise -= ndimage.gaussian_filter(noise, pixels_per_mm)
    return noise / noise.std()


def add_noise(ct, noise_hu, sigma_mm=0.4):
    """Return `ct` with band-pass noise of SD `noise_hu` and smoothing `sigma_mm`."""
    return replace_voxels(ct, ct.voxels + noise_hu * generate_band_pass_noise(ct, sigma_mm))


def generate_low_pass_noise(ct, row_sigma_mm, column_sigma_mm):
    """Return white noise on the grid of `ct`, smoothed by `row_sigma_mm` and `column_sigma_mm` and scaled to SD 1.

    It has more low-frequency power than a scanner's noise.
    """
    noise = np.random.default_rng(0).standard_normal(ct.grid.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, np.array([0, row_sigma_mm, column_sigma_mm]) / ct.grid.spacing_mm)
    return noise / noise.std()


def add_noisy_slab(ct, pericardium_mask, noise_hu, height_fractions=(0, 1 / 3)):
    """Return `ct` with noise of SD `noise_hu` between two `height_fractions` of `pericardium_mask`.

    The default is the inferior third, where the liver raises the noise.
    """
    relative_height = (np.arange(ct.grid.shape[0]) - pericardium_mask.box[0].start) / len(pericardium_mask.mask)
    is_in_slab = (relative_height >= height_fractions[0]) & (relative_height < height_fractions[1])
    return replace_voxels(
        ct, ct.voxels + noise_hu * generate_low_pass_noise(ct, 0.45, 0.45) * is_in_slab[:, None, None]
    )


def add_streaks(ct, pericardium_mask, noise_hu):
    """Return `ct` with left-right streaks of SD `noise_hu`, as occur between the arms.

    They lie in a band 40 mm wide through the center of `pericardium_mask`, on every slice.
    """
    offsets_mm = (
        np.arange(ct.grid.shape[1]) - (pericardium_mask.box[1].start + pericardium_mask.box[1].stop) / 2
    ) * ct.grid.spacing_mm[1]
    return replace_voxels(
        ct, ct.voxels + noise_hu * generate_low_pass_noise(ct, 0.33, 2.6) * np.exp(-((offsets_mm / 24) ** 2))[:, None]
    )


def add_low_frequency_noise(ct, noise_hu):
    """Return `ct` with low-frequency noise of SD `noise_hu`."""
    return replace_voxels(ct, ct.voxels + noise_hu * generate_low_pass_noise(ct, 1.45, 1.45))


def simulate_sharp_kernel(ct, length_mm):
    """Return `ct` as if reconstructed with its kernel times 1 + (`length_mm` k)², and stored in 12 bits."""
    row_count, column_count = ct.grid.shape[1:]
    row_frequencies = np.fft.fftfreq(row_count, ct.grid.spacing_mm[1])
    column_frequencies = np.fft.rfftfreq(column_count, ct.grid.spacing_mm[2])
    gain = 1 + (2 * np.pi * length_mm) ** 2 * (row_frequencies[:, None] ** 2 + column_frequencies**2)
    return replace_voxels(ct, np.fft.irfft2(np.fft.rfft2(ct.voxels) * gain, (row_count, column_count)).clip(min=-1024))


def add_effusion(ct, pericardium_mask, volume_ml, fluid_hu):
    """Return `ct` with a uniform layer of `volume_ml` of fluid at `fluid_hu` around `pericardium_mask`.

    The fluid replaces every tissue except bone, and has the scan's noise level.
    """
    box = ct.grid.pad_box(pericardium_mask.box, 20)
    cropped_ct = ct.crop_to_box(box)
    is_inside = pericardium_mask.to_array(box)
    distance_mm = ndimage.distance_transform_edt(~is_inside, cropped_ct.grid.spacing_mm)
    is_replaceable = ~is_inside & (cropped_ct.voxels < 150)
    is_replaceable[pericardium_mask.box[0].stop - box[0].start :] = False
    fluid_mask = is_replaceable & (
        distance_mm <= np.sort(distance_mm[is_replaceable])[round(volume_ml / ct.grid.voxel_ml)]
    )
    fluid_fraction = ndimage.gaussian_filter(
        fluid_mask.astype(np.float32), np.array([0, 0.5, 0.5]) / ct.grid.spacing_mm
    )
    noise = choose_denoising(ct, pericardium_mask)[1] * generate_band_pass_noise(cropped_ct)
    voxels = ct.voxels.copy()
    voxels[box] = np.rint(cropped_ct.voxels + fluid_fraction * (fluid_hu + noise - cropped_ct.voxels))
    return replace_voxels(ct, voxels)


def flip_left_right(ct):
    """Return `ct` with its voxels mirrored left to right on an unchanged grid."""
    return replace_voxels(ct, ct.voxels[:, :, ::-1])

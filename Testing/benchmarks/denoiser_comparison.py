"""Comparison of the denoiser with classical filters, on six slices each of patients that it was not trained on.

The contour is fixed, so only the classification of fat voxels is compared.

Usage:
    PYTHONPATH=Testing python Testing/benchmarks/denoiser_comparison.py DATA
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from degradation import add_noise, replace_voxels
from dice import compute_dice
from noise import CLEAN_NATIVE_SCANS, HELD_OUT_CALCIUM_SCANS, measure_case, read_scan
from scipy import ndimage

from EpicardialFatLib.denoising.parameters import choose_denoising
from EpicardialFatLib.fat.threshold import FatClassifier
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.noise import estimate_noise_hu

SCAN_NAMES = [*CLEAN_NATIVE_SCANS, *HELD_OUT_CALCIUM_SCANS, "chest/ct/lctsc-s1-101", "chest/ct/tcga-bc-a3kf"]


def blur_in_plane(ct, sigma_mm):
    """Return the voxels of `ct` after an in-plane Gaussian filter of `sigma_mm`."""
    return ndimage.gaussian_filter(ct.voxels, np.array([0, 1, 1]) * sigma_mm / ct.grid.spacing_mm, output=np.float32)


def find_sigma_mm(ct, pericardium_mask, residual_noise_hu):
    """Return the smallest sigma that reduces the noise of `ct` in `pericardium_mask` below `residual_noise_hu`."""
    sigmas_mm = np.arange(0.3, 3, 0.1)
    return next(
        sigma_mm
        for sigma_mm in sigmas_mm
        if estimate_noise_hu(blur_in_plane(ct, sigma_mm), ct.grid.spacing_mm[1], pericardium_mask) < residual_noise_hu
    )


def apply_gaussian_filter(ct, pericardium_mask):
    """Blur `ct` until the noise in `pericardium_mask` is below 20 HU."""
    return replace_voxels(ct, blur_in_plane(ct, find_sigma_mm(ct, pericardium_mask, residual_noise_hu=20)))


def apply_bilateral_filter(ct, pericardium_mask, guide_sigma_mm=0, range_sigma_factor=2):
    """Return `ct` after an in-plane bilateral filter that is adapted to the noise in `pericardium_mask`.

    The range weights come from a guide image, which is `ct` blurred by `guide_sigma_mm`. Their sigma is
    `range_sigma_factor` times the guide's noise.
    """
    pixel_mm = ct.grid.spacing_mm[1]
    guide_hu = blur_in_plane(ct, guide_sigma_mm)
    sigma_pixels = 1.3 * find_sigma_mm(ct, pericardium_mask, residual_noise_hu=17) / pixel_mm
    range_sigma_hu = np.float32(range_sigma_factor * estimate_noise_hu(guide_hu, pixel_mm, pericardium_mask))
    stride = 2 if pixel_mm < 0.4 else 1
    offsets = stride * np.arange(-int(2 * sigma_pixels / stride), int(2 * sigma_pixels / stride) + 1)
    weighted_sums, weight_sums = np.zeros((2, *guide_hu.shape), np.float32)
    for shift in product(offsets, repeat=2):
        range_term = np.square((np.roll(guide_hu, shift, (1, 2)) - guide_hu) / range_sigma_hu)
        weights = np.exp(-(range_term + np.float32(np.hypot(*shift) / sigma_pixels) ** 2) / 2)
        weighted_sums += weights * np.roll(ct.voxels, shift, (1, 2))
        weight_sums += weights
    return replace_voxels(ct, weighted_sums / weight_sums)


def apply_joint_bilateral_filter(ct, pericardium_mask):
    """Filter `ct` like `apply_bilateral_filter` with `pericardium_mask`, but with a blurred guide image."""
    return apply_bilateral_filter(ct, pericardium_mask, guide_sigma_mm=0.5, range_sigma_factor=2.5)


def apply_denoiser(ct, pericardium_mask):
    """Return `ct` denoised with the parameters that are chosen for `pericardium_mask`."""
    return choose_denoising(ct, CroppedMask.from_mask(pericardium_mask))[0].denoise_box(ct, ct.grid.box)


def extract_six_slices(case):
    """Return the CT and the pericardium mask of six evenly spaced slices through the heart of `case`."""
    ct = case.scan.ct
    pericardium_mask = case.segmentation.pericardium
    box = ct.grid.pad_box(pericardium_mask.box, margin_mm=(0, 12, 12))
    slice_indices = np.linspace(0, len(pericardium_mask.mask) - 1, 8)[1:-1].astype(int)
    voxels = ct.voxels[box][slice_indices]
    grid = Grid.create_axial(voxels.shape, ct.grid.spacing_mm.clip(min=(2, 0, 0)))
    return Volume(voxels, grid), pericardium_mask.to_array(box)[slice_indices]


def threshold_fat(ct, pericardium_mask):
    """Return the fat of `ct` within `pericardium_mask`, by the standard HU threshold."""
    return FatClassifier(ct).compute_mask(STANDARD_WINDOW) & pericardium_mask


def main(data_directory):
    """Print each filter's range of volume changes and mean Dice coefficient on scans from `data_directory`."""
    samples = [extract_six_slices(measure_case(read_scan(data_directory, scan_name))) for scan_name in SCAN_NAMES]
    for apply_filter in (apply_gaussian_filter, apply_bilateral_filter, apply_joint_bilateral_filter, apply_denoiser):
        for noise_hu in (45, 70):
            changes_pct = []
            dice_scores = []
            for ct, pericardium_mask in samples:
                filtered_ct = apply_filter(add_noise(ct, noise_hu), pericardium_mask)
                reference_mask = threshold_fat(ct, pericardium_mask)
                predicted_mask = threshold_fat(filtered_ct, pericardium_mask)
                changes_pct.append(100 * (predicted_mask.sum() / reference_mask.sum() - 1))
                dice_scores.append(compute_dice(predicted_mask, reference_mask))
            title = f"{apply_filter.__name__.removeprefix('apply_')}, +{noise_hu} HU"
            range_text = f"{min(changes_pct):+.1f} to {max(changes_pct):+.1f}%"
            print(f"{title}: {range_text}, Dice {np.mean(dice_scores):.3f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

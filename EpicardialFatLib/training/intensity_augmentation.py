"""Augmentation of normalized intensities: contrast, lung opacity, kernels, thick slices and noise."""

import numpy as np
import torch
from scipy import ndimage

from ..images.geometry.resampling import SamplingGrid, resample_array
from ..images.geometry.volume import Array
from ..images.scan import AIR_HU
from ..networks.config import HU_PER_UNIT, MAX_INPUT_HU

WATER_INTENSITY = -AIR_HU / HU_PER_UNIT
MAX_INTENSITY = (MAX_INPUT_HU - AIR_HU) / HU_PER_UNIT


def generate_smooth_noise(
    shape: tuple[int, ...], spacing_mm: Array, scale_mm: float, rng: np.random.Generator
) -> torch.Tensor:
    """Return noise of `shape` at `spacing_mm`, interpolated between values that `rng` draws `scale_mm` apart."""
    knot_counts = tuple(int(count) + 2 for count in np.array(shape) * spacing_mm / scale_mm)
    knot_grid = SamplingGrid(np.zeros(3), np.full(3, scale_mm), knot_counts)
    return torch.from_numpy(
        resample_array(rng.normal(size=knot_counts), knot_grid, SamplingGrid(np.zeros(3), spacing_mm, shape))
    )


def add_contrast(
    image: torch.Tensor,
    pericardium_mask: torch.Tensor,
    tissue_depth_mm: torch.Tensor,
    spacing_mm: Array,
    rng: np.random.Generator,
) -> torch.Tensor:
    """Return `image` with simulated enhancement of blood, behind a wall of varying thickness.

    Args:
        image: The normalized intensities.
        pericardium_mask: Where the enhancement is strongest.
        tissue_depth_mm: The depth of each voxel within soft tissue.
        spacing_mm: The voxel spacing.
        rng: The random generator.
    """
    shape = tuple(image.shape)
    wall_mm = rng.uniform(1, 7) + 5 * generate_smooth_noise(shape, spacing_mm, 35, rng)
    blood = torch.sigmoid(1.5 * (tissue_depth_mm - wall_mm.clamp(min=1.5)))
    mixing = torch.sigmoid(3 * generate_smooth_noise(shape, spacing_mm, 40, rng) + 2)
    region_weight = pericardium_mask + (1 - pericardium_mask) * rng.uniform(0, 0.4)
    blood_hu = rng.uniform(60, 350) * blood * mixing * region_weight
    enhancement_hu = blood_hu + rng.uniform(0, 50) * (tissue_depth_mm / 2).clamp(max=1)
    return image + enhancement_hu / HU_PER_UNIT


def augment_intensities(
    image: torch.Tensor,
    pericardium_mask: torch.Tensor,
    tissue_depth_mm: torch.Tensor,
    spacing_mm: Array,
    rng: np.random.Generator,
) -> torch.Tensor:
    """Return `image` with a random subset of the augmentations. The parameters are those of `add_contrast`."""
    shape = tuple(image.shape)
    if rng.random() < 0.3:
        image = add_contrast(image, pericardium_mask, tissue_depth_mm, spacing_mm, rng)
    if rng.random() < 0.12:  # Pleural effusion or atelectasis next to the heart.
        opacity = torch.sigmoid(12 * (generate_smooth_noise(shape, spacing_mm, 70, rng) - 0.3))
        image = image + opacity * (1 - image / 0.95).clamp(min=0) * (WATER_INTENSITY + rng.uniform(0, 0.15))
    body = (2 * image).clamp(max=1)
    if rng.random() < 0.4:
        white_noise = torch.from_numpy(rng.standard_normal(shape, np.float32))
        image = image + body * white_noise * float(rng.uniform(0, 28) / HU_PER_UNIT / spacing_mm[1])
    # Blur simulates soft kernels, large pixels and motion. A negative blend simulates a sharp kernel.
    if rng.random() < 0.45:
        blurred = ndimage.gaussian_filter(image.numpy(), np.r_[0, rng.uniform(0.4, 1.2, 2) / spacing_mm[1:]], radius=2)
        image = torch.lerp(image, torch.from_numpy(blurred), 1.0 if rng.random() < 0.75 else -0.8)
    if rng.random() < 0.2:
        thin_grid = SamplingGrid(np.zeros(3), spacing_mm, shape)
        thick_grid = SamplingGrid.from_bounds(
            np.zeros(3), (np.array(shape) - 1) * spacing_mm, np.r_[rng.uniform(4, 8), spacing_mm[1:]]
        )
        image = torch.from_numpy(
            resample_array(resample_array(image.numpy(), thin_grid, thick_grid), thick_grid, thin_grid)
        )
    drift = (image - WATER_INTENSITY) * rng.normal(0, 0.07) + rng.normal(0, 8) / HU_PER_UNIT
    return (image + body * drift).clamp(0, MAX_INTENSITY)

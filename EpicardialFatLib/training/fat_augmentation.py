"""Augmentation with simulated fat on either side of the pericardium.

With few patients, a network learns the typical distances of the pericardium from the myocardium and from the lung.
Varying both distances leaves the faint pericardial line as the only reliable cue.
"""

import numpy as np
import torch
from scipy import ndimage

from ..images.geometry.volume import Array
from ..networks.config import HU_PER_UNIT
from .examples import is_fat
from .intensity_augmentation import WATER_INTENSITY, generate_smooth_noise


def augment_fat_layers(
    image: torch.Tensor, signed_distance_mm: torch.Tensor, spacing_mm: Array, rng: np.random.Generator
) -> torch.Tensor:
    """Return `image` with fat layers added or removed, as drawn with `rng`.

    `signed_distance_mm` is the distance from the pericardium, positive inside, and `spacing_mm` the voxel spacing.
    """
    shape = tuple(image.shape)
    subsampled = image[::2, ::3, ::3]
    if is_fat(subsampled).sum() < 50:
        return image

    def generate_field(scale_mm: float) -> torch.Tensor:
        return generate_smooth_noise(shape, spacing_mm, scale_mm, rng)

    def compute_local_mean(mask: torch.Tensor, size_pixels: int) -> torch.Tensor:
        return torch.from_numpy(ndimage.uniform_filter(mask.float().numpy(), (1, size_pixels, size_pixels)))

    white_noise = torch.from_numpy(rng.standard_normal(shape, np.float32))
    texture = (
        torch.lerp(white_noise, 3 * compute_local_mean(white_noise, 3), 0.5) * rng.uniform(3, 16)
        + 5 * generate_field(8)
    ) / HU_PER_UNIT
    fat = subsampled[is_fat(subsampled)].quantile(rng.uniform(0.2, 0.45)) + texture
    pericardial_line = torch.exp(-0.5 * ((signed_distance_mm + 0.2) / rng.uniform(0.5, 0.9)) ** 2)
    pericardial_line *= (1 + 0.6 * generate_field(20)).clamp(min=0) * rng.uniform(20, 70) / HU_PER_UNIT

    if rng.random() < 0.35:  # Replace epicardial fat with muscle, as in a lean heart.
        muscle = torch.sigmoid(8 * (generate_field(40) - 0.2)) * (signed_distance_mm + 0.3).clamp(0, 1)
        image = torch.lerp(image, torch.maximum(image, WATER_INTENSITY + 35 / HU_PER_UNIT + texture), muscle)
    if rng.random() < 0.5:  # Add epicardial fat, except at the vessels and the diaphragm.
        outside = signed_distance_mm < -1
        free_surface_fraction = compute_local_mean(outside & (image < WATER_INTENSITY - 0.15), 21) / (
            compute_local_mean(outside, 21) + 0.01
        )
        thickness_mm = (rng.uniform(1, 7) + 4 * generate_field(30)) * (3 * free_surface_fraction - 1.6).clamp(0, 1)
        layer = (
            ((thickness_mm - signed_distance_mm) / 1.5).clamp(0, 1)
            * (thickness_mm / 2).clamp(0, 1)
            * (signed_distance_mm + 1.5).clamp(0, 1)
        )
        image = torch.lerp(image, torch.minimum(image, fat + pericardial_line), layer)
    if rng.random() < 0.6:  # Replace lung with mediastinal fat.
        layer = ((rng.uniform(2, 14) + 8 * generate_field(45) + signed_distance_mm) / 1.5).clamp(0, 1)
        layer *= (4 * compute_local_mean(image < 0.6, 5)).clamp(max=1)
        image = torch.lerp(image, torch.maximum(image, fat + pericardial_line), layer)
    return image

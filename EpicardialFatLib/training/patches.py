"""Sampling of random patches, which vary the heart's size, rotation and shape, and where the scan ends."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from ..images.geometry.volume import Array
from . import examples
from .examples import TrainingExample
from .fat_augmentation import augment_fat_layers
from .intensity_augmentation import augment_intensities, generate_smooth_noise
from .recipes import Recipe


class Patch(NamedTuple):
    """A training patch, or a batch of patches along an additional first axis."""

    image: torch.Tensor
    label: torch.Tensor
    labeled_mask: torch.Tensor
    height_mm: torch.Tensor  # The height above the bifurcation; NaN if the scan has no landmark.
    fat_mask: torch.Tensor


def sample_patch(example: TrainingExample, recipe: Recipe, spacing_mm: Array, rng: np.random.Generator) -> Patch:
    """Sample a patch of `example`, whose voxel spacing is `spacing_mm`, as `recipe` specifies and `rng` draws."""
    shape = recipe.patch
    example_shape = np.array(example.channels.shape[1:])
    if rng.random() < recipe.stray_share:
        center = rng.uniform(0, example_shape - 1)
    else:
        surface_point = example.surface_indices[rng.integers(len(example.surface_indices))]
        inward = rng.uniform(0, 0.7) * (example.surface_indices.mean(axis=0) - surface_point)
        center = surface_point + inward + rng.normal(0, 0.08, 3) * shape
    # Keep the patch mostly inside the scan, so that little computation is spent on padding.
    margin = np.minimum(0.4 * np.array(shape), (example_shape - 1) / 2)
    coordinates = _sample_coordinates(
        center.clip(margin, example_shape - 1 - margin), shape, spacing_mm, rng, recipe.augmented
    )

    first_slice = 0.0
    last_slice = example_shape[0] - 1.0
    if recipe.augmented and rng.random() < 0.25:
        last_slice = min(last_slice, float(np.ceil(coordinates[..., 0].mean().item() + rng.uniform(0, 0.5) * shape[0])))
    elif recipe.augmented and rng.random() < 0.15:
        first_slice = max(
            first_slice, float(np.floor(coordinates[..., 0].mean().item() - rng.uniform(0, 0.5) * shape[0]))
        )
    is_scanned = (coordinates[..., 0] > first_slice - 0.5) & (coordinates[..., 0] < last_slice + 0.5)
    in_field = ((coordinates[..., 1:] > 0) & (coordinates[..., 1:] < torch.tensor(example_shape[1:] - 1))).all(dim=-1)
    coordinates[..., 0].clamp_(first_slice, last_slice)

    normalized_coordinates = (coordinates * torch.tensor(2 / (example_shape - 1), dtype=torch.float32) - 1).flip(-1)
    channels = functional.grid_sample(example.channels[None], normalized_coordinates[None], align_corners=True)[0]
    bifurcation_slice = np.nan if example.bifurcation_slice is None else example.bifurcation_slice
    image = channels[examples.IMAGE_CHANNEL]
    pericardium_mask = channels[examples.PERICARDIUM_CHANNEL]
    # The pericardial line is not visible in pixels of 2 mm or more.
    if recipe.augmented and not example.has_fat_label and spacing_mm[1] < 2:
        image = augment_fat_layers(image, channels[examples.SIGNED_DISTANCE_CHANNEL], spacing_mm, rng)
    fat = examples.is_fat(image)
    if recipe.augmented:
        image = augment_intensities(
            image, pericardium_mask, channels[examples.TISSUE_DEPTH_CHANNEL] * ~fat, spacing_mm, rng
        )
    return Patch(
        image,
        channels[examples.FAT_LABEL_CHANNEL] if example.has_fat_label else pericardium_mask,
        torch.where(in_field, channels[examples.LABELED_CHANNEL], 1.0) * is_scanned,
        (coordinates[..., 0] - bifurcation_slice) * float(spacing_mm[0]),
        fat.float(),
    )


def _sample_coordinates(
    center: Array, shape: tuple[int, ...], spacing_mm: Array, rng: np.random.Generator, augmented: bool
) -> torch.Tensor:
    """Return the coordinates in the example of each voxel of the patch."""
    angles = np.array([rng.normal(0, 12), *rng.normal(0, 9, 2)])
    scale = np.exp(rng.normal(0, 0.11) + rng.normal(0, 0.06, 3))
    deformation_mm = np.full(3, rng.uniform(0, 4))
    if not augmented:
        angles[:] = 0
        scale[:] = 1
        deformation_mm[:] = 0
        center = center.round() + (np.array(shape) - 1) / 2 % 1
    elif rng.random() < 0.5:  # Sample whole slices, which are as sharp as those of a real scan.
        angles[1:] = 0
        scale[0] = 1
        deformation_mm[0] = 0
        center[0] = round(center[0]) + (shape[0] - 1) / 2 % 1
    matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * scale * spacing_mm / spacing_mm[:, None]
    offsets = torch.stack(torch.meshgrid([torch.arange(size) - (size - 1) / 2 for size in shape], indexing="ij"), -1)
    coordinates = offsets @ torch.tensor(matrix.T, dtype=torch.float32) + torch.tensor(center, dtype=torch.float32)
    for axis in np.flatnonzero(deformation_mm):
        coordinates[..., axis] += generate_smooth_noise(shape, spacing_mm, 45, rng) * float(
            deformation_mm[axis] / spacing_mm[axis]
        )
    return coordinates

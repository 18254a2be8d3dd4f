"""Resampling of a labeled scan to a network's grid, from which patches are then sampled."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..images.geometry.resampling import SamplingGrid, resample_array
from ..images.geometry.volume import Array
from ..networks.config import NetworkConfig, normalize_network_input
from .targets import TrainingTarget

IMAGE_CHANNEL, PERICARDIUM_CHANNEL, LABELED_CHANNEL, TISSUE_DEPTH_CHANNEL, SIGNED_DISTANCE_CHANNEL = range(5)
FAT_LABEL_CHANNEL = SIGNED_DISTANCE_CHANNEL
MIN_FAT_INTENSITY, MIN_SOFT_TISSUE_INTENSITY = map(float, normalize_network_input(np.array([-190, -25])))


@dataclass(frozen=True)
class TrainingExample:
    """The image and the labels of a scan, in the channels that the `*_CHANNEL` constants index."""

    channels: torch.Tensor
    surface_indices: Array  # The voxels on the pericardium, where patches are most informative.
    bifurcation_slice: float | None
    has_fat_label: bool


def is_fat(image: torch.Tensor) -> torch.Tensor:
    """Return the mask of the voxels of the normalized `image` that have the intensity of fat."""
    return (image > MIN_FAT_INTENSITY) & (image < MIN_SOFT_TISSUE_INTENSITY)


def create_example(target: TrainingTarget, config: NetworkConfig, margin_mm: float) -> TrainingExample:
    """Resample `target` to the spacing of `config`, within `margin_mm` of the pericardium's bounding box."""
    grid = target.ct.grid
    native_grid = SamplingGrid.from_grid(grid, grid.box)
    heart_grid = SamplingGrid.from_grid(
        grid, grid.pad_box(ndimage.find_objects(target.pericardium_mask.astype(np.uint8))[0], margin_mm)
    )
    extent_mm = (np.array(heart_grid.shape) - 1) * heart_grid.spacing_mm
    sampling_grid = SamplingGrid.from_bounds(
        heart_grid.start_mm, heart_grid.start_mm + extent_mm, np.array(config.spacing_mm, float)
    )
    image = resample_array(target.ct.voxels, native_grid, sampling_grid, preprocess=normalize_network_input)
    pericardium_fraction, unlabeled_fraction = (
        resample_array(mask, native_grid, sampling_grid) for mask in (target.pericardium_mask, ~target.labeled_mask)
    )
    # The last channel depends on the label type: the distance from the pericardium, or the fat mask.
    last_channel = (
        _compute_signed_distance_mm(pericardium_fraction, sampling_grid)
        if target.fat_mask is None
        else resample_array(target.fat_mask, native_grid, sampling_grid)
    )
    tissue = ndimage.gaussian_filter(image, 1 / sampling_grid.spacing_mm) > MIN_SOFT_TISSUE_INTENSITY
    depth_mm = ndimage.distance_transform_edt(tissue, sampling_grid.spacing_mm).astype(np.float32)
    bifurcation_slice = None
    if (bifurcation_mm := target.bifurcation_mm) is not None:
        offset_mm = bifurcation_mm - grid.get_slice_position_mm(0) - sampling_grid.start_mm[0]
        bifurcation_slice = offset_mm / config.spacing_mm[0]
    return TrainingExample(
        torch.from_numpy(np.stack([image, pericardium_fraction, 1 - unlabeled_fraction, depth_mm, last_channel])),
        np.argwhere((pericardium_fraction > 0.5) & ~ndimage.binary_erosion(pericardium_fraction > 0.5)),
        bifurcation_slice,
        target.fat_mask is not None,
    )


def _compute_signed_distance_mm(pericardium_fraction: Array, sampling_grid: SamplingGrid) -> Array:
    """Return the signed distance from the pericardium, positive inside, refined by the partial volumes."""
    mask = pericardium_fraction > 0.5
    inside_mm, outside_mm = (ndimage.distance_transform_edt(side, sampling_grid.spacing_mm) for side in (mask, ~mask))
    distance_mm = inside_mm - outside_mm - np.where(mask, 0.5, -0.5)
    return np.asarray(ndimage.gaussian_filter(distance_mm + (pericardium_fraction - mask), (0, 1, 1)), np.float32)

"""Feature vectors of body thumbnails, from a pretrained ResNet-18 or from tissue fractions."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...images.geometry.volume import Array

# Lung, fat and bone windows, which serve as the red, green and blue channels.
_WINDOWS_HU = ((-1000, 200), (-160, 100), (50, 500))
_TISSUE_RANGES_HU = ((-1001, -400), (-400, -30), (-30, 170), (170, 601))


def compute_tissue_features(images: Array) -> Array:
    """Return the square root of the fraction of air, fat, soft tissue and bone in 8 x 8 cells of each of `images`."""
    tissue_masks = np.stack([(images > low) & (images <= high) for low, high in _TISSUE_RANGES_HU], axis=1)
    return np.sqrt(_apply_average_pooling(tissue_masks, cell_count=8))


def compute_cnn_features(images: Array, weights_path: Path, thread_count: int = 0) -> Array:
    """Return the pooled ResNet-18 features of `images`, computed with `weights_path` on `thread_count` threads."""
    channels = np.stack([((images - low) / (high - low)).clip(0, 1) for low, high in _WINDOWS_HU], 1)
    run_network = _load_network(weights_path, thread_count)
    batches = np.array_split(((channels - 0.45) / 0.225).astype(np.float32), 1 + len(channels) // 32)
    pooled_maps = [_apply_average_pooling(run_network(batch), cell_count=3) for batch in batches]
    return np.asarray(np.sqrt(np.concatenate(pooled_maps)))


@lru_cache(maxsize=1)
def _load_network(weights_path: Path, thread_count: int) -> Callable[[Array], Array]:
    from ...networks.onnx_runner import create_onnx_runner
    from .resnet import build_resnet_graph

    return create_onnx_runner(build_resnet_graph(weights_path), thread_count)


def _apply_average_pooling(maps: Array, cell_count: int) -> Array:
    """Average `maps` over `cell_count` x `cell_count` cells, and flatten the result for each image."""
    image_count, channel_count, size, _ = maps.shape
    blocks = maps.reshape(image_count, channel_count, cell_count, size // cell_count, cell_count, size // cell_count)
    return np.asarray(blocks.mean(axis=(3, 5)).reshape(image_count, -1))

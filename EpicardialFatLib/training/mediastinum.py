"""Training of the network that segments the space of the paracardial fat. It takes a few minutes on one core.

Usage: python -m EpicardialFatLib.training.mediastinum DATA OUT.onnx [HELD_OUT_CASE...]
"""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional

from ..cases.measure import measure_scan
from ..fat.mediastinum import MAX_INPUT_HU, apply_space_to_depth, create_network_input
from ..images.geometry.volume import Array
from ..images.io.volume_file import read_volume
from ..images.scan import AIR_HU
from ..images.sources import find_sources
from .loop import TrainingHistory, run_training_loop
from .mediastinum_examples import MediastinumExample, create_chest_example, create_labeled_example
from .optimizer import OneCycleOptimizer

INPUT_CHANNEL_COUNT = 14
LAYER_WIDTHS = (12, 16, 24, 32)
STEP_COUNT = 2500
INPUT_SIZE_PIXELS = 64
HELD_OUT_CASE_ID = "lctsc-s1-101"


def _create_convolution_block(
    input_count: int, output_count: int, stride: int = 1, kernel_size: int = 3
) -> nn.Sequential:
    convolution = nn.Conv2d(input_count, output_count, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True))


class SliceNetwork(nn.Module):
    """A 2D U-Net with additive skip connections."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _create_convolution_block(INPUT_CHANNEL_COUNT, 2 * LAYER_WIDTHS[0], kernel_size=1),
            _create_convolution_block(2 * LAYER_WIDTHS[0], LAYER_WIDTHS[0]),
        )
        width_pairs = list(pairwise(LAYER_WIDTHS))
        self.down = nn.ModuleList(
            nn.Sequential(_create_convolution_block(fine, coarse, stride=2), _create_convolution_block(coarse, coarse))
            for fine, coarse in width_pairs
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in width_pairs)
        self.up = nn.ModuleList(_create_convolution_block(fine, fine) for fine, _ in width_pairs)
        self.head = nn.Conv2d(LAYER_WIDTHS[0], 4, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Return the logits of the four full-resolution pixels in each pixel of `image`."""
        skips = [self.stem(image)]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        features = skips.pop()
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            features = up(functional.interpolate(narrow(features), scale_factor=2.0) + skips.pop())
        logits: torch.Tensor = self.head(features)
        return logits


def augment_example(example: MediastinumExample, rng: np.random.Generator) -> Array:
    """Return the input and the two target weights of `example` as channels, after augmentations drawn with `rng`.

    The augmentations vary the scale, rotation, blur, noise and brightness.
    """
    angle = rng.uniform(-0.17, 0.17)
    scale = np.exp(rng.uniform(-0.15, 0.15, 2))
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
    shape = np.array(example.hu.shape[1:])
    points = matrix @ (
        np.indices((2 * INPUT_SIZE_PIXELS, 2 * INPUT_SIZE_PIXELS)).reshape(2, -1) - INPUT_SIZE_PIXELS + 0.5
    )
    points = (points.T + rng.uniform(-16, 16, 2)) / shape * 2
    grid = torch.tensor(
        points[:, ::-1].reshape(1, 2 * INPUT_SIZE_PIXELS, 2 * INPUT_SIZE_PIXELS, 2).copy(), dtype=torch.float32
    )

    def warp_slices(planes: Array) -> Array:
        batch = torch.tensor(planes[None], dtype=torch.float32)
        return functional.grid_sample(batch, grid, align_corners=False)[0].numpy()

    hu = warp_slices(example.hu - AIR_HU) + AIR_HU
    if rng.random() < 0.4:
        hu = ndimage.gaussian_filter(hu, rng.uniform(0.2, 0.7, 3), truncate=2)
    noise = rng.standard_normal(hu.shape, np.float32) * rng.choice([0, 8, 20]).item()
    hu = (hu * rng.uniform(0.9, 1.15) + (noise + rng.uniform(-12, 12)) * (hu > -300)).clip(AIR_HU, MAX_INPUT_HU)
    first_slice = int(rng.integers(3))  # The inferior end of the pericardium is uncertain.
    image = create_network_input(
        hu[first_slice:], warp_slices(example.pericardium_mask[first_slice:]) > rng.uniform(0.1, 0.9)
    )
    targets = (
        apply_space_to_depth(warp_slices(weights[first_slice:]))
        for weights in (example.positive_weights, example.negative_weights)
    )
    return np.concatenate([image, *targets], axis=1)


def train_network(
    labeled_examples: Sequence[MediastinumExample],
    chest_examples: Sequence[MediastinumExample],
    step_count: int = STEP_COUNT,
) -> SliceNetwork:
    """Train a network for `step_count` steps, on batches of 13 `labeled_examples` and 3 `chest_examples` slices."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    network = SliceNetwork().to(memory_format=torch.channels_last)
    adamw = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adamw, max_lr=0.01, total_steps=step_count, pct_start=0.1)
    history = TrainingHistory()
    examples = [*labeled_examples, *chest_examples]
    augmented_scans = [augment_example(example, rng) for example in examples]

    def compute_step_loss(step_index: int) -> torch.Tensor:
        if step_index % 5 == 0:  # Augmenting a scan takes longer than a step.
            example_index = step_index // 5 % len(examples)
            augmented_scans[example_index] = augment_example(examples[example_index], rng)
        labeled_indices = rng.integers(len(labeled_examples), size=13)
        chest_indices = rng.integers(len(labeled_examples), len(examples), size=3)
        scans = [augmented_scans[index] for index in (*labeled_indices, *chest_indices)]
        # Favor the inferior slices, which have the most fat and are the most ambiguous.
        batch = torch.tensor(np.array([scan[int(rng.random() ** 1.5 * len(scan))] for scan in scans]))
        image, positive_weights, negative_weights = batch.split([INPUT_CHANNEL_COUNT, 4, 4], dim=1)
        logits = network(image.contiguous(memory_format=torch.channels_last))
        # A small penalty outside the fat keeps the predicted space small, and with it the work at native resolution.
        negative_weights = negative_weights + 0.001 * (1 - image[:, 8:9])
        losses = positive_weights * functional.softplus(-logits) + negative_weights * functional.softplus(logits)
        loss: torch.Tensor = 20 * losses.mean()
        return loss

    run_training_loop(
        network,
        OneCycleOptimizer(schedule),
        history,
        compute_step_loss=compute_step_loss,
        get_progress=lambda: len(history.losses) / step_count,
    )
    trained_network: SliceNetwork = network.eval()
    return trained_network


def export_onnx(network: SliceNetwork, path: Path) -> None:
    """Write `network` to `path` as ONNX."""
    dynamic_axes = {"image": {0: "slices", 2: "rows", 3: "columns"}}
    image = torch.zeros(1, INPUT_CHANNEL_COUNT, INPUT_SIZE_PIXELS, INPUT_SIZE_PIXELS)
    torch.onnx.export(
        network, (image,), path, input_names=["image"], dynamic_axes=dynamic_axes, opset_version=17, dynamo=False
    )


def main(data_directory: Path, output_path: Path, held_out_ids: Sequence[str]) -> None:
    """Train on the scans in `data_directory`, except `held_out_ids`, and write the network to `output_path`."""
    labeled_examples = []
    chest_examples = []
    for path in sorted([*data_directory.glob("calcium/ct/*.nii.gz"), *data_directory.glob("chest/ct/*.nii.gz")]):
        if path.name.removesuffix(".nii.gz") in (*held_out_ids, HELD_OUT_CASE_ID):
            continue
        case = measure_scan(find_sources([path])[0].read())
        if (label_path := path.parents[1] / "fat" / path.name).exists():
            labeled_examples.append(
                create_labeled_example(
                    case.scan.ct, case.delineation.pericardium_mask, read_volume(label_path).to_axial().voxels
                )
            )
        else:
            chest_examples.append(create_chest_example(case.scan.ct, case.delineation.pericardium_mask))
    export_onnx(train_network(labeled_examples, chest_examples), output_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

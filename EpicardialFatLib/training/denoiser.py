"""Training of the denoiser on the CPU, and its export as an ONNX graph with exact arithmetic.

Usage: python -m EpicardialFatLib.training.denoiser OUT.onnx SCAN...
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from ..cases.measure import measure_scan
from ..denoising.denoiser import NETWORK_STRIDE
from ..fat.window import STANDARD_WINDOW
from ..images.sources import find_sources
from .denoiser_examples import CleanSlices, extract_clean_slices, sample_example
from .loop import TrainingHistory, run_training_loop
from .optimizer import OneCycleOptimizer

DENOISER_CHANNEL_COUNT = 24
HIDDEN_LAYER_COUNT = 4
DENOISER_STEP_COUNT = 10000
BATCH_SIZE = 16
LEARNING_RATE = 3e-3
REPORT_INTERVAL_STEPS = 500
INTENSITY_SCALE_HU = 64  # The HU that correspond to 1 inside the network during training.
WEIGHT_QUANTIZATION_SCALE = 512
BORDER_WIDTH_PIXELS = 4  # The border of a patch has too little context, and is excluded from the loss.


def create_network() -> nn.Sequential:
    """Create the network, which works at half resolution and predicts the correction to add to each pixel."""
    layers: list[nn.Module] = [nn.Conv2d(4, DENOISER_CHANNEL_COUNT, 2 * NETWORK_STRIDE, NETWORK_STRIDE, 1), nn.ReLU()]
    for _ in range(HIDDEN_LAYER_COUNT):
        convolution = nn.Conv2d(DENOISER_CHANNEL_COUNT, DENOISER_CHANNEL_COUNT, 3, padding=1)
        with torch.no_grad():  # Initialized near the identity, a plain stack learns as fast as a residual one.
            convolution.weight.mul_(0.5)[:, :, 1, 1] += torch.eye(DENOISER_CHANNEL_COUNT)
        layers += [convolution, nn.ReLU()]
    return nn.Sequential(
        *layers, nn.Conv2d(DENOISER_CHANNEL_COUNT, NETWORK_STRIDE**2, 3, padding=1), nn.PixelShuffle(NETWORK_STRIDE)
    )


def compute_loss(denoised_hu: Tensor, clean_hu: Tensor, loss_mask: Tensor) -> Tensor:
    """Return the error of `denoised_hu` against `clean_hu`, plus the error in the amount of fat in `loss_mask`.

    Minimizing the HU error alone would blur thin fat layers away.
    """

    def rescale_intensity(hu: Tensor) -> Tensor:
        return (0.3 * hu + 0.7 * hu.clamp(-320, 80)) / INTENSITY_SCALE_HU

    def compute_soft_fat_mask(hu: Tensor) -> Tensor:
        return torch.sigmoid((STANDARD_WINDOW.high + 0.5 - hu) / 3) * torch.sigmoid((hu - STANDARD_WINDOW.low) / 3)

    intensity_loss = functional.smooth_l1_loss(rescale_intensity(denoised_hu), rescale_intensity(clean_hu), beta=0.3)
    fat_error = (compute_soft_fat_mask(denoised_hu) - compute_soft_fat_mask(clean_hu)) * loss_mask
    # Dividing by the amount of fat gives lean hearts the same weight as others.
    clean_fat_fractions = (compute_soft_fat_mask(clean_hu) * loss_mask).mean(dim=(1, 2))
    relative_fat_errors = fat_error.mean(dim=(1, 2)) / (clean_fat_fractions + 0.05)
    return (
        intensity_loss
        + 0.2 * fat_error.abs().mean()
        + 0.2 * relative_fat_errors.abs().mean()
        + 0.3 * relative_fat_errors.mean().abs()
    )


def train_network(
    network: nn.Sequential, sources: list[CleanSlices], step_count: int, rng: np.random.Generator
) -> None:
    """Train `network` for `step_count` steps, on patches that `rng` draws from `sources`."""
    network.to(memory_format=torch.channels_last)
    adamw = torch.optim.AdamW(network.parameters(), LEARNING_RATE, betas=(0.9, 0.98), weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        adamw, LEARNING_RATE, total_steps=step_count, pct_start=0.05, cycle_momentum=False
    )
    history = TrainingHistory()

    def compute_step_loss(_step_index: int) -> Tensor:
        examples = [sample_example(sources[index], rng) for index in rng.integers(len(sources), size=BATCH_SIZE)]
        image, noisy_hu, clean_hu, loss_mask = (
            torch.from_numpy(np.stack(arrays)) for arrays in zip(*examples, strict=True)
        )
        correction = network(image.contiguous(memory_format=torch.channels_last) / INTENSITY_SCALE_HU)[:, 0]
        denoised_hu = noisy_hu + INTENSITY_SCALE_HU * correction
        interior = np.s_[:, BORDER_WIDTH_PIXELS:-BORDER_WIDTH_PIXELS, BORDER_WIDTH_PIXELS:-BORDER_WIDTH_PIXELS]
        return compute_loss(denoised_hu[interior], clean_hu[interior], loss_mask[interior])

    def report_loss(completed_count: int) -> None:
        if completed_count % REPORT_INTERVAL_STEPS == 0:
            print(f"step {completed_count}: loss {np.mean(history.losses[-REPORT_INTERVAL_STEPS:]):.4f}", flush=True)

    run_training_loop(
        network,
        OneCycleOptimizer(schedule, max_gradient_norm=0.5),
        history,
        compute_step_loss=compute_step_loss,
        get_progress=lambda: len(history.losses) / step_count,
        on_step_finished=report_loss,
    )


def export_onnx(network: nn.Sequential, path: Path) -> None:
    """Write `network` to `path` with quantized weights, and with each layer's output rounded to whole HU.

    The sums are then exact, so that no result depends on the order of their terms.
    """
    nodes = []
    weights = []
    input_name = "image"
    for index, layer in enumerate(network):
        name = f"layer{index}"
        if isinstance(layer, nn.Conv2d):
            assert layer.bias is not None
            for tensor_name, values in (("weight", layer.weight), ("bias", layer.bias * INTENSITY_SCALE_HU)):
                rounded = (values.detach() * WEIGHT_QUANTIZATION_SCALE).round() / WEIGHT_QUANTIZATION_SCALE
                weights.append(numpy_helper.from_array(rounded.numpy(), f"{name}.{tensor_name}"))
            inputs = [input_name, f"{name}.weight", f"{name}.bias"]
            nodes.append(helper.make_node("Conv", inputs, [name], strides=layer.stride, pads=[1, 1, 1, 1]))
        elif isinstance(layer, nn.ReLU):
            nodes.append(helper.make_node("Relu", [input_name], [f"{name}.positive"]))
            nodes.append(helper.make_node("Round", [f"{name}.positive"], [name]))
        else:
            nodes.append(helper.make_node("DepthToSpace", [input_name], [f"{name}.pixels"], blocksize=NETWORK_STRIDE))
            nodes.append(helper.make_node("Round", [f"{name}.pixels"], [name]))
        input_name = name
    image, correction = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channel_count, "rows", "columns"])
        for name, channel_count in (("image", 4), (input_name, 1))
    )
    graph = helper.make_graph(nodes, "denoiser", [image], [correction], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def main(output_path: Path, scan_paths: list[Path]) -> None:
    """Train the denoiser on the scans in `scan_paths`, and write it to `output_path`."""
    rng = np.random.default_rng(0)
    sources = []
    torch.manual_seed(0)
    for source in find_sources(scan_paths):
        case = measure_scan(source.read())
        sources += extract_clean_slices(case.scan.ct, case.segmentation.pericardium, rng)
    network = create_network()
    train_network(network, sources, DENOISER_STEP_COUNT, rng)
    export_onnx(network, output_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])

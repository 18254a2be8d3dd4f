"""Export of trained networks to a model directory."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from ..images.dicom.warning_filter import suppress_warnings
from ..images.io.hashing import compute_checksum
from ..images.sources import compute_short_hash
from ..networks.config import NetworkConfig
from ..networks.model import MODEL_FORMAT_VERSION
from ..networks.names import COMPACT_NETWORK
from ..networks.network import Network
from ..networks.torch_runner import load_network
from ..results.atomic import replace_atomically
from .planar_unet import PlanarUNet


def write_network(network: Network, config: NetworkConfig, checkpoint_path: Path) -> None:
    """Write `network`, built from `config`, as safetensors to `checkpoint_path` and as ONNX next to it."""
    state = {key: value.half() if value.ndim >= 4 else value for key, value in network.state_dict().items()}
    checkpoint_path.write_bytes(save({key: value.contiguous() for key, value in state.items()}))
    # Export the saved, rounded weights, so that both backends use the same values.
    saved_network = load_network(checkpoint_path, config)
    with suppress_warnings():  # The tracing exporter warns that it is deprecated.
        torch.onnx.export(
            PlanarUNet(saved_network) if config.network == COMPACT_NETWORK else saved_network,
            (torch.zeros(1, 1, *(2 * config.size_multiple)),),
            checkpoint_path.with_suffix(".onnx"),
            input_names=["image"],
            dynamic_axes={"image": {2: "slices", 3: "rows", 4: "columns"}},
            opset_version=17,
            dynamo=False,
        )


def write_model_description(
    model_directory: Path, configs: Mapping[str, NetworkConfig], training_metadata: dict[str, Any]
) -> None:
    """Write `model.json` to `model_directory`, with the networks' `configs` and the `training_metadata`.

    Call this last, because that file marks the directory as a complete model.
    """
    description = {
        "format_version": MODEL_FORMAT_VERSION,
        "version": compute_short_hash(
            "".join(compute_checksum(model_directory / f"{name}.safetensors") for name in configs), 12
        ),
        "networks": {name: asdict(config) for name, config in configs.items()},
        "checksums": {f"{name}.onnx": compute_checksum(model_directory / f"{name}.onnx") for name in configs},
        "training": training_metadata,
    }
    with replace_atomically(model_directory / "model.json") as temporary_path:
        temporary_path.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")

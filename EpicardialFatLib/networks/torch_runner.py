"""Building and loading the torch networks, and inference on a GPU."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..errors import InputError
from ..images.geometry.volume import Array
from .compact_unet import CompactUNet
from .config import NetworkConfig
from .names import COMPACT_NETWORK
from .network import Network
from .published_unets import NestedUNet, VolumeUNet


def get_available_gpus() -> list[str]:
    """Return the names of the GPU devices that torch can use, the preferred one first."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [device for device, is_available in availability.items() if is_available]


def build_network(config: NetworkConfig) -> Network:
    """Build an untrained network with the architecture of `config`."""
    if config.network == COMPACT_NETWORK:
        return CompactUNet(config)
    return NestedUNet(config) if config.network == "unet-plus-plus" else VolumeUNet(config)


def load_network(path: Path, config: NetworkConfig) -> Network:
    """Build the network of `config` in evaluation mode, with the weights of the safetensors file at `path`."""
    network = build_network(config)
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"The network {path} is missing or damaged.") from error
    return network.eval()


def load_torch_runner(path: Path, config: NetworkConfig, device: str) -> Callable[[Array], Array]:
    """Return a function that runs the network of `config`, with the weights at `path`, on `device`."""
    network = load_network(path, config).to(device)

    def run_inference(image: Array) -> Array:
        with torch.inference_mode():
            output: Array = network(torch.from_numpy(image).to(device)).cpu().numpy()
        return output

    return run_inference

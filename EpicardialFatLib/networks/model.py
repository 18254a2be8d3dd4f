"""Loading and running a model directory, which holds `model.json` and each network as ONNX and as safetensors."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError
from ..images.geometry.volume import Array
from ..images.io.hashing import compute_checksum
from ..resources import DEFAULT_MODEL_DIRECTORY
from .config import DEFAULT_CONFIGS, NetworkConfig
from .names import COMPACT_NETWORK, DEVICES

MODEL_FORMAT_VERSION = 2
NetworkRunner = Callable[[Array], Array]


class Model:
    """The locator and segmenter networks, run with ONNX Runtime on the CPU or with torch on a GPU.

    Initializing torch and a GPU takes longer than running the compact network on many scans on the CPU. The device
    `auto` therefore selects a GPU only for a larger network or in a persistent process. If that GPU fails, inference
    falls back to the CPU and `fallback_reason` gives the cause.

    Args:
        directory: The model directory; by default, the shipped model.
        device: One of `DEVICES`.
        threads: The thread count of ONNX Runtime, or 0 for its default.

    Raises:
        InputError: If the model directory is invalid or `device` is unavailable.
    """

    is_persistent_process: ClassVar[bool] = False  # True in the panel's worker.

    def __init__(self, directory: Path = DEFAULT_MODEL_DIRECTORY, *, device: str = "auto", threads: int = 0) -> None:
        self.directory = Path(directory)
        self.fallback_reason = ""
        self.version, self.configs = read_model_metadata(self.directory)
        _check_files(self.directory)
        self._may_fall_back = device == "auto"
        self._thread_count = threads
        self._runners: dict[str, NetworkRunner] = {}
        if device == "auto" and not self.is_persistent_process and self.configs["segmenter"].network == COMPACT_NETWORK:
            device = "cpu"
        try:
            self.device = _select_device(device)
        except (ImportError, OSError) as error:
            if not self._may_fall_back:
                raise InputError(f"The device {device} needs torch, whose installation is broken.") from error
            self.device = "cpu"
            self.fallback_reason = "The installation of torch is broken, so the CPU was used."

    def preload_networks(self) -> None:
        """Load the networks before their first use. On a GPU, loading is left to `run_network`, which can fall back."""
        if self.device == "cpu":
            self._runners |= {name: self._load_runner(name) for name in self.configs if name not in self._runners}

    def run_network(self, network_name: str, image: Array) -> Array:
        """Run the network `network_name` on the normalized 3D `image`, and return its output channels."""
        try:
            if network_name not in self._runners:
                self._runners[network_name] = self._load_runner(network_name)
            return self._runners[network_name](np.ascontiguousarray(image[None, None], np.float32)).squeeze(0)
        except (RuntimeError, ImportError) as error:
            if self.device == "cpu" or not self._may_fall_back:
                raise
            reason = str(error).partition("\n")[0]
            self.device = "cpu"
            self.fallback_reason = f"The GPU failed ({reason}), so the CPU was used."
            self._runners.clear()
            return self.run_network(network_name, image)

    def _load_runner(self, name: str) -> NetworkRunner:
        if self.device == "cpu":
            from .onnx_runner import load_onnx_runner

            return load_onnx_runner(self.directory / f"{name}.onnx", self._thread_count)
        from .torch_runner import load_torch_runner

        return load_torch_runner(self.directory / f"{name}.safetensors", self.configs[name], self.device)


def read_model_metadata(directory: Path) -> tuple[str, dict[str, NetworkConfig]]:
    """Return the version of the model in `directory`, and the configuration of each network by name."""
    with _open_metadata(directory) as metadata:
        return metadata["version"], {name: NetworkConfig(**metadata["networks"][name]) for name in DEFAULT_CONFIGS}


def read_training_metadata(directory: Path) -> dict[str, Any]:
    """Return the `training` section of the `model.json` in `directory`."""
    with _open_metadata(directory) as metadata:
        return dict(metadata["training"])


def was_trained_on(directory: Path, scan_name: str, content_hash: str) -> bool:
    """Return whether the model in `directory` or an ancestor was trained on the scan `scan_name` or `content_hash`."""
    training_metadata = read_training_metadata(directory)
    # A `model.json` may list scan names. The shipped model's are public, and apply to models fine-tuned from it.
    scan_names = [*training_metadata.get("scans", []), *training_metadata.get("seen_earlier", [])]
    if read_model_metadata(DEFAULT_MODEL_DIRECTORY)[0] in training_metadata.get("ancestors", []):
        scan_names += read_training_metadata(DEFAULT_MODEL_DIRECTORY).get("scans", [])
    return scan_name in scan_names or content_hash in training_metadata.get("fingerprints", [])


def _check_files(directory: Path) -> None:
    """Raise `InputError` if an ONNX file in `directory` is missing or does not match its checksum.

    A network copied from another model would run, and give wrong measurements under this model's version.
    """
    with _open_metadata(directory) as metadata:
        checksums = dict(metadata.get("checksums", {}))  # Format version 1 has no checksums.
    for name in DEFAULT_CONFIGS:
        path = directory / f"{name}.onnx"
        if not path.is_file() or (path.name in checksums and checksums[path.name] != compute_checksum(path)):
            raise InputError(
                f"The model in {directory} is broken: {path.name} is missing, damaged or from another model."
            )


@contextmanager
def _open_metadata(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield the parsed `model.json` of `directory`. A missing or invalid key in the block raises `InputError`."""
    try:
        metadata = json.loads((directory / "model.json").read_text(encoding="utf-8"))
        if metadata["format_version"] > MODEL_FORMAT_VERSION:
            raise InputError("The model needs a newer release of EpicardialFat.")
        yield metadata
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError("The model directory is invalid: its model.json is missing or damaged.") from error


def _select_device(requested_device: str) -> str:
    if requested_device not in DEVICES:
        raise InputError(f"The device must be one of {', '.join(DEVICES)}, not {requested_device!r}.")
    if requested_device == "cpu":
        return "cpu"
    available_gpus: list[str] = []
    if _has_gpu_torch():
        from .torch_runner import get_available_gpus

        available_gpus = get_available_gpus()
    if requested_device == "auto":
        return available_gpus[0] if available_gpus else "cpu"
    if requested_device not in available_gpus:
        raise InputError(
            f"The device {requested_device} is not available: "
            "it requires that GPU, safetensors and a matching build of torch."
        )
    return requested_device


def _has_gpu_torch() -> bool:
    """Return whether safetensors and a build of torch that may support a GPU are installed.

    This reads package metadata only, because importing torch takes longer than measuring a scan on the CPU.
    """
    if not (find_spec("torch") and find_spec("safetensors")):
        return False
    from importlib.metadata import version

    return not version("torch").endswith("+cpu")

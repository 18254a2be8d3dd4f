"""Inference on the CPU with ONNX Runtime."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

from ..errors import InputError
from ..images.geometry.volume import Array
from .names import MIN_ONNX_RUNTIME_VERSION


def load_onnx_runner(path: Path, thread_count: int) -> Callable[[Array], Array]:
    """Return a function that runs the ONNX file at `path` on `thread_count` threads (0 for the default)."""
    _import_onnx_runtime()  # Outside the `try`, so that an import error is not reported as a damaged network.
    try:
        return create_onnx_runner(path.read_bytes(), thread_count)
    except Exception as error:  # ONNX Runtime's errors share no other base class.
        raise InputError(f"The network {path} is missing or damaged.") from error


def create_onnx_runner(graph: bytes, thread_count: int) -> Callable[[Array], Array]:
    """Return a function that runs the serialized ONNX `graph` on `thread_count` threads (0 for the default)."""
    onnxruntime = _import_onnx_runtime()
    onnxruntime.disable_telemetry_events()  # Windows event tracing ignores `ORT_DISABLE_TELEMETRY`.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = False  # Input shapes vary, and each shape's allocation plan would take memory.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Free the cores for numpy between runs.
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda image: np.asarray(session.run(None, {"image": image})[0])


def _import_onnx_runtime() -> ModuleType:
    """Import ONNX Runtime, or raise `InputError` with the cause and the command that fixes it."""
    pip_arguments = f'-m pip install --upgrade "onnxruntime>={MIN_ONNX_RUNTIME_VERSION}"'
    remedy = f"Run: python {pip_arguments} (for Slicer, with PythonSlicer instead of python)."
    try:
        import onnxruntime

        version = onnxruntime.__version__
    except ModuleNotFoundError as error:
        raise InputError(f"The package onnxruntime is not installed, or is incomplete. {remedy}") from error
    except (ImportError, OSError, AttributeError) as error:
        if sys.platform == "win32":
            remedy = f"Install Microsoft's latest Visual C++ Redistributable (x64). If that does not help: {remedy}"
        raise InputError(f"The package onnxruntime is installed but cannot be loaded. {remedy}") from error
    if is_version_too_old(version):
        raise InputError(f"The package onnxruntime is too old: it has version {version}. {remedy}")
    runtime: ModuleType = onnxruntime
    return runtime


def is_version_too_old(version: str) -> bool:
    """Return whether `version` is older than `MIN_ONNX_RUNTIME_VERSION`."""
    version_parts, min_version_parts = (
        [int(part) for part in re.findall(r"\d+", text)] for text in (version, MIN_ONNX_RUNTIME_VERSION)
    )
    return version_parts < min_version_parts

"""Identifying the environment, whose floating-point rounding can move single voxels across a threshold."""

import platform
from importlib import metadata

import numpy as np
from threadpoolctl import threadpool_info

NUMERIC_PACKAGES = ("numpy", "scipy", "SimpleITK", "onnxruntime")


def describe_environment():
    """Return the system, the SIMD extensions, the BLAS kernels and the numeric packages' versions as one line."""
    simd_extensions = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", [])
    blas_kernels = sorted({library["architecture"] for library in threadpool_info() if library.get("architecture")})
    versions = [f"{name}=={metadata.version(name)}" for name in NUMERIC_PACKAGES]
    return " ".join([platform.system(), platform.machine(), *simd_extensions, *blas_kernels, *versions])

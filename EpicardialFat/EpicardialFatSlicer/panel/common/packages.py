"""Installation of the Python packages that Slicer does not bundle, after one confirmation."""

import subprocess
import tempfile
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from slicer.i18n import tr as _

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.networks.names import MIN_ONNX_RUNTIME_VERSION
from EpicardialFatLib.networks.onnx_runner import is_version_too_old

# For the networks; for PDF reports and agreement plots; and for reading and writing Excel workbooks.
STANDARD_PACKAGES = ("onnxruntime", "matplotlib", "openpyxl")
# Slicer bundles these dependencies of the packages that are installed here. pip must not replace them.
_BUNDLED_DEPENDENCIES = ("numpy", "packaging", "pillow", "pyparsing", "python-dateutil", "typing_extensions")
_VERSION_SPECIFIERS = {"onnxruntime": f">={MIN_ONNX_RUNTIME_VERSION}"}


def ensure_packages(*required_names: str) -> None:
    """If any of `required_names` is missing, offer to install it together with all missing `STANDARD_PACKAGES`.

    Raises `InputError` if the user declines or pip fails.
    """
    if not any(map(_is_missing, required_names)):
        return
    import slicer.packaging

    missing_names = [name for name in dict.fromkeys([*STANDARD_PACKAGES, *required_names]) if _is_missing(name)]
    requirements = [name + _VERSION_SPECIFIERS.get(name, "") for name in missing_names]
    try:
        with tempfile.TemporaryDirectory() as directory:
            constraints_path = Path(directory) / "constraints.txt"
            _write_constraints(constraints_path)
            slicer.packaging.pip_ensure(requirements, constraints=constraints_path, requester="EpicardialFat")
    except (RuntimeError, subprocess.CalledProcessError) as error:
        message = _(
            "These Python packages were not installed: {packages}. Without a network, copy their wheels to a "
            "directory and run: PythonSlicer -m pip install --no-index --find-links DIRECTORY {requirements}"
        )
        quoted_requirements = " ".join(f'"{requirement}"' for requirement in requirements)
        raise InputError(message.format(packages=", ".join(missing_names), requirements=quoted_requirements)) from error


def _is_missing(name: str) -> bool:
    """Return whether the package is absent, or is an outdated ONNX Runtime that another extension installed.

    An outdated ONNX Runtime under another distribution name, such as `onnxruntime-gpu`, is reported by the worker.
    """
    with suppress(metadata.PackageNotFoundError):
        if name == "onnxruntime" and is_version_too_old(metadata.version(name)):
            return True
    return not find_spec(name)


def _write_constraints(path: Path) -> None:
    """Write a pip constraints file that pins `_BUNDLED_DEPENDENCIES` to their installed versions."""
    lines = []
    for name in _BUNDLED_DEPENDENCIES:
        with suppress(metadata.PackageNotFoundError):
            lines.append(f"{name}=={metadata.version(name)}\n")
    path.write_text("".join(lines), encoding="utf-8")

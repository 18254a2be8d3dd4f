"""The paths of the bundled resource files."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# The directory is inside the package in a wheel, and next to it in a checkout and in Slicer's install layout.
RESOURCES_DIRECTORY = (
    _PACKAGE_DIRECTORY / "Resources"
    if (_PACKAGE_DIRECTORY / "Resources").is_dir()
    else _PACKAGE_DIRECTORY.parent / "Resources"
)
DEFAULT_MODEL_DIRECTORY = RESOURCES_DIRECTORY / "Models" / "pericardium"

"""Reading of cardiac planes that a reader placed in Slicer and saved as markups files."""

import json
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..images.geometry.volume import Array
from .regions import CardiacPlanes

MARKUPS_EXTENSION = ".mrk.json"


def read_planes(atrioventricular_path: Path, interventricular_path: Path, case_id: str) -> CardiacPlanes | None:
    """Read the planes of the case `case_id`. Return None if neither plane has a file.

    `atrioventricular_path` and `interventricular_path` are each a file, or a directory of files named by case ID.
    """
    paths = [
        input_path / (case_id + MARKUPS_EXTENSION) if input_path.is_dir() else input_path
        for input_path in (atrioventricular_path, interventricular_path)
    ]
    if not any(path.exists() for path in paths):
        return None
    return CardiacPlanes.from_points_and_normals(
        _read_plane(paths[0], "atrioventricular"), _read_plane(paths[1], "interventricular")
    )


def _read_plane(path: Path, plane_name: str) -> tuple[Array, Array]:
    """Return the center and the normal (LPS) of the single plane in the markups file at `path`."""
    try:
        (plane,) = (markup for markup in json.loads(path.read_bytes())["markups"] if markup["type"] == "Plane")
        lps_signs = {"LPS": np.ones(3), "RAS": np.array([-1, -1, 1])}[plane["coordinateSystem"]]
        return lps_signs * plane["center"], lps_signs * plane["normal"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The {plane_name} plane's file is missing, or is not a Slicer markups file with exactly one plane."
        ) from error

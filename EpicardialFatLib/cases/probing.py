"""The fat probe, applied to the denoised image of a case."""

from collections.abc import Sequence

import numpy as np

from ..fat.probe import DEFAULT_CUBE_SIZE_MM, DEFAULT_SD_FACTOR, ProbeResult, probe_fat
from ..images.geometry.volume import Array
from .case import Case


def probe_case(
    case: Case,
    clicked_points_mm: Sequence[Array],
    cube_size_mm: float = DEFAULT_CUBE_SIZE_MM,
    sd_factor: float = DEFAULT_SD_FACTOR,
) -> ProbeResult:
    """Propose an HU threshold from cubes around `clicked_points_mm` (LPS) in the denoised image of `case`.

    `cube_size_mm` and `sd_factor` are passed to `probe_fat`.
    """
    grid = case.scan.ct.grid
    points_mm = np.array(clicked_points_mm)
    indices = np.rint(grid.to_index(points_mm)).astype(int).clip(0, np.array(grid.shape) - 1)
    box = grid.pad_box(
        tuple(slice(min(axis_indices), max(axis_indices) + 1) for axis_indices in indices.T), cube_size_mm
    )
    return probe_fat(
        case.get_denoised_volume(box),
        points_mm,
        heart_hu=case.sample_pericardium_hu(),
        cube_size_mm=cube_size_mm,
        sd_factor=sd_factor,
    )

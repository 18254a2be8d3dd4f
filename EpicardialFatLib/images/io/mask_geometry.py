"""Aligning a mask with its scan when a NIfTI file's sform and qform disagree.

ITK-based programs mostly use the qform and other programs the sform, so a mask may have been made for either.
"""

from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ..geometry.itk import set_image_grid
from ..geometry.volume import Array, Grid
from .itk_files import get_volume_extension
from .volume_file import FileGeometry, read_geometry, read_image, read_phase_count

GRID_TOLERANCE_MM = 0.5
_ALIGNMENT_TOLERANCE_VOXELS = 0.05


def read_mask_image(path: Path, scan: Path | Grid | None, phase_index: int | None = None) -> sitk.Image:
    """Read the mask at `path`, with its grid aligned to that of `scan`.

    `scan` is a grid, or a volume file whose grid is chosen as in `read_volume`. `phase_index` selects the phase of a 4D
    mask.
    """
    # A segmentation stores its layers in the same way as a sequence stores its phases.
    has_phases = phase_index is not None and not path.name.lower().endswith(".seg.nrrd") and read_phase_count(path) > 1
    image = read_image(path, phase_index=phase_index if has_phases else None)
    if scan is not None and any(
        isinstance(source, Path) and get_volume_extension(source).startswith(".nii") for source in (path, scan)
    ):
        scan_geometry = read_geometry(scan) if isinstance(scan, Path) else FileGeometry(scan, scan)
        mask_geometry = read_geometry(path)
        if not (_are_grids_consistent(scan_geometry.grids) and _are_grids_consistent(mask_geometry.grids)):
            set_image_grid(image, _resolve_mask_grid(mask_geometry, scan_geometry))
    return image


def _resolve_mask_grid(mask: FileGeometry, scan: FileGeometry) -> Grid:
    for is_match in (_has_same_voxels, _is_voxel_aligned):
        grid_pairs = product(mask.grids, scan.grids)
        candidate_grids = [
            _transfer_grid(mask_grid, reference_grid, scan.preferred_grid)
            for mask_grid, reference_grid in grid_pairs
            if is_match(mask_grid, reference_grid)
        ]
        if candidate_grids and _are_grids_consistent(candidate_grids):
            return candidate_grids[0]
    if mask.sform and (mask.qform is None or not _are_grids_consistent(mask.grids)):
        # The program that wrote the mask used the sform.
        return _transfer_grid(mask.sform, scan.sform or scan.preferred_grid, scan.preferred_grid)
    if mask.sform is None:
        return _transfer_grid(mask.preferred_grid, scan.itk_grid, scan.preferred_grid)
    raise InputError(
        "The scan's sform and qform disagree, and the mask could have been made for either. "
        "Save the mask on the scan's grid."
    )


def _compute_corners_mm(grid: Grid) -> Array:
    return grid.to_lps(np.array(list(np.ndindex(2, 2, 2))) * np.subtract(grid.shape, 1))


def _are_grids_consistent(grids: list[Grid]) -> bool:
    return bool(np.ptp([_compute_corners_mm(grid) for grid in grids], axis=0).max() <= GRID_TOLERANCE_MM)


def _is_voxel_aligned(mask_grid: Grid, scan_grid: Grid) -> bool:
    """Return whether the voxels of `mask_grid` coincide with those of `scan_grid`, even if cropped or transposed."""
    corners = scan_grid.to_index(_compute_corners_mm(mask_grid))
    steps = np.linalg.solve(scan_grid.steps_mm, mask_grid.steps_mm)
    return all(
        np.allclose(indices, np.rint(indices), rtol=0, atol=_ALIGNMENT_TOLERANCE_VOXELS) for indices in (corners, steps)
    )


def _has_same_voxels(mask_grid: Grid, scan_grid: Grid) -> bool:
    corners = np.rint(scan_grid.to_index(_compute_corners_mm(mask_grid)))
    has_same_extent = not corners.min(axis=0).any() and np.array_equal(corners.max(axis=0) + 1, scan_grid.shape)
    return has_same_extent and _is_voxel_aligned(mask_grid, scan_grid)


def _transfer_grid(mask_grid: Grid, reference_grid: Grid, scan_grid: Grid) -> Grid:
    """Return `mask_grid` moved so that it covers the same voxels of `scan_grid` as it did of `reference_grid`."""
    steps_mm = scan_grid.steps_mm @ np.linalg.solve(reference_grid.steps_mm, mask_grid.steps_mm)
    return Grid(mask_grid.shape, steps_mm, scan_grid.to_lps(reference_grid.to_index(mask_grid.origin_mm)))

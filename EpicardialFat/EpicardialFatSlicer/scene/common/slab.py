"""Slab reconstruction for thin or noisy slices, and scrolling in steps of the slab's thickness."""

import math
from typing import Any

import numpy as np
import vtk

from EpicardialFatLib.images.geometry.volume import Grid

from .observers import batch_modifications
from .views import get_view_plane
from .volumes import convert_matrix_to_array

SLAB_THICKNESS_MM = 3


def compute_slab_slice_count(slice_spacing_mm: float, is_noisy: bool) -> int:
    """Return the number of slices, `slice_spacing_mm` apart, in a slab of `SLAB_THICKNESS_MM`.

    The count is rounded up if `is_noisy`, and to the nearest integer otherwise. It is at least 1.
    """
    return max(1, (math.ceil if is_noisy else round)(round(SLAB_THICKNESS_MM / slice_spacing_mm, 2)))


class SlabReconstruction:
    """Mean-intensity slabs in slice views, whose original settings can be restored."""

    def __init__(self) -> None:
        self._original_settings: dict[Any, tuple[bool, int, float, float]] = {}
        self._is_noisy = False

    def enable_slab(self, views: list[Any], volume: Any, grid: Grid, is_noisy: bool) -> None:
        """Show a slab in each of `views`, from the slice spacing of `volume`'s `grid`; round it up if `is_noisy`."""
        self._is_noisy = is_noisy
        for view in views:
            self._original_settings.setdefault(view, _get_slab_settings(view))
            spacing_mm = _get_slice_spacing_mm(view, volume, grid)
            # Slicer's sample spacing is spacing_mm / oversampling, in units of the view's depth.
            depth_mm = float(np.linalg.norm(convert_matrix_to_array(view.GetXYToRAS())[:3, 2]))
            # Add 0.01 mm, because Slicer rounds the slice count down.
            thickness_mm = round(compute_slab_slice_count(spacing_mm, is_noisy) * spacing_mm + 0.01, 2)
            _set_slab_settings(view, (True, vtk.VTK_IMAGE_SLAB_MEAN, thickness_mm, depth_mm))
        displays = volume.GetScene().GetNodesByClass("vtkMRMLSliceDisplayNode")
        if outlined_displays := [display for display in displays if display.GetIntersectingThickSlabVisibility()]:
            # Slicer enables the slab outlines with the slab, and they would cross the heart.
            for display in outlined_displays:
                display.SetIntersectingThickSlabVisibility(False)
            for view in views:
                view.Modified()

    def disable_slab(self) -> None:
        """Restore the original slab settings of the views."""
        while self._original_settings:
            _set_slab_settings(*self._original_settings.popitem())

    def step_view(self, view: Any, volume: Any, grid: Grid, direction: int) -> bool:
        """Move `view` by one slab thickness in `direction` (1 or -1), within the `grid` of `volume`.

        Return False, without moving, if the view shows no slab.
        """
        if view not in self._original_settings:
            return False
        plane = get_view_plane(view, volume)
        spacing_mm = _get_slice_spacing_mm(view, volume, grid)
        corners_mm = grid.to_lps(np.array(list(np.ndindex(2, 2, 2))) * (np.array(grid.shape) - 1))
        corner_offsets_mm = (corners_mm - plane.origin_mm) @ plane.normal
        # A view's offset is measured along its normal, which may be opposite to the cross product of its axes.
        sign = np.sign(np.linalg.det(convert_matrix_to_array(view.GetSliceToRAS())))
        slab_mm = compute_slab_slice_count(spacing_mm, self._is_noisy) * spacing_mm
        step_mm = np.clip(sign * direction * slab_mm, corner_offsets_mm.min(), corner_offsets_mm.max())
        view.SetSliceOffset(view.GetSliceOffset() + sign * step_mm)
        return True


def _get_slice_spacing_mm(view: Any, volume: Any, grid: Grid) -> float:
    view_slice = get_view_plane(view, volume).find_slice(grid)
    return float(grid.spacing_mm[view_slice[0]] if view_slice else grid.spacing_mm.min())


def _get_slab_settings(view: Any) -> tuple[bool, int, float, float]:
    return (
        view.GetSlabReconstructionEnabled(),
        view.GetSlabReconstructionType(),
        view.GetSlabReconstructionThickness(),
        view.GetSlabReconstructionOversamplingFactor(),
    )


def _set_slab_settings(view: Any, settings: tuple[bool, int, float, float]) -> None:
    is_enabled, slab_type, thickness_mm, oversampling_factor = settings
    with batch_modifications(view):
        view.SetSlabReconstructionEnabled(is_enabled)
        view.SetSlabReconstructionType(slab_type)
        view.SetSlabReconstructionThickness(thickness_mm)
        view.SetSlabReconstructionOversamplingFactor(oversampling_factor)

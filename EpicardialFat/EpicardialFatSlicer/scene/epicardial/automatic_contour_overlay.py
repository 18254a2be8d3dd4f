"""An overlay of the automatic contour, drawn only where a reader has moved the pericardium away from it."""

from typing import Any

import numpy as np

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.radial_surface import RadialSurface, smooth_on_sphere

from ..common.observers import add_helper_node, remove_node
from ..common.views import get_world_matrix
from .surfaces import create_radial_mesh

OVERLAY_COLOR = (0.92, 0.5, 1.0)
_RING_COUNT = 64
_MIN_DISPLACEMENT_MM = 0.3


class AutomaticContourOverlay:
    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self.node: Any = None
        self._cached_surface: tuple[CroppedMask, RadialSurface] | None = None
        self._displayed_state: tuple[Any, ...] = ()

    def show_case(self, case: Case, volume: Any) -> None:
        """Update the overlay for `case` on the node `volume`, or remove it if the pericardium is unedited."""
        automatic_delineation = case.automatic_delineation
        pericardium_mask = case.delineation.pericardium_mask
        grid = case.scan.ct.grid
        if (
            automatic_delineation is None
            or not automatic_delineation.pericardium_mask
            or not pericardium_mask
            or automatic_delineation.pericardium_mask.is_equal_to(pericardium_mask)
        ):
            self.remove_nodes()
            return
        if self.node is None or self.node.GetScene() is None:
            self.node = add_helper_node(self._scene, "vtkMRMLModelNode", "Automatic pericardium")
            self._displayed_state = ()
            display = self.node.GetDisplayNode()
            display.SetColor(OVERLAY_COLOR)
            display.SetVisibility2D(True)
            display.SetVisibility3D(False)
            display.SetSliceIntersectionOpacity(0.8)
        if self._cached_surface is None or self._cached_surface[0] is not automatic_delineation.pericardium_mask:
            self._cached_surface = (
                automatic_delineation.pericardium_mask,
                RadialSurface.from_mask(automatic_delineation.pericardium_mask, grid, _RING_COUNT),
            )
        if (
            state := (automatic_delineation.pericardium_mask, pericardium_mask, get_world_matrix(volume).tobytes())
        ) != self._displayed_state:
            self._displayed_state = state
            automatic_surface = self._cached_surface[1]
            displacement_mm = np.abs(
                RadialSurface.from_mask(pericardium_mask, grid, _RING_COUNT, automatic_surface.center_mm).radii_mm
                - automatic_surface.radii_mm
            )
            is_displaced = smooth_on_sphere(displacement_mm, 3) > _MIN_DISPLACEMENT_MM
            self.node.SetAndObservePolyData(
                create_radial_mesh(automatic_surface.smooth_radii(1).points_mm, is_displaced, volume)
            )

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide the overlay according to `is_visible`."""
        if self.node is not None and (display := self.node.GetDisplayNode()):
            display.SetVisibility(is_visible)

    def remove_nodes(self) -> None:
        remove_node(self.node)
        self.node = None
        self._cached_surface = None

"""The locator network's coarse pericardium, in a compact form that is stored with a case."""

import base64
from dataclasses import dataclass, field

import numpy as np

from ...images.geometry.radial_surface import RadialSurface
from ...images.geometry.volume import Array, Grid, Volume

_SERIALIZED_RING_COUNT = 32


@dataclass(frozen=True)
class LocatorSurface:
    """The locator's pericardium as a radial surface. It uses the scan's own axes, so it follows a transformed scan."""

    center_index: tuple[float, ...] = field(metadata={"key": "centre"})
    encoded_radii: str = field(metadata={"key": "radii"})  # Integer millimeters, one byte each, in Base64.

    @classmethod
    def from_logits(cls, logits: Volume, grid: Grid) -> "LocatorSurface":
        """Extract the surface from the locator's `logits`, whose axes are parallel to those of the scan's `grid`."""
        corner_index = grid.to_index(logits.grid.origin_mm)
        logit_grid = Grid.create_axial(logits.grid.shape, logits.grid.spacing_mm)
        centroid_index = np.argwhere(logits.voxels > 0).mean(axis=0)
        surface = RadialSurface.from_isosurface(
            Volume(logits.voxels, logit_grid),
            0,
            _SERIALIZED_RING_COUNT,
            logit_grid.to_lps(centroid_index),
            256,
            is_open_ended=True,
        )
        encoded_radii = base64.b64encode(np.rint(surface.radii_mm).clip(0, 255).astype(np.uint8).tobytes()).decode()
        return cls(
            tuple((corner_index + centroid_index * logit_grid.spacing_mm / grid.spacing_mm).round(2).tolist()),
            encoded_radii,
        )

    def compute_signed_distances_mm(self, points_mm: Array, grid: Grid) -> Array:
        """Return the radial distance of `points_mm` (LPS) from the surface on the scan's `grid`; negative inside."""
        axial_grid = Grid.create_axial(grid.shape, grid.spacing_mm)
        radii_mm = (
            np.frombuffer(base64.b64decode(self.encoded_radii), np.uint8)
            .reshape(_SERIALIZED_RING_COUNT, -1)
            .astype(float)
        )
        surface = RadialSurface(axial_grid.to_lps(self.center_index), radii_mm)
        points_mm = axial_grid.to_lps(grid.to_index(points_mm))
        return np.asarray(
            surface.compute_center_distances_mm(points_mm) - surface.sample_by_direction(points_mm, radii_mm)
        )

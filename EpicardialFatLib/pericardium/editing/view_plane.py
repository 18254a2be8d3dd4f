"""The plane of a slice view, and the pericardium's outline in it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.morphology import keep_largest_component
from ...images.geometry.volume import Array, Grid, Mask

OUTLINE_SAMPLING_MM = 0.5
MIN_OUTLINE_AREA_MM2 = 30


@dataclass(frozen=True, eq=False)
class ViewPlane:
    """A plane in patient space, with a 2D coordinate system in millimeters."""

    origin_mm: Array  # LPS.
    axes: Array  # Two orthonormal rows.

    @classmethod
    def from_slice(cls, grid: Grid, axis: int, index: float) -> "ViewPlane":
        """Return the plane of the slice at `index` along `axis` of `grid`."""
        directions = np.delete(grid.steps_mm / grid.spacing_mm, axis, axis=1)
        return cls(grid.to_lps(np.eye(3)[axis] * index), np.linalg.qr(directions)[0].T)

    @property
    def normal(self) -> Array:
        return np.cross(self.axes[0], self.axes[1])

    def to_lps(self, points_mm: Array) -> Array:
        """Convert `points_mm` from plane coordinates to LPS."""
        return np.asarray(self.origin_mm + points_mm @ self.axes)

    def from_lps(self, lps_mm: Array) -> Array:
        """Project the points `lps_mm` onto the plane, and return their plane coordinates."""
        return np.asarray((lps_mm - self.origin_mm) @ self.axes.T)

    def find_slice(self, grid: Grid) -> tuple[int, int] | None:
        """Return the axis and index of the slice of `grid` that the plane shows, or None if the plane is oblique."""
        axis_components = np.linalg.norm(np.linalg.solve(grid.steps_mm, self.axes.T), axis=1) * grid.spacing_mm
        axis = int(axis_components.argmin())
        return (
            (axis, int(np.floor(grid.to_index(self.origin_mm)[axis] + 0.5))) if axis_components[axis] < 2e-3 else None
        )

    def snap_to_slice(self, grid: Grid) -> "ViewPlane":
        """Return the plane moved onto the voxel centers of the slice of `grid` that it shows, unless it is oblique."""
        if (view_slice := self.find_slice(grid)) is None:
            return self
        center_mm = grid.to_lps(np.eye(3)[view_slice[0]] * view_slice[1])
        return replace(self, origin_mm=self.origin_mm + self.normal * (self.normal @ (center_mm - self.origin_mm)))


def trace_outline(pericardium_mask: CroppedMask, grid: Grid, plane: ViewPlane) -> Array | None:
    """Trace the largest component of `pericardium_mask`, a mask on `grid`, in `plane`.

    Return one point per millimeter in plane coordinates, or None if the area is below `MIN_OUTLINE_AREA_MM2`.
    """
    if not pericardium_mask.mask.size:
        return None
    grid = grid.crop_to_box(pericardium_mask.box)
    corners_mm = plane.from_lps(grid.to_lps(np.array(list(np.ndindex(2, 2, 2))) * (np.array(grid.shape) + 1) - 1))
    start_mm = corners_mm.min(axis=0)
    shape = (np.ptp(corners_mm, axis=0) / OUTLINE_SAMPLING_MM).astype(int) + 2
    matrix = np.linalg.solve(grid.steps_mm, np.vstack([plane.axes * OUTLINE_SAMPLING_MM, plane.normal]).T)
    offset = grid.to_index(plane.to_lps(start_mm))
    sampled = ndimage.affine_transform(
        pericardium_mask.mask.view(np.uint8), matrix, offset, (*shape, 1), np.float32, order=1, mode="grid-constant"
    )
    component_mask = keep_largest_component(np.pad(sampled[..., 0] > 0.5, 1))
    if np.count_nonzero(component_mask) * OUTLINE_SAMPLING_MM**2 < MIN_OUTLINE_AREA_MM2:
        return None
    boundary_corners = _trace_boundary(component_mask)
    outline_mm = start_mm + OUTLINE_SAMPLING_MM * (
        ndimage.gaussian_filter1d(boundary_corners, 2.5, axis=0, mode="wrap") - 1.5
    )
    return resample_path(np.vstack([outline_mm, outline_mm[:1]]), min_point_count=49)[:-1]


def resample_path(path_mm: Array, min_point_count: int = 2) -> Array:
    """Resample `path_mm` at about 1 mm intervals, to at least `min_point_count` points that include both ends."""
    arc_lengths_mm = np.r_[0, np.linalg.norm(np.diff(path_mm, axis=0), axis=1).cumsum()]
    sample_lengths_mm = np.linspace(0, arc_lengths_mm[-1], max(min_point_count, round(arc_lengths_mm[-1]) + 1))
    return np.column_stack([np.interp(sample_lengths_mm, arc_lengths_mm, coordinates) for coordinates in path_mm.T])


def _trace_boundary(mask: Mask) -> Array:
    """Return the pixel corners along the outer boundary of `mask`. Corner (r, c) is the upper left of pixel (r, c)."""
    width = mask.shape[1]
    pixels = mask.tobytes()
    moves = (1, width, -1, -width)  # Right, down, left, up. The mask stays on the right-hand side.
    ahead_right_offsets = (0, -1, -width - 1, -width)
    corners = [pixels.index(1)]
    heading = 0
    while (corner := corners[-1] + moves[heading]) != corners[0]:
        corners.append(corner)
        if not pixels[corner + ahead_right_offsets[heading]]:
            heading = (heading + 1) % 4
        elif pixels[corner + ahead_right_offsets[heading - 1]]:
            heading = (heading - 1) % 4
    return np.column_stack(np.divmod(corners, width)).astype(float)

"""The trunk on the coarse grid used to find its anatomy, with the outer surface of the muscle wall."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import InputError
from ...images.geometry.polygon import fill_polygon
from ...images.geometry.resampling import SamplingGrid, resample_hu
from ...images.geometry.volume import Array, Mask, Volume
from ...threads import map_in_threads
from .optimal_paths import compute_ray_directions
from .rays import find_wall_candidates
from .torso import find_lungs, find_torso
from .wall import estimate_wall_radii_mm

PIXEL_MM = 1.5
SLICE_SPACING_MM = 3.0
HIP_BELOW_L3_MM = 30


@dataclass(frozen=True, eq=False)
class Trunk:
    """The first axis of each array runs over those slices of `sampling_grid` that show a trunk."""

    sampling_grid: SamplingGrid
    slice_indices: Array  # The indices of those slices in `sampling_grid`.
    hu: Array
    torso: Mask
    lungs: Mask
    centers: Array  # The row and column from which the rays start.
    wall_radii_mm: Array  # The radius along each ray.
    wall_detection_fractions: Array  # The fraction of rays that detected the wall.
    above_l3_mm: Array  # All zeros if L3 was not located.

    @property
    def slice_spacing_mm(self) -> float:
        return float(self.sampling_grid.spacing_mm[0])

    @property
    def is_pelvis(self) -> Mask:
        return self.above_l3_mm < -HIP_BELOW_L3_MM

    @cached_property
    def wall_interior_mask(self) -> Mask:
        return self.fill_rings(self.centers, self.wall_radii_mm)

    def fill_rings(self, centers: Array, radii_mm: Array) -> Mask:
        """Return the mask enclosed in each slice by the contour with `radii_mm` (slices, rays) around `centers`."""
        outlines = centers[:, None] + radii_mm[..., None] / PIXEL_MM * compute_ray_directions(radii_mm.shape[1])
        return np.array([fill_polygon(outline, self.hu.shape[1:]) for outline in outlines])

    def compute_offsets_mm(self, points: Array) -> tuple[Array, Array]:
        """Return each pixel's posterior and leftward offset from `points`, which has a row and a column per slice."""
        rows, columns = (np.arange(size, dtype=np.float32) for size in self.hu.shape[1:])
        points = points.astype(np.float32)
        return (rows[:, None] - points[:, 0, None, None]) * PIXEL_MM, (columns - points[:, 1, None, None]) * PIXEL_MM


def find_trunk(ct: Volume, slices: slice, l3_mm: float | None, thread_count: int = 0) -> Trunk:
    """Resample the `slices` of `ct`, and find the torso, the lungs and the muscle wall on `thread_count` threads.

    `l3_mm` is the slice position of L3, or None if it is unknown. Raises `InputError` if no slice shows a trunk.
    """
    sampling_grid = SamplingGrid.from_slice_range(
        ct.grid, slices, (max(SLICE_SPACING_MM, ct.grid.spacing_mm[0]), PIXEL_MM, PIXEL_MM)
    )
    hu = resample_hu(ct, sampling_grid)
    torso_masks = map_in_threads(lambda plane: find_torso(plane, PIXEL_MM), hu, thread_count)
    torsos = {slice_index: torso for slice_index, torso in enumerate(torso_masks) if torso.any()}
    if not torsos:
        raise InputError("No trunk was found in this scan.")
    slice_indices = np.array(list(torsos))
    lungs = find_lungs(hu, torsos, PIXEL_MM)
    candidates = map_in_threads(
        lambda slice_index: find_wall_candidates(hu[slice_index], torsos[slice_index], lungs[slice_index], PIXEL_MM),
        torsos,
        thread_count,
    )
    centers = np.array([slice_candidates.center for slice_candidates in candidates])
    torso = np.array(list(torsos.values()))
    positions_mm = ct.grid.get_slice_position_mm(0) + sampling_grid.get_positions_mm(0)[slice_indices]
    above_l3_mm = np.zeros(len(slice_indices)) if l3_mm is None else positions_mm - l3_mm
    wall_radii_mm, detection_fractions = estimate_wall_radii_mm(candidates)
    return Trunk(
        sampling_grid,
        slice_indices,
        hu[slice_indices],
        torso,
        lungs[slice_indices],
        centers,
        wall_radii_mm,
        detection_fractions,
        above_l3_mm,
    )

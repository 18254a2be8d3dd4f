"""Segmentation of the two psoas muscles, which protrude from the spine into the abdominal cavity."""

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Array, Mask
from .optimal_paths import find_min_cost_rings, find_min_cost_track, sample_along_rays
from .spine import Spine
from .tissues import TissueMaps
from .trunk import PIXEL_MM, Trunk

PSOAS_RAY_COUNT = 40
# The muscle's maximum radius, gap to the vertebra and anterior offset, at these heights above L3.
PSOAS_HEIGHTS_MM = (-125, -110, -80, -30, 0, 35, 70, 105)
PSOAS_RADIUS_MM = (0, 22, 25, 25, 22, 17, 11, 0)
MAX_VERTEBRA_GAP_MM = (30, 25, 15, 3, 1, 0, 0, 0)
MAX_ANTERIOR_OFFSET_MM = (50, 40, 25, 8, 2, -2, -4, -4)
# The extent of the search region from the center of the vertebral body.
_POSTERIOR_SEARCH_PIXELS = 18
_ANTERIOR_SEARCH_PIXELS = 60
_LATERAL_SEARCH_PIXELS = 66


def find_psoas(trunk: Trunk, spine: Spine, tissues: TissueMaps) -> Mask:
    """Return the mask of both psoas muscles on the grid of `trunk`, searching `tissues` next to `spine`."""
    max_radii_mm = np.interp(trunk.above_l3_mm, PSOAS_HEIGHTS_MM, PSOAS_RADIUS_MM)
    _, lateral_mm = trunk.compute_offsets_mm(spine.body_centers)
    max_radii_mm[(trunk.lungs & (np.abs(lateral_mm) < 60)).any(axis=(1, 2))] = 0
    psoas = np.zeros(trunk.hu.shape, bool)
    if not max_radii_mm.any():
        return psoas
    is_muscle = (
        (tissues.relative_hu > -45) & (tissues.relative_hu < 65) & (tissues.black_top_hat_hu < 22) & ~spine.column
    )
    for side in (-1, 1):
        centers, radii_mm = _find_inscribed_disks(trunk, spine, is_muscle, side, max_radii_mm)
        outline_mm = _trace_outline_mm(trunk, spine, tissues, centers, radii_mm)
        psoas |= trunk.fill_rings(centers, outline_mm * (radii_mm > 3)[:, None])
    return psoas


def _find_inscribed_disks(
    trunk: Trunk, spine: Spine, is_muscle: Mask, side: int, max_radii_mm: Array
) -> tuple[Array, Array]:
    """Return the center and radius, per slice, of the largest disk of muscle adjacent to one `side` of the vertebra."""
    row_offsets = np.arange(-_ANTERIOR_SEARCH_PIXELS, _POSTERIOR_SEARCH_PIXELS + 12)
    column_offsets = np.arange(_LATERAL_SEARCH_PIXELS + 12)
    origins = np.rint(spine.body_centers).astype(int)
    rows = (origins[:, :1] + row_offsets).clip(0, is_muscle.shape[1] - 1)
    columns = (origins[:, 1:] + side * column_offsets).clip(0, is_muscle.shape[2] - 1)
    slice_indices = np.arange(len(origins))
    search_region = slice_indices[:, None, None], rows[:, :, None], columns[:, None]
    inscribed_radii_mm, spine_distance_mm = (
        np.array([ndimage.distance_transform_edt(plane, PIXEL_MM) for plane in mask])
        for mask in (is_muscle[search_region], ~spine.column[search_region])
    )
    gap_mm, max_anterior_mm = (
        np.interp(trunk.above_l3_mm, PSOAS_HEIGHTS_MM, limits_mm)[:, None, None]
        for limits_mm in (MAX_VERTEBRA_GAP_MM, MAX_ANTERIOR_OFFSET_MM)
    )
    inscribed_radii_mm = np.minimum(inscribed_radii_mm, max_radii_mm[:, None, None])
    posterior_mm = row_offsets[:, None] * PIXEL_MM
    penalty_mm = (
        (spine_distance_mm - 1.3 * inscribed_radii_mm - gap_mm - 2).clip(0)
        + (-posterior_mm - max_anterior_mm).clip(0)
        + (posterior_mm - 14 + (max_anterior_mm - 8).clip(0) / 2).clip(0)
        + (20 + 0.8 * gap_mm - column_offsets * PIXEL_MM).clip(0)
    )
    scores = inscribed_radii_mm - penalty_mm
    track = find_min_cost_track(-scores, stiffness=3 / trunk.slice_spacing_mm)
    centers = np.column_stack([rows[slice_indices, track[:, 0]], columns[slice_indices, track[:, 1]]]).astype(float)
    radii_mm = ndimage.median_filter(inscribed_radii_mm[slice_indices, *track.T], 5, mode="nearest")
    return centers, np.minimum(radii_mm, max_radii_mm)


def _trace_outline_mm(trunk: Trunk, spine: Spine, tissues: TissueMaps, centers: Array, disk_radii_mm: Array) -> Array:
    """Return the radius of each ray: to the first fat, fat plane or bone, and not far beyond `disk_radii_mm`."""
    radii_mm = np.arange(1, 40)
    hu, top_hat_hu, in_spine = (
        sample_along_rays(planes, centers, radii_mm / PIXEL_MM, PSOAS_RAY_COUNT, order)
        for planes, order in ((tissues.relative_hu, 1), (tissues.black_top_hat_hu, 1), (spine.column, 0))
    )
    excess_radius = (radii_mm / (disk_radii_mm[:, None, None] + 3) - 1.6).clip(-0.3, 1)
    non_muscle_score = np.maximum((-hu - 55) / 30, (hu - 50) / 30).clip(0, 1)
    interior_costs = np.where(in_spine, 0.1, excess_radius + non_muscle_score)
    costs = np.cumsum(interior_costs, axis=-1) - (top_hat_hu / 12).clip(0, 3)
    return np.asarray(
        radii_mm[find_min_cost_rings(costs, angular_penalty=0.5, axial_penalty=0.7 / trunk.slice_spacing_mm)] + 1.0
    )

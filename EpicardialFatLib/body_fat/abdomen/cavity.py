"""Segmentation of the body cavity: inside the muscle wall, and anterior to the spine and its muscles."""

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Array, Mask
from .optimal_paths import compute_ray_directions, find_min_cost_rings, sample_along_rays
from .spine import Spine
from .tissues import TissueMaps
from .trunk import PIXEL_MM, Trunk

WALL_DEPTHS_MM = np.arange(0, 120, PIXEL_MM, dtype=np.float32)
DEPTH_OFFSET_MM = 3  # Depth zero lies this far outside the wall.
# The typical wall thickness by angle from the anterior midline: linea alba, rectus abdominis, its lateral edge, flank
# and lumbar region.
ANGLES_DEGREES = (0, 8, 25, 42, 65, 95, 125, 180)
TYPICAL_THICKNESSES_MM = (7, 11, 11, 10, 17, 21, 19, 19)
# The anterior and lateral extent of the back muscles from the spinal canal, at these heights above L3.
WALL_HEIGHTS_MM = (-70, -40, 10, 75)
BACK_ANTERIOR_EXTENT_MM = (3, 22, 20, 3)
BACK_LATERAL_EXTENT_MM = (62, 85, 78, 62)
# The tolerance beyond the typical thickness. Deeper dense tissue is a contrast-enhanced organ that touches a rib.
THICKNESS_TOLERANCE_MM = 28
ILIACUS_THICKNESS_MM = 20
LUMBAR_EXTENT_MM = 33
INTERCOSTAL_SPACE_MM = 36
MAX_CHEST_WALL_MM = 85  # The greatest thickness, including the scapula.


def find_cavity(trunk: Trunk, spine: Spine, tissues: TissueMaps, psoas: Mask) -> Mask:
    """Return the mask of the body cavity on the grid of `trunk`.

    Along each ray, the inner surface of the wall is the transition from muscle to fat or to a thin fat plane in
    `tissues`. Where an organ touches the wall, the thickness is taken from the neighboring rays. The column of `spine`,
    the `psoas` mask and all pixels directly posterior to them are excluded.
    """
    posterior_mask = np.maximum.accumulate(spine.column | psoas, axis=1)
    # The outer surface has steps where a muscle ends, which the inner surface does not follow.
    outer_mm = _smooth_rings(trunk.wall_radii_mm, 3 / trunk.slice_spacing_mm, ray_sigma=2) + DEPTH_OFFSET_MM
    radii_mm = (outer_mm[..., None] - WALL_DEPTHS_MM).clip(0)

    def sample_wall(planes: Array, order: int = 0) -> Array:
        return sample_along_rays(planes, trunk.centers, radii_mm / PIXEL_MM, radii_mm.shape[1], order)

    hu = sample_wall(tissues.relative_hu, order=1)
    is_posterior = ndimage.maximum_filter1d(sample_wall(posterior_mask), 3)
    posterior_mm, lateral_mm = _compute_canal_offsets_mm(trunk, spine, radii_mm)
    typical_mm = _compute_typical_thickness_mm(trunk, posterior_mm, lateral_mm) + DEPTH_OFFSET_MM
    bone_mm = (sample_wall(spine.skeleton) * WALL_DEPTHS_MM).max(axis=-1)
    on_hip = trunk.is_pelvis[:, None] & (bone_mm > 0)
    rib_mm = np.where(on_hip | (bone_mm > typical_mm + THICKNESS_TOLERANCE_MM), 0, bone_mm)
    typical_mm = np.where(on_hip, np.maximum(typical_mm, bone_mm + ILIACUS_THICKNESS_MM), typical_mm)
    # The wall extends at least to the bones, to the line between adjacent ribs, and to the lungs.
    closing_size = (2 * round(INTERCOSTAL_SPACE_MM / 2 / trunk.slice_spacing_mm) + 1, 9)
    between_ribs_mm = ndimage.grey_closing(rib_mm, closing_size, mode=("nearest", "wrap")) - 5
    lung_mm = WALL_DEPTHS_MM[sample_wall(trunk.lungs).argmax(axis=-1)] - 6
    lung_mm[(lung_mm > MAX_CHEST_WALL_MM) | (compute_ray_directions(radii_mm.shape[1])[:, 0] < -0.4)] = 0
    min_thickness_mm = np.maximum.reduce([bone_mm * on_hip, rib_mm, between_ribs_mm, lung_mm])
    is_wall = (radii_mm > trunk.wall_radii_mm[..., None] - PIXEL_MM) | (min_thickness_mm[..., None] > WALL_DEPTHS_MM)

    is_dense = ndimage.maximum_filter1d(hu > 130, 5)
    top_hat_hu = sample_wall(tissues.black_top_hat_hu, order=1)
    edge_strength = _compute_edge_strength(hu, top_hat_hu, is_dense) * ~(is_wall | is_posterior)
    fat_score = ((-hu - 55) / 50).clip(0, 1)
    non_wall_score = ((hu - 30) / 30).clip(0, 1) * ~is_dense + 3 * (hu < -300)  # Enhanced organs and gas.
    # In the lumbar region, tissue beyond a thick fat layer is kidney, which resembles muscle without contrast.
    is_lumbar = (
        (np.abs(posterior_mm) < LUMBAR_EXTENT_MM)
        & (lateral_mm > LUMBAR_EXTENT_MM)
        & (lateral_mm < 3 * LUMBAR_EXTENT_MM)
        & ~is_wall
    )
    thick_fat = ndimage.minimum_filter1d(fat_score > 0.7, 3) & is_lumbar & ~trunk.is_pelvis[:, None, None]
    non_wall_score += 0.7 * (1 - fat_score) * np.maximum.accumulate(thick_fat, axis=-1)

    def find_optimal_depths(expected_mm: Array) -> Array:
        excess_depth = ((WALL_DEPTHS_MM - expected_mm[..., None]) / (4 + 0.35 * expected_mm[..., None])).clip(-0.6, 1)
        wall_costs = (
            (1 - fat_score) * excess_depth * 0.8 + fat_score * (0.6 + 0.6 * excess_depth.clip(-0.5)) + non_wall_score
        )
        costs = np.cumsum(np.where(is_wall, -1, wall_costs * ~is_posterior), axis=-1) - 4 * edge_strength
        return find_min_cost_rings(costs, angular_penalty=1.0, axial_penalty=2.0 / trunk.slice_spacing_mm)

    initial_indices = find_optimal_depths(typical_mm)
    confidence = np.take_along_axis(edge_strength, initial_indices[..., None], -1)[..., 0] ** 2 + (rib_mm > 0)
    log_ratios = np.log((np.where(rib_mm > 0, rib_mm, WALL_DEPTHS_MM[initial_indices]) + PIXEL_MM) / typical_mm)
    ratio_sums, confidence_sums = (
        _smooth_rings(values, 12 / trunk.slice_spacing_mm, ray_sigma=4)
        for values in (log_ratios * confidence, confidence)
    )
    final_indices = find_optimal_depths(typical_mm * np.exp(ratio_sums / (confidence_sums + 0.05)))
    thickness_mm = _smooth_rings(WALL_DEPTHS_MM[final_indices] + 1.2, slice_sigma=0, ray_sigma=0.6)
    inner_radii_mm = np.minimum(outer_mm - thickness_mm, trunk.wall_radii_mm).clip(0)
    return trunk.fill_rings(trunk.centers, inner_radii_mm) & ~posterior_mask


def _compute_edge_strength(hu: Array, top_hat_hu: Array, is_dense: Mask) -> Array:
    """Score from 0 to 1 an inward decrease to fat, a thin fat plane, or an increase to an enhanced organ."""

    def compute_radial_gradient(values: Array) -> Array:
        return np.pad(values[..., 2:] - values[..., :-2], ((0, 0), (0, 0), (1, 1)))

    decrease_hu = -compute_radial_gradient(hu.clip(-110, 10))
    edge_cues = (
        decrease_hu / 60,
        (top_hat_hu - 6) / 30 * (decrease_hu > -8),
        compute_radial_gradient(hu.clip(0, 50)) / 70 * ~is_dense,
    )
    return np.asarray(np.maximum.reduce(edge_cues).clip(0, 1))


def _compute_canal_offsets_mm(trunk: Trunk, spine: Spine, radii_mm: Array) -> tuple[Array, Array]:
    """Return the posterior offset and the absolute lateral offset of each sample from the spinal canal."""
    directions = compute_ray_directions(radii_mm.shape[1])
    center_offsets_mm = (trunk.centers - spine.canal_centers) * PIXEL_MM
    posterior_mm, lateral_mm = (
        center_offsets_mm[:, axis, None, None] + directions[:, axis, None] * radii_mm for axis in (0, 1)
    )
    return posterior_mm, np.abs(lateral_mm)


def _compute_typical_thickness_mm(trunk: Trunk, posterior_mm: Array, lateral_mm: Array) -> Array:
    """Return the typical wall thickness, with shape (slices, rays)."""
    angles_degrees = np.degrees(np.arccos(-compute_ray_directions(posterior_mm.shape[1])[:, 0]))
    thickness_mm = np.interp(angles_degrees, ANGLES_DEGREES, TYPICAL_THICKNESSES_MM)
    anterior_extent_mm, lateral_extent_mm = (
        np.interp(trunk.above_l3_mm, WALL_HEIGHTS_MM, extents_mm)[:, None, None]
        for extents_mm in (BACK_ANTERIOR_EXTENT_MM, BACK_LATERAL_EXTENT_MM)
    )
    in_back_muscles = posterior_mm > (lateral_mm - lateral_extent_mm).clip(0) - anterior_extent_mm
    return np.asarray(np.maximum(thickness_mm, in_back_muscles.sum(axis=-1) * PIXEL_MM))


def _smooth_rings(rings: Array, slice_sigma: float, ray_sigma: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(rings, (slice_sigma, ray_sigma), mode=("nearest", "wrap")))

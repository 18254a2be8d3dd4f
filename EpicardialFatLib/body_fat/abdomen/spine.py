"""Segmentation of the spinal canal, the vertebral bodies and discs, and the bones attached to them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...images.geometry.morphology import fill_holes
from ...images.geometry.volume import Array, Mask
from .optimal_paths import compute_ray_directions, find_min_cost_rings, find_min_cost_track, sample_along_rays
from .trunk import PIXEL_MM, Trunk

CANAL_TO_BODY_MM = 25  # The distance between their centers.
CANAL_SEMI_AXES_MM = (9, 11)  # Anteroposterior and lateral.
VERTEBRAL_BODY_SEMI_AXES_MM = (17, 21)  # Of a typical vertebral body, in the same order.
SPINE_RAY_COUNT = 48
SACRUM_BELOW_L3_MM = 90
CANAL_ENDS_BELOW_L3_MM = 125
RIBS_ABOVE_L3_MM = 60
MAX_RIB_DEPTH_MM = 45
VERTEBRA_HU = 150
DENSE_BONE_HU = 200


@dataclass(frozen=True, eq=False)
class Spine:
    """The spine and the skeleton on the grid of a `Trunk`."""

    canal_centers: Array  # The row and column in each slice.
    body_centers: Array  # Likewise, of the vertebral body.
    column: Mask  # The vertebral bodies, the discs and the canal.
    skeleton: Mask  # Vertebral arches, ribs and hip bones, without contrast in vessels or bowel.
    bone: Mask  # All pixels with the attenuation of bone, and the marrow that they enclose.
    scores: Array  # The response of the spine detector in each slice, from about 0 to 1.


def find_spine(trunk: Trunk) -> Spine:
    """Locate the spinal canal in each slice of `trunk`, and segment the column and the skeleton around it."""
    canal_centers, scores = _find_canal(trunk)
    body_centers = canal_centers - (CANAL_TO_BODY_MM / PIXEL_MM, 0)
    posterior_mm, lateral_mm = trunk.compute_offsets_mm(canal_centers)
    column = trunk.fill_rings(body_centers, _find_vertebral_body_radii_mm(trunk, body_centers))
    for slice_index in np.flatnonzero(trunk.above_l3_mm < -SACRUM_BELOW_L3_MM):  # The sacrum tapers inferiorly.
        column[slice_index] &= fill_holes(ndimage.maximum_filter(trunk.hu[slice_index] > 90, 3))
    column |= np.hypot(posterior_mm / CANAL_SEMI_AXES_MM[0], lateral_mm / CANAL_SEMI_AXES_MM[1]) < 1
    column |= (
        (np.abs(lateral_mm) < CANAL_SEMI_AXES_MM[1]) & (posterior_mm < 0) & (posterior_mm > -2 * CANAL_SEMI_AXES_MM[0])
    )
    column[trunk.above_l3_mm < -CANAL_ENDS_BELOW_L3_MM] = False
    bone = np.array([fill_holes(plane) for plane in (trunk.hu > VERTEBRA_HU) & trunk.torso])
    return Spine(canal_centers, body_centers, column, _segment_skeleton(trunk, posterior_mm, lateral_mm), bone, scores)


def _segment_skeleton(trunk: Trunk, posterior_mm: Array, lateral_mm: Array) -> Mask:
    """Select the bones connected to the vertebral arches, not to the bodies, which the great vessels touch."""
    is_anterior = (posterior_mm < -12) & (np.abs(lateral_mm) < 45)
    is_anterior[trunk.above_l3_mm < -CANAL_ENDS_BELOW_L3_MM] = False
    dense = (trunk.hu > DENSE_BONE_HU) & trunk.torso & ~is_anterior
    labels, label_count = ndimage.label(dense, np.ones((3, 3, 3)))

    def count_component_voxels(region: Mask) -> Array:
        return np.bincount(labels[dense & region], minlength=label_count + 1)

    arches = np.abs(lateral_mm) < np.where(trunk.is_pelvis[:, None, None] & (posterior_mm > 0), 70, 16)
    is_skeleton = count_component_voxels(arches) > 0
    if trunk.above_l3_mm[-1] > RIBS_ABOVE_L3_MM:  # These ribs join the spine above the last slice.
        deep_mask = trunk.fill_rings(trunk.centers, (trunk.wall_radii_mm - MAX_RIB_DEPTH_MM).clip(0))
        is_in_last_slice = np.bincount(labels[-1][dense[-1]], minlength=label_count + 1) > 0
        is_skeleton |= is_in_last_slice & (count_component_voxels(deep_mask) < 0.1 * count_component_voxels(dense))
    return np.asarray(is_skeleton[labels])


def _find_canal(trunk: Trunk) -> tuple[Array, Array]:
    """Return the center of the spinal canal and the detector's score in each slice.

    The canal is a dark disk near the posterior midline, with a wide bone anterior and an arch posterior to it.
    """
    step_mm = 2 * PIXEL_MM
    bone = ((trunk.hu - 55) / 170).clip(0, 1) * trunk.wall_interior_mask
    row_count, column_count = (size // 2 * 2 for size in bone.shape[1:])
    bone = sum(bone[:, row:row_count:2, column:column_count:2] for row in (0, 1) for column in (0, 1)) / 4
    bone = ndimage.gaussian_filter1d(bone, 6 / trunk.slice_spacing_mm, axis=0, mode="nearest")
    fine_bone, coarse_bone = (
        ndimage.gaussian_filter(bone, (0, sigma_mm / step_mm, sigma_mm / step_mm)) for sigma_mm in (3, 9)
    )

    def sample_at_offset(values: Array, posterior_mm: float, lateral_mm: float) -> Array:
        return np.roll(values, (-round(posterior_mm / step_mm), -round(lateral_mm / step_mm)), (1, 2))

    arch_response = (
        sample_at_offset(fine_bone, 15, 0)
        + 2 * np.minimum(sample_at_offset(fine_bone, 9, 12), sample_at_offset(fine_bone, 9, -12))
    ) / 3
    body_response = sample_at_offset(coarse_bone, -CANAL_TO_BODY_MM, 0)
    scores = (
        np.sqrt(arch_response * body_response) + 0.3 * (body_response + sample_at_offset(fine_bone, -12, 0)) - fine_bone
    )
    directions = compute_ray_directions(trunk.wall_radii_mm.shape[1])
    outlines = trunk.centers[:, None] + trunk.wall_radii_mm[..., None] / PIXEL_MM * directions
    posterior_points = np.column_stack(
        [outlines[..., 0].max(axis=1), (outlines.min(axis=1) + outlines.max(axis=1))[:, 1] / 2]
    )
    posterior_mm, lateral_mm = trunk.compute_offsets_mm(posterior_points)
    typical_depth_mm = np.interp(-trunk.above_l3_mm, (SACRUM_BELOW_L3_MM, CANAL_ENDS_BELOW_L3_MM), (45, 20))[
        :, None, None
    ]
    penalty_mm = (np.abs(posterior_mm[:, :row_count:2] + typical_depth_mm) - 25).clip(0)
    penalty_mm = penalty_mm + (np.abs(lateral_mm[..., :column_count:2]) - 12).clip(0)
    track = find_min_cost_track(penalty_mm / 80 - scores, stiffness=0.5 / trunk.slice_spacing_mm)
    canal_centers = ndimage.gaussian_filter1d(2 * track + 0.5, 4 / trunk.slice_spacing_mm, axis=0, mode="nearest")
    return canal_centers, scores[np.arange(len(track)), *track.T]


def _find_vertebral_body_radii_mm(trunk: Trunk, centers: Array) -> Array:
    """Return the radius at which attenuation drops on each ray. A disc's faint edge follows the adjacent bodies."""
    radii_mm = np.arange(6, 38)
    hu = sample_along_rays(trunk.hu, centers, radii_mm / PIXEL_MM, SPINE_RAY_COUNT).clip(0, 260)
    hu_decrease = np.pad(hu[..., :-3] - hu[..., 3:], ((0, 0), (0, 0), (2, 1))).clip(-60, 120) / 120
    typical_radii_mm = 1 / np.linalg.norm(compute_ray_directions(SPINE_RAY_COUNT) / VERTEBRAL_BODY_SEMI_AXES_MM, axis=1)
    costs = np.square((radii_mm - typical_radii_mm[:, None]) / 14) - hu_decrease
    radius_indices = find_min_cost_rings(costs, angular_penalty=0.15, axial_penalty=0.4 / trunk.slice_spacing_mm)
    return np.asarray(radii_mm[radius_indices] + 0.5)

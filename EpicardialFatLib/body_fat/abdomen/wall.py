"""Estimation of the outer surface of the abdominal muscle wall."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, spatial, special

from ...images.geometry.volume import Array
from .graph_cut import classify_wall_candidates
from .outliers import MAD_LIMIT, compute_local_outlier_probabilities, compute_mad_scores
from .rays import RAY_ANGLES, RAY_COUNT, RAY_DIRECTIONS, WallCandidates

# The hull follows concavities that fit a disk of this radius, such as those next to the back muscles.
CLOSING_RADIUS_MM = 25


def estimate_wall_radii_mm(slice_candidates: Sequence[WallCandidates]) -> tuple[Array, Array]:
    """Return the wall's radius per slice and ray, and the fraction of `slice_candidates` on the wall per slice."""
    skin_mm, wall_mm, appearance = (
        np.array([getattr(candidates, name) for candidates in slice_candidates], np.float32)
        for name in ("skin_mm", "wall_mm", "appearance")
    )
    position_probability = special.expit(1.5 * (compute_mad_scores(skin_mm, wall_mm) - MAD_LIMIT))
    appearance_probability = np.array([compute_local_outlier_probabilities(features) for features in appearance])
    probability = np.where(
        wall_mm < 0.3 * skin_mm, 1, 1 - (1 - position_probability) * (1 - 0.8 * appearance_probability)
    )
    on_wall = classify_wall_candidates(probability, np.concatenate([appearance / 4, wall_mm[..., None] / 3], axis=-1))
    radii_mm = np.array([_compute_hull_radii_mm(*slice_values) for slice_values in zip(wall_mm, on_wall, strict=True)])
    return np.minimum(radii_mm, skin_mm), on_wall.mean(axis=1)


def _compute_hull_radii_mm(radii_mm: Array, on_wall: Array) -> Array:
    if on_wall.sum() < 3:
        return radii_mm
    interpolated_mm = np.interp(RAY_ANGLES, RAY_ANGLES[on_wall], radii_mm[on_wall], period=2 * np.pi)
    arcs_mm = np.arange(-RAY_COUNT // 20, RAY_COUNT // 20 + 1) * RAY_ANGLES[1] * interpolated_mm.mean()
    closed_mm = ndimage.grey_closing(interpolated_mm, structure=-(arcs_mm**2) / (2 * CLOSING_RADIUS_MM), mode="wrap")
    hull_equations = spatial.ConvexHull(closed_mm[:, None] * RAY_DIRECTIONS, qhull_options="QJ").equations
    convex_mm = (-hull_equations[:, 2] / (RAY_DIRECTIONS @ hull_equations[:, :2].T).clip(min=1e-6)).min(axis=1)
    # The anterior wall has no deep concavities, and can be too thin to resolve over about 10 cm.
    return np.asarray(np.where((RAY_DIRECTIONS[:, 0] < 0) & (convex_mm - closed_mm > 5), convex_mm - 5, closed_mm))

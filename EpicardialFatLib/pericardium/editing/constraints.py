"""Constraints that record earlier corrections, so that later edits preserve them."""

from dataclasses import dataclass

import numpy as np

from ...images.geometry.volume import Array, Grid

SAME_LOCATION_TOLERANCE_MM = 4  # A correction within this distance of an earlier one supersedes it.


@dataclass(frozen=True)
class EditConstraint:
    """A point at which a reader corrected the surface."""

    point_mm: tuple[float, ...]  # LPS.
    normal: tuple[float, ...]  # The normal of the view in which the correction was made.
    whole_slice: bool = False  # True if a whole contour was drawn in this slice, rather than a part of it moved.


def create_constraints(points_mm: Array, normal: Array) -> tuple[EditConstraint, ...]:
    """Create a constraint at each of `points_mm` (LPS), for a correction made in a view with this `normal`."""
    return tuple(EditConstraint(tuple(point), tuple(normal.tolist())) for point in points_mm.tolist())


def compute_slice_offset_mm(constraint: EditConstraint, point_mm: Array, normal: Array, grid: Grid) -> float:
    """Return the signed distance from the slice through `point_mm` with this `normal` to that of `constraint`.

    Return 0 if the two are the same slice of `grid`, or are not parallel.
    """
    height_mm = float(normal @ (constraint.point_mm - point_mm))
    is_parallel = abs(normal @ constraint.normal) > 0.99
    return height_mm if is_parallel and abs(height_mm) > 0.5 * np.abs(normal @ grid.steps_mm).max() else 0


def compute_slice_constraint_weight(
    points_mm: Array, constraint: EditConstraint, slice_offset_mm: float, normal: Array, radius_mm: float
) -> Array:
    """Return the fraction of an edit that `constraint`, which lies in another slice, allows at each of `points_mm`.

    The weight is 1 in the edited slice. It falls to 0 in and beyond the constraint's slice, which is `slice_offset_mm`
    away along `normal`. Unless the constraint covers its whole slice, its effect fades out laterally over about
    `radius_mm`.
    """
    offsets_mm = points_mm - constraint.point_mm
    heights_mm = offsets_mm @ normal
    lateral_mm = np.sqrt((np.square(offsets_mm).sum(axis=1) - heights_mm**2).clip(min=0))
    constraint_strength = 1 if constraint.whole_slice else 1 - apply_smoothstep(lateral_mm / radius_mm - 0.5)
    return np.asarray(1 - constraint_strength * apply_smoothstep(1 + heights_mm / slice_offset_mm))


def apply_smoothstep(values: Array) -> Array:
    """Map `values` to a curve that rises from 0 to 1 over [0, 1], with zero slope at both ends."""
    values = values.clip(0, 1)
    return np.asarray(values * values * (3 - 2 * values))


def compute_falloff(squared_distance_mm2: Array, radius_mm: float) -> Array:
    """Return the weight of an edit at `squared_distance_mm2` from its center: 1 there, and 0 from `radius_mm` on."""
    return np.asarray(np.square((1 - squared_distance_mm2 / radius_mm**2).clip(min=0)))

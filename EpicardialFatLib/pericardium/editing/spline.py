"""Closed cubic splines with uniform parameterization, as used by Slicer's markups curves."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from ...images.geometry.volume import Array

SAMPLES_PER_SPAN = 24
CONTROL_POINT_COUNTS = (8, 12, 16, 20, 26)  # More than 16 are used only if fewer cannot fit the outline.
CONVERGENCE_TOLERANCE_MM = 0.1


@cache
def _compute_basis(point_count: int) -> Array:
    """Return the matrix that maps `point_count` control points to samples of their closed spline."""
    spline = CubicSpline(np.arange(point_count + 1), np.eye(point_count)[[*range(point_count), 0]], bc_type="periodic")
    return np.asarray(spline(np.arange(point_count * SAMPLES_PER_SPAN) / SAMPLES_PER_SPAN))


def evaluate_spline(control_points: Array) -> Array:
    """Return `SAMPLES_PER_SPAN` points per span of the closed spline through `control_points`."""
    return np.asarray(_compute_basis(len(control_points)) @ control_points)


def compute_deviation_mm(control_points: Array, outline: Array) -> float:
    """Return the largest distance between the spline through `control_points` and `outline`.

    An isolated peak, such as the corner at a limit, has half the weight.
    """
    basis_rows, targets, normals = _find_correspondences(control_points, outline)
    gaps_mm = np.abs(((basis_rows @ control_points - targets) * normals).sum(axis=1))
    return float(max(np.percentile(gaps_mm, 98), gaps_mm.max() / 2))


def fit_spline(outline: Array, tolerance_mm: float, min_point_count: int = 0) -> Array:
    """Return few control points, at least `min_point_count`, whose spline is within `tolerance_mm` of `outline`.

    `outline` has one point per millimeter. If no fit meets the tolerance, the closest one is returned.
    """
    fits = []
    for point_count in sorted({max(count, min_point_count) for count in CONTROL_POINT_COUNTS}):
        if point_count * 36 >= len(outline) or point_count >= 16:  # Points more than 36 mm apart are hard to drag.
            fits.append(
                _optimize_control_points(outline[np.arange(point_count) * len(outline) // point_count], outline)
            )
            if compute_deviation_mm(fits[-1], outline) <= tolerance_mm:
                return fits[-1]
    return min(fits, key=lambda points: compute_deviation_mm(points, outline))


def refit_spline(
    control_points: Array, outline: Array, tolerance_mm: float, *, fixed_indices: Sequence[int] = ()
) -> Array:
    """Fit `control_points` to a changed `outline` within `tolerance_mm`, moving them as little as possible.

    The points at `fixed_indices` do not move.
    """
    control_points = _optimize_control_points(control_points, outline, fixed_indices, stiffness=0.3)
    for _ in range(4):
        if compute_deviation_mm(control_points, outline) <= tolerance_mm:
            return control_points
        control_points = _optimize_control_points(control_points, outline, fixed_indices)
        if (
            compute_deviation_mm(control_points, outline) > tolerance_mm
            and len(control_points) < CONTROL_POINT_COUNTS[-1]
        ):
            curve = evaluate_spline(control_points)
            span_index = int(KDTree(outline).query(curve)[0].argmax()) // SAMPLES_PER_SPAN
            control_points = np.insert(
                control_points, span_index + 1, curve[span_index * SAMPLES_PER_SPAN + SAMPLES_PER_SPAN // 2], axis=0
            )
            fixed_indices = [index + (index > span_index) for index in fixed_indices]
            control_points = _optimize_control_points(control_points, outline, fixed_indices)
    if compute_deviation_mm(control_points, outline) <= 2 * tolerance_mm:
        return control_points
    # The number of points never decreases, because the reader may have added some.
    new_fit = fit_spline(outline, tolerance_mm, min_point_count=len(control_points))
    return min((control_points, new_fit), key=lambda fit: compute_deviation_mm(fit, outline))


def _find_correspondences(points: Array, outline: Array) -> tuple[Array, Array, Array]:
    """Match the spline and `outline` by nearest neighbors in both directions.

    Return the basis row, the outline point and the unit normal of each match.
    """
    basis = _compute_basis(len(points))
    curve = basis @ points
    curve_indices = np.r_[KDTree(curve).query(outline)[1], np.arange(0, len(curve), 2)]
    outline_indices = np.r_[np.arange(len(outline)), KDTree(outline).query(curve[::2])[1]]
    tangents = (np.roll(curve, -1, axis=0) - np.roll(curve, 1, axis=0))[curve_indices]
    normals = tangents[:, ::-1] * (1, -1) / (np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9)
    gaps = curve[curve_indices] - outline[outline_indices]
    lengths = np.linalg.norm(gaps, axis=1, keepdims=True)
    return basis[curve_indices], outline[outline_indices], np.where(lengths > 1.5, gaps / (lengths + 1e-9), normals)


def _optimize_control_points(
    points: Array, outline: Array, fixed_indices: Sequence[int] = (), stiffness: float = 0.03
) -> Array:
    """Minimize the point-to-curve normal distance by damped least squares, which lets `points` slide tangentially."""
    damping = np.full(points.shape, stiffness)
    damping[list(fixed_indices)] = 1e9
    for _ in range(8):
        basis_rows, targets, normals = _find_correspondences(points, outline)
        residuals = ((targets - basis_rows @ points) * normals).sum(axis=1)
        jacobian = (basis_rows[:, :, None] * normals[:, None, :]).reshape(len(basis_rows), -1)
        # Large residuals get more weight, because they are the most visible.
        weighted_transpose = jacobian.T * (1 + 3 * np.abs(residuals).clip(max=2))
        step = np.linalg.solve(weighted_transpose @ jacobian + np.diag(damping.ravel()), weighted_transpose @ residuals)
        points = points + step.reshape(points.shape) * min(1, 4 / (np.abs(step).max() + 1e-9))
        if np.abs(step).max() < CONVERGENCE_TOLERANCE_MM:
            break
    return points

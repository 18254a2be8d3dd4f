"""Measurement of how the field of view truncates the trunk in one slice."""

from typing import NamedTuple

import numpy as np

from ...images.geometry.morphology import dilate_slice
from ...images.geometry.volume import Array, Mask

PADDING_HU = -1000


class Truncation(NamedTuple):
    """The extent to which the edge of the field of view crosses the body."""

    fat_mm: float  # The length of the edge that crosses fat.
    tissue_mm: float  # The length that crosses muscle, bone and organs.
    outline_fraction: float  # The fraction of the trunk's outline that is this edge instead of skin.


def measure_truncation(hu: Array, torso: Mask, pixel_mm: Array) -> Truncation:
    """Measure where `torso` meets the image border, or the padding of a round field of view, without skin.

    `hu` is the axial slice, and `pixel_mm` its row and column spacing.
    """
    padding = dilate_slice(np.pad(hu <= PADDING_HU, 1, constant_values=True))[1:-1, 1:-1]
    boundary = padding & torso & (hu > -200)
    fat_mm = np.count_nonzero(boundary & ~dilate_slice(hu > -50)) * pixel_mm.mean()
    points = np.argwhere(boundary)
    if len(points) < 10:
        return Truncation(float(fat_mm), 0, 0)
    # With coarse pixels, the skin can be equally abrupt, but it is neither straight nor exactly circular.
    on_edge = ((points == points.min(axis=0)) | (points == points.max(axis=0))).any(axis=1)
    on_edge |= _find_circle_inliers(points * pixel_mm, ~on_edge, pixel_mm.max())
    body = torso & (hu > -500)
    outline_length = np.count_nonzero(
        body & dilate_slice(np.pad(~torso | (hu <= PADDING_HU), 1, constant_values=True))[1:-1, 1:-1]
    )
    # The lower bound is the perimeter of a disk with the same width and height.
    min_outline_length = 1.4 * sum(int(body.any(axis=axis).sum()) for axis in (0, 1))
    tissue_mm = np.count_nonzero(hu[*points[on_edge].T] > -30) * pixel_mm.mean()
    return Truncation(
        float(fat_mm), float(tissue_mm), float(on_edge.sum() / max(float(outline_length), min_outline_length))
    )


def _find_circle_inliers(points_mm: Array, fit_mask: Mask, tolerance_mm: float) -> Mask:
    """Return which of `points_mm` lie on the circle fitted to those in `fit_mask`; none if the fit is poor."""
    if fit_mask.sum() < 10:
        return np.zeros(len(points_mm), bool)
    design_matrix = np.column_stack([2 * points_mm, np.ones(len(points_mm))])
    *center_mm, _ = np.linalg.lstsq(design_matrix[fit_mask], np.square(points_mm[fit_mask]).sum(axis=1), rcond=None)[0]
    radii_mm = np.linalg.norm(points_mm - center_mm, axis=1)
    is_inlier = np.abs(radii_mm - np.median(radii_mm[fit_mask])) < tolerance_mm
    return np.asarray(is_inlier & (is_inlier[fit_mask].mean() > 0.7))

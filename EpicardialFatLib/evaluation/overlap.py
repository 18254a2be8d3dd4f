"""Overlap and surface distance metrics of two 3D masks of one scan."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..images.geometry.cropped_mask import CroppedMask, merge_boxes
from ..images.geometry.volume import Array, Grid, Mask


@dataclass(frozen=True)
class OverlapMetrics:
    """The metrics of one case. A metric that is undefined, as for an empty mask, is None."""

    dice: float | None
    iou: float | None
    sensitivity: float | None
    specificity: float | None
    hausdorff_mm: float | None
    hausdorff_95_mm: float | None
    predicted_ml: float
    reference_ml: float
    volume_error_pct: float | None


def measure_overlap(
    predicted: CroppedMask, reference: CroppedMask, grid: Grid, ignored_mask: CroppedMask
) -> OverlapMetrics:
    """Compute the metrics of `predicted` against `reference` on `grid`.

    The voxels of `ignored_mask` count as neither positive nor negative, and must lie outside both masks.
    """
    box = merge_boxes(predicted.box, reference.box)
    predicted_array = predicted.to_array(box)
    reference_array = reference.to_array(box)
    true_positive_count = int(np.count_nonzero(predicted_array & reference_array))
    predicted_count = predicted.count_voxels()
    reference_count = reference.count_voxels()
    negative_count = int(np.prod(grid.shape)) - ignored_mask.count_voxels() - reference_count
    distances_mm = (
        _compute_surface_distances_mm(predicted_array, reference_array, grid)
        if predicted_count and reference_count
        else []
    )
    return OverlapMetrics(
        dice=_divide_or_none(2 * true_positive_count, predicted_count + reference_count),
        iou=_divide_or_none(true_positive_count, predicted_count + reference_count - true_positive_count),
        sensitivity=_divide_or_none(true_positive_count, reference_count),
        specificity=_divide_or_none(negative_count - (predicted_count - true_positive_count), negative_count),
        hausdorff_mm=max((float(directed_mm.max()) for directed_mm in distances_mm), default=None),
        hausdorff_95_mm=max((float(np.percentile(directed_mm, 95)) for directed_mm in distances_mm), default=None),
        predicted_ml=predicted_count * grid.voxel_ml,
        reference_ml=reference_count * grid.voxel_ml,
        volume_error_pct=_divide_or_none(100 * (predicted_count - reference_count), reference_count),
    )


def _divide_or_none(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def _compute_surface_distances_mm(first: Mask, second: Mask, grid: Grid) -> list[Array]:
    """Return the distance from each surface voxel to the other surface, as one array per direction."""
    surfaces = [mask & ~ndimage.binary_erosion(mask) for mask in (first, second)]
    distances_mm = []
    for source, target in (surfaces, surfaces[::-1]):
        tree = KDTree(grid.to_lps(np.argwhere(target)), leafsize=32, compact_nodes=False, balanced_tree=False)
        nearest_mm = tree.query(grid.to_lps(np.argwhere(source & ~target)), workers=-1)[0]
        distances_mm.append(np.r_[nearest_mm, np.zeros(np.count_nonzero(source & target))])
    return distances_mm

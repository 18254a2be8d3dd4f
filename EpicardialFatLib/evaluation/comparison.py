"""Comparison of one case's predicted segmentation with its reference: the metrics and an image of the errors."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..errors import InputError
from ..images.geometry.cropped_mask import CroppedMask, intersect_boxes, merge_boxes
from ..images.geometry.itk import resample_to_grid
from ..images.geometry.volume import Grid, Volume
from ..images.io.label_file import LabelMasks
from ..images.io.segmentation_file import SegmentType, resample_mask_to_grid
from ..results.preview import TILE_SIZE_PX, draw_tile
from .overlap import OverlapMetrics, measure_overlap

TRUE_POSITIVE = SegmentType("Agreed", (255, 200, 40))
FALSE_POSITIVE = SegmentType("False positive", (0, 220, 80))
FALSE_NEGATIVE = SegmentType("False negative", (40, 110, 255))


@dataclass(frozen=True)
class Comparison:
    """The result of comparing the two segmentations of a case."""

    case_id: str
    overlap: OverlapMetrics | None = None  # None if the two could not be compared.
    message: str = ""
    error_image: Image.Image | None = None


def compare_segmentations(
    case_id: str,
    predicted: LabelMasks | None,
    reference: LabelMasks,
    ct: Volume | None = None,
    message: str = "",
    *,
    should_render: bool = True,
) -> Comparison:
    """Compare two segmentations on the reference's grid, ignoring the voxels that either leaves unlabeled.

    Args:
        case_id: The case that is compared.
        predicted: The prediction. None counts as an empty mask, since omitting the case would inflate the scores.
        reference: The reference segmentation.
        ct: The background of the error image, if available.
        message: A warning to include in the result.
        should_render: Whether to render the error image.
    """
    grid = reference.mask.grid if predicted is None else _extend_grid(reference.mask.grid, predicted.mask.grid)
    predicted_mask, reference_mask = (
        resample_mask_to_grid(grid, labels.mask) if labels else CroppedMask() for labels in (predicted, reference)
    )
    unlabeled_mask = CroppedMask()
    for labels in (predicted, reference):
        if labels and labels.unlabeled_mask:
            unlabeled_mask |= resample_mask_to_grid(grid, labels.unlabeled_mask)
    notes = dict.fromkeys([message, predicted.note if predicted else "", reference.note])
    predicted_mask = predicted_mask - unlabeled_mask
    reference_mask = reference_mask - unlabeled_mask
    error_image = _render_error_image(predicted_mask, reference_mask, grid, ct) if should_render else None
    return Comparison(
        case_id,
        measure_overlap(predicted_mask, reference_mask, grid, unlabeled_mask),
        " ".join(notes).strip(),
        error_image,
    )


def _extend_grid(grid: Grid, other_grid: Grid) -> Grid:
    """Extend `grid` to contain `other_grid`, because Slicer may save a segmentation cropped to its segments."""
    other_corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(other_grid.shape) - 1)
    corners = grid.to_index(other_grid.to_lps(other_corners)).round()
    box = tuple(slice(int(low), int(high) + 1) for low, high in zip(corners.min(0), corners.max(0), strict=True))
    if intersect_boxes(box, grid.box) is None:
        raise InputError("The grids of the two segmentations do not overlap, so they are not of the same scan.")
    return grid.crop_to_box(merge_boxes(box, grid.box))


def _render_error_image(
    predicted_mask: CroppedMask, reference_mask: CroppedMask, grid: Grid, ct: Volume | None
) -> Image.Image | None:
    """Render the axial, coronal and sagittal slices with the most errors; None if both masks are empty."""
    if not (predicted_mask or reference_mask):
        return None
    box = grid.pad_box(merge_boxes(predicted_mask.box, reference_mask.box), margin_mm=10)
    errors = predicted_mask.to_array(box) != reference_mask.to_array(box)
    masks = {
        TRUE_POSITIVE: reference_mask - (reference_mask - predicted_mask),
        FALSE_POSITIVE: predicted_mask - reference_mask,
        FALSE_NEGATIVE: reference_mask - predicted_mask,
    }
    if ct is None:
        ct = Volume(np.broadcast_to(-1000, grid.shape), grid)
    elif ct.grid.shape != grid.shape or not np.allclose(ct.grid.origin_mm, grid.origin_mm, atol=0.01):
        ct = resample_to_grid(ct, grid)
    error_image = Image.new("RGB", (3 * TILE_SIZE_PX, TILE_SIZE_PX))
    for axis in range(3):
        error_counts = np.count_nonzero(errors, axis=tuple(other_axis for other_axis in range(3) if other_axis != axis))
        slice_index = box[axis].start + int(error_counts.argmax() if error_counts.any() else len(error_counts) // 2)
        plane_box = (*box[:axis], slice(slice_index, slice_index + 1), *box[axis + 1 :])
        error_image.paste(draw_tile(ct, plane_box, axis, masks, {}, opacity=0.8), (axis * TILE_SIZE_PX, 0))
    return error_image

"""A reader's edits. Each function takes a case and returns its next delineation."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Array
from ..pericardium.editing.constraints import EditConstraint
from ..pericardium.editing.drag import DEFAULT_EDIT_RADIUS_MM, create_paint_constraints, drag_surface
from ..pericardium.editing.drawing import draw_contour
from ..pericardium.editing.stroke import fit_surface_to_stroke
from ..pericardium.editing.view_plane import ViewPlane, resample_path
from .case import Case
from .delineation import Delineation

MIN_DRAG_DISTANCE_MM = 0.3
TRUNCATION_TOLERANCE_MM = 5
OUTSIDE_LIMITS_MESSAGE = "The edit lies at or beyond the superior or inferior limit. Move the limit first."


def apply_drag(case: Case, start_mm: Array, end_mm: Array, normal: Array, radius_mm: float) -> Delineation:
    """Drag the pericardium of `case` from `start_mm` to `end_mm` (LPS) in a view with this `normal`.

    The surface deforms within `radius_mm`. Where a limit or the end of the scan truncates the pericardium, a mainly
    superior or inferior drag moves the limit instead.
    """
    delineation = case.delineation
    grid = case.scan.ct.grid
    start_index, end_index = grid.to_index(np.array([start_mm, end_mm]))
    clipped_range = case.segmentation.pericardium.box[0]
    unclipped_range = delineation.pericardium_mask.box[0]
    if abs(end_index[0] - start_index[0]) * grid.spacing_mm[0] > 0.6 * np.linalg.norm(end_mm - start_mm):
        (inferior_cut, superior_cut) = _get_truncation_indices(case)
        cut_tolerance = 0.5 + 1 / grid.spacing_mm[0]
        if superior_cut is not None and superior_cut - start_index[0] < cut_tolerance:
            upper_slice = min(max(round(end_index[0] - 0.5), clipped_range.start), unclipped_range.stop - 1)
            return (
                delineation if upper_slice == clipped_range.stop - 1 else replace(delineation, upper_slice=upper_slice)
            )
        if inferior_cut is not None and start_index[0] - inferior_cut < cut_tolerance:
            lower_slice = max(min(round(end_index[0] + 0.5), clipped_range.stop - 1), unclipped_range.start)
            return delineation if lower_slice == clipped_range.start else replace(delineation, lower_slice=lower_slice)
    min_slice, max_slice = _get_slice_limits(case)
    end_mm = grid.to_lps([min(max(end_index[0], min_slice - 0.5), max_slice + 0.5), *end_index[1:]])
    if np.linalg.norm(end_mm - start_mm) < MIN_DRAG_DISTANCE_MM:
        return delineation
    pericardium_mask, constraints = drag_surface(
        delineation.pericardium_mask,
        delineation.constraints,
        grid,
        start_mm=start_mm,
        end_mm=end_mm,
        normal=normal,
        radius_mm=radius_mm,
    )
    return _replace_pericardium(delineation, pericardium_mask, constraints)


def apply_stroke(case: Case, stroke_mm: Array, normal: Array) -> Delineation:
    """Fit the pericardium of `case` to `stroke_mm` (LPS), which was drawn in a view with this `normal`.

    Parts of the stroke that lie beyond a limit, or that follow the flat face at a limit, are ignored.
    """
    delineation = case.delineation
    grid = case.scan.ct.grid
    (min_slice, max_slice) = _get_slice_limits(case)
    stroke_mm = resample_path(stroke_mm)
    slice_coordinates = grid.to_index(stroke_mm)[:, 0]
    is_usable = (slice_coordinates > min_slice - 0.5) & (slice_coordinates < max_slice + 0.5)
    if abs(normal @ ViewPlane.from_slice(grid, 0, 0).normal) < 0.7:  # The view shows the flat faces as lines.
        heights_mm = slice_coordinates * grid.spacing_mm[0]
        is_flat = np.abs(np.gradient(ndimage.gaussian_filter1d(heights_mm, 1.5, mode="nearest"))) < 0.5
        for cut_index in (index for index in _get_truncation_indices(case) if index is not None):
            is_usable &= ~(
                is_flat & (np.abs(slice_coordinates - cut_index) * grid.spacing_mm[0] < TRUNCATION_TOLERANCE_MM)
            )
    run_labels, run_count = ndimage.label(ndimage.binary_opening(is_usable, np.ones(4)))
    if not run_count:
        raise InputError(OUTSIDE_LIMITS_MESSAGE)
    pericardium_mask = delineation.pericardium_mask
    constraints = delineation.constraints
    for (run,) in ndimage.find_objects(run_labels):
        pericardium_mask, constraints = fit_surface_to_stroke(
            pericardium_mask, constraints, grid, stroke_mm[run], normal
        )
    return _replace_pericardium(delineation, pericardium_mask, constraints)


def apply_contour(case: Case, points_mm: Array, radius_mm: float = DEFAULT_EDIT_RADIUS_MM) -> Delineation:
    """Set one axial slice of `case` to the contour through `points_mm` (LPS), and blend it over `radius_mm`."""
    delineation = case.delineation
    grid = case.scan.ct.grid
    (min_slice, max_slice) = _get_slice_limits(case)
    pericardium_mask, constraints = draw_contour(
        delineation.pericardium_mask, delineation.constraints, grid, points_mm, radius_mm
    )
    if not min_slice <= round(grid.to_index(points_mm[0])[0]) <= max_slice:
        raise InputError(OUTSIDE_LIMITS_MESSAGE)
    return _replace_pericardium(delineation, pericardium_mask, constraints)


def apply_paint(case: Case, pericardium: CroppedMask, fat: CroppedMask) -> Delineation | None:
    """Apply the `pericardium` and `fat` masks from a segment editor to `case`. Return None if neither changed."""
    delineation = case.delineation
    segmentation = case.segmentation
    pericardium_gain = pericardium - segmentation.pericardium
    pericardium_loss = segmentation.pericardium - pericardium
    fat_gain = fat - segmentation.fat
    fat_loss = segmentation.fat - fat
    if not (pericardium_gain or pericardium_loss or fat_gain or fat_loss):
        return None
    return replace(
        delineation,
        pericardium_mask=(delineation.pericardium_mask - pericardium_loss) | pericardium_gain,
        constraints=delineation.constraints
        + create_paint_constraints(pericardium_gain | pericardium_loss, case.scan.ct.grid),
        fat_added=(delineation.fat_added - fat_loss) | fat_gain,
        fat_erased=(delineation.fat_erased - fat_gain) | fat_loss,
    )


def apply_paracardial_paint(
    case: Case, delineation: Delineation | None, paracardial: CroppedMask
) -> Delineation | None:
    """Add the differences between the edited mask `paracardial` and that of `case` to `delineation`.

    `delineation` is the result of `apply_paint`. Return None if that is None and the paracardial fat is unchanged.
    """
    current_mask = case.segmentation.paracardial
    if paracardial is current_mask:
        return delineation
    slice_range = case.segmentation.pericardium.box[0]
    base_delineation = delineation or case.delineation
    gain = (paracardial - current_mask - case.segmentation.pericardium).select_slices(
        slice_range.start, slice_range.stop - 1
    )
    if not (loss := current_mask - paracardial) and not gain:
        return delineation
    added = (base_delineation.paracardial_added - loss) | gain
    erased = (base_delineation.paracardial_erased - gain) | loss
    return replace(base_delineation, paracardial_added=added, paracardial_erased=erased)


def _get_slice_limits(case: Case) -> tuple[int, int]:
    """Return the indices of the lowest and the highest slice that the limits include."""
    lower_slice = case.delineation.lower_slice
    upper_slice = case.delineation.upper_slice
    return lower_slice or 0, case.scan.ct.grid.shape[0] - 1 if upper_slice is None else upper_slice


def _get_truncation_indices(case: Case) -> tuple[float | None, float | None]:
    """Return the inferior and superior slice coordinates at which a limit or the scan's end cuts the pericardium.

    A coordinate is None if the pericardium is not truncated at that end.
    """
    clipped_range = case.segmentation.pericardium.box[0]
    unclipped_range = case.delineation.pericardium_mask.box[0]
    is_cut_below = clipped_range.start > unclipped_range.start or clipped_range.start == 0
    is_cut_above = clipped_range.stop < unclipped_range.stop or clipped_range.stop == case.scan.ct.grid.shape[0]
    return clipped_range.start - 0.5 if is_cut_below else None, clipped_range.stop - 0.5 if is_cut_above else None


def _replace_pericardium(
    delineation: Delineation, pericardium_mask: CroppedMask, constraints: tuple[EditConstraint, ...]
) -> Delineation:
    """Return `delineation` with the new mask and constraints, or unchanged if the edit had no effect.

    A gesture that changes no voxel is not an edit, so it does not clear an acceptance.
    """
    new_contour_constraints = [
        constraint for constraint in constraints if constraint.whole_slice and constraint not in delineation.constraints
    ]
    if pericardium_mask.is_equal_to(delineation.pericardium_mask) and not new_contour_constraints:
        return delineation
    return replace(delineation, pericardium_mask=pericardium_mask, constraints=constraints)

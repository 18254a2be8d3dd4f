"""Prediction of the pericardium: the locator network finds the heart at 4 mm, and the segmenter outlines it at 1 mm."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...fat.window import STANDARD_WINDOW
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.morphology import fill_holes
from ...images.geometry.resampling import SamplingGrid, resample_array, resample_hu, subsample_volume
from ...images.geometry.volume import Array, Box, Mask, Volume, compute_bounding_box, shift_box
from ...images.scan import AIR_HU, Scan
from ...networks.config import HEIGHT_CHANNEL, HEIGHT_UNIT_MM, INSIDE_CHANNEL, normalize_network_input
from ...networks.model import Model
from ...progress import report_progress
from .fat_envelope import derive_pericardium_from_fat
from .locator_surface import LocatorSurface

NO_HEART_MESSAGE = "No heart was found in this scan."
MIN_HEART_VOLUME_ML = 80
MIN_AGREEMENT_DICE = 0.7  # On a scan without a heart, both networks may predict one, but their predictions disagree.
HEIGHT_GAIN = 1.2  # Compensates for regression toward the mean, which makes the network underestimate distances.
HEART_MARGIN_MM = 12.0
SUPERIOR_MARGIN_MM = 36.0  # The locator often ends too low among the great vessels, and a second pass costs more.
CONFIDENT_LOGIT = 3
LOCATOR_SAMPLING_MM = 1.5  # Finer scans are subsampled to this spacing, which does not affect a 4 mm image.


class NoHeartError(InputError):
    """The networks found no heart, or their predictions disagree."""


@dataclass(frozen=True)
class Prediction:
    """The networks' result, on the grid of the scan."""

    pericardium_mask: CroppedMask
    # Voxels within the pericardium and the HU threshold that a fat-segmenting network did not classify as fat.
    excluded_fat_mask: CroppedMask
    box: Box  # The part of the scan that `logits` covers.
    logits: Array  # Positive inside the structure that the network segments.
    bifurcation_slice: float  # A fractional slice index, which may lie outside the scan.
    agreement_dice: float  # The Dice coefficient between the locator and the segmenter.
    locator_surface: LocatorSurface


@dataclass(frozen=True)
class _NetworkOutput:
    sampling_grid: SamplingGrid
    logits: Array
    height_mm: Array
    heart_mask: Mask = field(default_factory=lambda: np.zeros(0, bool))

    def resample_heart_mask(self, sampling_grid: SamplingGrid) -> Mask:
        return resample_array(self.heart_mask, self.sampling_grid, sampling_grid) > 0.5

    def get_extent_mm(self) -> Array:
        """Return the lower and the upper corner of the heart's bounding box, as two rows."""
        box = compute_bounding_box(self.heart_mask)
        assert box is not None
        return np.array(
            [self.sampling_grid.get_positions_mm(axis)[axis_range][[0, -1]] for axis, axis_range in enumerate(box)]
        ).T

    def is_heart_truncated(self, end_mm: Array) -> bool:
        """Return whether the heart touches a side of the sampling grid that lies inside the scan's extent `end_mm`."""
        bounds_mm = np.array([self.sampling_grid.get_positions_mm(axis)[[0, -1]] for axis in range(3)]).T
        scan_continues = np.array([bounds_mm[0], end_mm - bounds_mm[1]]) > self.sampling_grid.spacing_mm
        # The predicted region has no defined end well above the bifurcation, so touching the top there is not
        # truncation.
        scan_continues[1, 0] &= (self.height_mm[-1][self.heart_mask[-1]] < 12).any()
        return bool((scan_continues & (self.get_extent_mm() == bounds_mm)).any())


def predict_pericardium(scan: Scan, model: Model) -> Prediction:
    """Predict the pericardium and the level of the pulmonary bifurcation in `scan` with `model`.

    The air around the body is cropped first, so padding cannot change the result. Raise `NoHeartError` if no heart is
    found.
    """
    body_box = scan.body_box
    body = scan.ct.crop_to_box(body_box)
    end_mm = (np.array(body.grid.shape) - 1) * body.grid.spacing_mm
    # Anchoring the sampling grids to the lowest slice keeps them fixed when the scan is cropped superiorly.
    lowest_slice_box = compute_bounding_box(body.voxels[:1], AIR_HU) or body.grid.box
    anchor_mm = np.array([axis_range.start for axis_range in lowest_slice_box]) * body.grid.spacing_mm
    report_progress("Locating the heart", 0.2)
    locator_ct = subsample_volume(body, LOCATOR_SAMPLING_MM)
    locator_output = _run_network(model, "locator", locator_ct, anchor_mm, low_mm=np.zeros(3), high_mm=end_mm)
    locator_output = _select_heart_component(locator_output, end_mm)

    def get_padded_extent_mm(output: _NetworkOutput, margin_mm: float, superior_margin_mm: float = 0) -> Array:
        margins_mm = np.array([[-margin_mm] * 3, [max(margin_mm, superior_margin_mm), margin_mm, margin_mm]])
        return np.asarray(np.clip(output.get_extent_mm() + margins_mm, 0, end_mm))

    report_progress("Segmenting the pericardium", 0.35)
    config = model.configs["segmenter"]
    fat_logits = None
    extent_mm = get_padded_extent_mm(locator_output, HEART_MARGIN_MM, SUPERIOR_MARGIN_MM)
    segmenter_output = _run_network(model, "segmenter", body, anchor_mm, *extent_mm)
    if config.label == "fat":
        sampling_grid = segmenter_output.sampling_grid
        hu = resample_hu(body, sampling_grid)
        pericardium_logits, fat_logits = derive_pericardium_from_fat(
            segmenter_output.logits, hu, locator_output.resample_heart_mask(sampling_grid), sampling_grid.spacing_mm
        )
        segmenter_output = replace(segmenter_output, logits=pericardium_logits)
    segmenter_output = _select_heart_component(segmenter_output, end_mm)
    if fat_logits is None and segmenter_output.is_heart_truncated(end_mm):  # The locator missed part of the heart.
        extent_mm = get_padded_extent_mm(segmenter_output, 2 * HEART_MARGIN_MM)
        segmenter_output = _run_network(model, "segmenter", body, anchor_mm, *extent_mm)
        segmenter_output = _select_heart_component(segmenter_output, end_mm)

    locator_heart_mask = locator_output.resample_heart_mask(segmenter_output.sampling_grid)
    scanned_mask = _get_scanned_slice_mask(segmenter_output.sampling_grid, end_mm)
    overlap_count = (locator_heart_mask & segmenter_output.heart_mask).sum()
    total_count = (locator_heart_mask & scanned_mask).sum() + segmenter_output.heart_mask.sum()
    agreement_dice = float(2 * overlap_count / total_count)
    if agreement_dice < MIN_AGREEMENT_DICE:
        raise NoHeartError(NO_HEART_MESSAGE)
    bifurcation_mm = _estimate_bifurcation_mm(segmenter_output if config.knows_height else locator_output)
    bifurcation_slice = float(body_box[0].start + bifurcation_mm / body.grid.spacing_mm[0])
    low_index, high_index = get_padded_extent_mm(segmenter_output, margin_mm=4) / body.grid.spacing_mm
    box = tuple(
        slice(int(start), int(np.ceil(stop - 1e-6)) + 1) for start, stop in zip(low_index, high_index, strict=True)
    )
    voxel_grid = SamplingGrid.from_grid(body.grid, box)
    box = shift_box(box, body_box)
    logits = _resample_logits(segmenter_output.logits, segmenter_output.sampling_grid, voxel_grid)
    pericardium_mask = logits > 0
    excluded_fat_mask = CroppedMask()
    if fat_logits is not None:
        logits = _resample_logits(fat_logits, segmenter_output.sampling_grid, voxel_grid)
        pericardium_mask |= logits > 0
        excluded_fat_mask = CroppedMask.from_mask(
            pericardium_mask & (logits <= 0) & STANDARD_WINDOW.contains_hu(scan.ct.voxels[box]), box
        )
    locator_surface = LocatorSurface.from_logits(
        Volume(locator_output.logits, locator_output.sampling_grid.to_grid(body.grid)), scan.ct.grid
    )
    return Prediction(
        CroppedMask.from_mask(pericardium_mask, box),
        excluded_fat_mask,
        box,
        logits,
        bifurcation_slice,
        agreement_dice,
        locator_surface,
    )


def compute_confident_heart_ml(ct: Volume, model: Model) -> float:
    """Return the volume of `ct` that the locator of `model` confidently labels as heart: a fast orientation check."""
    end_mm = (np.array(ct.grid.shape) - 1) * ct.grid.spacing_mm
    output = _run_network(model, "locator", ct, np.zeros(3), np.zeros(3), end_mm)
    return float(np.count_nonzero(output.logits > CONFIDENT_LOGIT) * output.sampling_grid.spacing_mm.prod() / 1000)


def _resample_logits(logits: Array, source: SamplingGrid, target: SamplingGrid) -> Array:
    min_logit = logits.min()  # `resample_array` pads with zero, which must map to the outside.
    result = resample_array(logits - min_logit, source, target)
    result += min_logit
    return result


def _run_network(
    model: Model, network_name: str, ct: Volume, anchor_mm: Array, low_mm: Array, high_mm: Array
) -> _NetworkOutput:
    """Run a network on `ct` between `low_mm` and `high_mm`, on a sampling grid that is aligned with `anchor_mm`."""
    config = model.configs[network_name]
    spacing_mm = np.array(config.spacing_mm, float)
    block_mm = spacing_mm * config.size_multiple
    start_mm = low_mm - (low_mm - anchor_mm) % block_mm
    shape = ((high_mm - start_mm) // block_mm + 1) * config.size_multiple
    sampling_grid = SamplingGrid(start_mm, spacing_mm, tuple(int(size) for size in shape))
    image = resample_array(
        ct.voxels, SamplingGrid.from_grid(ct.grid, ct.grid.box), sampling_grid, preprocess=normalize_network_input
    )
    output = model.run_network(network_name, image)
    height_mm = (
        output[HEIGHT_CHANNEL] * HEIGHT_UNIT_MM if config.knows_height else np.zeros_like(output[INSIDE_CHANNEL])
    )
    return _NetworkOutput(sampling_grid.downsample_by(config.output_stride), output[INSIDE_CHANNEL], height_mm)


def _select_heart_component(output: _NetworkOutput, end_mm: Array) -> _NetworkOutput:
    """Keep the connected component with the highest total confidence, or raise `NoHeartError` if it is too small."""
    sampling_grid = output.sampling_grid
    logits = output.logits
    scanned_mask = _get_scanned_slice_mask(output.sampling_grid, end_mm)
    component_labels, _ = ndimage.label((logits > 0) & scanned_mask)
    confidence = np.bincount(component_labels.ravel(), logits.clip(0, 4).ravel())[1:]
    heart_mask = component_labels == (1 + confidence.argmax() if confidence.size else -1)
    if heart_mask.sum() * sampling_grid.spacing_mm.prod() / 1000 < MIN_HEART_VOLUME_ML:
        raise NoHeartError(NO_HEART_MESSAGE)
    heart_mask = fill_holes(heart_mask)
    logits = np.where(scanned_mask & (heart_mask != (logits > 0)), -logits, logits)  # Remove islands and fill holes.
    return replace(output, logits=logits, heart_mask=heart_mask)


def _get_scanned_slice_mask(sampling_grid: SamplingGrid, end_mm: Array) -> Mask:
    """Return which slices of `sampling_grid` lie within the scan. The others are padding."""
    positions_mm = sampling_grid.get_positions_mm(0)
    half_spacing_mm = sampling_grid.spacing_mm[0] / 2
    return np.asarray((positions_mm >= -half_spacing_mm) & (positions_mm <= end_mm[0] + half_spacing_mm))[:, None, None]


def _estimate_bifurcation_mm(output: _NetworkOutput) -> float:
    """Estimate the position of the pulmonary bifurcation as a weighted mean of the per-voxel predictions.

    Voxels about 18 mm below it have the most weight, because they are barely affected by where the scan ends.
    """
    heights_mm = HEIGHT_GAIN * output.height_mm[output.heart_mask].astype(float)
    estimates_mm = output.sampling_grid.get_positions_mm(0)[np.nonzero(output.heart_mask)[0]] - heights_mm
    return float(np.average(estimates_mm, weights=np.exp(-0.5 * ((heights_mm + 18) / 9) ** 2) + 1e-30))

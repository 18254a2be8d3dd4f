"""Detection of brown fat depots in SUV and CT, and of fat whose uptake comes from adjacent tissue."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...denoising.parameters import DenoisingParameters
from ...fat.window import HuWindow
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.itk import resample_to_grid
from ...images.geometry.resampling import SamplingGrid, resample_hu
from ...images.geometry.volume import Array, Box, Mask, Volume, compute_bounding_box, shift_box
from ..slice_fat import segment_slice_fat
from .histogram_distance import compute_distance_from_fat
from .random_walk import compute_random_walk_probability

WORKING_SPACING_MM = 2.5
BLUR_RADIUS_MM = 10  # How far the limited resolution of PET spreads a peak.
PEAK_RADIUS_MM = 15  # Moderate uptake this close to a peak, as next to the blood pool, is not a seed.
# Seed thresholds, as fractions of the nearest peak.
FOREGROUND_PEAK_FRACTION = 0.5
BACKGROUND_PEAK_FRACTION = 0.3
MAX_FAT_DISTANCE = 0.7
MIN_DEPOT_WIDTH_MM = 5
MIN_REJECTED_VOLUME_ML = 0.5  # Smaller rejected components would only lengthen the reader's list.
FULL_CONNECTIVITY = np.ones((3, 3, 3), bool)
_NO_DENOISING = DenoisingParameters()


@dataclass(frozen=True)
class DetectionRule:
    """The HU range and the SUV threshold of brown fat."""

    window: HuWindow
    suv_threshold: float
    is_lean_mass_suv: bool  # Whether the threshold is a lean-mass SUV, which is applied to each voxel.


RULES = {
    "co-segmentation": DetectionRule(HuWindow(-250, -10), suv_threshold=2.0, is_lean_mass_suv=False),
    "barcist": DetectionRule(HuWindow(-190, -10), suv_threshold=1.2, is_lean_mass_suv=True),
}


def find_depots(
    ct: Volume, suv: Volume, slices: slice, rule: DetectionRule, denoising: DenoisingParameters = _NO_DENOISING
) -> tuple[CroppedMask, CroppedMask]:
    """Return the masks of brown fat and of uptake that was rejected as spill-over from other tissue.

    Args:
        ct: The axial CT volume.
        suv: The SUV volume, normalized as `rule` requires.
        slices: The range of CT slices to search.
        rule: The detection thresholds.
        denoising: The denoising to apply to the CT before its fat is thresholded.
    """
    grid = ct.grid
    sampling_grid = SamplingGrid.from_slice_range(grid, slices, WORKING_SPACING_MM, margin_mm=WORKING_SPACING_MM)
    working_grid = sampling_grid.to_grid(grid)
    uptake = resample_to_grid(suv, working_grid)
    included_mask = CroppedMask()
    rejected_mask = CroppedMask()
    if (uptake_box := compute_bounding_box(uptake.voxels >= rule.suv_threshold)) is None:
        return included_mask, rejected_mask
    uptake_box = working_grid.pad_box(uptake_box, 2 * BLUR_RADIUS_MM)
    uptake = uptake.crop_to_box(uptake_box)
    hu = np.ascontiguousarray(resample_hu(ct, sampling_grid)[uptake_box])
    iter_candidates = _iter_threshold_candidates if rule.is_lean_mass_suv else _iter_random_walk_candidates
    for candidate, source_hu in iter_candidates(uptake, hu, rule):
        corners = grid.to_index(candidate.grid.to_lps(np.outer([0, 1], np.subtract(candidate.grid.shape, 1))))
        start_index = np.maximum(corners[0], (slices.start, 0, 0))
        stop_index = np.minimum(corners[1] + 1, (slices.stop, *grid.shape[1:]))
        box = tuple(slice(int(start), int(stop)) for start, stop in zip(start_index, stop_index, strict=True))
        if min(grid.crop_to_box(box).shape) < 1:
            continue
        if not rule.window.contains_hu(source_hu).any():
            continue
        native_ct = denoising.denoise_box(ct, box)
        fat = np.array([segment_slice_fat(plane, grid.spacing_mm[1:], rule.window) for plane in native_ct.voxels])
        mask = fat & (resample_to_grid(candidate, native_ct.grid).voxels > 0.5)
        if rule.is_lean_mass_suv:
            mask &= resample_to_grid(suv, native_ct.grid).voxels >= rule.suv_threshold
        if compute_distance_from_fat(source_hu) < MAX_FAT_DISTANCE:
            included_mask |= _keep_large_components(mask, box, ct, min_volume_ml=0)
        else:
            rejected_mask |= _keep_large_components(mask, box, ct, min_volume_ml=MIN_REJECTED_VOLUME_ML)
    return included_mask, rejected_mask - included_mask


def _iter_random_walk_candidates(uptake: Volume, hu: Array, rule: DetectionRule) -> Iterator[tuple[Volume, Array]]:
    """Yield each candidate's membership, from 0 to 1, and the HU values of the source of its uptake."""
    suv = uptake.voxels
    peak_suv = ndimage.maximum_filter(suv, 2 * round(PEAK_RADIUS_MM / WORKING_SPACING_MM) + 1)
    relative_uptake = suv / np.maximum(peak_suv, rule.suv_threshold)
    foreground = (suv >= rule.suv_threshold) & (relative_uptake >= FOREGROUND_PEAK_FRACTION)
    near_foreground = ndimage.maximum_filter(foreground, 2 * round(BLUR_RADIUS_MM / WORKING_SPACING_MM) - 1)
    is_undecided = near_foreground & ~foreground & (relative_uptake > BACKGROUND_PEAK_FRACTION)
    unlabeled = np.pad(is_undecided[1:-1, 1:-1, 1:-1], 1)
    probability = compute_random_walk_probability(relative_uptake, hu, foreground, unlabeled)
    for box, component in _iter_padded_components(probability > 0.5, uptake):
        if (component & foreground[box]).any():
            membership = probability[box] * ndimage.binary_dilation(component, FULL_CONNECTIVITY)
            yield (
                Volume(membership, uptake.grid.crop_to_box(box)),
                hu[box][component | _find_uptake_source(component, suv[box])],
            )


def _iter_threshold_candidates(uptake: Volume, hu: Array, rule: DetectionRule) -> Iterator[tuple[Volume, Array]]:
    """Yield each dilated component of fat above the SUV threshold, and the HU values of the source of its uptake."""
    suv = uptake.voxels
    for box, component in _iter_padded_components((suv >= rule.suv_threshold) & rule.window.contains_hu(hu), uptake):
        membership = ndimage.maximum_filter(component, 3).astype(np.float32)
        yield Volume(membership, uptake.grid.crop_to_box(box)), hu[box][_find_uptake_source(component, suv[box])]


def _find_uptake_source(component: Mask, suv: Array) -> Mask:
    """Return the voxels in or near `component` that reach its median SUV: fat next to a tumor has only spill-over."""
    return np.asarray(
        ndimage.maximum_filter(component, 2 * round(BLUR_RADIUS_MM / WORKING_SPACING_MM) + 1)
        & (suv >= np.median(suv[component]))
    )


def _iter_padded_components(mask: Mask, volume: Volume) -> Iterator[tuple[Box, Mask]]:
    """Yield each connected component of `mask`, with its bounding box padded by `BLUR_RADIUS_MM`."""
    for component in iter_connected_components(CroppedMask(volume.grid.box, mask)):
        box = volume.grid.pad_box(component.box, BLUR_RADIUS_MM)
        yield box, component.to_array(box)


def iter_connected_components(region: CroppedMask) -> Iterator[CroppedMask]:
    """Yield the 26-connected components of `region`."""
    if region:
        labels, _ = ndimage.label(region.mask, FULL_CONNECTIVITY)
        for label, box in enumerate(ndimage.find_objects(labels), start=1):
            yield CroppedMask(shift_box(box, region.box), labels[box] == label)


def _keep_large_components(mask: Mask, box: Box, ct: Volume, min_volume_ml: float) -> CroppedMask:
    """Keep the components of at least `min_volume_ml` that contain an axial square of side `MIN_DEPOT_WIDTH_MM`."""
    min_size = (1, *np.ceil(MIN_DEPOT_WIDTH_MM / ct.grid.spacing_mm[1:]).astype(int))
    large_components = CroppedMask()
    for component in iter_connected_components(CroppedMask.from_mask(mask, box)):
        if (
            component.count_voxels() * ct.grid.voxel_ml >= min_volume_ml
            and ndimage.minimum_filter(component.mask, min_size, mode="constant").any()
        ):
            large_components |= component
    return large_components

"""Segmentation and measurement of the fat that a delineation defines."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..denoising.denoised_image import DenoisedImage
from ..denoising.parameters import DenoisingParameters
from ..fat.mediastinum import find_mediastinum, is_onnx_runtime_available
from ..fat.paracardial import MediastinalFat, is_same_heart, subtract_masks
from ..fat.regions import VentricularMasks, split_by_ventricle
from ..fat.thickness import ThicknessMap, compute_thickness_map
from ..fat.threshold import NEIGHBORHOOD_RADIUS_MM, FatClassifier
from ..fat.window import STANDARD_WINDOW, HuWindow
from ..images.geometry.cropped_mask import CroppedMask, intersect_boxes, merge_boxes
from ..images.geometry.volume import Array, Box, Grid, Mask, Volume, shift_box
from .delineation import Delineation

CACHE_MARGIN_MM = 5  # A margin for corrections, so that most edits reuse the cached classification.


@dataclass(frozen=True)
class Measurements:
    """The measurements of an epicardial case. The field names are keys of `case.json`."""

    eat_volume_ml: float
    eat_volume_standard_ml: float
    eat_mean_hu: float | None
    eat_sd_hu: float | None
    pericardium_volume_ml: float
    hu_low: int
    hu_high: int
    lower_limit_mm: float | None
    upper_limit_mm: float | None
    slices: list[list[float]]  # Position in mm, fat area in cm2 and pericardium area in cm2; inferior to superior.
    eat_volume_subvoxel_ml: float | None = None  # None without the level set.
    eat_ventricular_ml: float | None = None  # This and the next two are None without planes.
    eat_left_ventricular_ml: float | None = None
    eat_right_ventricular_ml: float | None = None
    paracardial_volume_ml: float | None = None  # None if not yet measured, or without ONNX Runtime.
    paracardial_mean_hu: float | None = None
    paracardial_cut_off: bool = False

    def get_regional_volumes_ml(self) -> dict[str, float]:
        """Return the ventricular volumes by display name. The result is empty without planes."""
        volumes_ml = {
            "Ventricular": self.eat_ventricular_ml,
            "Left-ventricular": self.eat_left_ventricular_ml,
            "Right-ventricular": self.eat_right_ventricular_ml,
        }
        return {name: volume_ml for name, volume_ml in volumes_ml.items() if volume_ml is not None}


@dataclass(frozen=True)
class FatSegmentation:
    """The masks and measurements that are derived from one delineation."""

    pericardium: CroppedMask
    fat: CroppedMask
    measurements: Measurements
    ventricles: VentricularMasks | None
    unclipped_pericardium: CroppedMask
    grid: Grid
    paracardial: CroppedMask
    is_preview: bool = False  # If true, only the epicardial fat mask, its volume and its mean HU are up to date.

    @cached_property
    def thickness_map(self) -> ThicknessMap:
        """The fat thickness, which is slow to compute and so is deferred until the record or an image needs it."""
        return compute_thickness_map(self.unclipped_pericardium, self.pericardium.box[0], self.fat, self.grid)


class FatSegmenter:
    """Segments the fat of one axial CT, and caches intermediate results for the next edit."""

    def __init__(self, ct: Volume, denoised_image: DenoisedImage | None = None, thread_count: int = 0) -> None:
        """Prepare to segment `ct` with `thread_count` threads (0 for all cores), reusing `denoised_image` if given."""
        self._ct = ct
        self._thread_count = thread_count
        self._denoised_images = {denoised_image.denoising: denoised_image} if denoised_image else {}
        self._denoising = DenoisingParameters()
        self._filter_axis: int | None = None
        self._box: Box = CroppedMask().box
        self._classifier: FatClassifier | None = None
        self._masks_by_window: dict[HuWindow, Mask] = {}
        self._mediastinum_cache = CroppedMask(), CroppedMask()  # A pericardium and the mediastinum around it.
        self._mediastinal_fat_cache: dict[tuple[DenoisingParameters, int | None, HuWindow], MediastinalFat] = {}

    def get_denoised_image(self, denoising: DenoisingParameters) -> DenoisedImage:
        """Return the cached image for `denoising`, creating it on first use."""
        if denoising not in self._denoised_images:
            self._denoised_images[denoising] = DenoisedImage(self._ct, denoising, thread_count=self._thread_count)
        return self._denoised_images[denoising]

    def get_denoised_volume(self, denoising: DenoisingParameters, box: Box) -> Volume:
        """Return the whole CT, with `denoising` applied at least within `box`."""
        return self.get_denoised_image(denoising).ensure_denoised(box)

    def segment_fat(self, delineation: Delineation, automatic: Delineation | None = None) -> FatSegmentation:
        """Segment and measure the fat that `delineation` defines.

        `automatic` is the delineation before any correction, around which the mediastinum is segmented.
        """
        grid = self._ct.grid
        window = delineation.window
        if (delineation.denoising, delineation.filter_axis) != (self._denoising, self._filter_axis):
            self._denoising = delineation.denoising
            self._filter_axis = delineation.filter_axis
            self._classifier = None
        limits = delineation.lower_slice, delineation.upper_slice
        pericardium = delineation.pericardium_mask.select_slices(*limits)
        # The mediastinum comes first because it needs the larger box, which the epicardial fat then reuses.
        mediastinal_fat = self._get_mediastinal_fat(delineation, automatic)
        fat = _apply_fat_edits(self._threshold_fat(delineation, pericardium, window), delineation)
        subvoxel_ml = None
        standard_fat = (
            fat
            if window == STANDARD_WINDOW
            else _apply_fat_edits(self._threshold_fat(delineation, pericardium, STANDARD_WINDOW), delineation)
        )
        if delineation.level_set:
            refined_fat, subvoxel_count = self._refine_fat(delineation, pericardium)
            fat = _apply_fat_edits(refined_fat, delineation)
            subvoxel_ml = max(0, subvoxel_count + fat.count_voxels() - refined_fat.count_voxels()) * grid.voxel_ml
        ventricles = split_by_ventricle(fat, grid, delineation.planes) if delineation.planes else None
        regional_masks = (ventricles.combined, ventricles.left, ventricles.right) if ventricles else (None,) * 3
        ventricular_ml, left_ml, right_ml = (
            None if region is None else region.count_voxels() * grid.voxel_ml for region in regional_masks
        )
        hu = self._get_hu_values(fat)
        slice_range = pericardium.box[0]
        paracardial_added = delineation.paracardial_added
        paracardial = subtract_masks(
            mediastinal_fat.fat | paracardial_added,
            slice_range,
            pericardium,
            delineation.fat_added,
            delineation.paracardial_erased,
        )
        paracardial_hu = self._get_hu_values(paracardial)
        areas_cm2 = np.column_stack([fat.compute_areas_cm2(grid), pericardium.compute_areas_cm2(grid)])
        lower_mm, upper_mm = (None if index is None else grid.get_slice_position_mm(index) for index in limits)
        measurements = Measurements(
            eat_volume_ml=hu.size * grid.voxel_ml,
            eat_volume_standard_ml=standard_fat.count_voxels() * grid.voxel_ml,
            eat_mean_hu=float(hu.mean()) if hu.size else None,
            eat_sd_hu=float(hu.std()) if hu.size else None,
            pericardium_volume_ml=pericardium.count_voxels() * grid.voxel_ml,
            hu_low=window.low,
            hu_high=window.high,
            lower_limit_mm=lower_mm,
            upper_limit_mm=upper_mm,
            slices=[
                [round(grid.get_slice_position_mm(index), 2), *areas_cm2[index].round(3).tolist()]
                for index in np.flatnonzero(areas_cm2.any(axis=1)).tolist()
            ],
            eat_volume_subvoxel_ml=subvoxel_ml,
            eat_ventricular_ml=ventricular_ml,
            eat_left_ventricular_ml=left_ml,
            eat_right_ventricular_ml=right_ml,
            paracardial_volume_ml=paracardial_hu.size * grid.voxel_ml if is_onnx_runtime_available() else None,
            paracardial_mean_hu=float(paracardial_hu.mean()) if paracardial_hu.size else None,
            paracardial_cut_off=mediastinal_fat.is_truncated(slice_range),
        )
        return FatSegmentation(
            pericardium, fat, measurements, ventricles, delineation.pericardium_mask, grid, paracardial
        )

    def preview_window(self, delineation: Delineation, previous: FatSegmentation) -> FatSegmentation:
        """Update the epicardial fat of `previous` for the HU threshold of `delineation`, fast enough for a slider.

        All other results are deferred to `segment_fat`.
        """
        grid = self._ct.grid
        pericardium_mask = previous.pericardium
        window = delineation.window
        assert self._classifier is not None
        box = grid.pad_box(pericardium_mask.box, 2 * NEIGHBORHOOD_RADIUS_MM)
        fat_mask = self._classifier.compute_mask(window, shift_box(box, self._box, -1))
        fat = _apply_fat_edits(
            CroppedMask(
                pericardium_mask.box, pericardium_mask.mask & fat_mask[shift_box(pericardium_mask.box, box, -1)]
            ),
            delineation,
        )
        hu = self._get_hu_values(fat)
        measurements = replace(
            previous.measurements,
            eat_volume_ml=hu.size * grid.voxel_ml,
            eat_mean_hu=float(hu.mean()) if hu.size else None,
            hu_low=window.low,
            hu_high=window.high,
            paracardial_volume_ml=None,
        )
        return replace(previous, fat=fat, measurements=measurements, is_preview=True)

    def _get_hu_values(self, region: CroppedMask) -> Array:
        return np.asarray(self.get_denoised_volume(self._denoising, region.box).voxels[region.box][region.mask])

    def _get_mediastinal_fat(self, delineation: Delineation, automatic: Delineation | None) -> MediastinalFat:
        """Return the fat in the mediastinum.

        The mediastinum is segmented around the automatic pericardium if that is the same heart, so that it is identical
        after any edit and after reopening the case.
        """
        pericardium_mask = (
            automatic.pericardium_mask
            if automatic and is_same_heart(automatic.pericardium_mask, delineation.pericardium_mask)
            else delineation.pericardium_mask
        )
        if not pericardium_mask.is_equal_to(self._mediastinum_cache[0]):
            mediastinum = find_mediastinum(self._ct, pericardium_mask, thread_count=self._thread_count)
            self._mediastinum_cache = pericardium_mask, mediastinum
            self._mediastinal_fat_cache = {}
        mediastinum = self._mediastinum_cache[1]
        cache_key = (delineation.denoising, delineation.filter_axis, delineation.window)
        if cache_key not in self._mediastinal_fat_cache:
            fat = CroppedMask()
            if mediastinum:
                fat_mask = self._get_fat_mask(merge_boxes(mediastinum.box, pericardium_mask.box), delineation.window)
                fat = CroppedMask(
                    mediastinum.box, mediastinum.mask & fat_mask[shift_box(mediastinum.box, self._box, -1)]
                )
            self._mediastinal_fat_cache = {cache_key: MediastinalFat.from_mask(fat, self._ct)}
        return self._mediastinal_fat_cache[cache_key]

    def _threshold_fat(self, delineation: Delineation, pericardium: CroppedMask, window: HuWindow) -> CroppedMask:
        if not pericardium:
            return CroppedMask()
        fat_mask = self._get_fat_mask(delineation.pericardium_mask.box, window)
        return CroppedMask(pericardium.box, pericardium.mask & fat_mask[shift_box(pericardium.box, self._box, -1)])

    def _refine_fat(self, delineation: Delineation, pericardium: CroppedMask) -> tuple[CroppedMask, float]:
        if not pericardium:
            return CroppedMask(), 0
        thresholded_mask = self._get_fat_mask(delineation.pericardium_mask.box, delineation.window)
        assert self._classifier is not None
        mask, subvoxel_count = self._classifier.refine_mask(
            delineation.window, thresholded_mask, pericardium.to_array(self._box)
        )
        return CroppedMask(pericardium.box, mask[shift_box(pericardium.box, self._box, -1)]), subvoxel_count

    def _get_fat_mask(self, box: Box, window: HuWindow) -> Mask:
        """Return the thresholded fat in `self._box`, which is first recomputed if it does not cover `box`."""
        required_box = self._ct.grid.pad_box(box, 3 * NEIGHBORHOOD_RADIUS_MM + 2 * self._ct.grid.spacing_mm)
        if self._classifier is None or intersect_boxes(required_box, self._box) != required_box:
            self._box = self._ct.grid.pad_box(required_box, CACHE_MARGIN_MM)
            denoised_ct = self.get_denoised_volume(self._denoising, self._box).crop_to_box(self._box)
            self._classifier = FatClassifier(denoised_ct, slice_axis=self._filter_axis)
            self._masks_by_window = {}
        if window not in self._masks_by_window:
            # Only the standard threshold and the current one are requested again.
            self._masks_by_window = {
                cached_window: mask
                for cached_window, mask in self._masks_by_window.items()
                if STANDARD_WINDOW in (cached_window, window)
            }
            self._masks_by_window[window] = self._classifier.compute_mask(window)
        return self._masks_by_window[window]


def _apply_fat_edits(fat: CroppedMask, delineation: Delineation) -> CroppedMask:
    fat_added = delineation.fat_added.select_slices(delineation.lower_slice, delineation.upper_slice)
    return (fat - delineation.fat_erased) | fat_added

"""Quality flags for a pericardium and its image, and detection of contrast enhancement in the heart."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from ...denoising.parameters import DenoisingParameters
from ...flags import Flag
from ...images.contrast import detect_contrast_in_heart
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.volume import Array, Mask, Volume, shift_box
from ...images.scan import Scan
from .artifacts import (
    MAX_FALSE_FAT_FRACTION,
    estimate_false_fat_fraction,
    has_corrupt_slices,
    has_shifted_hu,
    is_sliding_projection,
)
from .effusion import has_fluid_layer

FLAG_DESCRIPTIONS = {
    Flag.CUT_OFF_ABOVE: "The scan ends well below the pulmonary bifurcation.",
    Flag.CUT_OFF_BELOW: "The scan ends above the inferior end of the pericardium.",
    Flag.CUT_OFF_SIDE: "The field of view truncates the heart.",
    Flag.THICK_SLICES: "The slices are thicker than 5 mm, which lowers the volume.",
    Flag.OBLIQUE: "The slices are oblique by more than 25 degrees.",
    Flag.METAL: "There is metal or undiluted contrast at the heart.",
    Flag.EFFUSION: "There may be a pericardial effusion.",
    Flag.IMPLAUSIBLE_SIZE: "The pericardium is implausibly small or large.",
    Flag.IMPLAUSIBLE_SHAPE: "The pericardium has an implausible shape.",
    Flag.IMPLAUSIBLE_FAT: "The fat volume is implausible.",
    Flag.TOO_NOISY: "The scan has noise or streaks that could not be removed.",
    Flag.SHIFTED_HU: "Blood or fat deviates from its typical HU, so the HU threshold does not fit this scan.",
    Flag.CORRUPT_SLICES: "A slice through the heart is blank, or is inconsistent with its neighbors.",
    Flag.PROJECTION: "The image appears to be a maximum or minimum intensity projection; measure the source slices.",
    Flag.POINTS_RIGHT: "The heart points to the right: the image is mirrored, or this is dextrocardia.",
    Flag.MODEL_UNSURE: "The model's contour has high uncertainty.",
}
PLAUSIBLE_PERICARDIUM_RANGE_ML = (300, 1700)
SAMPLING_MM = 1.5
PADDING_HU = -1000  # Padding has this value or less.
METAL_HU = 2800


class QualityInspector:
    """Runs the quality checks, most of them on a subsampled copy of the region around the heart."""

    def __init__(self, scan: Scan, pericardium: CroppedMask, denoised_image: Volume | None = None) -> None:
        """Prepare to inspect the mask `pericardium` in `scan`.

        `denoised_image` is the whole CT, denoised to at least 10 mm around the pericardium.
        """
        self._denoised_image = denoised_image or scan.ct
        self._scan = scan
        self._pericardium = pericardium
        self._body_box = scan.body_box
        grid = scan.ct.grid
        box = grid.pad_box(pericardium.box, 10)
        strides = np.maximum(1, np.rint(np.array([2, 1, 1]) * SAMPLING_MM / grid.spacing_mm)).astype(int)
        subsampling = tuple(slice(None, None, stride) for stride in strides)
        self._spacing_mm = grid.spacing_mm * strides
        self._voxel_ml = grid.voxel_ml * int(strides.prod())
        self._coarse_mask = np.ascontiguousarray(pericardium.to_array(box)[subsampling])
        self._hu = np.ascontiguousarray(scan.ct.voxels[box][subsampling])
        self._denoised_hu = self._denoised_image.voxels[box][subsampling].clip(-400, 600)
        self._smooth_hu = ndimage.uniform_filter(self._denoised_hu, (1, 3, 3), np.float32)

    def has_contrast(self) -> bool:
        """Return whether the heart is contrast-enhanced."""
        return detect_contrast_in_heart(self._smooth_hu[self._coarse_mask])

    def compute_flags(self, bifurcation_mm: float | None, denoising: DenoisingParameters | None = None) -> list[str]:
        """Return the flags that apply to the image and the pericardium.

        `bifurcation_mm` is the slice position of the pulmonary bifurcation, if known. `denoising` is the denoising that
        was applied.
        """
        grid = self._scan.ct.grid
        body_box = self._body_box
        lowest_slice_voxel_count = self._pericardium.select_slices(body_box[0].start, body_box[0].start).count_voxels()
        pericardium_ml = self._pericardium.count_voxels() * grid.voxel_ml
        min_ml, max_ml = PLAUSIBLE_PERICARDIUM_RANGE_ML
        conditions = {
            Flag.CUT_OFF_ABOVE: bifurcation_mm is not None
            and bifurcation_mm > grid.get_slice_position_mm(body_box[0].stop - 1) + 13,
            Flag.CUT_OFF_BELOW: lowest_slice_voxel_count * grid.spacing_mm[1:].prod() > 2000,
            Flag.CUT_OFF_SIDE: self.compute_truncated_area_cm2() > 15,
            Flag.THICK_SLICES: max(self._scan.slice_thickness_mm, grid.spacing_mm.max()) > 5.05,
            Flag.OBLIQUE: grid.steps_mm[2, 0] / grid.spacing_mm[0] < np.cos(np.radians(25)),
            Flag.METAL: np.count_nonzero(self._hu[self._coarse_mask] >= METAL_HU) * self._voxel_ml > 0.1,
            Flag.EFFUSION: self.estimate_fluid_ml() > 55 or has_fluid_layer(self._denoised_image, self._pericardium),
            Flag.IMPLAUSIBLE_SIZE: not min_ml <= pericardium_ml <= max_ml,
            Flag.IMPLAUSIBLE_SHAPE: self.compute_compactness() < 0.85,
            Flag.TOO_NOISY: (denoising is not None and denoising.exceeds_noise_limit)
            or self.estimate_false_fat_fraction() > MAX_FALSE_FAT_FRACTION,
            Flag.SHIFTED_HU: has_shifted_hu(
                self._smooth_hu[::2], self._coarse_mask[::2], has_contrast=self.has_contrast()
            ),
            Flag.CORRUPT_SLICES: self.has_corrupt_slices(),
            Flag.PROJECTION: is_sliding_projection(self._scan.ct.voxels[self._pericardium.box]),
            Flag.POINTS_RIGHT: self.compute_rightward_tilt() > 0.15,
        }
        return [flag for flag, is_raised in conditions.items() if is_raised]

    @cached_property
    def _covariance_mm2(self) -> Array | None:
        """The covariance of the voxel positions inside the pericardium, or None if there are too few."""
        points_mm = np.argwhere(self._coarse_mask[:, ::2, ::2]) * self._spacing_mm * (1, 2, 2)
        return np.cov(points_mm.T) if len(points_mm) >= 10 else None

    def compute_compactness(self) -> float:
        """Return 1 for a compact ellipsoid, and less for a pericardium that is lobed, hollow or elongated."""
        if self._covariance_mm2 is None:
            return 0
        axes_mm = np.sqrt(5 * np.linalg.eigvalsh(self._covariance_mm2).clip(min=1))
        fill_fraction = np.count_nonzero(self._coarse_mask) * self._spacing_mm.prod() / (4 / 3 * np.pi * axes_mm.prod())
        return float(fill_fraction * min(1, 2.4 * axes_mm[0] / axes_mm[2]))

    def compute_rightward_tilt(self) -> float:
        """Return a score that is below -0.2 for a normal heart and above 0.3 for its mirror image.

        The score is negative because the left end of a normal heart lies inferior and anterior.
        """
        if self._covariance_mm2 is None:
            return 0
        sd_mm = np.sqrt(np.diag(self._covariance_mm2).clip(min=1))
        return float((self._covariance_mm2[2, :2] / sd_mm[:2]).sum() / sd_mm[2])

    def has_corrupt_slices(self) -> bool:
        """Return whether a slice is corrupt within 10 mm of the heart, since the prediction may end at that slice."""
        ct = self._scan.ct
        pericardium_mask = self._pericardium
        box = ct.grid.pad_box(pericardium_mask.box, (10, 0, 0))
        slice_range = slice(max(box[0].start, self._body_box[0].start), min(box[0].stop, self._body_box[0].stop))
        row_stride, column_stride = np.maximum(1, np.rint(4 / ct.grid.spacing_mm[1:])).astype(int)
        subsampling = np.s_[:, ::row_stride, ::column_stride]
        return has_corrupt_slices(
            ct.voxels[slice_range, *box[1:]][subsampling], np.asarray(pericardium_mask.mask[subsampling].any(axis=0))
        )

    def estimate_false_fat_fraction(self) -> float:
        """Estimate the fraction of the fat that is noise, after any denoising."""
        return estimate_false_fat_fraction(self._denoised_hu, self._smooth_hu, self._coarse_mask)

    def estimate_fluid_ml(self) -> float:
        """Estimate the volume of collections near the pericardial surface whose HU lies between fat and blood."""
        smooth_hu = self._smooth_hu[:, ::2, ::2]
        pericardium_mask = self._coarse_mask[:, ::2, ::2]
        tissue_hu = smooth_hu[pericardium_mask & (smooth_hu > -20)]
        if not tissue_hu.size:
            return 0
        hu = ndimage.uniform_filter1d(smooth_hu, 3, axis=0)
        fluid_mask = (hu > -8) & (hu < min(20, np.percentile(tissue_hu, 65) - 22))
        fluid_mask = ndimage.maximum_filter(ndimage.minimum_filter(fluid_mask, (1, 3, 3)), (1, 3, 3))
        dilated_mask = ndimage.maximum_filter(pericardium_mask, self._get_filter_shape(width_mm=16))
        eroded_mask = ndimage.minimum_filter(pericardium_mask, self._get_filter_shape(width_mm=24))
        border_mask = dilated_mask & ~eroded_mask
        return float(np.count_nonzero(fluid_mask & border_mask) * 4 * self._voxel_ml)

    def compute_truncated_area_cm2(self) -> float:
        """Return the area over which tissue in the pericardium directly borders the image edge or constant padding."""
        body = self._scan.ct.crop_to_box(self._body_box)
        box = body.grid.pad_box(shift_box(self._pericardium.box, self._body_box, -1), (0, 8, 8))
        pericardium_mask = self._pericardium.to_array(shift_box(box, self._body_box))
        slice_stride = max(1, round(6 / body.grid.spacing_mm[0]))
        pad_widths = ((0, 0), (3, 3), (3, 3))
        hu = np.pad(body.voxels[box][::slice_stride], pad_widths, constant_values=PADDING_HU)
        padded_mask = np.pad(pericardium_mask[::slice_stride], pad_widths)
        return _compute_truncated_area_cm2(Volume(hu, body.grid), padded_mask) * slice_stride

    def _get_filter_shape(self, width_mm: float) -> list[int]:
        """Return the odd shape of a filter `width_mm` wide, for every second pixel of the subsampled copy."""
        return [max(1, 2 * round(width_mm / spacing_mm / 2 - 0.5) + 1) for spacing_mm in self._spacing_mm * (1, 2, 2)]


def _compute_truncated_area_cm2(ct: Volume, pericardium_mask: Mask) -> float:
    """Return the truncated area. `ct` must be padded by three pixels, so that flat offsets never wrap around a row."""
    hu = ct.voxels.ravel()
    flat_mask = pericardium_mask.ravel()
    area_mm2 = 0.0
    tissue_mask = hu > -200
    dark_mask = hu <= PADDING_HU
    for axis, stride in ((1, ct.voxels.shape[2]), (2, 1)):
        margin_pixels = int(np.ceil(3 / ct.grid.spacing_mm[axis]))  # The contour may end just before the truncation.
        for offset in (stride, -stride):
            edge_indices = np.flatnonzero(tissue_mask & np.roll(dark_mask, -offset))
            is_padding = (hu[edge_indices + offset] == hu[edge_indices + 2 * offset]) & (
                hu[edge_indices + 2 * offset] == hu[edge_indices + 3 * offset]
            )
            is_truncated = is_padding & flat_mask.take(edge_indices - margin_pixels * offset, mode="clip")
            area_mm2 += np.count_nonzero(is_truncated) * np.delete(ct.grid.spacing_mm, axis).prod()
    return area_mm2 / 100

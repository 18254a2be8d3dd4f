"""The preprocessing that precedes the HU threshold: kernel correction and denoising."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import InputError
from ..images.geometry.acquisition_plane import get_acquisition_axis_order
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Array, Box, Mask, Volume
from ..images.noise import estimate_noise_hu
from ..threads import map_in_threads
from . import denoiser, kernel_correction
from .noise_estimation import NoiseEstimator, NoiseLevels
from .noise_map import NoiseMap

DENOISING_VERSION = 1  # Stored cases depend on each version's exact output, so any change requires a new version.
# The strength rises linearly from 0% to 100% between these effective noise levels.
RAMP_START_NOISE_HU = 27
RAMP_END_NOISE_HU = 33
LOCAL_RAMP_HU = (15, 25)  # The same ramp for each pixel of a scan that has a noise map.
MAX_FINE_NOISE_HU = 150
MAX_COARSE_NOISE_HU = 70
MAX_STREAK_NOISE_HU = 30
COARSE_CHECK_MIN_NOISE_HU = 17  # Lower noise is harmless at any coarseness, so its coarseness is not measured.
SAMPLED_SLICE_COUNT = 10
MAX_NOISE_MAP_SLICE_COUNT = 48
SAMPLE_MARGIN_MM = 12
# Metal and the padding around a field of view may lie far outside this range, and the filters would spread them.
CLIP_RANGE_HU = (-1100, 3071)


@dataclass(frozen=True)
class DenoisingParameters:
    """The stored settings that determine the denoised voxels. The defaults leave a scan unchanged."""

    version: int = 0
    low_pass_length_mm: float = field(default=0.0, metadata={"key": "softening_mm"})
    strength_pct: int = 0  # The percentage of the denoiser's residual that is applied.
    fine_noise_hu: int = 0  # This and `coarse_noise_hu` are inputs of the denoiser.
    coarse_noise_hu: int = 0
    # The fine noise, if it is nonuniform. The two levels are then those of the noisiest part.
    noise_map: NoiseMap | None = None
    # The noise grain is as wide as thin fat, so the noise can be only partly removed.
    has_low_frequency_noise: bool = field(default=False, metadata={"key": "blotchy"})
    has_streaks: bool = field(default=False, metadata={"key": "streaked"})

    def __bool__(self) -> bool:
        return bool(self.low_pass_length_mm or self.strength_pct)

    @property
    def label(self) -> str:
        """The value of the CSV column `noise_treatment`."""
        steps = []
        if self.low_pass_length_mm:
            steps.append(f"softened {self.low_pass_length_mm:.2f} mm")
        if self.strength_pct:
            steps.append(f"denoised {self.strength_pct}%{' where noisy' if self.noise_map else ''}")
        return f"{' and '.join(steps)} (v{self.version})" if steps else "none"

    @property
    def is_strong(self) -> bool:
        """Whether omitting this denoising is likely to bias the volume by more than a few percent."""
        return bool(self.low_pass_length_mm) or self.strength_pct >= 50

    @property
    def is_needed_for_segmentation(self) -> bool:
        """Whether the pericardium should be segmented on the denoised image. Removing streaks blurs its line."""
        return bool(self.low_pass_length_mm) or (self.is_strong and not self.has_streaks)

    @property
    def exceeds_noise_limit(self) -> bool:
        """Whether there is more noise than the denoiser can remove."""
        max_fine_noise_hu = MAX_STREAK_NOISE_HU if self.has_streaks else MAX_FINE_NOISE_HU
        return (
            self.has_low_frequency_noise
            or self.fine_noise_hu > max_fine_noise_hu
            or self.coarse_noise_hu > MAX_COARSE_NOISE_HU
        )

    def denoise_box(self, ct: Volume, box: Box, thread_count: int = 0) -> Volume:
        """Return the denoised part `box` of `ct`, using `thread_count` threads (0 for all cores).

        The value of a voxel does not depend on the box.
        """
        cropped_ct = ct.crop_to_box(box)
        if not self or not cropped_ct.voxels.size:
            return cropped_ct
        if self.version != DENOISING_VERSION:
            raise InputError(
                f"This case uses denoising version {self.version}, from a newer release of EpicardialFat. "
                "Upgrade to open it."
            )
        axis_order = get_acquisition_axis_order(ct.grid)
        slice_range, *area = (box[axis] for axis in axis_order)
        slices = ct.voxels.transpose(axis_order)[slice_range]
        pixel_mm = ct.grid.spacing_mm[axis_order[1:]]
        denoised_hu = np.empty(cropped_ct.voxels.shape, np.int16)

        def denoise_slice_at(index: int) -> None:
            denoised_hu.transpose(axis_order)[index] = self._denoise_slice(
                slices[index], slice_range.start + index, tuple(area), pixel_mm
            )

        map_in_threads(denoise_slice_at, range(len(slices)), thread_count)
        return Volume(denoised_hu, cropped_ct.grid)

    def _denoise_slice(self, whole_slice: Array, slice_index: int, area: Box, pixel_mm: Array) -> Array:
        """Return the denoised rows and columns `area` of `whole_slice`, which is slice `slice_index` of the scan."""
        binning_factors = denoiser.get_binning_factors(pixel_mm)
        margins = kernel_correction.get_filter_radius(self.low_pass_length_mm, pixel_mm)
        if self.strength_pct:
            margins += denoiser.get_receptive_radius(binning_factors)
        (rows, columns), inner_area = _get_padded_indices(
            whole_slice.shape, area, margins, binning_factors * denoiser.NETWORK_STRIDE
        )
        hu = whole_slice[rows][:, columns].clip(*CLIP_RANGE_HU).astype(np.float32)
        if self.low_pass_length_mm:
            hu = kernel_correction.apply_kernel_correction(hu, self.low_pass_length_mm, pixel_mm)
        fine_noise_hu, coarse_noise_hu, strength_pct = self._get_pixel_parameters(slice_index, rows, columns)
        if strength_pct.any():
            residual_hu = denoiser.denoise_slice(hu, binning_factors, self.version, fine_noise_hu, coarse_noise_hu) - hu
            hu = hu + (residual_hu * strength_pct + 50) // 100
        return np.asarray(hu[inner_area])

    def _get_pixel_parameters(self, slice_index: int, rows: Array, columns: Array) -> list[Array]:
        """Return the fine noise, the coarse noise and the strength at each pixel."""
        if self.noise_map is None:
            settings = self.fine_noise_hu, self.coarse_noise_hu, self.strength_pct
            return [np.broadcast_to(np.float32(value), (len(rows), len(columns))) for value in settings]
        fine_noise_hu = self.noise_map.interpolate_slice(slice_index, rows, columns)
        ramp_start_hu, ramp_end_hu = LOCAL_RAMP_HU
        strength_pct = (
            self.strength_pct
            * (fine_noise_hu.clip(ramp_start_hu, ramp_end_hu) - ramp_start_hu)
            // (ramp_end_hu - ramp_start_hu)
        )
        return [fine_noise_hu, fine_noise_hu * self.coarse_noise_hu // self.fine_noise_hu, strength_pct]


def choose_denoising(ct: Volume, region_mask: CroppedMask) -> tuple[DenoisingParameters, float | None]:
    """Return the denoising that `ct` needs within `region_mask`, and the noise there in HU.

    The noise is None if `region_mask` contains too little uniform tissue.
    """
    if not region_mask:
        return DenoisingParameters(), None
    axis_order = get_acquisition_axis_order(ct.grid)
    slice_range = region_mask.box[axis_order[0]]
    spacing_mm = ct.grid.spacing_mm[axis_order]
    slice_indices = np.unique(
        np.linspace(slice_range.start, slice_range.stop, SAMPLED_SLICE_COUNT + 2)[1:-1].astype(int)
    )
    hu, slice_masks = _extract_slices(ct, region_mask, slice_indices)
    noise_hu = estimate_noise_hu(hu, spacing_mm[1:].mean(), slice_masks)
    if noise_hu is None:
        return DenoisingParameters(), None
    low_pass_length_mm = kernel_correction.estimate_low_pass_length_mm(hu, spacing_mm, slice_masks, noise_hu)
    denoising = DenoisingParameters(version=DENOISING_VERSION, low_pass_length_mm=low_pass_length_mm)
    hu = _correct_kernel(hu, denoising, spacing_mm[1:])
    residual_noise_hu = (estimate_noise_hu(hu, spacing_mm[1:].mean(), slice_masks) or 0) if denoising else noise_hu
    estimator = NoiseEstimator(hu, slice_masks, spacing_mm[1:])
    effective_noise_hu = max(
        residual_noise_hu,
        estimator.estimate_effective_nonuniform_noise_hu(),
        estimator.estimate_effective_coarse_noise_hu() if residual_noise_hu > COARSE_CHECK_MIN_NOISE_HU else 0,
    )
    if strength_pct := round(float(np.interp(effective_noise_hu, (RAMP_START_NOISE_HU, RAMP_END_NOISE_HU), (0, 100)))):
        noise_map = _create_noise_map(ct, region_mask, denoising) if estimator.is_nonuniform() else None
        levels = estimator.estimate_levels(use_noisiest_tiles=noise_map is not None) or NoiseLevels(
            residual_noise_hu, residual_noise_hu / 2
        )
        denoising = replace(
            denoising,
            strength_pct=strength_pct,
            fine_noise_hu=max(1, round(levels.fine_hu)),
            coarse_noise_hu=round(levels.coarse_hu),
            noise_map=noise_map,
            has_low_frequency_noise=levels.has_low_frequency_noise,
            has_streaks=levels.has_streaks,
        )
    return denoising or DenoisingParameters(), round(noise_hu, 1)


def _create_noise_map(ct: Volume, region_mask: CroppedMask, kernel_parameters: DenoisingParameters) -> NoiseMap | None:
    """Map the noise, using many more slices than `choose_denoising` because it may vary between slices."""
    axis_order = get_acquisition_axis_order(ct.grid)
    slice_range = region_mask.box[axis_order[0]]
    pixel_mm = ct.grid.spacing_mm[axis_order[1:]]
    slice_step = -(-(slice_range.stop - slice_range.start) // MAX_NOISE_MAP_SLICE_COUNT)
    hu, slice_masks = _extract_slices(ct, region_mask, np.arange(slice_range.start, slice_range.stop, slice_step))
    estimator = NoiseEstimator(_correct_kernel(hu, kernel_parameters, pixel_mm), slice_masks, pixel_mm)
    if np.isnan(estimator.tile_noise_hu).all():
        return None
    box = ct.grid.pad_box(region_mask.box, SAMPLE_MARGIN_MM)
    first_center = np.array([box[axis].start for axis in axis_order[1:]]) + estimator.tile_shape // 2
    return NoiseMap.from_tiles(
        estimator.tile_noise_hu,
        np.array([slice_range.start, *first_center]),
        np.array([slice_step, *estimator.tile_shape]),
    )


def _correct_kernel(slices: Array, kernel_parameters: DenoisingParameters, pixel_mm: Array) -> Array:
    if not kernel_parameters:
        return slices
    area = tuple(slice(0, size) for size in slices.shape[1:])
    return np.stack([kernel_parameters._denoise_slice(slice_hu, 0, area, pixel_mm) for slice_hu in slices])


def _extract_slices(ct: Volume, region_mask: CroppedMask, slice_indices: Array) -> tuple[Array, Mask]:
    """Return the acquired slices `slice_indices`, cropped to `region_mask` plus a margin, and their masks."""
    axis_order = get_acquisition_axis_order(ct.grid)
    box = list(ct.grid.pad_box(region_mask.box, SAMPLE_MARGIN_MM))
    slices = []
    masks = []
    for slice_index in slice_indices.tolist():
        box[axis_order[0]] = slice(slice_index, slice_index + 1)
        slices.append(ct.voxels[tuple(box)].transpose(axis_order)[0])
        masks.append(region_mask.to_array(tuple(box)).transpose(axis_order)[0])
    return np.stack(slices), np.stack(masks)


def _get_padded_indices(
    shape: tuple[int, ...], area: Box, margins: Array, block_shape: Array
) -> tuple[list[Array], Box]:
    """Return the row and column indices of `area` plus `margins`, and the position of `area` within them.

    The indices extend to whole blocks of `block_shape`, aligned with the origin of a slice of the given `shape`.
    """
    indices = []
    inner_area = []
    for axis_range, margin, block_size, size in zip(area, margins, block_shape, shape, strict=True):
        start = (axis_range.start - margin) // block_size * block_size
        stop = -(-(axis_range.stop + margin) // block_size) * block_size
        wrapped_indices = np.arange(start, stop) % (2 * size)  # The slice is mirrored beyond its edges.
        indices.append(np.minimum(wrapped_indices, 2 * size - 1 - wrapped_indices))
        inner_area.append(slice(axis_range.start - start, axis_range.stop - start))
    return indices, tuple(inner_area)

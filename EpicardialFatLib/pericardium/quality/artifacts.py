"""Detection of image artifacts: shifted HU, corrupt slices, intensity projections, and noise that mimics fat."""

import numpy as np
from scipy import ndimage

from ...fat.window import STANDARD_WINDOW
from ...images.geometry.volume import Array, Mask
from ...images.scan import AIR_HU

TYPICAL_BLOOD_HU = 41  # On 38 scans, the mode was 37 to 51 HU.
TYPICAL_FAT_HU = -105  # On the same scans, the mode was -115 to -89 HU.
MIN_PIXEL_COUNT = 150
MAX_BLANK_FRACTION = 0.15  # Artifact-free scans reach 0.02.
MAX_SLICE_JUMP_HU = 90  # Artifact-free scans reach 56.
MAX_OUTLIER_SCORE_HU = 15  # Artifact-free scans reach 0.
MAX_OUTLIER_RUN_LENGTH = 4
MAX_TIE_FRACTION = 0.12
MAX_TIE_TO_NEAR_TIE_RATIO = 1.5  # Artifact-free scans have fewer ties than near ties.
SAMPLE_LINES_PER_AXIS = 24
MAX_FALSE_FAT_FRACTION = 0.12  # Artifact-free scans reach 0.08.


def has_shifted_hu(smooth_hu: Array, pericardium_mask: Mask, *, has_contrast: bool) -> bool:
    """Return whether the modes of blood and fat in `smooth_hu` are shifted from their typical values.

    Blood is sampled within `pericardium_mask`. If `has_contrast`, only the fat is assessed, and it must be shifted
    further.
    """
    blood_hu = _find_histogram_mode(smooth_hu[pericardium_mask], -55, 600)
    if blood_hu is None:
        return False
    row_gradient = smooth_hu[:, 2:, 1:-1] - smooth_hu[:, :-2, 1:-1]
    column_gradient = smooth_hu[:, 1:-1, 2:] - smooth_hu[:, 1:-1, :-2]
    uniform_hu = smooth_hu[:, 1:-1, 1:-1][np.abs(row_gradient) + np.abs(column_gradient) < 30]
    fat_hu = _find_histogram_mode(uniform_hu, -195, -20 if has_contrast else min(-20, blood_hu - 70))
    blood_shift_hu = blood_hu - TYPICAL_BLOOD_HU
    if fat_hu is None:
        return not has_contrast and abs(blood_shift_hu) > 25
    fat_shift_hu = fat_hu - TYPICAL_FAT_HU
    if has_contrast:
        return not -27 < fat_shift_hu < 28
    # Blood or fat alone may shift for other reasons: anemia lowers the HU of blood and a low tube voltage that of fat,
    # while residual contrast raises the HU of blood and edema that of fat.
    return (
        blood_shift_hu < -22
        or (blood_shift_hu < -10 and blood_shift_hu + fat_shift_hu < -30)
        or (blood_shift_hu > 15 and fat_shift_hu > 18)
    )


def _find_histogram_mode(hu: Array, low_hu: int, high_hu: int) -> int | None:
    """Return the mode of `hu` between `low_hu` and `high_hu`, or None unless it is a clear peak above the upper end."""
    counts = np.bincount((hu[(hu >= low_hu) & (hu < high_hu)] - low_hu).astype(int), minlength=high_hu - low_hu)
    density = ndimage.gaussian_filter1d(counts.astype(float), 5)
    if counts.sum() < MIN_PIXEL_COUNT or density.max() < 2 * density[-1]:
        return None
    return low_hu + int(density.argmax())


def has_corrupt_slices(hu: Array, footprint: Mask) -> bool:
    """Return whether a slice is blank or inconsistent with its neighbors.

    `hu` holds every slice through the heart, and `footprint` is the heart's projection along the slice axis.
    """
    heart_hu = hu[:, footprint].clip(AIR_HU, 200).astype(np.float32)
    if len(heart_hu) < 3 or not heart_hu.size:
        return False
    return (
        _compute_blank_fraction(hu, footprint) > MAX_BLANK_FRACTION
        or _compute_max_slice_jump_hu(heart_hu) > MAX_SLICE_JUMP_HU
        or _compute_outlier_score_hu(heart_hu) > MAX_OUTLIER_SCORE_HU
    )


def _compute_blank_fraction(hu: Array, footprint: Mask) -> float:
    """Return the largest fraction of constant pixels in a slice, minus the median over the slices.

    Lung and contrast are excluded, because their values may be clipped.
    """
    pixels = hu[:, 1:, 1:]
    is_constant = (pixels == hu[:, :-1, 1:]) & (pixels == hu[:, 1:, :-1]) & (pixels > -300) & (pixels < 150)
    fractions = is_constant[:, footprint[1:, 1:]].sum(axis=1) / footprint.sum()
    median_fraction = np.median(fractions)
    # A phantom may be noise-free.
    return float(fractions.max() - median_fraction) if median_fraction < MAX_BLANK_FRACTION else 0


def _compute_max_slice_jump_hu(heart_hu: Array) -> float:
    """Return the largest difference between adjacent slices, minus the median difference."""
    differences_hu = _compute_slice_differences_hu(heart_hu, 1)
    differences_hu = differences_hu[differences_hu > 0]  # Ignore slices that were repeated to fill gaps.
    return float(differences_hu.max() - np.median(differences_hu)) if differences_hu.size else 0


def _compute_outlier_score_hu(heart_hu: Array) -> float:
    """Return how much more a short run of slices differs from its two neighbors than these differ from each other."""
    differences_hu = _compute_slice_differences_hu(heart_hu, 1)
    score_hu = 0.0
    for run_length in range(1, min(MAX_OUTLIER_RUN_LENGTH, len(heart_hu) - 2) + 1):
        boundary_differences_hu = np.minimum(differences_hu[:-run_length], differences_hu[run_length:])
        score_hu = max(
            score_hu, float((boundary_differences_hu - _compute_slice_differences_hu(heart_hu, run_length + 1)).max())
        )
    return score_hu


def _compute_slice_differences_hu(heart_hu: Array, slice_offset: int) -> Array:
    return np.asarray(np.abs(heart_hu[slice_offset:] - heart_hu[:-slice_offset]).mean(axis=1))


def is_sliding_projection(hu: Array) -> bool:
    """Return whether the volume `hu` is a sliding-slab maximum or minimum intensity projection.

    Overlapping slabs share their extreme voxel, so adjacent voxels are equal far more often than by chance.
    """
    return any(_has_ties(np.moveaxis(hu, axis, 0)) for axis in range(3))


def _has_ties(hu: Array) -> bool:
    """Return whether adjacent voxels along the first axis of `hu` are equal more often than noise explains."""
    row_stride, column_stride = np.maximum(1, np.array(hu.shape[1:]) // SAMPLE_LINES_PER_AXIS)
    lines = hu[:, :-1:row_stride, :-1:column_stride]
    neighbor_lines = hu[:, 1::row_stride, 1::column_stride]
    differences_hu = np.abs(np.diff(lines.astype(np.int32), axis=0))
    tissue_mask = (lines[1:] > -300) & (lines[1:] < 190)  # Values outside this range may be clipped.
    # An entirely repeated slice is not evidence of a projection.
    tissue_mask &= differences_hu.any(axis=(1, 2), keepdims=True)
    noisy_mask = tissue_mask & (lines[1:] != neighbor_lines[1:])
    differences_hu = differences_hu[noisy_mask]
    # A phantom may be noise-free.
    if differences_hu.size < max(MIN_PIXEL_COUNT, tissue_mask.sum() / 2) or not differences_hu.any():
        return False
    # Smooth or coarsely quantized scans also have many ties, but even more differences of one quantization step.
    tie_fraction = np.mean(differences_hu == 0)
    near_tie_fraction = np.mean(
        (differences_hu > 0) & (differences_hu <= 1.5 * differences_hu[differences_hu > 0].min())
    )
    return bool(tie_fraction > max(MAX_TIE_FRACTION, MAX_TIE_TO_NEAR_TIE_RATIO * near_tie_fraction))


def estimate_false_fat_fraction(hu: Array, smooth_hu: Array, pericardium_mask: Mask) -> float:
    """Estimate the fraction of the fat in `pericardium_mask` that is noise or streaks.

    The estimate extrapolates from the pixels of `hu` that pass the threshold deep in the blood pool, which is located
    in `smooth_hu`. Both arrays have pixels of about 1.5 mm.
    """
    tissue_mask = ndimage.uniform_filter(smooth_hu.clip(max=100), (1, 5, 5)) > 0
    deep_blood_mask = ndimage.minimum_filter(tissue_mask & pericardium_mask, (1, 5, 5))
    fat_mask = STANDARD_WINDOW.contains_hu(hu) & pericardium_mask
    if deep_blood_mask.sum() < MIN_PIXEL_COUNT or not fat_mask.any():
        return 0
    return float(fat_mask[deep_blood_mask].mean() * (pericardium_mask & ~fat_mask).sum() / fat_mask.sum())

"""Proposal of a patient-specific HU threshold from small cubes of fat."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..images.geometry.volume import Array, Volume
from .window import MIN_WINDOW_HU, STANDARD_WINDOW, HuWindow

DEFAULT_CUBE_SIZE_MM = 6.25
DEFAULT_SD_FACTOR = 2.0
MIN_VOXEL_COUNT = 12
WHOLE_HEART_WEIGHT = 3  # One fat pad is a poor sample, so the whole heart's fat has the weight of this many cubes.
LARGE_CHANGE_FRACTION = 0.1
_NOT_FAT_MESSAGE = "The probe missed the fat. Click in the center of a fat pad."


@dataclass(frozen=True, eq=False)
class ProbeResult:
    """The fat's HU distribution in the probed cubes, and the threshold that it suggests."""

    hu: Array  # All voxels in the cubes, including those that are not fat.
    mean_hu: float
    sd_hu: float
    window: HuWindow
    point_count: int = 1


def probe_fat(
    ct: Volume,
    points_mm: Array,
    *,
    heart_hu: Array | None = None,
    cube_size_mm: float = DEFAULT_CUBE_SIZE_MM,
    sd_factor: float = DEFAULT_SD_FACTOR,
) -> ProbeResult:
    """Propose the threshold mean ± `sd_factor` SD from the fat in cubes of `ct`.

    Args:
        ct: The image to sample.
        points_mm: The center (LPS) of one cube, or one row per cube.
        heart_hu: Voxel values inside the pericardium, which stabilize the estimate.
        cube_size_mm: The edge length of each cube.
        sd_factor: The half-width of the threshold range, in standard deviations.

    Raises:
        InputError: A cube lies outside the scan or contains too little fat.
    """
    cubes = [_sample_cube(ct, point_mm, cube_size_mm) for point_mm in np.atleast_2d(points_mm)]
    fits = [_fit_fat_distribution(hu) for hu in cubes]
    if heart_hu is not None and (fat_hu := heart_hu[STANDARD_WINDOW.contains_hu(heart_hu)]).size:
        fits.extend((float(fat_hu.mean()), float(fat_hu.std())) for _ in range(WHOLE_HEART_WEIGHT))
    mean_hu, sd_hu = np.mean(fits, axis=0).tolist()
    # The fits exclude values above the standard threshold, so they give no evidence for a higher upper bound.
    low_hu = max(MIN_WINDOW_HU, round(mean_hu - sd_factor * sd_hu))
    high_hu = min(STANDARD_WINDOW.high, round(mean_hu + sd_factor * sd_hu))
    return ProbeResult(np.concatenate(cubes), mean_hu, sd_hu, HuWindow(min(low_hu, high_hu - 1), high_hu), len(cubes))


def is_large_volume_change(standard_ml: float, proposed_ml: float) -> bool:
    """Return whether `proposed_ml` differs enough from `standard_ml`, the standard threshold's volume, to warn."""
    return abs(proposed_ml - standard_ml) > LARGE_CHANGE_FRACTION * standard_ml


def _sample_cube(ct: Volume, point_mm: Array, cube_size_mm: float) -> Array:
    center = np.rint(ct.grid.to_index(point_mm)).astype(int)
    if (center < 0).any() or (center >= ct.grid.shape).any():
        raise InputError("The probe lies outside the scan.")
    radii = np.rint((cube_size_mm / ct.grid.spacing_mm - 1) / 2).astype(int).clip(min=0)
    box = tuple(slice(max(0, index - radius), index + radius + 1) for index, radius in zip(center, radii, strict=True))
    hu = ct.voxels[box].ravel().astype(float)
    if hu.size < MIN_VOXEL_COUNT:
        raise InputError(
            f"The probe's cube of {cube_size_mm:g} mm contains {hu.size} voxels of this scan, but at least "
            f"{MIN_VOXEL_COUNT} are required. Increase the cube size."
        )
    return hu


def _fit_fat_distribution(hu: Array) -> tuple[float, float]:
    """Return the mean and SD of the values in `hu` within three SD of the fat's center, starting at its median.

    Values above the standard threshold are always excluded, so that noisy muscle cannot bias the fit.
    """
    fat_hu = hu[STANDARD_WINDOW.contains_hu(hu)]
    if fat_hu.size < max(MIN_VOXEL_COUNT, 0.4 * hu.size):
        raise InputError(_NOT_FAT_MESSAGE)
    mean_hu = float(np.median(fat_hu))
    sd_hu = max(1.0, 1.4826 * float(np.median(np.abs(fat_hu - mean_hu))))
    for _ in range(10):
        inlier_hu = hu[(np.abs(hu - mean_hu) <= 3 * sd_hu) & (hu <= STANDARD_WINDOW.high)]
        mean_hu = float(inlier_hu.mean())
        sd_hu = max(1.0, float(inlier_hu.std()))
    if not -160 <= mean_hu <= -45:
        raise InputError(_NOT_FAT_MESSAGE)
    return mean_hu, sd_hu

"""Measures of PET/CT alignment, and registration of the PET to correct breathing and small movements."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ...images.geometry.itk import from_itk, resample_to_grid, to_itk
from ...images.geometry.morphology import fill_holes
from ...images.geometry.resampling import SamplingGrid, resample_hu
from ...images.geometry.volume import Grid, Mask, Volume

REGISTRATION_SPACING_MM = 6.0
MESH_SPACING_MM = 130
MAX_DISPLACEMENT_MM = 20
# The typical SUV by attenuation: air, both ends of the range of fat, and muscle.
TYPICAL_HU = (-900, -150, -80, 30)
TYPICAL_SUV = (0, 0.35, 0.35, 0.8)
LUNG_SUV = 0.4
MIN_BODY_SUV = 0.12  # Even fat has a higher uptake.


def compute_body_dice(suv: Volume, ct: Volume) -> float:
    """Return the Dice coefficient of the body masks of `suv` and `ct`, in the slices that both cover."""
    coarse_ct = _downsample_ct(ct)
    uptake = resample_to_grid(suv, coarse_ct.grid).voxels
    is_covered = _compute_coverage_mask(suv, coarse_ct.grid).voxels.any(axis=(1, 2))
    ct_body = _clean_body_mask(coarse_ct.voxels > -400)[is_covered]
    pet_body = _clean_body_mask(uptake > MIN_BODY_SUV)[is_covered]
    return float(2 * np.count_nonzero(np.logical_and(ct_body, pet_body)) / max(1, int(ct_body.sum() + pet_body.sum())))


def _downsample_ct(ct: Volume) -> Volume:
    sampling_grid = SamplingGrid.from_slice_range(ct.grid, ct.grid.box[0], REGISTRATION_SPACING_MM)
    return Volume(resample_hu(ct, sampling_grid, max_hu=200).astype(np.float32), sampling_grid.to_grid(ct.grid))


def _compute_coverage_mask(suv: Volume, grid: Grid) -> Volume:
    return resample_to_grid(Volume(np.ones(suv.grid.shape, np.uint8), suv.grid), grid, sitk.sitkNearestNeighbor)


def _simulate_pet(coarse_ct: Volume) -> Volume:
    """Predict the SUV from the CT. Mutual information with the CT itself can displace a well-aligned PET."""
    body = _clean_body_mask(coarse_ct.voxels > -400)
    uptake = np.interp(coarse_ct.voxels, TYPICAL_HU, TYPICAL_SUV) * ndimage.binary_dilation(body)
    uptake = np.where(ndimage.binary_erosion(body, border_value=1) & (coarse_ct.voxels < -150), LUNG_SUV, uptake)
    return Volume(ndimage.gaussian_filter(uptake, 0.5).astype(np.float32), coarse_ct.grid)


def _clean_body_mask(mask: Mask) -> Mask:
    """Remove the table from `mask`, and fill its holes in each slice."""
    return np.array([fill_holes(plane) for plane in ndimage.binary_opening(mask, np.ones((1, 3, 3)))])


def register_pet(suv: Volume, ct: Volume) -> Volume:
    """Return `suv` deformed by a coarse B-spline to match the uptake that is predicted from `ct`.

    The registration is seeded and single-threaded, so that it is reproducible.
    """
    coarse_ct = _downsample_ct(ct)
    fixed = to_itk(_simulate_pet(coarse_ct))
    extent_mm = coarse_ct.grid.spacing_mm * coarse_ct.grid.shape
    # Clip the hot spots, which have no corresponding edges in the CT.
    moving = to_itk(Volume(suv.voxels.clip(0, TYPICAL_SUV[-1]).astype(np.float32), suv.grid))
    transform = sitk.BSplineTransformInitializer(
        fixed, np.ceil(extent_mm[::-1] / MESH_SPACING_MM).astype(int).tolist(), 2
    )
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMeanSquares()
    method.SetMetricFixedMask(to_itk(_compute_coverage_mask(suv, coarse_ct.grid)))
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentage(0.1, 1)
    method.SetOptimizerAsLBFGSB(1e-7, 25, lowerBound=-MAX_DISPLACEMENT_MM, upperBound=MAX_DISPLACEMENT_MM)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetInitialTransform(transform)
    method.Execute(fixed, moving)
    return from_itk(sitk.Resample(to_itk(suv), transform))


def compute_uptake_correlation(suv: Volume, ct: Volume) -> float:
    """Return the correlation, within the body, of `suv` with the uptake predicted from the tissues of `ct`.

    Two patients of similar build have matching outlines, but their lungs, fat and muscle do not match.
    """
    coarse_ct = _downsample_ct(ct)
    body = ndimage.binary_erosion(_clean_body_mask(coarse_ct.voxels > -400), np.ones((1, 3, 3))) & (
        _compute_coverage_mask(suv, coarse_ct.grid).voxels > 0
    )
    samples = np.array(
        [resample_to_grid(suv, coarse_ct.grid).voxels[body].clip(0, 1.2), _simulate_pet(coarse_ct).voxels[body]]
    )
    return float(np.corrcoef(samples)[0, 1]) if body.any() and samples.std(axis=1).all() else 0

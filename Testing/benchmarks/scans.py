"""Large scans for the timing benchmarks, resampled from real ones."""

import numpy as np
import SimpleITK as sitk

NOISE_HU = 15


def create_large_chest_scan(data_directory, slice_count):
    """Return a chest CT from `data_directory`, resampled to 512 x 512 x `slice_count`."""
    path = data_directory / "chest/ct/lctsc-s1-101.nii.gz"
    return create_large_scan(path, slice_count, length_mm=330, pixel_mm=0.75, shift_mm=(45, 10, 0))


def create_large_abdomen_scan(data_directory, slice_count):
    """Return an abdominal CT from `data_directory`, resampled to 512 x 512 x `slice_count`."""
    return create_large_scan(data_directory / "abdomen/acrin-flt-001.nii.gz", slice_count, length_mm=415, pixel_mm=0.88)


def create_large_scan(path, slice_count, *, length_mm, pixel_mm, shift_mm=(0, 0, 0)):
    """Return the scan at `path` as a SimpleITK image of 512 x 512 x `slice_count` voxels.

    The image covers `length_mm` along z, has a pixel spacing of `pixel_mm`, and its origin is offset by `shift_mm`.
    Noise is added so that it compresses like a real scan.
    """
    source_image = sitk.ReadImage(path)
    spacing_mm = (pixel_mm, pixel_mm, length_mm / slice_count)
    origin_mm = np.add(source_image.GetOrigin(), shift_mm).tolist()
    size = (512, 512, slice_count)
    resampled_image = sitk.Resample(
        source_image, size, sitk.Transform(), sitk.sitkLinear, origin_mm, spacing_mm, defaultPixelValue=-1000
    )
    voxels = sitk.GetArrayFromImage(resampled_image)
    rng = np.random.default_rng(0)
    for slice_hu in voxels:
        slice_hu += (NOISE_HU * rng.standard_normal(slice_hu.shape, np.float32)).astype(np.int16)
    noisy_image = sitk.GetImageFromArray(voxels)
    noisy_image.CopyInformation(resampled_image)
    return noisy_image

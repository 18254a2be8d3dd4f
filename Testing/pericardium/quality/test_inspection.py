"""Image quality flags, on real scans with simulated artifacts."""

import numpy as np
import pytest
from degradation import add_effusion, add_noisy_slab, flip_left_right, replace_voxels
from scipy import ndimage
from support import read_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.denoising.parameters import DenoisingParameters
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.pericardium.quality.inspection import QualityInspector


@pytest.fixture(scope="module", params=["calcium/ct/ca01", "chest/ct/lidc-0003"], ids=["clipped", "contrast"])
def heart(request, data_directory, model):
    case = measure_scan(read_scan(data_directory / f"{request.param}.nii.gz"), model=model)
    assert not case.record.flags
    return case.scan.ct, case.segmentation.pericardium


def compute_flags(ct, pericardium_mask, denoising=None):
    return QualityInspector(Scan(ct), pericardium_mask).compute_flags(None, denoising)


@pytest.mark.parametrize(("shift_hu", "expected"), [(-40, ["shifted_hu"]), (-8, []), (8, []), (40, ["shifted_hu"])])
def test_large_hu_shift_is_flagged(heart, shift_hu, expected):
    ct, pericardium_mask = heart
    assert [
        flag for flag in compute_flags(replace_voxels(ct, ct.voxels + shift_hu), pericardium_mask) if flag != "effusion"
    ] == expected


SLICE_CORRUPTIONS = {
    "zeros": lambda voxels, slice_index: 0,
    "air": lambda voxels, slice_index: -1024,
    "static": lambda voxels, slice_index: np.random.default_rng(0).integers(-1000, 1000, voxels[slice_index].shape),
    "rescaled": lambda voxels, slice_index: voxels[slice_index] - 200,
    "from elsewhere": lambda voxels, slice_index: voxels[slice_index - 14],
}


@pytest.mark.parametrize("corruption", SLICE_CORRUPTIONS)
@pytest.mark.parametrize("slice_count", [1, 3])
def test_corrupt_slices_are_flagged(heart, corruption, slice_count):
    ct, pericardium_mask = heart
    voxels = ct.voxels.copy()
    slice_index = (pericardium_mask.box[0].start + pericardium_mask.box[0].stop) // 2
    voxels[slice_index : slice_index + slice_count] = SLICE_CORRUPTIONS[corruption](ct.voxels, slice_index)
    flags = compute_flags(replace_voxels(ct, voxels), pericardium_mask)
    assert "corrupt_slices" in flags


def test_repeated_slice_is_not_corrupt(heart):
    ct, pericardium_mask = heart
    voxels = ct.voxels.copy()
    slice_index = (pericardium_mask.box[0].start + pericardium_mask.box[0].stop) // 2
    voxels[slice_index] = voxels[slice_index - 1]
    assert not compute_flags(replace_voxels(ct, voxels), pericardium_mask)


@pytest.mark.parametrize("projection_filter", [ndimage.maximum_filter1d, ndimage.minimum_filter1d])
@pytest.mark.parametrize(("slice_count", "axis"), [(2, 0), (4, 0), (8, 1)])
def test_sliding_projection_is_flagged(heart, projection_filter, slice_count, axis):
    ct, pericardium_mask = heart
    assert "projection" in compute_flags(
        replace_voxels(ct, projection_filter(ct.voxels, slice_count, axis)), pericardium_mask
    )


def test_repeated_averaged_or_quantized_slices_are_not_a_projection(heart):
    ct, pericardium_mask = heart
    averaged = ndimage.uniform_filter1d(ct.voxels, 4, axis=0)
    for voxels in (ct.voxels[np.arange(len(ct.voxels)) // 2 * 2], averaged, averaged // 8 * 8):
        assert "projection" not in compute_flags(replace_voxels(ct, voxels), pericardium_mask)


@pytest.mark.parametrize("heart", ["calcium/ct/ca01"], indirect=True)
def test_residual_noise_is_flagged(heart):
    ct, pericardium_mask = heart
    assert "too_noisy" in compute_flags(add_noisy_slab(ct, pericardium_mask, 80, (0.4, 0.5)), pericardium_mask)


def test_noise_above_denoiser_limit_is_flagged(heart):
    assert (
        compute_flags(*heart, DenoisingParameters(version=1, strength_pct=100, fine_noise_hu=90, coarse_noise_hu=30))
        == []
    )
    excessive_noise = DenoisingParameters(version=1, strength_pct=100, fine_noise_hu=140, coarse_noise_hu=90)
    assert compute_flags(*heart, excessive_noise) == ["too_noisy"]


@pytest.fixture(scope="module")
def chest_case(data_directory, model):
    return measure_scan(read_scan(data_directory / "chest/ct/lctsc-s1-101.nii.gz"), model=model)


@pytest.mark.parametrize(("volume_ml", "fluid_hu"), [(180, 10), (400, 30)])
def test_effusion_is_flagged(model, chest_case, volume_ml, fluid_hu):
    ct = add_effusion(chest_case.scan.ct, chest_case.segmentation.pericardium, volume_ml, fluid_hu)
    assert "effusion" in measure_scan(Scan(ct), model=model).record.flags


def test_mirrored_heart_is_flagged(data_directory, model):
    ct = flip_left_right(read_scan(data_directory / "native/ct/lidc-0028.nii.gz").ct)
    assert "points_right" in measure_scan(Scan(ct), model=model).record.flags

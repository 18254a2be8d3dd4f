"""Noise estimation, denoising and kernel correction."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
from degradation import add_low_frequency_noise, add_noise, add_noisy_slab, add_streaks, simulate_sharp_kernel
from scipy import ndimage
from support import read_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.denoising.noise_map import NoiseMap
from EpicardialFatLib.denoising.parameters import DenoisingParameters, choose_denoising
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.threshold import FatClassifier
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.noise import estimate_noise_hu
from EpicardialFatLib.results.serialization import from_json_value, to_json_value

FULL_DENOISING = DenoisingParameters(
    version=1, low_pass_length_mm=0.7, strength_pct=80, fine_noise_hu=50, coarse_noise_hu=20
)
NODE_NOISE_HU = ((5, 20, 70), (10, 60, 40)), ((30, 0, 0), (90, 45, 22))
NOISE_MAP_DENOISING = replace(
    FULL_DENOISING, noise_map=NoiseMap(first_node=(0, 20, 30), steps=(2, 61, 43), noise_hu=NODE_NOISE_HU)
)


def create_noise_pattern(pixel_mm):
    """Create lung, fat and muscle with deterministic noise that does not depend on a random number generator."""
    slice_index, row, column = np.indices((2, 121, 150), np.int64)
    noise_hu = (row * 7919 + column * 104729 + slice_index * 31 + row * column) ** 2 % 1009 // 5 - 100
    hu = np.select([column < 30, row + column < 150], [-850, -100], 40) + noise_hu
    return Volume(hu.astype(np.int16), Grid.create_axial(hu.shape, (3, pixel_mm, pixel_mm)))


def segment_denoised_fat(ct, pericardium_mask, denoising):
    fat_mask = FatClassifier(denoising.denoise_box(ct, ct.grid.box)).compute_mask(STANDARD_WINDOW)
    return fat_mask & pericardium_mask.to_array(ct.grid.box)


@pytest.mark.parametrize("pixel_mm", [0.35, 0.7, 1.5])
def test_noise_estimate_ignores_edges_and_gradients(pixel_mm):
    hu = np.tile(np.linspace(20, 300, 200), (3, 200, 1))
    hu[:, :, ::67] = -100
    hu[:, :50] = -850
    ct = add_noise(Volume(hu, Grid.create_axial(hu.shape, (3, pixel_mm, pixel_mm))), 40)
    assert estimate_noise_hu(ct.voxels, pixel_mm) == pytest.approx(40, rel=0.06)
    assert estimate_noise_hu(ct.voxels[:, :50], pixel_mm) is None


def test_noise_estimate_ignores_blank_slices():
    hu = np.random.default_rng(0).normal(40, 20, (5, 60, 60))
    hu[:2] = 0
    assert estimate_noise_hu(hu, 1) == pytest.approx(20, rel=0.06)


@pytest.mark.parametrize(
    ("denoising", "pixel_mm", "checksum"),
    [
        (FULL_DENOISING, 0.27, 3703955696),
        (FULL_DENOISING, 0.7, 4051521505),
        (NOISE_MAP_DENOISING, 0.27, 1448876173),
        (NOISE_MAP_DENOISING, 0.7, 3023919632),
    ],
)
def test_version_1_output_matches_checksum(denoising, pixel_mm, checksum):
    ct = create_noise_pattern(pixel_mm)
    restored = from_json_value(DenoisingParameters, json.loads(json.dumps(to_json_value(denoising))))
    assert restored == denoising and zlib.crc32(restored.denoise_box(ct, ct.grid.box).voxels.tobytes()) == checksum


def test_noise_map_is_linear_between_nodes_and_constant_beyond():
    assert NOISE_MAP_DENOISING.noise_map.interpolate_slice(0, np.array([0, 81, 500]), np.array([0, 73])).tolist() == [
        [5, 20],
        [10, 60],
        [10, 60],
    ]
    assert NOISE_MAP_DENOISING.noise_map.interpolate_slice(1, np.array([81]), np.array([30, 116])).tolist() == [
        [50, 31]
    ]


@pytest.mark.parametrize("pixel_mm", [0.27, 0.4, 0.7])
@pytest.mark.parametrize(
    "denoising",
    [
        FULL_DENOISING,
        NOISE_MAP_DENOISING,
        replace(FULL_DENOISING, low_pass_length_mm=0),
        replace(FULL_DENOISING, strength_pct=0),
    ],
)
def test_denoised_voxels_do_not_depend_on_box(pixel_mm, denoising):
    ct = create_noise_pattern(pixel_mm)
    expected = denoising.denoise_box(ct, ct.grid.box).voxels
    for box in (np.s_[1:2, 55:62, 71:72], np.s_[0:2, 0:9, 131:150]):
        assert np.array_equal(denoising.denoise_box(ct, box).voxels, expected[box])


def test_denoising_operates_in_acquisition_plane():
    axial = create_noise_pattern(0.7)
    expected = FULL_DENOISING.denoise_box(axial, axial.grid.box).voxels
    thin_sliced = Volume(axial.voxels, Grid.create_axial(axial.grid.shape, (0.5, 0.7, 0.7)))
    coronal = Volume(axial.voxels.swapaxes(0, 1), Grid.create_axial((121, 2, 150), (0.7, 3, 0.7)))
    assert np.array_equal(FULL_DENOISING.denoise_box(thin_sliced, thin_sliced.grid.box).voxels, expected)
    assert np.array_equal(FULL_DENOISING.denoise_box(coronal, coronal.grid.box).voxels.swapaxes(0, 1), expected)


def test_default_parameters_change_nothing_and_newer_version_is_rejected():
    ct = create_noise_pattern(0.7)
    assert not DenoisingParameters()
    assert np.array_equal(DenoisingParameters().denoise_box(ct, ct.grid.box).voxels, ct.voxels)
    assert choose_denoising(ct, CroppedMask()) == (DenoisingParameters(), None)
    with pytest.raises(InputError, match="newer release"):
        replace(FULL_DENOISING, version=99).denoise_box(ct, ct.grid.box)


@pytest.fixture(scope="module", params=["native/ct/lidc-0028", "calcium/ct/ca11"], ids=["native", "lean"])
def clean_slices(request, data_directory, model):
    """Return every fifth slice of a low-noise heart that is not in the denoiser's training set, and its mask."""
    case = measure_scan(read_scan(data_directory / f"{request.param}.nii.gz"), model=model)
    assert not case.delineation.denoising
    ct = case.scan.ct
    pericardium_mask = case.segmentation.pericardium
    box = ct.grid.pad_box(pericardium_mask.box, (0, 12, 12))
    voxels = ct.voxels[box][::5]
    subsampled_ct = Volume(voxels, Grid.create_axial(voxels.shape, ct.grid.spacing_mm))
    return subsampled_ct, CroppedMask.from_mask(pericardium_mask.to_array(box)[::5])


@pytest.mark.parametrize(("added_hu", "tolerance"), [(45, 0.05), (70, 0.08)])
def test_denoising_recovers_fat_after_added_noise(clean_slices, added_hu, tolerance):
    ct, pericardium_mask = clean_slices
    noisy_ct = add_noise(ct, added_hu)
    clean_fat = segment_denoised_fat(ct, pericardium_mask, DenoisingParameters())
    denoised_fat = segment_denoised_fat(noisy_ct, pericardium_mask, choose_denoising(noisy_ct, pericardium_mask)[0])
    assert denoised_fat.sum() == pytest.approx(clean_fat.sum(), rel=tolerance)
    assert (denoised_fat & clean_fat).sum() > 0.75 * clean_fat.sum()


def test_only_noisy_slab_is_denoised(clean_slices):
    ct, pericardium_mask = clean_slices
    noisy_ct = add_noisy_slab(ct, pericardium_mask, 55)
    denoising = choose_denoising(noisy_ct, pericardium_mask)[0]
    assert from_json_value(DenoisingParameters, json.loads(json.dumps(to_json_value(denoising)))) == denoising
    clean_fat = segment_denoised_fat(ct, pericardium_mask, DenoisingParameters())
    denoised_fat = segment_denoised_fat(noisy_ct, pericardium_mask, denoising)
    assert denoised_fat.sum() == pytest.approx(clean_fat.sum(), rel=0.04) and not denoising.exceeds_noise_limit
    upper_half = np.s_[len(clean_fat) // 2 :]
    assert (denoised_fat ^ clean_fat)[upper_half].sum() < 0.02 * clean_fat[upper_half].sum()


def test_streaks_and_low_frequency_noise_are_reduced_and_flagged(clean_slices):
    ct, pericardium_mask = clean_slices
    clean_voxel_count = segment_denoised_fat(ct, pericardium_mask, DenoisingParameters()).sum()
    for noisy_ct in (add_streaks(ct, pericardium_mask, 65), add_low_frequency_noise(ct, 35)):
        denoising = choose_denoising(noisy_ct, pericardium_mask)[0]
        original_error, denoised_error = (
            abs(segment_denoised_fat(noisy_ct, pericardium_mask, parameters).sum() - clean_voxel_count)
            for parameters in (DenoisingParameters(), denoising)
        )
        assert denoised_error < 0.65 * original_error and denoising.exceeds_noise_limit


@pytest.mark.parametrize("clean_slices", ["native/ct/lidc-0028"], indirect=True)
def test_simulated_sharp_kernel_is_detected_and_corrected(clean_slices):
    ct, pericardium_mask = clean_slices
    denoising = choose_denoising(simulate_sharp_kernel(ct, 0.8), pericardium_mask)[0]
    assert denoising.low_pass_length_mm == pytest.approx(0.8, abs=0.1)
    assert (
        np.sum(
            segment_denoised_fat(simulate_sharp_kernel(ct, 0.8), pericardium_mask, denoising)
            ^ segment_denoised_fat(ct, pericardium_mask, DenoisingParameters())
        )
        < 0.1 * segment_denoised_fat(ct, pericardium_mask, DenoisingParameters()).sum()
    )


def test_real_soft_and_sharp_kernels_agree(data_directory, model):
    soft, sharp = (
        measure_scan(read_scan(data_directory / f"native/ct/lungdx-a0001__{kernel}.nii.gz"), model=model)
        for kernel in ("soft", "sharp")
    )
    assert sharp.record.primary_volume_ml == pytest.approx(soft.record.primary_volume_ml, rel=0.05)
    assert (sharp.segmentation.fat - soft.segmentation.fat).count_voxels() < 0.1 * soft.segmentation.fat.count_voxels()


def test_real_low_dose_scan_has_no_fat_deep_in_blood(data_directory, model):
    case = measure_scan(read_scan(data_directory / "native/ct/lidc-0306.nii.gz"), model=model)
    ct = case.scan.ct
    denoised_fat = case.segmentation.fat
    smooth_hu = ndimage.gaussian_filter(ct.voxels[denoised_fat.box], 1.5 / ct.grid.spacing_mm, output=np.float32)
    deep_tissue_mask = ndimage.distance_transform_edt(smooth_hu > -20, ct.grid.spacing_mm) > 4
    assert (denoised_fat.mask & deep_tissue_mask).sum() * ct.grid.voxel_ml < 1 and not case.record.flags

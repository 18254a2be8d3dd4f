"""Level-set refinement and its Gaussian mixtures."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.denoising.parameters import DenoisingParameters
from EpicardialFatLib.fat import level_set
from EpicardialFatLib.fat.mixture import fit_log_density
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.phantom import PHANTOM_FAT_ML, create_thorax_phantom


@pytest.mark.parametrize(
    ("pixel_mm", "noise_levels_hu"), [(0.35, (60, 100, 140)), (0.7, (30, 40, 50)), (1.0, (20, 30, 40))]
)
def test_level_set_is_more_accurate_than_threshold_without_denoising(pixel_mm, noise_levels_hu):
    """Errors are averaged over noise levels, because the threshold's losses and gains may cancel at one level."""
    errors = []
    for noise_hu in noise_levels_hu:
        phantom = create_thorax_phantom(pixel_mm=pixel_mm, slice_spacing_mm=4, noise_hu=noise_hu, field_of_view_mm=150)
        case = measure_scan(phantom.scan, pericardium=phantom.pericardium, options=Options(level_set=True))
        assert case.record.primary_volume_ml == pytest.approx(PHANTOM_FAT_ML, rel=0.06)
        measurements = case.segmenter.segment_fat(
            replace(case.delineation, denoising=DenoisingParameters())
        ).measurements
        volumes_ml = np.array(
            [measurements.eat_volume_standard_ml, measurements.eat_volume_ml, measurements.eat_volume_subvoxel_ml]
        )
        errors.append(np.abs(volumes_ml / PHANTOM_FAT_ML - 1))
    threshold_error, refined_error, subvoxel_error = np.mean(errors, axis=0)
    assert max(refined_error, subvoxel_error) < min(0.04, threshold_error / 2)


def test_cached_refinement_equals_uncached_and_preserves_paint(phantom_case):
    case = phantom_case.apply_edit(replace(phantom_case.delineation, level_set=True))
    removed_mask = CroppedMask.from_mask(np.ones((3, 30, 60), bool), np.s_[33:36, 45:75, 70:130])
    paint_mask = CroppedMask.from_mask(np.ones((1, 10, 10), bool), np.s_[33:34, 95:105, 95:105])
    edited_case = case.apply_edit(
        replace(
            case.delineation, pericardium_mask=case.delineation.pericardium_mask - removed_mask, fat_added=paint_mask
        )
    )
    uncached_case = Case.from_delineation(
        case.scan, edited_case.delineation, edited_case.record, edited_case.automatic_delineation
    )
    assert edited_case.segmentation.measurements == uncached_case.segmentation.measurements
    assert not (paint_mask - edited_case.segmentation.fat) and not (
        edited_case.segmentation.fat - edited_case.segmentation.pericardium
    )


def test_mixture_recovers_two_known_components():
    hu = np.arange(-250.0, 150, 4)
    density = 0.4 * stats.norm.pdf(hu, -100, 15) + 0.6 * stats.norm.pdf(hu, 40, 25)
    assert np.exp(fit_log_density(1e4 * density[None], hu)[0]) == pytest.approx(density, abs=1e-4)


def test_explicit_scheme_is_stable():
    assert level_set.DISTANCE_REGULARIZATION_WEIGHT * level_set.TIME_STEP < 0.25


@pytest.mark.parametrize("window", [HuWindow(), HuWindow(-150, -50)])
def test_level_set_preserves_layer_of_one_or_two_pixels(window):
    phantom = create_thorax_phantom(pixel_mm=2, slice_spacing_mm=4, noise_hu=0, field_of_view_mm=160)
    thresholded_case = measure_scan(phantom.scan, pericardium=phantom.pericardium, options=Options(window))
    refined_case = thresholded_case.apply_edit(replace(thresholded_case.delineation, level_set=True))
    assert refined_case.record.primary_volume_ml == pytest.approx(thresholded_case.record.primary_volume_ml, rel=0.01)

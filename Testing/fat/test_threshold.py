"""The HU threshold and its exclusion rules."""

import numpy as np
import pytest
from scipy import ndimage

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.fat.threshold import FatClassifier
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.phantom import PHANTOM_FAT_ML, create_thorax_phantom


def classify_slice(slice_hu, pixel_mm=0.35):
    voxels = np.asarray(slice_hu, np.int16)[None]
    ct = Volume(voxels, Grid.create_axial(voxels.shape, (3, pixel_mm, pixel_mm)))
    return FatClassifier(ct).compute_mask(STANDARD_WINDOW)[0]


@pytest.mark.parametrize("pixel_mm", [0.35, 0.7, 1])
def test_phantom_is_within_two_percent_of_analytic_volume(pixel_mm):
    phantom = create_thorax_phantom(pixel_mm=pixel_mm, field_of_view_mm=150)
    measurements = measure_scan(phantom.scan, pericardium=phantom.pericardium).record.measurements
    assert measurements.eat_volume_ml == pytest.approx(PHANTOM_FAT_ML, rel=0.02)
    assert measurements.pericardium_volume_ml == pytest.approx(4 / 3 * np.pi * 52 * 50 * 64 / 1000, rel=0.005)
    assert -97 < measurements.eat_mean_hu < -85
    assert sum(area_cm2 for _, area_cm2, _ in measurements.slices) * 0.25 == pytest.approx(
        measurements.eat_volume_ml, rel=1e-3
    )


@pytest.mark.parametrize(("hu", "is_fat"), [(-191, False), (-190, True), (-30, True), (-29, False)])
def test_threshold_bounds_are_inclusive(hu, is_fat):
    assert (classify_slice(np.full((20, 20), hu)) == is_fat).all()


def test_isolated_pixels_are_removed_and_one_pixel_line_is_kept():
    slice_hu = np.full((60, 60), 40)
    slice_hu[10:12, 10:12] = slice_hu[40] = -100
    fat_mask = classify_slice(slice_hu)
    assert not fat_mask[:20].any() and fat_mask[40, 3:-3].all()


def test_muscle_lung_rim_is_removed_and_fat_adjacent_to_lung_is_kept():
    def create_blurred_edge(*layers):
        return ndimage.gaussian_filter(
            np.tile(np.concatenate([np.full(width, hu) for hu, width in layers]), (30, 1)), (0, 1.3)
        )

    muscle_lung_edge = create_blurred_edge((40, 30), (-850, 30))
    fat_lung_edge = create_blurred_edge((40, 30), (-100, 12), (-850, 30))
    assert STANDARD_WINDOW.contains_hu(muscle_lung_edge).any() and not classify_slice(muscle_lung_edge).any()
    assert np.array_equal(classify_slice(fat_lung_edge), STANDARD_WINDOW.contains_hu(fat_lung_edge))

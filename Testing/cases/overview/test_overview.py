"""The mosaic, the unrolled map and the review points."""

from dataclasses import replace

import numpy as np
import pytest
from contour_errors import inject_contour_error, iter_stroke_corrections, measure_fat_ml
from support import read_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.overview.mosaic import DisplaySettings, Mosaic
from EpicardialFatLib.cases.overview.overview import REVIEW_POINT_COLOR, Overview
from EpicardialFatLib.cases.overview.unrolled import UnrolledMap
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.cases.segments import PERICARDIUM
from EpicardialFatLib.images.geometry.radial_surface import compute_centroid_mm

DISPLAY_SETTINGS = DisplaySettings((-250, 150))


def find_pixels(image, color):
    return np.argwhere((np.asarray(image) == color).all(axis=-1))[:, ::-1]


@pytest.fixture(scope="module")
def heart_case(data_directory, model):
    return measure_scan(read_scan(data_directory / "calcium/ct/ca09.nii.gz"), model=model)


@pytest.mark.parametrize("size", [(430, 480), (900, 300), (700, 720)])
def test_mosaic_covers_heart_and_outline_pixels_map_to_pericardium(phantom_case, size):
    mosaic = Mosaic(Overview(phantom_case), size, DISPLAY_SETTINGS)
    grid = phantom_case.scan.ct.grid
    pericardium_mask = phantom_case.segmentation.pericardium
    assert 12 <= len(mosaic.slice_indices) <= 16 and mosaic.image.size == size
    assert (
        -np.diff([pericardium_mask.box[0].stop, *mosaic.slice_indices, pericardium_mask.box[0].start])
        * grid.spacing_mm[0]
    ).max() <= 10
    full_mask = pericardium_mask.to_array(grid.box)
    for x, y in find_pixels(mosaic.image, PERICARDIUM.color)[::40]:
        index, row, column = np.rint(grid.to_index(mosaic.get_point_at(x, y))).astype(int)
        neighborhood = full_mask[index, row - 2 : row + 3, column - 2 : column + 3]
        assert neighborhood.any() and not neighborhood.all()


def test_unrolled_map_has_anterior_at_center_and_patient_right_on_left(phantom_case):
    unrolled = UnrolledMap(Overview(phantom_case), (434, 200))
    center_mm = compute_centroid_mm(phantom_case.delineation.pericardium_mask, phantom_case.scan.ct.grid)
    for x, y, axis, sign in ((200, 100, 1, -1), (100, 100, 0, -1), (300, 100, 0, 1), (200, 3, 2, 1)):
        assert (unrolled.get_point_at(x, y) - center_mm)[axis] * sign > 48
    assert unrolled.get_point_at(420, 100) is None


@pytest.mark.parametrize("size", [(1, 1), (30, 900)])
def test_extreme_image_sizes_and_single_slice_render(phantom_case, size):
    overview = Overview(
        phantom_case.measure_delineation(replace(phantom_case.delineation, lower_slice=30, upper_slice=30))
    )
    assert (
        Mosaic(overview, size, DISPLAY_SETTINGS).slice_indices == [30]
        and UnrolledMap(overview, size).image.size == size
    )


def test_correct_contour_has_no_review_points_and_locator_surface_round_trips(heart_case):
    assert not Overview(heart_case).review_points
    assert (
        Record.from_json(heart_case.record.to_json()).automatic.locator_surface
        == heart_case.record.automatic.locator_surface
    )


@pytest.mark.parametrize("error_type", ["bulge", "dent"])
def test_injected_error_is_marked_in_both_images_and_corrected_by_two_strokes(heart_case, error_type):
    rng = np.random.default_rng(1)
    injected_error = inject_contour_error(heart_case, error_type, rng)
    overview = Overview(
        heart_case.measure_delineation(
            replace(heart_case.delineation, pericardium_mask=injected_error.pericardium_mask)
        )
    )
    (review_point,) = overview.review_points
    assert np.sign(review_point.fat_ml) == np.sign(injected_error.relative_error)
    assert np.linalg.norm(review_point.center_mm - injected_error.center_mm) < 25
    unrolled = UnrolledMap(overview, (434, 170))
    mosaic = Mosaic(overview, (430, 480), DISPLAY_SETTINGS)
    boundary_points_mm = [unrolled.get_point_at(*pixel) for pixel in find_pixels(unrolled.image, REVIEW_POINT_COLOR)]
    assert (
        np.linalg.norm(
            np.mean([point_mm for point_mm in boundary_points_mm if point_mm is not None], axis=0)
            - injected_error.center_mm
        )
        < 25
    )
    assert overview.get_slice_index(review_point.center_mm) in mosaic.slice_indices and len(
        find_pixels(mosaic.image, REVIEW_POINT_COLOR)
    )
    *_, corrected_mask = iter_stroke_corrections(heart_case, injected_error.pericardium_mask, rng)
    assert measure_fat_ml(heart_case, corrected_mask) == pytest.approx(
        heart_case.segmentation.measurements.eat_volume_ml, rel=0.015
    )

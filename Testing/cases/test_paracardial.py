"""Paracardial fat: its dependence on the contour and the limits, paint, and its truncation flag."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import read_scan

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.edits import apply_paracardial_paint
from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.fat.paracardial import MediastinalFat
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.io.volume_file import read_volume


@pytest.fixture(scope="module")
def case(phantom):
    return measure_scan(phantom.scan, body=BodySize(180, 80))


@pytest.fixture(scope="module")
def eroded_case(case):
    pericardium_mask = case.delineation.pericardium_mask
    eroded_mask = ndimage.minimum_filter(pericardium_mask.mask, (1, 5, 5), mode="constant")
    return case.apply_edit(
        replace(case.delineation, pericardium_mask=CroppedMask.from_mask(eroded_mask, pericardium_mask.box))
    )


def test_fat_removed_from_pericardium_becomes_paracardial(case, eroded_case):
    original_row = case.record.to_row()
    eroded_row = eroded_case.record.to_row()
    assert eroded_row["eat_volume_ml"] < original_row["eat_volume_ml"] - 20
    assert eroded_row["pericardial_fat_volume_ml"] == pytest.approx(original_row["pericardial_fat_volume_ml"], rel=0.03)
    assert eroded_row["paracardial_index_ml_m2"] == pytest.approx(eroded_row["paracardial_volume_ml"] / 2)
    assert (
        eroded_case.segmentation.paracardial - eroded_case.segmentation.pericardium
    ).count_voxels() == eroded_case.segmentation.paracardial.count_voxels()


def test_paracardial_fat_respects_limits_and_paint_round_trips(eroded_case):
    slice_index = eroded_case.segmentation.pericardium.box[0].start + 12
    limited_case = eroded_case.apply_edit(replace(eroded_case.delineation, upper_slice=slice_index))
    paracardial = limited_case.segmentation.paracardial
    assert paracardial.select_slices(slice_index, slice_index) and not paracardial.select_slices(slice_index + 1, None)
    assert apply_paracardial_paint(limited_case, None, CroppedMask.from_mask(paracardial.mask, paracardial.box)) is None
    paint_mask = CroppedMask(np.s_[slice_index : slice_index + 2, 0:2, 0:2], np.ones((2, 2, 2), bool))
    painted_case = limited_case.apply_edit(
        apply_paracardial_paint(
            limited_case, None, (paracardial - paracardial.select_slices(None, slice_index - 1)) | paint_mask
        )
    )
    assert (
        painted_case.segmentation.paracardial.count_voxels()
        == paracardial.select_slices(slice_index, slice_index).count_voxels() + 4
    )
    assert (
        Case.from_stored(painted_case.to_stored(), painted_case.scan).record.measurements
        == painted_case.record.measurements
    )


@pytest.mark.parametrize(("radius", "is_truncated"), [(30, False), (45, True)])
def test_truncation_by_circular_field_of_view_is_detected(radius, is_truncated):
    distance = np.broadcast_to(np.hypot(*np.indices((100, 100)) - 50), (4, 100, 100))
    hu = np.select([distance > 40, distance > radius], [-2000, -850], -100)
    ct = Volume(hu, Grid.create_axial(hu.shape, (3, 1, 1)))
    assert (
        MediastinalFat.from_mask(CroppedMask.from_mask(STANDARD_WINDOW.contains_hu(hu)), ct).is_truncated(slice(0, 4))
        == is_truncated
    )


def test_calcium_scan_matches_label_and_truncation_is_not_a_case_flag(data_directory):
    scan = read_scan(data_directory / "calcium/ct/ca05.nii.gz")
    case = measure_scan(scan, options=Options(upper_limit=False))
    row = case.record.to_row()
    predicted_mask = case.segmentation.paracardial.to_array(scan.ct.grid.box)
    assert row["paracardial_flags"] == "cut_off_side" and "paracardial" not in row["flags"]
    labels = read_volume(data_directory / "calcium/fat/ca05.nii.gz").to_axial().voxels
    reference_mask = (labels == 2) & STANDARD_WINDOW.contains_hu(scan.ct.voxels)
    predicted_mask = predicted_mask & (labels < 3)
    # This patient is in the network's training set.
    assert 2 * (predicted_mask & reference_mask).sum() / (predicted_mask.sum() + reference_mask.sum()) > 0.85

"""Fat is filtered in the acquisition plane, and a stored case keeps the plane in which it was measured."""

import json
from dataclasses import replace

import numpy as np
import pytest

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.fat.threshold import FatClassifier
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.acquisition_plane import find_slice_axis
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.results.history import EditHistory

SHAPE = (12, 40, 40)
THIN_SLICE_SPACING_MM = (0.5, 0.7, 0.7)
PERICARDIUM_MASK = CroppedMask.from_mask(np.ones(SHAPE, bool))
LINE = np.s_[6, 10:30, 10]  # 20 voxels: connected in the axial plane, and isolated in every coronal plane.
COLUMN = np.s_[2:10, 20, 30]  # 8 voxels: isolated in every axial plane, and connected in the coronal plane.


def create_mask(region):
    mask = np.zeros(SHAPE, bool)
    mask[region] = True
    return mask


def create_volume(spacing_mm):
    """Create muscle that contains `LINE` and `COLUMN` of fat."""
    hu = np.where(create_mask(LINE) | create_mask(COLUMN), -100, 40).astype(np.int16)
    return Volume(hu, Grid.create_axial(SHAPE, spacing_mm))


def get_fat_mask(case):
    return case.segmentation.fat.to_array(case.scan.ct.grid.box)


@pytest.mark.parametrize(
    ("spacing_mm", "expected_axis"),
    [
        ((3, 0.7, 0.7), 0),
        ((0.5, 0.7, 0.7), 0),
        ((0.7, 0.7, 0.7), 0),
        ((0.7, 3, 0.7), 1),
        ((0.7, 0.5, 0.7), 1),
        ((0.7, 0.7, 0.5), 2),
        ((0.6, 0.7, 3), 2),
    ],
)
def test_slice_axis_is_perpendicular_to_square_pixels(spacing_mm, expected_axis):
    assert find_slice_axis(Grid.create_axial(SHAPE, spacing_mm)) == expected_axis


@pytest.mark.parametrize("slice_spacing_mm", [0.5, 0.7, 3])
def test_fat_is_filtered_in_axial_plane_at_any_slice_spacing(slice_spacing_mm):
    fat_mask = FatClassifier(create_volume((slice_spacing_mm, 0.7, 0.7))).compute_mask(STANDARD_WINDOW)
    assert np.array_equal(fat_mask, create_mask(LINE))


def test_new_case_is_measured_and_restored_in_acquisition_plane(tmp_path):
    case = measure_scan(Scan(create_volume(THIN_SLICE_SPACING_MM)), pericardium=PERICARDIUM_MASK)
    store = EpicardialStore(tmp_path)
    store.save_case(case)
    assert np.array_equal(get_fat_mask(case), create_mask(LINE))
    assert np.array_equal(get_fat_mask(store.load_case("scan", case.scan)), create_mask(LINE))


def test_case_without_stored_filter_axis_keeps_its_fat_until_derived_again(tmp_path):
    scan = Scan(create_volume(THIN_SLICE_SPACING_MM))
    coronal_delineation = Delineation(PERICARDIUM_MASK, filter_axis=1)
    accepted_case = Case.from_delineation(scan, coronal_delineation, Record("scan"), automatic=coronal_delineation)
    store = EpicardialStore(tmp_path)
    store.save_case(accepted_case.apply_review("accepted"))
    record_path = tmp_path / "scan/case.json"
    fields = json.loads(record_path.read_bytes())
    del fields["inputs"]["filter_axis"]
    record_path.write_text(json.dumps(fields))

    for _ in range(2):  # The axis must also survive saving the case again.
        case = store.load_case("scan", scan)
        assert np.array_equal(get_fat_mask(case), create_mask(COLUMN))
        assert case.record.status == "accepted"
        assert case.record.measurements == accepted_case.record.measurements
        store.save_case(case)
    assert case.apply_edit(replace(case.delineation, upper_slice=10)).delineation.filter_axis == 1

    history = EditHistory(case)
    history.apply_edit(case.create_denoised_delineation())
    record = history.case.record
    assert np.array_equal(get_fat_mask(history.case), create_mask(LINE))
    assert record.primary_volume_ml == record.automatic.eat_volume_ml == pytest.approx(20 * scan.ct.grid.voxel_ml)
    assert not record.review.decision and not record.review.corrected
    history.undo_step()
    assert np.array_equal(get_fat_mask(history.case), create_mask(COLUMN))
    assert history.case.record.status == "accepted"


def test_case_without_stored_filter_axis_on_thick_slices_equals_new_case():
    grid = Grid.create_axial(SHAPE, (3, 0.7, 0.7))
    masks = {"Pericardium before limits": PERICARDIUM_MASK}
    assert Delineation.from_stored({}, masks, grid).filter_axis is None

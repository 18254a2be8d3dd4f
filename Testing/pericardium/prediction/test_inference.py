"""The bundled model, on scans outside its training set."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support import read_scan

from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan


@pytest.fixture(scope="module")
def chest_case(data_directory, model):
    return measure_scan(read_scan(data_directory / "chest/ct/lctsc-s1-101.nii.gz"), model=model)


def measure_voxels(model, voxels, reference_case):
    return measure_scan(
        Scan(Volume(voxels, Grid.create_axial(voxels.shape, reference_case.scan.ct.grid.spacing_mm))), model=model
    )


def get_fat_ml(case):
    return case.record.measurements.eat_volume_ml


def test_pericardium_matches_reference_contour(data_directory, chest_case):
    reference_mask = sitk.GetArrayFromImage(sitk.ReadImage(data_directory / "chest/heart/lctsc-s1-101.nii.gz")) > 0
    top_index = np.flatnonzero(reference_mask.any(axis=(1, 2)))[-1]
    predicted_mask = chest_case.segmentation.pericardium.select_slices(None, top_index).to_array(
        chest_case.scan.ct.grid.box
    )
    assert 2 * (predicted_mask & reference_mask).sum() / (predicted_mask.sum() + reference_mask.sum()) > 0.93
    # The reference contour ends below the pulmonary artery.
    assert 0 < (chest_case.delineation.upper_slice - top_index) * 3 < 25
    assert chest_case.record.status == "automatic" and chest_case.record.contrast is False
    assert len(chest_case.record.automatic.least_certain_mm) == 5


def test_result_is_invariant_to_air_padding_and_robust_to_superior_cropping(model, chest_case):
    voxels = chest_case.scan.ct.voxels
    padded_voxels = np.pad(voxels, ((9, 4), (30, 1), (5, 44)), constant_values=-1000)
    cropped_voxels = voxels[: chest_case.delineation.upper_slice + 4]
    expected_ml = get_fat_ml(chest_case)
    assert get_fat_ml(measure_voxels(model, padded_voxels, chest_case)) == pytest.approx(expected_ml)
    assert get_fat_ml(measure_voxels(model, cropped_voxels, chest_case)) == pytest.approx(expected_ml, rel=0.03)


def test_pericardium_extends_higher_without_superior_limit(model, chest_case):
    unlimited_case = measure_scan(chest_case.scan, model=model, options=Options(upper_limit=False))
    assert unlimited_case.record.measurements.upper_limit_mm is None
    assert unlimited_case.segmentation.pericardium.box[0].stop > chest_case.segmentation.pericardium.box[0].stop


@pytest.mark.parametrize(
    ("axis", "is_upper_end", "flag"), [(0, 0, "cut_off_below"), (0, 1, "cut_off_above"), (2, 1, "cut_off_side")]
)
def test_truncating_one_third_of_heart_is_flagged(model, chest_case, axis, is_upper_end, flag):
    voxels = chest_case.scan.ct.voxels.copy()
    heart_range = chest_case.segmentation.pericardium.box[axis]
    third_length = (heart_range.stop - heart_range.start) // 3
    np.moveaxis(voxels, axis, 0)[
        np.s_[heart_range.stop - third_length :] if is_upper_end else np.s_[: heart_range.start + third_length]
    ] = -1000
    record = measure_voxels(model, voxels, chest_case).record
    assert flag in record.flags and record.status == "needs_review"


def test_simulated_effusion_and_metal_are_flagged(model, chest_case):
    grid = chest_case.scan.ct.grid
    voxels = chest_case.scan.ct.voxels.copy()
    box = grid.pad_box(chest_case.segmentation.pericardium.box, (0, 12, 12))
    outside_mm = ndimage.distance_transform_edt(~chest_case.segmentation.pericardium.to_array(box), grid.spacing_mm)
    voxels[box][(outside_mm > 0) & (outside_mm < 10) & (voxels[box] < 100)] = 10
    voxels[box][5:20, 50:53, 50:53] = 3071
    assert {"effusion", "metal"} <= set(measure_voxels(model, voxels, chest_case).record.flags)


def test_abdominal_scans_are_measured_flagged_or_rejected_by_coverage(data_directory, model):
    contrast_case = measure_scan(read_scan(data_directory / "abdomen/pancreas-cb-001.nii.gz"), model=model)
    assert contrast_case.record.contrast and 600 < contrast_case.record.measurements.pericardium_volume_ml < 950
    truncated_case = measure_scan(read_scan(data_directory / "abdomen/acrin-flt-001.nii.gz"), model=model)
    assert "cut_off_above" in truncated_case.record.flags
    for case in (truncated_case, contrast_case):
        with pytest.raises(InputError, match="No heart"):
            measure_voxels(model, case.scan.ct.voxels[: case.segmentation.pericardium.box[0].start - 1], case)


def test_thick_slices_are_flagged(model, chest_case):
    ct = chest_case.scan.ct
    thick_sliced_ct = Volume(ct.voxels[::2], Grid.create_axial(ct.voxels[::2].shape, ct.grid.spacing_mm * (2, 1, 1)))
    assert "thick_slices" in measure_scan(Scan(thick_sliced_ct), model=model).record.flags

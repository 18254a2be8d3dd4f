"""Under a placeholder ID and one study UID, anatomy decides which volumes are of one patient."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_builders import add_hu_offset, assert_scan_equal, create_series_uids
from scipy import ndimage
from support import create_uid, write_dicom

from EpicardialFatLib.images.dicom import patient_clusters
from EpicardialFatLib.images.geometry.itk import from_itk
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.sources import ScanSearch, find_sources

NO_DEMOGRAPHICS = dict.fromkeys(["PatientName", "PatientBirthDate", "StudyDate"], "")


@pytest.fixture(scope="module")
def ct_loader(data_directory):
    @cache
    def load_subsampled_ct(name):
        """Subsample to pixels of about 1.5 mm and slices of at most 5 mm."""
        ct = from_itk(
            sitk.ReadImage(
                next(data_directory.glob(f"**/ct/{name}.nii.gz"), None) or next(data_directory.glob(f"*/{name}.*"))
            )
        )
        strides = (np.array([5.1, 1.7, 1.7]) // ct.grid.spacing_mm).astype(int).clip(min=1)
        voxels = ct.voxels[:: strides[0], :: strides[1], :: strides[2]].clip(-1024, 3071).astype(np.int16)
        return Volume(voxels, Grid(voxels.shape, ct.grid.steps_mm * strides, ct.grid.origin_mm))

    return load_subsampled_ct


def translate_volume(ct, offset_mm):
    return Volume(ct.voxels, replace(ct.grid, origin_mm=ct.grid.origin_mm + offset_mm))


def crop_slices(ct, start, stop):
    return ct.crop_to_box((slice(start, stop), *ct.grid.box[1:]))


def write_study(
    directory, volumes, differing_keywords=("SeriesNumber", "SeriesInstanceUID"), *, is_flat=False, **fields
):
    """Write `volumes` with identical headers except for the keywords in `differing_keywords`."""
    fields = create_series_uids() | {"PatientID": "Anonymous"} | fields
    for series_number, volume in enumerate(volumes, start=1):
        unique_fields = {
            keyword: create_uid() if keyword.endswith("UID") else series_number for keyword in differing_keywords
        }
        write_dicom(directory / ("" if is_flat else str(series_number)), volume, **fields | unique_fields)
    return directory


def find_flags(directory):
    return [source.info.flags for source in find_sources([directory])]


def assert_one_case_each(search, volumes):
    sources = find_sources(search)
    assert [source.info.flags for source in sources] == [()] * len(volumes)
    assert len({source.info.study_key for source in sources}) == len(volumes)
    scans = {int(scan.ct.voxels.sum()): scan for scan in (source.read() for source in sources)}
    for volume in volumes:
        assert_scan_equal(scans[int(volume.voxels.sum())], volume)


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize(
    "differing_keywords",
    [
        ["SeriesNumber", "SeriesInstanceUID"],
        ["SeriesNumber", "SeriesInstanceUID", "FrameOfReferenceUID"],
        ["SeriesInstanceUID"],
        ["SeriesNumber"],
        ["AcquisitionNumber"],
    ],
    ids="+".join,
)
def test_two_hearts_on_one_grid_get_a_case_each(tmp_path, ct_loader, differing_keywords, is_flat):
    first_ct = crop_slices(ct_loader("ca01"), 0, 36)
    volumes = [first_ct, Volume(ct_loader("ca02").voxels[:36], first_ct.grid)]
    assert_one_case_each([write_study(tmp_path, volumes, differing_keywords, is_flat=is_flat)], volumes)


@pytest.mark.parametrize("offset_mm", [1.5, 30, 80, 600])
@pytest.mark.parametrize(
    "differing_keywords", [["SeriesNumber", "SeriesInstanceUID"], ["AcquisitionNumber"]], ids="+".join
)
def test_two_hearts_at_different_table_positions_get_a_case_each(tmp_path, ct_loader, differing_keywords, offset_mm):
    first_ct = crop_slices(ct_loader("ca01"), 0, 36)
    volumes = [first_ct, translate_volume(Volume(ct_loader("ca02").voxels[:36], first_ct.grid), (0, 0, offset_mm))]
    assert_one_case_each([write_study(tmp_path, volumes, differing_keywords, is_flat=True, **NO_DEMOGRAPHICS)], volumes)


def test_three_fields_of_view_get_a_case_each_also_from_the_cache(tmp_path, ct_loader):
    volumes = [ct_loader(name) for name in ("ca03", "lidc-0028", "tcga-bc-a3kf")]
    write_study(tmp_path / "in", volumes, ["AcquisitionNumber"], is_flat=True, PatientID="")
    for _ in range(2):
        assert_one_case_each(ScanSearch([tmp_path / "in"], results_directory=tmp_path / "out"), volumes)


def test_each_series_is_an_alternative_of_its_own_patient(tmp_path, ct_loader):
    patients = "lungdx-a0001__", "tcga-z058__1-contrast-"
    volumes = [ct_loader(patient + kernel) for kernel in ("soft", "sharp") for patient in patients]
    sources = find_sources([write_study(tmp_path, volumes)])
    series_numbers = [
        sorted(series.info.series_number for series in (source, *source.alternatives)) for source in sources
    ]
    assert sorted(series_numbers) == [["1", "3"], ["2", "4"]]


@pytest.mark.parametrize(
    "names",
    [
        ["lungdx-a0001", "lungdx-a0001__soft", "lungdx-a0001__sharp"],
        ["tcga-5072__2-noncontrast-sharp", "tcga-5072__2-contrast-soft", "tcga-5072__2-contrast-sharp"],
        ["tcga-5072__3-noncontrast-sharp", "tcga-5072__3-contrast-soft", "tcga-5072__3-contrast-sharp"],
        ["hcc-005__plain", "hcc-005__arterial", "hcc-005__venous"],
    ],
    ids=lambda names: names[0],
)
def test_kernels_contrast_phases_and_fields_of_view_of_one_patient_stay_one_case(tmp_path, ct_loader, names):
    assert find_flags(write_study(tmp_path, map(ct_loader, names))) == [()]


@pytest.mark.parametrize("name", ["pancreas-cb-001", "acrin-nsclc-042"])
@pytest.mark.parametrize("overlap_count", [-10, 0, 12])
def test_upper_and_lower_body_stay_one_case(tmp_path, ct_loader, name, overlap_count):
    ct = ct_loader(name)
    volumes = [crop_slices(ct, 0, 70 + overlap_count), crop_slices(ct, 70, len(ct.voxels))]
    assert find_flags(write_study(tmp_path, volumes)) == [()]


def test_a_simulated_expiration_stays_one_case(tmp_path, ct_loader):
    """The diaphragm moves by 30 mm and the anterior chest wall by 8 mm."""
    ct = ct_loader("tcga-bc-a3kf")
    z, y, x = np.indices(ct.grid.shape, float)
    radius = np.hypot(y / y.max() - 0.5, x / x.max() - 0.5)
    indices = [z - 6 * (1 - z / z.max()) * np.exp(-((radius / 0.35) ** 4)), y - 6.4 * (1 - y / y.max()), x]
    expiration = Volume(ndimage.map_coordinates(ct.voxels, indices, order=1, mode="nearest"), ct.grid)
    assert find_flags(write_study(tmp_path, [ct, expiration])) == [()]


def test_a_coronal_reformat_stays_in_its_case(tmp_path, ct_loader):
    ct = ct_loader("lidc-0028")
    voxels = ct.voxels.transpose(1, 0, 2)[::3, ::-1]
    steps_mm = ct.grid.steps_mm[:, [1, 0, 2]] * (3, -1, 1)
    coronal = Volume(voxels, Grid(voxels.shape, steps_mm, ct.grid.to_lps([len(ct.voxels) - 1, 0, 0])))
    assert find_flags(write_study(tmp_path, [ct, coronal])) == [()]


def test_adjacent_slabs_of_different_anatomy_are_flagged(tmp_path, ct_loader):
    first_ct = crop_slices(ct_loader("ca01"), 0, 36)
    second_ct = translate_volume(Volume(ct_loader("ca02").voxels[:36], first_ct.grid), (0, 0, 36 * 3))
    assert find_flags(write_study(tmp_path, [first_ct, second_ct])) == [("mixed_patients",)]


@pytest.mark.parametrize(
    "differing_keywords", [["SeriesNumber", "SeriesInstanceUID"], ["AcquisitionNumber"]], ids="+".join
)
def test_phantoms_are_compared_by_anatomy_and_not_by_hu(tmp_path, coarse_ct, differing_keywords):
    assert find_flags(write_study(tmp_path / "same", [coarse_ct, add_hu_offset(coarse_ct)], differing_keywords)) == [()]
    volumes = [coarse_ct, Volume(add_hu_offset(coarse_ct).voxels[::-1, ::-1], coarse_ct.grid)]
    assert_one_case_each([write_study(tmp_path / "different", volumes, differing_keywords)], volumes)


def test_one_series_number_twice_in_one_directory_is_flagged(tmp_path, coarse_ct):
    write_study(tmp_path, [coarse_ct, add_hu_offset(coarse_ct)], ["SeriesInstanceUID"], is_flat=True)
    assert find_flags(tmp_path) == [("mixed_patients",)]


def test_a_real_patient_id_or_a_single_stack_needs_no_thumbnail(tmp_path, coarse_ct, monkeypatch):
    monkeypatch.setattr(patient_clusters, "read_thumbnail", lambda *_: pytest.fail("A thumbnail was read."))
    write_study(tmp_path / "named", [coarse_ct, add_hu_offset(coarse_ct)], PatientID="7")
    write_study(
        tmp_path / "slabs", [crop_slices(coarse_ct, 0, 17), crop_slices(coarse_ct, 17, 34)], ["AcquisitionNumber"]
    )
    assert find_flags(tmp_path) == [(), ()]

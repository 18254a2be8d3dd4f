"""Each variant of a DICOM series gives the original voxels, or an error that names the cause."""

import io
import shutil
import struct
import tarfile
import zipfile

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_builders import (
    add_hu_offset,
    assert_scan_equal,
    create_series_uids,
    set_raw_element,
    shift_slice_position,
    write_enhanced_ct,
)
from PIL import Image
from support import create_uid, read_scan, write_dicom, write_volume

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.dicom.stack import stack_parallel_slices
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.io import archives
from EpicardialFatLib.images.sources import ScanSearch, find_sources


def read_single_scan(path):
    (source,) = find_sources([path])
    return source.read()


@pytest.mark.parametrize("flipped_axes", [(), (0, 2), (1, 2)], ids=["supine", "feet first", "prone"])
def test_any_patient_position_is_read_and_unrelated_files_are_ignored(tmp_path, coarse_ct, flipped_axes):
    signs = np.where(np.isin(range(3), flipped_axes), -1, 1)
    shape = coarse_ct.grid.shape
    grid = Grid(shape, coarse_ct.grid.steps_mm * signs, coarse_ct.grid.to_lps((signs < 0) * (np.array(shape) - 1)))
    patient_fields = {"PatientSize": 1.8, "PatientWeight": 80, "PatientSex": "M"}
    write_dicom(tmp_path / "Müller", Volume(np.flip(coarse_ct.voxels, flipped_axes), grid), **patient_fields)
    for unrelated_name in ("notes.txt", "VERSION", "Thumbs.db"):
        (tmp_path / "Müller" / unrelated_name).write_text("stray")
    (source,) = find_sources([tmp_path])
    assert_scan_equal(scan := source.read(), coarse_ct)
    assert source.name.startswith("00123_20240131_") and not scan.info.flags
    assert (scan.info.height_cm, scan.info.weight_kg, scan.info.kvp, scan.info.kernel) == (180, 80, 120, "B35f")
    assert (scan.info.age_years, scan.info.sex) == (73, "M")


def test_each_slice_keeps_its_own_rescale(tmp_path, coarse_ct):
    def modify_dataset(dataset, index):
        dataset.PixelData = (dataset.pixel_array + np.uint16(index)).tobytes()
        dataset.RescaleIntercept = -1024 - index

    write_dicom(tmp_path, coarse_ct, modify_dataset=modify_dataset)
    assert_scan_equal(read_scan(tmp_path), coarse_ct)


def set_decimal_commas(dataset, _index):
    dataset.PixelData = (dataset.pixel_array * np.uint16(2)).tobytes()
    dataset.RescaleSlope = 0.5
    dataset.BitsStored = 16
    dataset.HighBit = 15
    for keyword in ("PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient", "RescaleSlope"):
        values = np.atleast_1d(np.array(dataset[keyword].value, float))
        set_raw_element(
            dataset, keyword, "DS", "\\".join(f"{value:.4f}" for value in values).replace(".", ",").encode()
        )


def set_wrong_vr(dataset, _index):
    set_raw_element(dataset, "PixelSpacing", "FD", struct.pack("<2d", *dataset.PixelSpacing))
    set_raw_element(dataset, "RescaleIntercept", "LO", b"-1024")
    set_raw_element(dataset, "Rows", "IS", b"%d" % dataset.Rows)


def compress_jpeg_2000(dataset, _index):
    Image.fromarray(dataset.pixel_array).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
    dataset.PixelData = pydicom.encaps.encapsulate([stream.getvalue()])
    dataset.BitsStored = 16
    dataset.HighBit = 15
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless


def create_syntax_setter(syntax):
    return lambda dataset, _: dataset.file_meta.update({"TransferSyntaxUID": syntax})


DATASET_MODIFIERS = {
    "decimal commas": set_decimal_commas,
    "wrong VR": set_wrong_vr,
    "JPEG 2000": compress_jpeg_2000,
    "RLE": lambda dataset, _: dataset.compress(pydicom.uid.RLELossless, generate_instance_uid=False),
    "implicit": create_syntax_setter(pydicom.uid.ImplicitVRLittleEndian),
    "deflated": create_syntax_setter(pydicom.uid.DeflatedExplicitVRLittleEndian),
    "no UIDs": lambda dataset, _: dataset.update(
        dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"), "")
    ),
    "a series UID for each file": lambda dataset, _: dataset.update({"SeriesInstanceUID": create_uid()}),
    "phase by slab": lambda dataset, index: dataset.update({"NominalPercentageOfCardiacPhase": 69 + index // 6 % 3}),
    "phase by slice": lambda dataset, index: dataset.update({"NominalPercentageOfCardiacPhase": 69 + index % 3}),
    "acquisition by slice": lambda dataset, index: dataset.update({"AcquisitionNumber": index % 2}),
    "numbers at random": lambda dataset, index: dataset.update({"InstanceNumber": index * 13 % 34}),
}


@pytest.mark.parametrize("variant", DATASET_MODIFIERS)
def test_a_common_variant_gives_the_original_voxels(tmp_path, coarse_ct, variant):
    write_dicom(tmp_path, coarse_ct, modify_dataset=DATASET_MODIFIERS[variant])
    assert_scan_equal(scan := read_single_scan(tmp_path), coarse_ct)
    assert not scan.info.flags


@pytest.mark.parametrize(
    ("extra_slices", "fields"),
    [
        (np.s_[9:10], {}),
        (np.s_[0:3], {"AcquisitionNumber": 9}),
        (np.s_[31:34], {"AcquisitionNumber": 9}),
        (np.s_[9:10], {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}),
        (np.s_[9:10], {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}),
        (np.s_[9:10], {"PixelSpacing": None}),
    ],
)
def test_repeated_slices_and_secondary_images_in_a_series_are_excluded(tmp_path, coarse_ct, extra_slices, fields):
    series_uids = create_series_uids()
    write_dicom(tmp_path, coarse_ct, **series_uids)
    extra_volume = (add_hu_offset(coarse_ct) if fields else coarse_ct).crop_to_box(
        (extra_slices, *coarse_ct.grid.box[1:])
    )
    write_dicom(
        tmp_path,
        extra_volume,
        modify_dataset=lambda dataset, index: dataset.update({"InstanceNumber": 50 + index}),
        **series_uids,
        **fields,
    )
    assert_scan_equal(scan := read_single_scan(tmp_path), coarse_ct)
    assert scan.info.notes[0].parameters == (len(extra_volume.voxels),)


@pytest.mark.parametrize("lower_stop", [20, 30])
@pytest.mark.parametrize("acquisition_number", [1, 2])
def test_the_superior_of_two_overlapping_acquisitions_is_kept_completely(
    tmp_path, coarse_ct, lower_stop, acquisition_number
):
    series_uids = create_series_uids()
    in_plane_box = coarse_ct.grid.box[1:]
    write_dicom(
        tmp_path,
        add_hu_offset(coarse_ct).crop_to_box((slice(0, lower_stop), *in_plane_box)),
        AcquisitionNumber=1,
        **series_uids,
    )

    def modify_dataset(dataset, index):
        dataset.InstanceNumber = 50 + index
        dataset.AcquisitionNumber = acquisition_number

    write_dicom(
        tmp_path, coarse_ct.crop_to_box((slice(8, 34), *in_plane_box)), modify_dataset=modify_dataset, **series_uids
    )
    expected_voxels = np.concatenate([add_hu_offset(coarse_ct).voxels[:8], coarse_ct.voxels[8:]])
    assert_scan_equal(read_single_scan(tmp_path), Volume(expected_voxels, coarse_ct.grid))


@pytest.mark.parametrize("has_new_uids", [False, True])
@pytest.mark.parametrize("copy_directory_name", ["a", "b"])
def test_a_series_exported_twice_gives_one_source(tmp_path, coarse_ct, copy_directory_name, has_new_uids):
    for path in write_dicom(tmp_path / "a", coarse_ct):
        dataset = pydicom.dcmread(path)
        dataset.SOPInstanceUID = create_uid() if has_new_uids else dataset.SOPInstanceUID
        (tmp_path / copy_directory_name).mkdir(exist_ok=True)
        dataset.save_as(tmp_path / copy_directory_name / f"{path.name}-1")
    (source,) = find_sources([tmp_path])
    assert_scan_equal(source.read(), coarse_ct)
    assert not source.alternatives


@pytest.mark.parametrize("patient_id", ["", "Anonymous"])
@pytest.mark.parametrize(
    "uids",
    [{}, create_series_uids(), {"StudyInstanceUID": "1.2"}, dict.fromkeys(create_series_uids(), "")],
    ids=["own", "same", "study", "none"],
)
def test_two_patients_without_an_id_give_two_sources_and_a_copy_adds_none(tmp_path, coarse_ct, patient_id, uids):
    for name, volume in (("a", coarse_ct), ("b", add_hu_offset(coarse_ct))):
        write_dicom(tmp_path / name, volume, PatientID=patient_id, **uids)
    shutil.copytree(tmp_path / "a", tmp_path / "c")
    sources = find_sources([tmp_path])
    assert sorted(source.read().ct.voxels.min() for source in sources) == [
        coarse_ct.voxels.min() + offset_hu for offset_hu in (0, 7)
    ]
    assert len({source.info.study_key for source in sources}) == 2


@pytest.mark.parametrize(("overlap_mm", "spacing_mm"), [(0.2, 5), (-0.2, 5), (1.5, 5 - 3 / 33)])
def test_slabs_that_overlap_slightly_keep_their_slices(tmp_path, coarse_ct, overlap_mm, spacing_mm):
    write_dicom(
        tmp_path,
        coarse_ct,
        modify_dataset=lambda dataset, index: shift_slice_position(dataset, -overlap_mm * (index // 12)),
    )
    (source,) = find_sources([tmp_path])
    scan = source.read()
    assert np.array_equal(scan.ct.voxels, coarse_ct.voxels)
    assert scan.ct.grid.spacing_mm[0] == pytest.approx(spacing_mm)
    # A stored case may have a grid with half the slice spacing. The scan must still be readable on it.
    legacy_grid = stack_parallel_slices(source.read_headers(), join_slabs=False).grid
    assert legacy_grid.shape[0] > 60 and source.read(legacy_grid).stored_volume.grid.shape == legacy_grid.shape


@pytest.mark.parametrize("padding", [1024, 4095])
def test_declared_padding_is_air_outside_the_field_only(tmp_path, coarse_ct, padding):
    is_outside = np.hypot(*(np.indices(coarse_ct.grid.shape[1:]) - 32)) > 31
    voxels = np.where(is_outside, padding - 1024, coarse_ct.voxels).astype(np.int16)
    voxels[:, 32, 32] = padding - 1024
    write_dicom(
        tmp_path,
        Volume(voxels, coarse_ct.grid),
        modify_dataset=lambda dataset, _: dataset.add_new("PixelPaddingValue", "US", padding),
    )
    assert np.array_equal(read_scan(tmp_path).ct.voxels, np.where(is_outside, -1024, voxels))


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("stop_indices", [[34], [20, 34]], ids=["one file", "two files"])
def test_enhanced_multi_frame_gives_the_original_voxels(tmp_path, coarse_ct, stop_indices, is_compressed):
    slices = write_dicom(tmp_path / "slices", coarse_ct)
    for start, stop in zip([0, *stop_indices], stop_indices, strict=False):
        dataset = pydicom.dcmread(
            path := write_enhanced_ct(tmp_path / "enhanced" / str(stop), slices[start:stop][::-1])
        )
        if is_compressed:
            dataset.compress(pydicom.uid.RLELossless)
            dataset.save_as(path)
    assert_scan_equal(scan := read_single_scan(tmp_path / "enhanced"), coarse_ct)
    assert (scan.info.kernel, scan.info.slice_thickness_mm) == ("B35f", 5)


def test_a_real_series_matches_simpleitk_and_its_legacy_converted_multi_frame(tmp_path, data_directory):
    with tarfile.open(data_directory / "dicom/lungdx-a0002.tar.xz") as archive:
        archive.extractall(tmp_path / "slices", filter="data")
    (source,) = find_sources([tmp_path])
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(source.directory)))
    scan = source.read()
    assert np.array_equal(scan.stored_volume.voxels, sitk.GetArrayFromImage(image))
    assert np.allclose(scan.stored_volume.grid.spacing_mm[::-1], image.GetSpacing(), rtol=1e-6)
    assert np.allclose(scan.stored_volume.grid.origin_mm, image.GetOrigin())
    slices = list(map(pydicom.dcmread, source.paths))
    hd.legacy.LegacyConvertedEnhancedCTImage(slices, create_uid(), 9, create_uid(), 1).save_as(tmp_path / "legacy.dcm")
    assert_scan_equal(converted := read_single_scan(tmp_path / "legacy.dcm"), scan.ct)
    assert (converted.info.kernel, converted.info.kvp) == ("B40f", 120)


def test_a_zip_gives_the_same_scans_as_its_directory(tmp_path, coarse_ct):
    write_dicom(tmp_path / "unzipped/Müller/CT", coarse_ct, modify_dataset=compress_jpeg_2000)
    write_volume(tmp_path / "unzipped/a.mhd", coarse_ct)
    write_volume(tmp_path / "unzipped/deep/b.nii.gz", coarse_ct)
    zipped_sources = find_sources([shutil.make_archive(tmp_path / "study", "zip", tmp_path / "unzipped")])
    unzipped_sources = find_sources([tmp_path / "unzipped"])
    assert [(source.name, source.compute_content_hash()) for source in zipped_sources] == [
        (source.name, source.compute_content_hash()) for source in unzipped_sources
    ]
    for source in zipped_sources:
        assert_scan_equal(source.read(), coarse_ct)
        assert source.location == tmp_path / "study.zip"
    assert (
        len(zipped_sources) == 3 and len(find_sources([tmp_path])) == 5
    )  # The zipped and the unzipped series count once.


def test_an_oversized_or_truncated_zip_is_reported_as_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("IM1", bytes(2 * 10**6))
    (tmp_path / "2.zip").write_bytes((tmp_path / "1.zip").read_bytes()[:100])
    search = ScanSearch([tmp_path])
    assert not find_sources(search)
    oversized, truncated = search.skipped_inputs
    assert (oversized.redacted_path, truncated.redacted_path) == ("Input 1/1.zip", "Input 1/2.zip")
    assert "limit" in oversized.reason and "truncated" in truncated.reason


@pytest.mark.parametrize(
    ("modify_dataset", "expected_message"),
    [
        (lambda dataset, index: shift_slice_position(dataset, 5 * (index > 9)), "missing slices.*10.0 mm"),
        (lambda dataset, _: dataset.update({"NumberOfFrames": 34}), "multi-frame"),
        (lambda dataset, index: dataset.update({"PixelSpacing": [2 + index // 17] * 2}), "mixes reconstructions"),
        (lambda dataset, _: dataset.update({"Modality": "PT"}), "not CT.*PT"),
        (lambda dataset, _: dataset.update({"Modality": "MR"}), "not CT.*MR"),
    ],
)
def test_an_invalid_series_is_refused_with_its_cause(tmp_path, coarse_ct, modify_dataset, expected_message):
    write_dicom(tmp_path, coarse_ct, modify_dataset=modify_dataset)
    with pytest.raises(InputError, match=expected_message):
        read_single_scan(tmp_path)


@pytest.mark.parametrize("variant", ["implicit", "JPEG 2000"])
@pytest.mark.parametrize("index", [0, 9])
def test_a_truncated_dicom_file_is_refused(tmp_path, coarse_ct, index, variant):
    path = write_dicom(tmp_path, coarse_ct, modify_dataset=DATASET_MODIFIERS[variant])[index]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_single_scan(tmp_path)


@pytest.mark.parametrize("kept_bytes", [0, 60, 500])
def test_unreadable_files_at_the_superior_end_flag_the_series(tmp_path, coarse_ct, kept_bytes):
    for path in write_dicom(tmp_path, coarse_ct)[-5:]:
        path.write_bytes(path.read_bytes()[:kept_bytes])
    info = read_single_scan(tmp_path).info
    assert info.flags == ("unreadable_files",) and info.notes[0].parameters == (5,)

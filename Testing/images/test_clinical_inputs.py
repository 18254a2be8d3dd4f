"""Each unusual clinical input gives the original scan's volume, or an error that names the cause."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support import read_scan, read_table, run_command, write_dicom, write_mask, write_volume

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.phantom import PHANTOM_FAT_ML, create_thorax_phantom

MAIN_SCRIPT = "from EpicardialFatLib.cli.main import main; sys.exit(main())"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


@pytest.fixture(scope="module")
def thin_slice_phantom(tmp_path_factory):
    """Return a thin-slice CT from which other geometries are sampled, and the path of its true pericardium mask."""
    phantom = create_thorax_phantom(pixel_mm=1, slice_spacing_mm=0.5, field_of_view_mm=170)
    return phantom.scan.ct, write_mask(tmp_path_factory.mktemp("fine") / "mask.nrrd", phantom.scan, phantom.pericardium)


@pytest.fixture(scope="module")
def cropped_ct(phantom):
    return phantom.scan.ct.crop_to_box(np.s_[20:32, 20:180, 20:180])


def measure_eat_volume_ml(input_path, mask_path, output_directory):
    assert run_command("measure", input_path, "--pericardium", mask_path, "--out", output_directory) == 0
    (row,) = read_table(output_directory).values()
    return float(row["eat_volume_ml"])


def simulate_gantry_tilt(ct, degrees, slice_stride):
    """Resample every `slice_stride`-th slice of `ct` with the gantry tilted by `degrees` against the table axis."""
    tilt_radians = np.radians(degrees)
    pixel_mm = ct.grid.spacing_mm[1]
    steps_mm = ct.grid.steps_mm * (slice_stride, 1, 1)
    steps_mm[:, 1] = 0, pixel_mm * np.cos(tilt_radians), pixel_mm * np.sin(tilt_radians)
    shape = (ct.grid.shape[0] // slice_stride, *ct.grid.shape[1:])
    grid = Grid(shape, steps_mm, ct.grid.to_lps(np.divide(ct.grid.shape, 2)) - steps_mm @ np.divide(shape, 2))
    matrix = np.linalg.solve(ct.grid.steps_mm, steps_mm)
    return Volume(
        ndimage.affine_transform(ct.voxels, matrix, ct.grid.to_index(grid.origin_mm), shape, order=0, mode="nearest"),
        grid,
    )


@pytest.mark.parametrize("degrees", [10, -25])
def test_gantry_tilt_preserves_the_volume_in_dicom_and_sheared_nrrd(tmp_path, thin_slice_phantom, degrees):
    volume = simulate_gantry_tilt(thin_slice_phantom[0], degrees, slice_stride=5)
    write_dicom(tmp_path / "dicom", volume)
    sitk.WriteImage(to_itk(volume), tmp_path / "sheared.nrrd")
    for name in ("dicom", "sheared.nrrd"):
        assert measure_eat_volume_ml(tmp_path / name, thin_slice_phantom[1], tmp_path / f"out-{name}") == pytest.approx(
            PHANTOM_FAT_ML, rel=0.03
        )


def test_a_tilted_real_scan_is_measured_and_exported_to_dicom_seg(tmp_path, data_directory, model):
    original_ct = read_scan(data_directory / "chest/ct/lctsc-s1-101.nii.gz").ct.crop_to_box(
        np.s_[15:95, 70:230, 90:260]
    )
    paths = write_dicom(tmp_path / "dicom", simulate_gantry_tilt(original_ct, degrees=15, slice_stride=1))
    expected = measure_scan(
        read_scan(write_volume(tmp_path / "clean.nrrd", original_ct)), model=model
    ).record.measurements
    assert run_command("measure", tmp_path / "dicom", "--out", tmp_path / "out") == 0
    (row,) = read_table(tmp_path / "out").values()
    assert float(row["pericardium_volume_ml"]) == pytest.approx(expected.pericardium_volume_ml, rel=0.03)
    assert float(row["eat_volume_ml"]) == pytest.approx(expected.eat_volume_ml, rel=0.07)
    assert run_command("export", tmp_path / "out", "--out", tmp_path, "--format", "dicom") == 0
    segmentation = pydicom.dcmread(next(tmp_path.glob("*-seg.dcm")))
    datasets_by_uid = {dataset.SOPInstanceUID: dataset for dataset in map(pydicom.dcmread, paths)}
    hu = np.concatenate(
        [
            datasets_by_uid[
                group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
            ].pixel_array[frame > 0]
            - 1024.0
            for frame, group in zip(
                segmentation.pixel_array, segmentation.PerFrameFunctionalGroupsSequence, strict=True
            )
            if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 2
        ]
    )
    assert hu.max() <= -30 and hu.mean() == pytest.approx(float(row["eat_mean_hu"]), abs=0.01)


@pytest.mark.parametrize(
    "kept_indices",
    [np.r_[0:170:10, 170:340:5], np.r_[0:150:6, 150:340:4], np.cumsum(np.random.default_rng(0).integers(4, 7, 64))],
    ids=["5 then 2.5 mm", "3 then 2 mm", "2 to 3 mm at random"],
)
def test_uneven_slice_spacing_preserves_the_volume(tmp_path, thin_slice_phantom, kept_indices):
    for index, path in enumerate(write_dicom(tmp_path / "dicom", thin_slice_phantom[0], SliceThickness=2)):
        if index not in kept_indices:
            path.unlink()
    assert measure_eat_volume_ml(tmp_path / "dicom", thin_slice_phantom[1], tmp_path / "out") == pytest.approx(
        PHANTOM_FAT_ML, rel=0.04
    )


def test_overlapping_slices_count_by_their_spacing(tmp_path, thin_slice_phantom):
    ct, mask_path = thin_slice_phantom
    write_dicom(
        tmp_path / "dicom",
        Volume(ct.voxels[::3], Grid.create_axial(ct.voxels[::3].shape, (1.5, 1, 1))),
        SliceThickness=3,
    )
    assert measure_eat_volume_ml(tmp_path / "dicom", mask_path, tmp_path / "out") == pytest.approx(
        PHANTOM_FAT_ML, rel=0.02
    )


@pytest.mark.skipif(not shutil.which("gdcmconv"), reason="needs libgdcm-tools")
@pytest.mark.parametrize("compression", ["--jpeg", "--jpegls", "--j2k", "--rle", "--implicit"])
def test_compressed_dicom_gives_the_original_voxels(tmp_path, cropped_ct, compression):
    (tmp_path / "compressed").mkdir()
    for path in write_dicom(tmp_path / "uncompressed", cropped_ct):
        subprocess.run(
            ["gdcmconv", compression, path, compressed_path := tmp_path / "compressed" / path.name], check=True
        )
    assert pydicom.dcmread(compressed_path).file_meta.TransferSyntaxUID != pydicom.uid.ExplicitVRLittleEndian
    assert np.array_equal(read_scan(tmp_path / "compressed").ct.voxels, cropped_ct.voxels.clip(min=-1024))


def test_a_fractional_slope_rounds_to_the_same_hu(tmp_path, cropped_ct):
    def modify_dataset(dataset, index):
        dataset.RescaleSlope = slope = 0.3 + 0.01 * index
        dataset.set_pixel_data(np.rint(dataset.pixel_array / slope).astype(np.uint16), "MONOCHROME2", 16)

    write_dicom(tmp_path, cropped_ct, modify_dataset=modify_dataset)
    assert np.array_equal(read_scan(tmp_path).ct.voxels, cropped_ct.voxels.clip(min=-1024))


@pytest.mark.parametrize(
    ("dtype", "padding"), [(np.int16, -2000), (np.int16, -32768), (np.uint16, 63536), (np.uint16, 65535)]
)
def test_padding_outside_the_field_is_air(tmp_path, cropped_ct, dtype, padding):
    is_outside = np.hypot(*(np.indices(cropped_ct.grid.shape[1:]) - 80)) > 80

    def modify_dataset(dataset, _index):
        dataset.set_pixel_data(
            np.where(is_outside, padding, dataset.pixel_array.astype(int)).astype(dtype), "MONOCHROME2", 16
        )
        dataset.add_new("PixelPaddingValue", "SS" if padding < 0 else "US", padding)

    write_dicom(tmp_path, cropped_ct, modify_dataset=modify_dataset)
    voxels = read_scan(tmp_path).ct.voxels
    assert voxels[:, is_outside].max() <= -1000 and np.array_equal(
        voxels[:, ~is_outside], cropped_ct.voxels[:, ~is_outside]
    )


def test_a_nifti_in_meters_is_converted(tmp_path, cropped_ct):
    path = write_volume(
        tmp_path / "a.nii",
        Volume(cropped_ct.voxels, Grid.create_axial(cropped_ct.grid.shape, cropped_ct.grid.spacing_mm / 1000)),
    )
    content = bytearray(path.read_bytes())
    content[123] = 1
    path.write_bytes(content)
    assert read_scan(path).ct.grid.voxel_ml == pytest.approx(cropped_ct.grid.voxel_ml)


@pytest.mark.skipif(sys.platform != "linux", reason="builds a locale")
def test_a_german_locale_and_a_non_ascii_path_do_not_change_the_volume(tmp_path, phantom, phantom_case):
    if subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], check=False).returncode:
        pytest.skip("needs the locales package")
    directory = tmp_path / "Größe und 心臓"
    write_dicom(directory / "dicom", phantom.scan.ct)
    mask_path = write_mask(directory / "größe.nrrd", phantom.scan, phantom.pericardium)
    script = f"import locale, sys; locale.setlocale(locale.LC_ALL, ''); {MAIN_SCRIPT}"
    arguments = [
        sys.executable,
        "-c",
        script,
        "measure",
        directory / "dicom",
        "--pericardium",
        mask_path,
        "--out",
        directory / "結果",
    ]
    subprocess.run(arguments, env=ENVIRONMENT | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}, check=True)
    (row,) = read_table(directory / "結果").values()
    assert float(row["eat_volume_ml"]) == pytest.approx(phantom_case.record.measurements.eat_volume_ml, abs=1e-3)


@pytest.mark.parametrize(
    "size_fields",
    ["NDims = 3\nDimSize = 30000 30000 30000", "NDims = 3\nDimSize = 512 512 512\nElementNumberOfChannels = 500"],
)
@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory")
def test_an_oversized_header_is_refused_under_a_memory_limit(tmp_path, size_fields):
    (tmp_path / "a.mha").write_text(
        f"ObjectType = Image\n{size_fields}\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    script = f"import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2); {MAIN_SCRIPT}"
    arguments = [
        sys.executable,
        "-c",
        script,
        "measure",
        tmp_path / "a.mha",
        "--device",
        "cpu",
        "--out",
        tmp_path / "out",
    ]
    result = subprocess.run(
        arguments, env=ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1 and "limit of 1,000,000,000" in result.stderr

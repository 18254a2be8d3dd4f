"""Tests of the SUV conversion on digital reference objects and on a real series."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from support import run_command

REFERENCE_OBJECTS = [f"{group}_{index}" for group, count in enumerate((1, 1, 6, 5, 3, 1)) for index in range(count)]


def compute_suv_percentiles(pet_directory, series, output_directory, *options):
    """Convert `series` to SUV with `options`, and return the minimum, median and maximum in the reference mask."""
    assert run_command("suv", series, "--out", output_directory / "suv.nii.gz", *options) == 0
    suv = sitk.ReadImage(output_directory / "suv.nii.gz")
    mask = sitk.ReadImage(pet_directory / "suv-dro-oncoray/DRO/DRO_0_0/mask/DRO_mask.nii.gz")
    inside = sitk.GetArrayFromImage(sitk.Resample(mask, suv, sitk.Transform(), sitk.sitkNearestNeighbor)) > 0
    return np.percentile(sitk.GetArrayFromImage(suv)[inside], [0, 50, 100])


@pytest.fixture
def copy_modified_series(pet_directory, tmp_path):
    def copy_series(modify_dataset, object_name="0_0"):
        (tmp_path / "pet").mkdir()
        for path in (pet_directory / f"suv-dro-oncoray/DRO/DRO_{object_name}/PT").iterdir():
            dataset = pydicom.dcmread(path)
            modify_dataset(dataset, dataset.RadiopharmaceuticalInformationSequence[0])
            dataset.save_as(tmp_path / "pet" / path.name)
        return tmp_path / "pet"

    return copy_series


@pytest.mark.parametrize("object_name", REFERENCE_OBJECTS)
def test_the_reference_objects_have_their_nominal_suv(pet_directory, tmp_path, object_name):
    # Object 2_3 is stored in hundredths of an SUV by BSA.
    quantization_step = 0.01 * 70_000 / 18_482 if object_name == "2_3" else 0
    percentiles = compute_suv_percentiles(
        pet_directory, pet_directory / f"suv-dro-oncoray/DRO/DRO_{object_name}", tmp_path
    )
    assert percentiles == pytest.approx([0.2, 1, 4], rel=0.01, abs=quantization_step)


@pytest.mark.parametrize(
    ("keyword", "value", "object_name"),
    [
        ("PatientWeight", None, "0_0"),
        ("PatientSize", None, "2_1"),
        ("PatientSex", "", "2_1"),
        ("Units", "PROPCPS", "0_0"),
        ("Units", "CNTS", "0_0"),
        ("DecayCorrection", None, "0_0"),
        ("CorrectedImage", "DECY", "0_0"),
        ("RescaleIntercept", 5, "0_0"),
        ("FrameReferenceTime", None, "3_2"),
        ("RadionuclideTotalDose", None, "0_0"),
        ("RadionuclideTotalDose", 50_000, "0_0"),
        ("RadionuclideHalfLife", None, "0_0"),
        ("RadiopharmaceuticalStartTime", None, "4_1"),
        # Just after the scan, which must not be read as yesterday.
        ("RadiopharmaceuticalStartTime", "110500", "4_1"),
    ],
)
def test_a_missing_or_implausible_tag_is_named_in_the_error(
    copy_modified_series, tmp_path, capsys, keyword, value, object_name
):
    series = copy_modified_series(
        lambda dataset, radiopharmaceutical: setattr(
            radiopharmaceutical if keyword.startswith("Radio") else dataset, keyword, value
        ),
        object_name,
    )
    assert run_command("suv", series, "--out", tmp_path / "suv.nii.gz") == 1
    assert keyword in capsys.readouterr().err and not (tmp_path / "suv.nii.gz").exists()


def test_lean_mass_suv_uses_the_given_weight_and_sex(pet_directory, copy_modified_series, tmp_path):
    series = copy_modified_series(lambda dataset, _radiopharmaceutical: setattr(dataset, "PatientWeight", None))
    lean_kg = 9270 * 70 / (8780 + 244 * 70 / 1.75**2)
    percentiles = compute_suv_percentiles(pet_directory, series, tmp_path, "--weight", 70, "--sex", "F", "--lean")
    assert percentiles[1] == pytest.approx(lean_kg / 70, rel=0.002)


def test_the_liver_of_a_real_series_has_a_typical_suv(pet_directory, tmp_path):
    assert run_command("suv", pet_directory / "acrin-nsclc-042", "--out", tmp_path / "suv.nrrd") == 0
    suv = sitk.ReadImage(tmp_path / "suv.nrrd")
    x, y, z = suv.TransformPhysicalPointToIndex((-90, -50, -240))
    assert 1.2 < sitk.GetArrayFromImage(suv)[z - 2 : z + 3, y - 2 : y + 3, x - 2 : x + 3].mean() < 3

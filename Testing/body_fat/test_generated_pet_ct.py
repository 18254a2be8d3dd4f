"""Tests of SUV, brown fat and landmarks on generated scans, which need no downloaded data."""

from contextlib import nullcontext

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from body_phantoms import create_abdomen_phantom
from scipy import ndimage
from support import run_command, write_dicom, write_volume

import EpicardialFatLib as ef
from EpicardialFatLib.body_fat.landmarks.features import compute_tissue_features
from EpicardialFatLib.body_fat.landmarks.matching import Exemplar, match_exemplar
from EpicardialFatLib.body_fat.landmarks.thumbnails import create_body_thumbnails
from EpicardialFatLib.body_fat.pet.tracer import check_fdg
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.phantom import create_thorax_phantom

WEIGHT_KG = 80
DOSE_BQ = 3e8
HALF_LIFE_S = 6586.2
BQ_ML_PER_SUV = DOSE_BQ / 2 ** (3600 / HALF_LIFE_S) / (1000 * WEIGHT_KG)  # An hour after the injection.


def write_pet(directory, suv, activity_per_suv=BQ_ML_PER_SUV, injection_time="090000", dose=DOSE_BQ, **tags):
    """Write the volume `suv` to `directory` as a DICOM PET series, whose header `tags` override."""
    radiopharmaceutical = pydicom.Dataset()
    radiopharmaceutical.RadionuclideTotalDose = dose
    radiopharmaceutical.RadionuclideHalfLife = HALF_LIFE_S
    radiopharmaceutical.RadiopharmaceuticalStartTime = injection_time
    radiopharmaceutical.Radiopharmaceutical = "Fluorodeoxyglucose"
    header = {
        **dict.fromkeys(("SeriesDate", "AcquisitionDate"), "20240131"),
        **dict.fromkeys(("SeriesTime", "AcquisitionTime"), "100000"),
        "SOPClassUID": pydicom.uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "Units": "BQML",
        "DecayCorrection": "START",
        "CorrectedImage": ["ATTN", "DECY"],
        "PatientWeight": WEIGHT_KG,
        "RescaleIntercept": 0,
        "RadiopharmaceuticalInformationSequence": [radiopharmaceutical],
    }

    def set_scaled_pixels(dataset, index):
        values = suv.voxels[index] * activity_per_suv
        dataset.RescaleSlope = f"{values.max() / 30_000:.8g}"
        dataset.set_pixel_data(np.rint(values / float(dataset.RescaleSlope)).astype(np.uint16), "MONOCHROME2", 16)

    write_dicom(directory, suv, modify_dataset=set_scaled_pixels, **header | tags)
    return directory


@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"dose": DOSE_BQ / 1e6},
        {"activity_per_suv": DOSE_BQ / (1000 * WEIGHT_KG), "DecayCorrection": "ADMIN"},
        {"activity_per_suv": 1, "Units": "GML"},
        {"injection_time": "233000", "SeriesTime": "003000", "AcquisitionTime": "003000"},
    ],
)
def test_every_encoding_yields_the_original_suv(tmp_path, encoding):
    suv = Volume(np.random.default_rng(0).uniform(0.2, 4, (4, 8, 8)), Grid.create_axial((4, 8, 8), (4, 4, 4)))
    assert run_command("suv", write_pet(tmp_path / "pet", suv, **encoding), "--out", tmp_path / "suv.nrrd") == 0
    assert sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "suv.nrrd")) == pytest.approx(suv.voxels, abs=1e-3)


def test_a_missing_weight_is_named_in_the_error(tmp_path, capsys):
    suv = Volume(np.ones((4, 8, 8)), Grid.create_axial((4, 8, 8), (4, 4, 4)))
    assert run_command("suv", write_pet(tmp_path / "pet", suv, PatientWeight=None), "--out", tmp_path / "suv.nrrd") == 1
    assert "PatientWeight" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "is_rejected"),
    [
        *(
            (name, False)
            for name in ("FDG -- fluorodeoxyglucose", "18F-FDG", "Fludeoxyglucose F^18^", "", "F-18", "Solution")
        ),
        *((name, True) for name in ("FLT -- fluorothymidine", "18F-PSMA-1007", "Sodium fluoride", "NaF", "F-DOPA")),
    ],
)
def test_only_tracers_named_as_other_than_fdg_are_rejected(name, is_rejected):
    dataset = pydicom.Dataset()
    radiopharmaceutical = pydicom.Dataset()
    radiopharmaceutical.Radiopharmaceutical = name
    radiopharmaceutical.RadionuclideHalfLife = HALF_LIFE_S
    dataset.RadiopharmaceuticalInformationSequence = [radiopharmaceutical]
    with pytest.raises(ef.InputError, match="only for FDG") if is_rejected else nullcontext():
        check_fdg(dataset)


def test_uptake_in_fat_is_brown_fat_and_uptake_in_a_kidney_is_not(tmp_path):
    ct, subcutaneous, _ = create_abdomen_phantom(subcutaneous_mm=36, pixel_mm=2, slice_count=20)
    z, y, x = (index * step for index, step in zip(np.indices(ct.grid.shape, sparse=True), (3, 2, 2), strict=True))
    depot, kidney = (
        (z - 30) ** 2 + (y - row) ** 2 + (x - column) ** 2 <= 13**2 for row, column in ((185, 437), (210, 218))
    )
    assert subcutaneous[depot].all()
    # Denser and less homogeneous than white fat.
    ct.voxels[depot] = np.random.default_rng(0).normal(-75, 28, depot.sum())
    suv = ndimage.gaussian_filter(0.7 * (ct.voxels > -300) + 6 * depot + 9 * kidney, (1, 1.5, 1.5))
    write_volume(tmp_path / "ct.nrrd", ct)
    result = ef.measure_brown_fat(
        tmp_path / "ct.nrrd", write_pet(tmp_path / "pet", Volume(suv, ct.grid)), whole_scan=True
    )
    predicted = sitk.GetArrayFromImage(result.masks["Brown fat"]) == 1
    row = result.row()
    assert 2 * (predicted & depot).sum() / (predicted.sum() + depot.sum()) > 0.8
    assert (row["depots"], row["suv_max"]) == (1, pytest.approx(suv[depot].max(), rel=0.01))


def test_landmarks_transfer_to_a_partial_scan_of_a_taller_body():
    def extract_features(ct):
        positions_mm, thumbnails = create_body_thumbnails(Scan(ct))
        return positions_mm, compute_tissue_features(thumbnails)

    ct = create_thorax_phantom(pixel_mm=3).scan.ct
    taller_ct = create_thorax_phantom(pixel_mm=2.5, noise_hu=25).scan.ct
    taller_ct = Volume(taller_ct.voxels[8:], Grid.create_axial(taller_ct.voxels[8:].shape, (2.5 * 1.1, 2.5, 2.5)))
    exemplar_landmarks_mm = {"bottom of the heart": 35, "top of the heart": 135}
    landmarks_mm = match_exemplar(
        *extract_features(taller_ct), Exemplar(*extract_features(ct), exemplar_landmarks_mm)
    ).landmarks_mm
    assert landmarks_mm == pytest.approx(
        {name: 1.1 * (position_mm - 20) for name, position_mm in exemplar_landmarks_mm.items()}, abs=8
    )

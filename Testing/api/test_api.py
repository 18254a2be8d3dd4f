"""The documented Python API."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from body_phantoms import create_abdomen_phantom
from support import create_uid, read_table, run_command, write_dicom, write_mask, write_volume

import EpicardialFatLib as ef
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.phantom import PHANTOM_FAT_ML
from EpicardialFatLib.results.scan_lookup import locate_scan

REPOSITORY_ROOT = Path(__file__).parents[2]
# The example in the manual of release 0.2, verbatim.
RELEASED_EXAMPLE = """
from pathlib import Path

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.model import Model

model = Model()
for source in find_sources([Path("scans")]):
    record = measure_scan(source.read(), model=model, body=BodySize(175, 80)).record
    print(source.name, record.measurements.eat_volume_ml, record.eat_index_ml_m2, record.flags)
"""


@pytest.fixture
def working_directory(tmp_path, phantom, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume(tmp_path / "scans/ct.nii.gz", phantom.scan.ct, "RAI")
    write_mask(tmp_path / "pericardium.nrrd", phantom.scan, phantom.pericardium)
    return tmp_path


def test_file_dicom_and_image_inputs_give_the_same_row_as_the_command(working_directory, phantom):
    write_dicom(working_directory / "dicom", phantom.scan.ct)
    assert run_command("measure", "scans", "--height", 175, "--weight", 80, "--out", "out") == 0
    expected = read_table(working_directory / "out")["ct"]
    for scan in ("scans/ct.nii.gz", working_directory / "dicom", sitk.ReadImage("scans/ct.nii.gz")):
        row = ef.measure(scan, height_cm=175, weight_kg=80).row()
        assert list(row) == list(expected)
        for column in ("eat_volume_ml", "eat_index_ml_m2"):
            assert row[column] == pytest.approx(float(expected[column]), abs=1e-3)


def test_masks_have_the_scan_geometry_and_the_reported_volume(working_directory):
    image = sitk.ReadImage("scans/ct.nii.gz")
    result = ef.measure(image, pericardium=sitk.ReadImage("pericardium.nrrd"), hu=(-150, -50))
    fat_mask = result.masks["Epicardial fat"]
    hu = sitk.GetArrayFromImage(image)[sitk.GetArrayFromImage(fat_mask) == 1]
    assert fat_mask.IsSameImageGeometryAs(image) and hu.min() >= -150 and hu.max() <= -50
    assert hu.size * np.prod(image.GetSpacing()) / 1000 == pytest.approx(result.row()["eat_volume_ml"])
    assert result.row()["eat_volume_ml"] == pytest.approx(PHANTOM_FAT_ML, rel=0.03) and result.flags == {}


def test_saved_results_open_for_review_and_overwrite_no_other_or_reviewed_case(working_directory, phantom):
    scans = ["scans/ct.nii.gz", to_itk(phantom.scan.ct) + 1, to_itk(phantom.scan.ct) + 3]
    results = [ef.measure(scan, pericardium="pericardium.nrrd") for scan in scans]
    case_ids = [result.save("out").name for result in (*results, results[1])]
    assert len(set(case_ids)) == len(read_table(working_directory / "out")) == 3 and case_ids[1] == case_ids[3]
    store = EpicardialStore(working_directory / "out")
    for case_id, result in zip(case_ids, results, strict=False):
        case = store.open_case(case_id, locate_scan(store.read_record(case_id), store.path))
        assert case.record.primary_volume_ml == pytest.approx(result.row()["eat_volume_ml"])
    store.save_case(case.apply_review("accepted"))
    with pytest.raises(ef.InputError, match="reader"):
        results[-1].save("out")


@pytest.mark.parametrize(
    ("scan", "options", "expected_message"),
    [
        ("absent.nii", {}, "does not exist"),
        (".", {}, "2 scans"),
        ("scans", {"height_cm": 1.75}, "metres"),
        ("scans", {"hu": (-30, -190)}, "low to high"),
        ("scans", {"series_uid": "1.2"}, "no series"),
        (sitk.Image([8] * 4, sitk.sitkInt16), {}, "4D"),
    ],
)
def test_an_invalid_argument_raises_an_error_with_its_cause(working_directory, scan, options, expected_message):
    with pytest.raises(ef.InputError, match=expected_message):
        ef.measure(scan, **options)


def test_numpy_values_are_accepted_and_the_result_is_picklable(working_directory):
    body_size = {"height_cm": np.int64(175), "weight_kg": np.nan}
    result = ef.measure(
        "scans", pericardium="pericardium.nrrd", hu=np.array([-190, -30]), level_set=np.False_, **body_size
    )
    unpickled = pickle.loads(pickle.dumps(result))
    assert unpickled.row() == result.row() and unpickled.save("out").is_dir()
    assert [read_table(working_directory / "out")["ct"][name] for name in body_size] == ["175", ""]


def test_saving_a_second_series_of_a_study_is_flagged(working_directory, phantom):
    study_uid = create_uid()
    series_uids = [create_uid(), create_uid()]
    for index, series_uid in enumerate(series_uids):
        write_dicom(
            working_directory / f"dicom/{index}",
            phantom.scan.ct,
            StudyInstanceUID=study_uid,
            SeriesInstanceUID=series_uid,
        )
    for series_uid in series_uids:
        ef.measure("dicom", pericardium="pericardium.nrrd", series_uid=series_uid).save("out")
    assert sorted(row["flags"] for row in read_table(working_directory / "out").values()) == ["", "same_study"]


def test_measure_abdomen_returns_the_fat_volume_and_masks():
    ct, subcutaneous, _ = create_abdomen_phantom(subcutaneous_mm=20, pixel_mm=2, slice_count=6)
    result = ef.measure_abdomen(to_itk(ct), whole_scan=True)
    assert result.row()["sat_volume_ml"] == pytest.approx(subcutaneous.sum() * ct.grid.voxel_ml, rel=0.08)
    assert "Visceral fat" in result.masks


def test_the_released_and_the_documented_examples_run(working_directory, capsys):
    exec(RELEASED_EXAMPLE, {})
    name, volume_ml, *_ = capsys.readouterr().out.split()
    assert name == "ct" and float(volume_ml) == pytest.approx(PHANTOM_FAT_ML, rel=0.1)
    (working_directory / "scans/ct.nii.gz").rename("ct.nii.gz")
    manual = (REPOSITORY_ROOT / "docs/reference/python.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], {})
    assert float(read_table(working_directory / "results")["ct"]["eat_volume_ml"]) == pytest.approx(
        float(volume_ml), abs=1e-3
    )


def test_importing_the_package_does_not_import_numpy():
    code = "import sys, EpicardialFatLib; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY_ROOT).returncode == 0

"""The `demo` and `measure` commands."""

import shutil

import pytest
from support import BIRTH_DATE, read_scan, read_table, run_command, write_dicom, write_mask, write_volume

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.phantom import PHANTOM_FAT_ML


def accept_case(cohort, case_id):
    store = EpicardialStore(cohort.output_directory)
    store.save_case(
        store.load_case(case_id, read_scan(cohort.scans_directory / f"{case_id}.nrrd")).apply_review(
            "accepted", reader="R"
        )
    )


def test_the_demo_measures_the_phantom_with_the_model(tmp_path, capsys):
    assert run_command("demo", "--out", tmp_path) == 0
    row = read_table(tmp_path)["synthetic-phantom"]
    assert float(row["eat_volume_ml"]) == pytest.approx(PHANTOM_FAT_ML, rel=0.03) and row["model_version"]
    assert "synthetic" in capsys.readouterr().out and (tmp_path / "synthetic-phantom/preview.png").exists()


def test_a_damaged_scan_fails_with_a_message_and_the_others_are_measured(cohort, capsys):
    cohort.add_scan("broken").write_bytes(b"not an image")
    assert cohort.run_batch() == 1
    table = read_table(cohort.output_directory)
    assert [row["status"] for row in table.values()] == ["automatic", "automatic", "failed"]
    assert table["broken"]["eat_volume_ml"] == "" and "damaged" in capsys.readouterr().err


def test_an_empty_directory_is_reported(tmp_path, capsys):
    assert run_command("measure", tmp_path, "--out", tmp_path / "out") == 1
    assert "holds no scan" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--height", "1.8"], "metres"),
        (["--height", "180"], "one patient"),
        (["--hu", "-30", "-190"], "low to high"),
        (["--model", "."], "model.json is missing or damaged"),
        (["--patients", "absent.csv"], "missing"),
    ],
)
def test_invalid_options_are_refused_before_measuring(cohort, capsys, options, expected_message):
    assert cohort.run_batch(*options) == 2
    assert expected_message in capsys.readouterr().err and not cohort.output_directory.exists()


def test_dicom_is_indexed_from_its_header_and_leaks_no_name(tmp_path, phantom, capfd):
    write_dicom(tmp_path / "Müller Jürgen", phantom.scan.ct, PatientSize=1.8, PatientWeight=80)
    mask_path = write_mask(tmp_path / "mask.nrrd", phantom.scan, phantom.pericardium)
    assert (
        run_command("measure", tmp_path / "Müller Jürgen", "--pericardium", mask_path, "--out", tmp_path / "out") == 0
    )
    assert run_command("export", tmp_path / "out", "--out", tmp_path / "out/export") == 0
    (row,) = read_table(tmp_path / "out").values()
    assert (row["patient_id"], row["study_date"], row["bsa_m2"], row["kvp"]) == ("00123", "2024-01-31", "2", "120")
    assert float(row["eat_index_ml_m2"]) == pytest.approx(float(row["eat_volume_ml"]) / 2, abs=1e-3)
    output_texts = [
        path.read_text() for path in (tmp_path / "out").rglob("*") if path.suffix in (".json", ".csv", ".html")
    ]
    for text in (*output_texts, *capfd.readouterr()):
        assert not any(identifier in text for identifier in ("ller J", "ller^", BIRTH_DATE))


def test_a_rerun_measures_only_cases_whose_scan_or_settings_changed(cohort, capsys):
    cohort.run_batch()
    first_table = read_table(cohort.output_directory)
    cohort.add_scan("b", offset_hu=30)
    capsys.readouterr()
    cohort.run_batch()
    assert [("(kept)" in line) for line in capsys.readouterr().out.splitlines()[:2]] == [True, False]
    assert read_table(cohort.output_directory)["b"]["eat_mean_hu"] != first_table["b"]["eat_mean_hu"]
    cohort.run_batch("--hu", "-190", "-90")
    row = read_table(cohort.output_directory)["a"]
    assert row["eat_volume_standard_ml"] == first_table["a"]["eat_volume_ml"] != row["eat_volume_ml"]


def test_a_rerun_updates_only_the_body_size_of_a_reviewed_case(cohort, tmp_path, capsys):
    cohort.run_batch()
    accept_case(cohort, "a")
    accepted_ml = read_table(cohort.output_directory)["a"]["eat_volume_ml"]
    (tmp_path / "p.csv").write_text("case_id;height;weight\na;180;80\nP9;170;70\nJane Roe;170;70\n")
    cohort.run_batch("--hu", "-190", "-90", "--patients", tmp_path / "p.csv")
    row = read_table(cohort.output_directory)["a"]
    assert (row["status"], row["eat_volume_ml"], row["bsa_m2"]) == ("accepted", accepted_ml, "2")
    stderr = capsys.readouterr().err
    assert "matches no scan: case_id P9" in stderr and "Line 4 of the patient table matches no scan." in stderr
    cohort.add_scan("a", offset_hu=30)
    cohort.run_batch()
    table = read_table(cohort.output_directory)
    assert len(table) == 3 and table["a"] == row


def test_scans_with_one_file_name_get_distinct_cases_that_survive_a_move(tmp_path, phantom):
    def measure_new_scan(directory_name, offset_hu):
        scan = write_volume(
            tmp_path / directory_name / "ct.nrrd", Volume(phantom.scan.ct.voxels + offset_hu, phantom.scan.ct.grid)
        )
        run_command("measure", scan, "--pericardium", mask_path, "--out", tmp_path / "out")
        return read_table(tmp_path / "out")

    mask_path = write_mask(tmp_path / "mask.nrrd", phantom.scan, phantom.pericardium)
    first_table = measure_new_scan("one", 0)
    second_table = measure_new_scan("two", 9)
    assert len(second_table) == 2 and second_table["ct"] == first_table["ct"]
    shutil.rmtree(tmp_path / "two")
    assert measure_new_scan("three", 9) == second_table

"""The command line's outputs, compared with those in `expected/`.

Each file there lists the environments that reproduced it bit for bit. In those, the row and the mask checksums must be
identical. Another processor or library release may round differently, so elsewhere the comparison has tolerances.

`pytest Testing/golden --record-golden` writes the files. Where the outputs are unchanged, it adds the environment.
"""

import json
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401 (`threadpool_limits` affects only the BLAS libraries that are already loaded.)
from golden.environment import describe_environment
from golden.outputs import summarize_results
from threadpoolctl import threadpool_limits

from EpicardialFatLib.cli.main import main

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
RELATIVE_TOLERANCE = 0.005
CENTROID_TOLERANCE_VOXELS = 0.25

# An argument of the form `fixture:path` is a path in the directory that the fixture returns.
COMMANDS = {
    "phantom": "measure generated_directory:phantom.nrrd --height 180 --weight 80",
    "phantom-noisy": "measure generated_directory:noisy-phantom.nrrd --hu -150 -50",
    "phantom-level-set": "measure generated_directory:phantom.nrrd --level-set --upper-limit none",
    "phantom-abdomen": "abdomen generated_directory:abdomen.nrrd --whole-scan --height 180 --weight 80",
    "phantom-brown-fat": "brown-fat generated_directory:abdomen.nrrd generated_directory:pet --whole-scan",
    "real-calcium": "measure data_directory:calcium/ct/ca02.nii.gz",
    "real-chest-noncontrast": "measure data_directory:chest/ct/lctsc-s1-101.nii.gz",
    "real-chest-contrast": "measure data_directory:chest/ct/lidc-0001.nii.gz",
    "real-noisy": "measure data_directory:native/ct/lidc-0306.nii.gz",
    "real-sharp-kernel": "measure data_directory:pairs/tcga-5072__3-contrast-sharp.nii.gz",
    "real-dicom": "measure unpacked_directory:ct",
    "real-abdomen": "abdomen data_directory:abdomen/acrin-flt-001.nii.gz",
    "real-pet-ct": "brown-fat data_directory:chest/ct/acrin-nsclc-042.nii.gz unpacked_directory:pet",
}


@pytest.mark.parametrize("case_name", COMMANDS)
def test_outputs_match_the_recorded_outputs(request, tmp_path, case_name):
    arguments = [resolve_argument(request, argument) for argument in COMMANDS[case_name].split()]
    with threadpool_limits(1, "blas"):  # The thread count changes the order of summation.
        assert main([*arguments, "--out", str(tmp_path)]) == 0
    actual = summarize_results(tmp_path)
    expected_path = EXPECTED_DIRECTORY / f"{case_name}.json"
    if request.config.getoption("--record-golden", default=False):
        record_outputs(expected_path, actual)
    recording = json.loads(expected_path.read_text(encoding="utf-8"))
    expected = recording["outputs"]

    assert list(actual["row"]) == list(expected["row"])
    assert actual["key_paths"] == expected["key_paths"]
    assert list(actual["segments"]) == list(expected["segments"])
    if describe_environment() in recording["exact_environments"]:
        assert actual["row"] == expected["row"]
        assert actual["segments"] == expected["segments"]
    else:
        assert_rows_are_close(actual["row"], expected["row"])
        assert_segments_are_close(actual["segments"], expected["segments"])


def resolve_argument(request, argument):
    fixture_name, separator, relative_path = argument.partition(":")
    return str(request.getfixturevalue(fixture_name) / relative_path) if separator else argument


def record_outputs(path, outputs):
    """Write `outputs` to `path`, keeping the environments listed there only if they gave the same outputs."""
    environments = {describe_environment()}
    if path.exists():
        previous_recording = json.loads(path.read_text(encoding="utf-8"))
        if json.dumps(previous_recording["outputs"]) == json.dumps(outputs):
            environments.update(previous_recording["exact_environments"])
    recording = {"exact_environments": sorted(environments), "outputs": outputs}
    path.write_text(json.dumps(recording, indent=1) + "\n", encoding="utf-8", newline="\n")


def assert_rows_are_close(actual_row, expected_row):
    for column, expected_text in expected_row.items():
        if actual_row[column] != expected_text:
            assert is_number(expected_text) and is_number(actual_row[column]), (column, actual_row[column])
            # The table rounds its numbers, so the last decimal can change by one.
            decimal_count = max(len(text.partition(".")[2]) for text in (expected_text, actual_row[column]))
            rounding_tolerance = 1.01 * 10**-decimal_count if decimal_count else 0
            expected_value = pytest.approx(float(expected_text), rel=RELATIVE_TOLERANCE, abs=rounding_tolerance)
            assert float(actual_row[column]) == expected_value, column


def assert_segments_are_close(actual_segments, expected_segments):
    for name, expected in expected_segments.items():
        actual = actual_segments[name]
        assert actual["voxel_count"] == pytest.approx(expected["voxel_count"], rel=RELATIVE_TOLERANCE, abs=2), name
        assert actual["centroid_index"] == pytest.approx(expected["centroid_index"], abs=CENTROID_TOLERANCE_VOXELS), (
            name
        )


def is_number(text):
    return text.removeprefix("-").replace(".", "", 1).isdigit()

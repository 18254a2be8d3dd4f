"""The input directories of the golden cases, and the `--record-golden` option."""

import shutil

import pytest
from golden.generated_scans import write_abdomen_ct, write_abdomen_pet, write_noisy_copy

from EpicardialFatLib.cli.main import main


def pytest_addoption(parser):
    parser.addoption("--record-golden", action="store_true", help="write the golden outputs to Testing/golden/expected")


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """Return the output directory of `demo`, with the chest phantom and its results."""
    directory = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(directory)]) == 0
    return directory


@pytest.fixture(scope="session")
def generated_directory(tmp_path_factory, demo_directory):
    directory = tmp_path_factory.mktemp("generated")
    shutil.copyfile(demo_directory / "synthetic-phantom.nrrd", directory / "phantom.nrrd")
    write_noisy_copy(directory / "phantom.nrrd", directory / "noisy-phantom.nrrd", noise_hu=50)
    write_abdomen_ct(directory / "abdomen.nrrd")
    write_abdomen_pet(directory / "pet")
    return directory


@pytest.fixture(scope="session")
def unpacked_directory(tmp_path_factory, data_directory):
    """Unpack the real DICOM series, which the data directory holds as archives."""
    directory = tmp_path_factory.mktemp("unpacked")
    shutil.unpack_archive(data_directory / "dicom/lungdx-a0002.tar.xz", directory / "ct", filter="data")
    shutil.unpack_archive(data_directory / "pet/acrin-nsclc-042-pet.tar.xz", directory / "pet", filter="data")
    return directory

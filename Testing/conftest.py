"""The configuration and the fixtures shared by all tests."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.networks.model import Model
from EpicardialFatLib.phantom import create_thorax_phantom

MAX_WORKER_COUNT = 4
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


def pytest_configure(config):
    if find_spec("hypothesis"):  # The scene tests also run without it.
        from hypothesis import settings

        settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
        settings.load_profile("quick")
    if config.getoption("numprocesses", default=None):  # The workers of pytest-xdist share the cores.
        for name in THREAD_COUNT_VARIABLES:
            os.environ.setdefault(name, "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return min(os.cpu_count() or 1, MAX_WORKER_COUNT)


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("EPICARDIAL_FAT_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
    if not (directory / "calcium").is_dir():
        pytest.skip("the real scans are absent; set EPICARDIAL_FAT_DATA")
    return directory


@pytest.fixture(scope="session")
def pet_directory(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pet")
    for archive in data_directory.glob("pet/*.tar.xz"):
        shutil.unpack_archive(archive, directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def model():
    return Model(device="cpu")


@pytest.fixture(scope="session")
def phantom():
    return create_thorax_phantom(pixel_mm=1.0, slice_spacing_mm=2.5, field_of_view_mm=200)


@pytest.fixture(scope="session")
def phantom_case(phantom):
    return measure_scan(phantom.scan, case_id="phantom", pericardium=phantom.pericardium)

"""A small cohort for the command-line tests."""

from types import SimpleNamespace

import pytest
from support import run_command, write_mask, write_volume

from EpicardialFatLib.images.geometry.volume import Volume


@pytest.fixture
def cohort(tmp_path, phantom):
    """Write the scans `a` and `b` with pericardium masks, so that measuring them runs no network."""
    scans_directory = tmp_path / "scans"
    masks_directory = tmp_path / "masks"
    output_directory = tmp_path / "out"

    def add_scan(name, offset_hu=0):
        write_mask(masks_directory / f"{name}.nrrd", phantom.scan, phantom.pericardium)
        return write_volume(
            scans_directory / f"{name}.nrrd", Volume(phantom.scan.ct.voxels + offset_hu, phantom.scan.ct.grid)
        )

    def build_arguments(*extra_arguments):
        return [
            "measure",
            scans_directory,
            "--pericardium",
            masks_directory,
            "--out",
            output_directory,
            *extra_arguments,
        ]

    for index, name in enumerate("ab"):
        add_scan(name, offset_hu=index)
    return SimpleNamespace(
        scans_directory=scans_directory,
        masks_directory=masks_directory,
        output_directory=output_directory,
        add_scan=add_scan,
        build_arguments=build_arguments,
        run_batch=lambda *extra_arguments: run_command(*build_arguments(*extra_arguments)),
    )

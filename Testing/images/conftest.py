"""A small CT for the image tests."""

import numpy as np
import pytest

from EpicardialFatLib.images.geometry.volume import Grid, Volume


@pytest.fixture(scope="session")
def coarse_ct(phantom):
    """Return the thorax phantom subsampled to 34 slices, 5 mm apart."""
    voxels = phantom.scan.ct.voxels[::2, ::3, ::3].clip(min=-1024)
    return Volume(voxels, Grid(voxels.shape, phantom.scan.ct.grid.steps_mm * (2, 3, 3), np.array([-90.0, -80, 300])))

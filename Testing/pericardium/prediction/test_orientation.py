"""Detection of scans with a wrong orientation in their header."""

import numpy as np
import pytest
from support import read_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan


@pytest.mark.parametrize(
    ("axis_order", "flipped_axes", "expected_text"),
    [
        ((0, 1, 2), (0,), "superior and inferior"),
        ((0, 1, 2), (1, 2), "anterior and posterior"),
        ((2, 1, 0), (), "axes"),
    ],
)
def test_misoriented_scan_is_rejected_with_cause(data_directory, model, axis_order, flipped_axes, expected_text):
    ct = read_scan(data_directory / "calcium/ct/ca04.nii.gz").ct
    voxels = np.flip(ct.voxels.transpose(axis_order), flipped_axes)
    with pytest.raises(InputError, match=f"orientation is probably wrong.*{expected_text}"):
        measure_scan(
            Scan(Volume(voxels, Grid.create_axial(voxels.shape, ct.grid.spacing_mm[list(axis_order)]))), model=model
        )

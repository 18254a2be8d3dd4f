"""Properties of reorientation, cropped masks and resampling."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.resampling import SamplingGrid, resample_array
from EpicardialFatLib.images.geometry.volume import Grid, Orientation, Volume

SHAPE = (6, 7, 8)
FULL_BOX = Grid.create_axial(SHAPE, (1, 1, 1)).box


@st.composite
def generate_masks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    mask = np.zeros(SHAPE, bool)
    box = tuple(slice(*sorted(rng.integers(0, size + 1, 2))) for size in SHAPE)
    mask[box] = rng.random(SHAPE)[box] < 0.6
    return mask


@given(st.sampled_from(list(permutations(range(3)))), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_reorienting_preserves_the_patient_position_of_every_voxel(axis_order, signs):
    grid = Grid(SHAPE, np.eye(3)[:, axis_order] * signs * (3, 0.5, 0.7) + 0.02, np.array([5.0, -7, 11]))
    stored_volume = Volume(np.arange(np.prod(SHAPE)).reshape(SHAPE), grid)
    axial_volume = stored_volume.to_axial()
    orientation = Orientation.from_grid(grid)
    assert (np.diag(axial_volume.grid.steps_mm[::-1]) > 0.4).all()
    assert np.allclose(
        axial_volume.grid.to_lps([1, 2, 3]), grid.to_lps(np.unravel_index(axial_volume.voxels[1, 2, 3], SHAPE))
    )
    box = np.s_[1:3, 0:4, 2:3]
    assert np.array_equal(
        orientation.to_stored(axial_volume.voxels[box]), stored_volume.voxels[orientation.to_stored_box(box, grid)]
    )


@given(generate_masks(), generate_masks())
def test_cropped_mask_operations_match_those_on_full_arrays(first_mask, second_mask):
    first_cropped = CroppedMask.from_mask(first_mask)
    second_cropped = CroppedMask.from_mask(second_mask)
    assert np.array_equal((first_cropped | second_cropped).to_array(FULL_BOX), first_mask | second_mask)
    assert np.array_equal((first_cropped - second_cropped).to_array(FULL_BOX), first_mask & ~second_mask)
    assert first_cropped.select_slices(2, 4).count_voxels() == first_mask[2:5].sum()


@pytest.mark.parametrize("spacing_mm", [0.3, 1, 2.5])
def test_resampling_preserves_a_linear_ramp(spacing_mm):
    source = SamplingGrid(np.zeros(3), np.ones(3), (30, 30, 30))
    target = SamplingGrid(np.full(3, 5.2), np.full(3, spacing_mm), (6, 6, 6))
    result = resample_array(np.tensordot([1, 2, 3], np.indices(source.shape), 1), source, target)
    assert np.allclose(result, np.tensordot([1, 2, 3], 5.2 + spacing_mm * np.indices(target.shape), 1), atol=0.25)

"""The fat probe, on synthetic and real scans."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support import read_scan

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.probe import is_large_volume_change, probe_fat
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.volume import Grid, Volume


def create_fat_muscle_volume():
    hu = np.random.default_rng(0).normal(-105, 20, (9, 80, 80))
    hu[:, :, 44:] += 145
    hu[:, :20] = -850
    return Volume(hu.round().astype(np.int16), Grid.create_axial(hu.shape, (2, 0.4, 0.4)))


@pytest.mark.parametrize("column", [20, 41], ids=["in fat", "a third in muscle"])
def test_probe_estimates_mean_and_sd_of_fat_only(column):
    ct = create_fat_muscle_volume()
    probe = probe_fat(ct, ct.grid.to_lps([4, 50, column]))
    assert (probe.mean_hu, probe.sd_hu) == pytest.approx((-105, 20), abs=3)
    assert (probe.window.low, probe.window.high) == pytest.approx((-145, -65), abs=7)


@pytest.mark.parametrize("index", [(4, 50, 70), (4, 5, 20), (4, 50, 200)], ids=["muscle", "lung", "outside"])
def test_probe_outside_fat_raises(index):
    ct = create_fat_muscle_volume()
    with pytest.raises(InputError, match=r"missed|outside"):
        probe_fat(ct, ct.grid.to_lps(index))


def test_multiple_points_are_pooled():
    ct = create_fat_muscle_volume()
    ct.voxels[:, 60:] -= 20
    probe = probe_fat(ct, ct.grid.to_lps([[4, 35, 20], [4, 70, 20]]))
    assert probe.point_count == 2 and (probe.mean_hu, probe.sd_hu) == pytest.approx((-115, 20), abs=2)


def test_large_volume_change_is_detected_in_both_directions():
    assert [is_large_volume_change(58, proposed_ml) for proposed_ml in (36, 55, 63, 84)] == [True, False, False, True]


@pytest.mark.parametrize("scan_name", ["ca02", "ca05", "ca10", "ca12"])
def test_random_points_in_real_fat_give_stable_volume(data_directory, scan_name):
    ct = read_scan(data_directory / f"calcium/ct/{scan_name}.nii.gz").ct
    fat_mask, pericardium_mask = (
        sitk.GetArrayFromImage(sitk.ReadImage(data_directory / f"calcium/{label_directory}/{scan_name}.nii.gz")) == 1
        for label_directory in ("fat", "sac")
    )
    heart_hu = ct.voxels[pericardium_mask][::11]
    click_indices = np.argwhere(ndimage.minimum_filter(fat_mask, (1, 9, 9)) & STANDARD_WINDOW.contains_hu(ct.voxels))
    ratios = []
    for index in np.random.default_rng(0).choice(click_indices, 100):
        try:
            window = probe_fat(ct, ct.grid.to_lps(index), heart_hu=heart_hu).window
        except InputError:
            continue
        assert window.high <= -30
        ratios.append(window.contains_hu(heart_hu).sum() / STANDARD_WINDOW.contains_hu(heart_hu).sum())
    assert len(ratios) >= 90 and 0.9 < np.median(ratios) <= 1
    assert np.mean(np.abs(ratios / np.median(ratios) - 1) <= 0.1) >= 0.95

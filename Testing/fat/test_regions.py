"""Regional volumes, thickness and the area profile, on spherical shells with analytic values."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import read_table, run_command, write_mask, write_volume

from EpicardialFatLib.cases.segments import LEFT_VENTRICULAR_FAT
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.area_profile import compute_area_profile
from EpicardialFatLib.fat.regions import (
    TYPICAL_APEX_DIRECTION,
    TYPICAL_LEFT_VENTRICLE_DIRECTION,
    CardiacPlanes,
    estimate_initial_planes,
    split_by_ventricle,
    validate_planes,
)
from EpicardialFatLib.fat.thickness import compute_thickness_map
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid
from EpicardialFatLib.images.io.label_file import read_labels

RADIUS_MM = 45


def create_spherical_shell(thickness_mm, spacing_mm):
    grid = Grid.create_axial(tuple(int(104 / step) for step in spacing_mm), spacing_mm)
    center_mm = np.array([51.3, 50.9, 51.6])
    radii_mm = np.linalg.norm(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) - center_mm, axis=-1)
    pericardium_mask = radii_mm < RADIUS_MM
    return (
        grid,
        center_mm,
        CroppedMask.from_mask(pericardium_mask),
        CroppedMask.from_mask(pericardium_mask & (radii_mm >= RADIUS_MM - thickness_mm)),
    )


SHELL = create_spherical_shell(6, (3, 0.7, 0.7))


@given(st.tuples(*[st.floats(-20, 20)] * 3), st.floats(-20, 15))
def test_oblique_planes_give_analytic_volumes(angles, sulcus_mm):
    grid, center_mm, _, fat = SHELL
    apex = TYPICAL_APEX_DIRECTION / np.linalg.norm(TYPICAL_APEX_DIRECTION)
    left = np.cross(np.cross(apex, TYPICAL_LEFT_VENTRICLE_DIRECTION), apex)
    apex, left = Rotation.from_euler("xyz", angles, degrees=True).apply([apex, left])
    ventricles = split_by_ventricle(
        fat, grid, CardiacPlanes.from_points_and_normals((center_mm + sulcus_mm * apex, -apex), (center_mm, left))
    )
    caps_ml = [
        np.pi * (radius_mm - sulcus_mm) ** 2 * (2 * radius_mm + sulcus_mm) / 3000
        for radius_mm in (RADIUS_MM, RADIUS_MM - 6)
    ]
    expected_ml = (caps_ml[0] - caps_ml[1]) * np.array([1, 0.5, 0.5])
    assert [
        mask.count_voxels() * grid.voxel_ml for mask in (ventricles.combined, ventricles.left, ventricles.right)
    ] == pytest.approx(expected_ml, rel=0.02)
    assert (
        ventricles.left.count_voxels() + ventricles.right.count_voxels() + (fat - ventricles.combined).count_voxels()
        == fat.count_voxels()
    )
    assert (grid.crop_to_box(fat.box).to_lps(np.argwhere(ventricles.left.mask)).mean(axis=0) - center_mm) @ left > 10


@pytest.mark.parametrize("thickness_mm", [2, 5, 12])
@pytest.mark.parametrize("spacing_mm", [(0.8, 0.8, 0.8), (3, 0.7, 0.7)])
def test_shell_thickness_matches_analytic_value(thickness_mm, spacing_mm):
    grid, _, pericardium_mask, fat = create_spherical_shell(thickness_mm, spacing_mm)
    upper_slice = int(0.7 * grid.shape[0])
    for thickness_map in (
        compute_thickness_map(pericardium_mask, pericardium_mask.box[0], fat, grid),
        compute_thickness_map(pericardium_mask, slice(0, upper_slice + 1), fat.select_slices(0, upper_slice), grid),
    ):
        summary = thickness_map.compute_summary()
        assert summary.mean_mm == pytest.approx(thickness_mm, abs=spacing_mm[1] / 2)
        # At the poles, the resolution is the slice spacing.
        assert summary.max_mm == pytest.approx(thickness_mm, abs=max(spacing_mm) / 2)


@pytest.mark.parametrize("normal", [(0, 0, 1), (0.6, -0.64, -0.48)])
def test_sphere_area_profile_runs_from_base_to_apex(normal):
    grid, center_mm, sphere, _ = SHELL
    profile = compute_area_profile(sphere, grid, np.array(normal, float))
    offsets_mm = profile.distances_mm - (center_mm - profile.base_mm) @ profile.direction
    assert profile.direction[2] < 0
    assert profile.areas_cm2 == pytest.approx(np.pi * (RADIUS_MM**2 - offsets_mm**2).clip(0) / 100, abs=1.5)


def test_implausible_planes_are_rejected():
    grid, center_mm, pericardium_mask, _ = SHELL
    with pytest.raises(InputError, match="does not face the apex"):
        CardiacPlanes.from_points_and_normals(
            (center_mm, TYPICAL_LEFT_VENTRICLE_DIRECTION), (center_mm, TYPICAL_APEX_DIRECTION)
        )
    validate_planes(planes := estimate_initial_planes(pericardium_mask, grid), pericardium_mask, grid)
    with pytest.raises(InputError, match="misses the heart"):
        validate_planes(replace(planes, sulcus_mm=(300, 0, 0)), pericardium_mask, grid)


def test_planes_and_level_set_appear_in_table_and_saved_case(tmp_path, phantom):
    write_volume(tmp_path / "scan.nrrd", phantom.scan.ct, "RAI")
    write_mask(tmp_path / "mask.nrrd", phantom.scan, phantom.pericardium)
    arguments = ["measure", tmp_path / "scan.nrrd", "--pericardium", tmp_path / "mask.nrrd", "--out", tmp_path / "out"]
    assert run_command(*arguments) == 0
    row = read_table(tmp_path / "out")["scan"]
    assert (
        row["eat_ventricular_ml"] == row["eat_volume_subvoxel_ml"] == ""
        and 3 < float(row["eat_thickness_mean_mm"]) < 4.2
    )
    planes = estimate_initial_planes(phantom.pericardium, phantom.scan.ct.grid)
    for name, point, normal in (("av", planes.sulcus_mm, planes.to_apex), ("iv", planes.septum_mm, planes.to_left)):
        plane = {"type": "Plane", "coordinateSystem": "LPS", "center": point, "normal": normal}
        (tmp_path / name).write_text(json.dumps({"markups": [plane]}))
    assert (
        run_command(
            *arguments, "--planes", tmp_path / "av", tmp_path / "iv", "--level-set", "--height", 180, "--weight", 80
        )
        == 0
    )
    row = read_table(tmp_path / "out")["scan"]
    regional_volumes_ml = [float(row[f"eat_{name}_ml"]) for name in ("left_ventricular", "right_ventricular", "atrial")]
    assert (
        sum(regional_volumes_ml) == pytest.approx(float(row["eat_volume_ml"]), abs=0.002)
        and min(regional_volumes_ml) > 10
    )
    assert float(row["eat_left_ventricular_index_ml_m2"]) == pytest.approx(regional_volumes_ml[0] / 2, abs=0.001)
    case = EpicardialStore(tmp_path / "out").load_case("scan", phantom.scan)
    saved_mask = CroppedMask.from_mask(
        read_labels(tmp_path / "out/scan/segmentation.seg.nrrd", LEFT_VENTRICULAR_FAT.name).mask.voxels
    )
    assert case.delineation.level_set and saved_mask.count_voxels() == case.segmentation.ventricles.left.count_voxels()
    assert saved_mask.count_voxels() * phantom.scan.ct.grid.voxel_ml == pytest.approx(regional_volumes_ml[0], abs=0.001)

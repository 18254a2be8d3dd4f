"""Drags, drawn contours and strokes on a sphere."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid
from EpicardialFatLib.pericardium.editing.drag import create_paint_constraints, drag_surface
from EpicardialFatLib.pericardium.editing.drawing import draw_contour
from EpicardialFatLib.pericardium.editing.stroke import fit_surface_to_stroke
from EpicardialFatLib.pericardium.editing.view_plane import ViewPlane, trace_outline

GRID = Grid.create_axial((110, 140, 140), (1, 0.8, 0.8))
CENTER_MM = np.array([56.0, 56, 55])
RADIUS_MM = 40
SUPERIOR = np.array([0.0, 0, 1])
POSITIONS_MM = GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1)) - CENTER_MM
SPHERE = CroppedMask.from_mask(np.linalg.norm(POSITIONS_MM, axis=-1) <= RADIUS_MM)


def get_sphere_point(angle, height_mm=0.0, radial_offset_mm=0.0):
    radius_mm = np.sqrt(RADIUS_MM**2 - height_mm**2) + radial_offset_mm
    return CENTER_MM + np.array([radius_mm * np.cos(angle), radius_mm * np.sin(angle), height_mm])


def drag_sphere_point(pericardium_mask, constraints, angle, height_mm, radial_offset_mm, radius_mm=25):
    start_mm = get_sphere_point(angle, height_mm)
    end_mm = get_sphere_point(angle, height_mm, radial_offset_mm)
    return drag_surface(
        pericardium_mask, constraints, GRID, start_mm=start_mm, end_mm=end_mm, normal=SUPERIOR, radius_mm=radius_mm
    )


def measure_contour_distance_mm(pericardium_mask, point_mm):
    plane = ViewPlane(point_mm, np.eye(3)[:2])
    return np.linalg.norm(trace_outline(pericardium_mask, GRID, plane), axis=1).min()


def test_sphere_outline_is_circle_in_oblique_plane():
    plane = ViewPlane(CENTER_MM, np.linalg.qr(np.random.default_rng(1).normal(size=(3, 2)))[0].T)
    radii_mm = np.linalg.norm(trace_outline(SPHERE, GRID, plane), axis=1)
    assert np.abs(radii_mm - RADIUS_MM).max() < 0.5 and abs(radii_mm.mean() - RADIUS_MM) < 0.1


@given(st.floats(0, 6.28), st.integers(-25, 25), st.floats(-14, 14), st.floats(8, 40))
def test_drag_reaches_end_point_and_changes_nothing_beyond_radius(angle, height_mm, radial_offset_mm, radius_mm):
    pericardium_mask, _ = drag_sphere_point(SPHERE, (), angle, height_mm, radial_offset_mm, radius_mm)
    assert measure_contour_distance_mm(pericardium_mask, get_sphere_point(angle, height_mm, radial_offset_mm)) < 0.9
    path_mm = (
        np.linspace(get_sphere_point(angle, height_mm), get_sphere_point(angle, height_mm, radial_offset_mm), 15)
        - CENTER_MM
    )
    changed_points_mm = POSITIONS_MM[pericardium_mask.to_array(GRID.box) != SPHERE.to_array(GRID.box)]
    assert (np.linalg.norm(changed_points_mm[:, None] - path_mm, axis=-1).min(axis=1) <= radius_mm).all()


def test_drag_deforms_adjacent_slices_smoothly():
    pericardium_mask, _ = drag_sphere_point(SPHERE, (), 0, 0, 8)
    gain_mm = (pericardium_mask - SPHERE).to_array(GRID.box)[:, 70].sum(axis=1) * 0.8
    assert np.count_nonzero(gain_mm) > 30 and np.abs(np.diff(gain_mm)).max() <= 1.61


@pytest.mark.parametrize(("angle", "height_mm"), [(0, 6), (0.1, 12), (0.4, 0)])
def test_drag_preserves_earlier_correction(angle, height_mm):
    first_mask, constraints = drag_sphere_point(SPHERE, (), 0, 0, 5)
    plane = ViewPlane(get_sphere_point(angle, height_mm), np.eye(3)[:2])
    outline = trace_outline(first_mask, GRID, plane)
    start_mm = plane.to_lps(outline[np.linalg.norm(outline, axis=1).argmin()])
    end_mm = get_sphere_point(angle, height_mm, -4)
    second_mask, _ = drag_surface(
        first_mask, constraints, GRID, start_mm=start_mm, end_mm=end_mm, normal=SUPERIOR, radius_mm=25
    )
    assert (
        measure_contour_distance_mm(second_mask, get_sphere_point(0, 0, 5)) < 0.7
        and measure_contour_distance_mm(second_mask, end_mm) < 0.9
    )


def test_second_drag_supersedes_constraint_at_same_point():
    first_mask, constraints = drag_sphere_point(SPHERE, (), 0, 0, 5)
    second_mask, constraints = drag_surface(
        first_mask,
        constraints,
        GRID,
        start_mm=get_sphere_point(0, 0, 5),
        end_mm=get_sphere_point(0, 0, 2),
        normal=SUPERIOR,
        radius_mm=25,
    )
    assert measure_contour_distance_mm(second_mask, get_sphere_point(0, 0, 2)) < 0.7 and len(constraints) == 1


def test_drag_preserves_earlier_paint():
    stroke = (
        CroppedMask.from_mask((np.linalg.norm(POSITIONS_MM - (41, 0, 0), axis=-1) < 4) & (POSITIONS_MM[..., 2] == 0))
        - SPHERE
    )
    pericardium_mask, _ = drag_sphere_point(SPHERE | stroke, create_paint_constraints(stroke, GRID), 0, 8, -6)
    assert not stroke - pericardium_mask


def test_sparse_contours_interpolate_to_pericardium():
    pericardium_mask = CroppedMask()
    constraints = ()
    for height_mm in (-36, 36, 0, -22, 22):
        pericardium_mask, constraints = draw_contour(
            pericardium_mask,
            constraints,
            GRID,
            np.array([get_sphere_point(angle, height_mm) for angle in np.arange(8) * np.pi / 4]),
        )
    expected_mask = SPHERE.select_slices(55 - 36, 55 + 36)
    assert pericardium_mask.box[0] == expected_mask.box[0]
    assert (pericardium_mask - expected_mask).count_voxels() + (
        expected_mask - pericardium_mask
    ).count_voxels() < 0.03 * expected_mask.count_voxels()


def create_circle(height_mm, radial_offset_mm):
    return np.array([get_sphere_point(angle, height_mm, radial_offset_mm) for angle in np.arange(8) * np.pi / 4])


def compute_slice_radii_mm(pericardium_mask):
    return np.sqrt(pericardium_mask.count_voxels_by_slice(110) * 0.8**2 / np.pi)


@pytest.mark.parametrize("radial_offset_mm", [-22, -6, 5])
def test_two_contours_blend_without_discontinuities(radial_offset_mm):
    pericardium_mask = SPHERE
    constraints = ()
    for height_mm in (10, 18):
        pericardium_mask, constraints = draw_contour(
            pericardium_mask, constraints, GRID, create_circle(height_mm, radial_offset_mm)
        )
    radius_changes_mm = compute_slice_radii_mm(pericardium_mask) - compute_slice_radii_mm(SPHERE)
    assert radius_changes_mm[65:74] == pytest.approx(radial_offset_mm, abs=0.1 * abs(radial_offset_mm))
    assert np.abs(np.diff(radius_changes_mm[:85])).max() < 0.1 * abs(radial_offset_mm) + 0.1
    assert not radius_changes_mm[:40].any()


def test_contour_preserves_earlier_contour():
    first_mask, constraints = draw_contour(SPHERE, (), GRID, create_circle(0, -5))
    second_mask, _ = draw_contour(first_mask, constraints, GRID, create_circle(6, 4))
    assert np.array_equal(second_mask.to_array(GRID.box)[:56], first_mask.to_array(GRID.box)[:56])


def test_contour_beyond_end_is_joined_to_pericardium():
    pericardium_mask, _ = draw_contour(SPHERE, (), GRID, create_circle(30, -10) + 18 * SUPERIOR)
    assert compute_slice_radii_mm(pericardium_mask)[55:104].min() > 16 and not SPHERE - pericardium_mask


def create_sphere_with_bump(depth_mm):
    """Create a sphere with a bump of `depth_mm` at angle 0, about 50 mm wide."""
    distances_mm = np.linalg.norm(POSITIONS_MM, axis=-1)
    lateral_mm = np.linalg.norm(POSITIONS_MM / distances_mm.clip(min=1)[..., None] - (1, 0, 0), axis=-1) * RADIUS_MM
    return CroppedMask.from_mask(distances_mm <= RADIUS_MM + depth_mm * np.exp(-((lateral_mm / 14) ** 2)))


def create_arc(height_mm=0.0, radial_offset_mm=0.0, half_angle=0.8):
    return np.array(
        [get_sphere_point(angle, height_mm, radial_offset_mm) for angle in np.linspace(-half_angle, half_angle, 30)]
    )


def count_mismatched_voxels(pericardium_mask):
    return (pericardium_mask - SPHERE).count_voxels() + (SPHERE - pericardium_mask).count_voxels()


@pytest.mark.parametrize("depth_mm", [-9, 9])
def test_stroke_corrects_adjacent_slices(depth_mm):
    initial_mask = create_sphere_with_bump(depth_mm)
    pericardium_mask, _ = fit_surface_to_stroke(initial_mask, (), GRID, create_arc(), SUPERIOR)
    assert max(measure_contour_distance_mm(pericardium_mask, point) for point in create_arc()[::5]) < 0.8
    assert count_mismatched_voxels(pericardium_mask) < 0.25 * count_mismatched_voxels(initial_mask)
    far_side = np.s_[:, :, :70]
    assert np.array_equal(pericardium_mask.to_array(GRID.box)[far_side], initial_mask.to_array(GRID.box)[far_side])


@pytest.mark.parametrize("height_mm", [-9, 9])
def test_off_center_stroke_corrects_half_of_bulge(height_mm):
    initial_mask = create_sphere_with_bump(12)
    pericardium_mask, _ = fit_surface_to_stroke(initial_mask, (), GRID, create_arc(height_mm), SUPERIOR)
    assert count_mismatched_voxels(pericardium_mask) < 0.52 * count_mismatched_voxels(initial_mask)


def test_stroke_corrects_bulge_at_scan_edge():
    cropped_box = np.s_[0:110, 0:140, 0:129]
    initial_mask = CroppedMask.from_mask(create_sphere_with_bump(9).to_array(cropped_box))
    pericardium_mask, _ = fit_surface_to_stroke(initial_mask, (), GRID.crop_to_box(cropped_box), create_arc(), SUPERIOR)
    assert initial_mask.box[2].stop == 129 and count_mismatched_voxels(
        pericardium_mask
    ) < 0.25 * count_mismatched_voxels(initial_mask)


def test_stroke_preserves_stroke_in_other_slice_and_supersedes_one_in_same_slice():
    first_mask, constraints = fit_surface_to_stroke(SPHERE, (), GRID, create_arc(0, 5, 0.4), SUPERIOR)
    second_mask, _ = fit_surface_to_stroke(first_mask, constraints, GRID, create_arc(7, -3, 0.4), SUPERIOR)
    assert (
        measure_contour_distance_mm(second_mask, get_sphere_point(0, 0, 5)) < 0.8
        and measure_contour_distance_mm(second_mask, get_sphere_point(0, 7, -3)) < 0.8
    )
    revised_mask, _ = fit_surface_to_stroke(first_mask, constraints, GRID, create_arc(0, 1, 0.4), SUPERIOR)
    assert measure_contour_distance_mm(revised_mask, get_sphere_point(0, 0, 1)) < 0.8


def test_stroke_becomes_outline_in_tangent_slice():
    stroke_mm = np.array(
        [get_sphere_point(angle, -38, 3 * np.cos(5 * angle) - 3) for angle in np.linspace(-1.25, 1.25, 40)]
    )
    pericardium_mask, _ = fit_surface_to_stroke(SPHERE, (), GRID, stroke_mm, SUPERIOR)
    assert max(measure_contour_distance_mm(pericardium_mask, point) for point in stroke_mm[::4]) < 1.1


def test_stroke_through_heart_is_rejected():
    with pytest.raises(InputError, match="too far"):
        fit_surface_to_stroke(SPHERE, (), GRID, np.array([get_sphere_point(0), get_sphere_point(3)]), SUPERIOR)

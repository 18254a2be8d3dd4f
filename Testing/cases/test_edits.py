"""Contour edits at and beyond the superior and inferior limits."""

from dataclasses import replace

import numpy as np
import pytest

from EpicardialFatLib.cases.edits import apply_contour, apply_drag, apply_stroke
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.pericardium.editing.view_plane import ViewPlane, trace_outline

SUPERIOR = np.array([0.0, 0, 1])
ANTERIOR = np.array([0.0, -1, 0])


@pytest.fixture
def case(phantom_case):
    return phantom_case.measure_delineation(replace(phantom_case.delineation, lower_slice=22, upper_slice=46))


def get_outline_mm(case, index):
    plane = ViewPlane.from_slice(case.scan.ct.grid, 0, index)
    return plane.to_lps(trace_outline(case.delineation.pericardium_mask, case.scan.ct.grid, plane))


@pytest.mark.parametrize(
    ("face_index", "superior_shift_mm", "expected_limits"),
    [(46.5, 10, (22, 50)), (46.5, -5, (22, 44)), (21.5, -5, (20, 46))],
)
def test_dragging_flat_face_moves_limit_and_preserves_mask(case, face_index, superior_shift_mm, expected_limits):
    start_mm = case.scan.ct.grid.to_lps([face_index, 100, 100])
    edited_delineation = apply_drag(case, start_mm, start_mm + superior_shift_mm * SUPERIOR, ANTERIOR, 25)
    assert (
        edited_delineation.lower_slice,
        edited_delineation.upper_slice,
    ) == expected_limits and edited_delineation.pericardium_mask is case.delineation.pericardium_mask


def test_point_cannot_be_dragged_outside_scan(case):
    box = np.s_[0:47, 0:200, 0:200]
    scan = replace(case.scan, stored_volume=case.scan.ct.crop_to_box(box))
    truncated_case = case.from_delineation(
        scan,
        replace(
            case.delineation, pericardium_mask=case.delineation.pericardium_mask.select_slices(0, 46), upper_slice=None
        ),
        case.record,
    )
    start_mm = scan.ct.grid.to_lps([46.5, 100, 100])
    assert apply_drag(truncated_case, start_mm, start_mm + 10 * SUPERIOR, ANTERIOR, 25) is truncated_case.delineation


def test_contour_and_stroke_beyond_limit_are_rejected(case):
    with pytest.raises(InputError, match="limit"):
        apply_contour(case, get_outline_mm(case, 49)[::25])
    with pytest.raises(InputError, match="limit"):
        apply_stroke(case, get_outline_mm(case, 49)[:30] + 2, SUPERIOR)


def test_stroke_along_superior_limit_preserves_volume(case):
    grid = case.scan.ct.grid
    plane = ViewPlane.from_slice(grid, 1, 100)
    stroke_mm = plane.to_lps(trace_outline(case.segmentation.pericardium, grid, plane)) - 2 * SUPERIOR
    stroke_mm = np.roll(stroke_mm, -stroke_mm[:, 2].argmin(), axis=0)
    stroke_mm = stroke_mm[grid.to_index(stroke_mm)[:, 0] > 38]
    edited_case = case.measure_delineation(apply_stroke(case, stroke_mm, plane.normal))
    assert edited_case.segmentation.pericardium.count_voxels() == pytest.approx(
        case.segmentation.pericardium.count_voxels(), rel=0.01
    )

"""Restoring a stored case on a scan that has since been translated, rotated or rescaled, as can happen in Slicer."""

from dataclasses import replace

import numpy as np

from ..fat.regions import CardiacPlanes
from ..images.geometry.volume import Grid
from ..images.scan import Scan
from ..results.case import StoredCase
from .case import Case
from .delineation import Delineation
from .record import Record


def restore_on_transformed_scan(stored: StoredCase[Record], scan: Scan) -> Case:
    """Restore the case `stored` on `scan`, which has the same voxels but possibly another geometry.

    Masks and limits keep their voxel indices, and all positions in millimeters are transformed to match.
    """
    old_grid = stored.grid
    new_grid = scan.ct.grid
    if np.allclose(old_grid.steps_mm, new_grid.steps_mm) and np.allclose(old_grid.origin_mm, new_grid.origin_mm):
        return Case.from_stored(stored, scan)

    def transform_position_mm(old_mm: float) -> float:
        return new_grid.get_slice_position_mm((old_mm - old_grid.get_slice_position_mm(0)) / old_grid.spacing_mm[0])

    automatic_result = stored.record.automatic
    automatic_result = replace(
        automatic_result,
        bifurcation_mm=None
        if automatic_result.bifurcation_mm is None
        else transform_position_mm(automatic_result.bifurcation_mm),
        least_certain_mm=list(map(transform_position_mm, automatic_result.least_certain_mm)),
    )
    delineation, automatic = stored.restore_delineations(Delineation)
    record = replace(stored.record, automatic=automatic_result, thickness=None)
    return Case.from_delineation(
        scan,
        _transform_delineation(delineation, old_grid, new_grid),
        record,
        automatic and _transform_delineation(automatic, old_grid, new_grid),
    ).run_quality_checks()


def _transform_delineation(delineation: Delineation, old_grid: Grid, new_grid: Grid) -> Delineation:
    def transform_point_mm(old_mm: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(new_grid.to_lps(old_grid.to_index(old_mm)).tolist())

    def transform_normal(old_normal: tuple[float, ...]) -> tuple[float, ...]:
        new_normal = old_normal @ old_grid.steps_mm @ np.linalg.inv(new_grid.steps_mm)
        return tuple((new_normal / np.linalg.norm(new_normal)).tolist())

    constraints = (
        replace(
            constraint, point_mm=transform_point_mm(constraint.point_mm), normal=transform_normal(constraint.normal)
        )
        for constraint in delineation.constraints
    )
    if planes := delineation.planes:
        planes = CardiacPlanes(
            transform_point_mm(planes.sulcus_mm),
            transform_normal(planes.to_apex),
            transform_point_mm(planes.septum_mm),
            transform_normal(planes.to_left),
        )
    return replace(delineation, constraints=tuple(constraints), planes=planes)

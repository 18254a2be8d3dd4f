"""The 3D surfaces of a case, and the camera that frames them."""

from typing import Any

import numpy as np
import vtk
from vtk.util import numpy_support

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.images.geometry.volume import Array, Mask

from ..common.views import get_heart_grid, get_world_matrix
from ..common.volumes import transform_points

SURFACE_REPRESENTATION = "Closed surface"


def set_surfaces_visible(segmentation: Any, is_visible: bool) -> None:
    """Create the closed surfaces of the node `segmentation` if `is_visible`, and remove them otherwise."""
    if not is_visible:
        segmentation.RemoveClosedSurfaceRepresentation()
    elif not segmentation.GetSegmentation().ContainsRepresentation(SURFACE_REPRESENTATION):
        # Surface nets smooth several times faster than the default method, which matters for fragmented fat.
        for name, value in (("Conversion method", "1"), ("SurfaceNets smoothing", "1")):
            segmentation.GetSegmentation().SetConversionParameter(name, value)
        segmentation.CreateClosedSurfaceRepresentation()


def create_radial_mesh(points_mm: Array, vertex_mask: Mask, volume: Any) -> Any:
    """Return a quad mesh in world coordinates from `points_mm`, a (ring, meridian, 3) array in the LPS of `volume`.

    A quad is omitted unless `vertex_mask` is true at all four of its vertices.
    """
    points = vtk.vtkPoints()
    points.SetData(
        numpy_support.numpy_to_vtk(transform_points(get_world_matrix(volume), points_mm.reshape(-1, 3)), deep=True)
    )
    vertex_ids = np.arange(vertex_mask.size).reshape(vertex_mask.shape)
    next_meridian_ids = np.roll(vertex_ids, -1, axis=1)
    quads = np.stack([vertex_ids[:-1], vertex_ids[1:], next_meridian_ids[1:], next_meridian_ids[:-1]], axis=-1).reshape(
        -1, 4
    )
    quads = quads[vertex_mask.ravel()[quads].all(axis=1)]
    cells = vtk.vtkCellArray()
    cells.SetData(4, numpy_support.numpy_to_vtk(quads.ravel(), deep=True, array_type=vtk.VTK_ID_TYPE))
    mesh = vtk.vtkPolyData()
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return mesh


def fit_camera_to_heart(camera_node: Any, aspect_ratio: float, volume: Any, case: Case) -> None:
    """Move `camera_node`, without rotating it, so that the heart of `case` on `volume` fills the view.

    `aspect_ratio` is the view's width divided by its height.
    """
    grid = get_heart_grid(case)
    camera = camera_node.GetCamera()
    center_mm = transform_points(get_world_matrix(volume), grid.to_lps((np.array(grid.shape) - 1) / 2))
    half_height_mm = 0.6 * float((grid.spacing_mm * grid.shape).max()) / min(1, aspect_ratio)
    distance_mm = half_height_mm / np.tan(np.radians(camera.GetViewAngle() / 2))
    position_mm = center_mm - distance_mm * np.array(camera.GetDirectionOfProjection())
    camera_node.SetFocalPoint(center_mm.tolist())
    camera_node.SetPosition(position_mm.tolist())
    camera_node.SetParallelScale(half_height_mm)
    camera_node.ResetClippingRange()

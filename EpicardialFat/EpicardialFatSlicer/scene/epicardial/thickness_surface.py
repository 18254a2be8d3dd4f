"""The outer surface of the fat in 3D, colored by fat thickness."""

from typing import Any

import slicer
import vtk
from scipy import ndimage
from vtk.util import numpy_support

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.fat.thickness import COLOR_RANGE_MM, ThicknessMap

from ..common.observers import add_helper_node, remove_node
from ..common.views import get_world_matrix
from ..common.volumes import transform_points
from .surfaces import create_radial_mesh

THICKNESS_ARRAY_NAME = "Thickness (mm)"


class ThicknessSurface:
    def __init__(self, scene: Any) -> None:
        self.node = add_helper_node(scene, "vtkMRMLModelNode", "Epicardial fat thickness")
        display = self.node.GetDisplayNode()
        display.SetActiveScalar(THICKNESS_ARRAY_NAME, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileViridis.txt")
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(*COLOR_RANGE_MM)
        display.SetScalarVisibility(True)
        display.SetAmbient(0.35)
        display.SetDiffuse(0.65)
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(display)
        legend.SetSaveWithScene(False)
        legend.SetTitleText("mm")
        legend.SetLabelFormat("%.0f")
        self.max_thickness_marker = add_helper_node(scene, "vtkMRMLMarkupsFiducialNode", "Thickest fat")
        self.max_thickness_marker.SetLocked(True)
        marker_display = self.max_thickness_marker.GetDisplayNode()
        marker_display.SetSelectedColor(1, 1, 1)
        marker_display.SetTextScale(4)
        marker_display.SetOccludedVisibility(True)

    def show_case(self, case: Case, volume: Any) -> None:
        """Show the thickness map of `case` on the node `volume`, and mark its maximum."""
        thickness_map = case.get_thickness_map() if case.segmentation.pericardium else None
        self.node.SetAndObservePolyData(
            _create_thickness_mesh(thickness_map, volume) if thickness_map else vtk.vtkPolyData()
        )
        self.max_thickness_marker.RemoveAllControlPoints()
        if maximum := thickness_map and thickness_map.find_maximum():
            point_mm, thickness_mm = maximum
            self.max_thickness_marker.AddControlPoint(
                transform_points(get_world_matrix(volume), point_mm), f"{thickness_mm:.0f} mm"
            )

    def remove_nodes(self) -> None:
        remove_node(self.node)
        remove_node(self.max_thickness_marker)


def _create_thickness_mesh(thickness_map: ThicknessMap, volume: Any) -> Any:
    # Smooth the points, because staircase artifacts from the slices would obscure the colors.
    points_mm = ndimage.gaussian_filter(thickness_map.points_mm, (1, 1, 0), mode=("nearest", "wrap", "nearest"))
    mesh = create_radial_mesh(points_mm, thickness_map.valid_mask, volume)
    thickness_array = numpy_support.numpy_to_vtk(thickness_map.thickness_mm.ravel(), deep=True)
    thickness_array.SetName(THICKNESS_ARRAY_NAME)
    mesh.GetPointData().SetScalars(thickness_array)
    normals_filter = vtk.vtkPolyDataNormals()
    normals_filter.SetInputData(mesh)
    normals_filter.SplittingOff()
    normals_filter.Update()
    return normals_filter.GetOutput()

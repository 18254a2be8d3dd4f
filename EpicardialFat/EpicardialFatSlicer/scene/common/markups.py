"""Creation and reading of the markups nodes that represent contours and placed points."""

from typing import Any

import numpy as np

from EpicardialFatLib.cases.segments import PERICARDIUM
from EpicardialFatLib.images.geometry.volume import Array

from .observers import add_helper_node
from .views import get_world_matrix
from .volumes import transform_points

CURVE_LINE_THICKNESS = 0.1


def add_curve_node(scene: Any, name: str) -> Any:
    """Add an empty closed curve called `name` to `scene`, as a helper node that only slice views show."""
    node = add_helper_node(scene, "vtkMRMLMarkupsClosedCurveNode", name)
    node.SetNumberOfPointsPerInterpolatingSegment(16)
    display = node.GetDisplayNode()
    display.SetSelectedColor([channel / 255 for channel in PERICARDIUM.color])
    display.SetPropertiesLabelVisibility(False)
    display.SetPointLabelsVisibility(False)
    display.SetGlyphScale(1.8)
    display.SetLineThickness(CURVE_LINE_THICKNESS)
    display.SetVisibility3D(False)
    return node


def get_control_points_mm(node: Any, volume: Any) -> Array:
    """Return the control points of the markups `node` as an (n, 3) array in the LPS coordinates of `volume`."""
    world_mm = [node.GetNthControlPointPositionWorld(index) for index in range(node.GetNumberOfControlPoints())]
    return transform_points(np.linalg.inv(get_world_matrix(volume)), np.reshape(world_mm, (-1, 3)))

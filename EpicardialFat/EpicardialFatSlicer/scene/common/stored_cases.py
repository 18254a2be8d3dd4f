"""Lookup and visibility of the cases that are stored in the scene.

Only epicardial cases are stored there, but both modules must hide them when they show another patient.
"""

from typing import Any

MODULE_NAME = "EpicardialFat"


def find_case_nodes(scene: Any) -> list[Any]:
    """Return the parameter nodes of `scene` that store a case."""
    nodes = scene.GetNodesByClass("vtkMRMLScriptedModuleNode")
    return [node for node in nodes if node.GetModuleName() == MODULE_NAME and node.GetParameter("Record")]


def show_case_segments(scene: Any, visible_case_node: Any) -> None:
    """Show the segments of `visible_case_node` only, or of no case if it is None.

    The segments of the other cases in `scene` are hidden, because they would overlay the wrong patient.
    """
    for node in find_case_nodes(scene):
        if (segmentation := node.GetNodeReference("Segmentation")) and segmentation.GetDisplayNode():
            segmentation.GetDisplayNode().SetVisibility(node is visible_case_node)

"""Measurement of a volume node from Slicer's Python console."""

from typing import Any

import slicer

from EpicardialFatLib.api.arguments import parse_body_size, parse_hu_range
from EpicardialFatLib.api.result import Result
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.errors import InputError

from ...scene.common.stored_cases import show_case_segments
from ...scene.epicardial.logic import measure_selected_volume
from ...scene.epicardial.workspace import EpicardialWorkspace
from ..common.packages import ensure_packages


def measure_volume(
    volume: Any,
    *,
    overwrite: bool,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    bsa: str = "mosteller",
    **options: Any,
) -> Result:
    """Measure the node `volume`, through the panel's workspace if that has it selected.

    `height_cm`, `weight_kg`, `bsa` and `options` are as in `EpicardialFatLib.measure`. A corrected or decided case is
    replaced only if `overwrite`.
    """
    if not isinstance(volume, slicer.vtkMRMLScalarVolumeNode) or volume.GetScene() is None:
        raise InputError("`volume` must be a scalar volume node in the scene.")
    if "hu" in options:
        options["hu"] = parse_hu_range(options["hu"])
    task = EpicardialTask.from_arguments(**options)
    body_size = parse_body_size(height_cm, weight_kg, bsa)
    ensure_packages("onnxruntime")
    database = getattr(slicer, "dicomDatabase", None)
    widget = getattr(slicer.modules, "EpicardialFatWidget", None)
    panel_workspace = widget.panel.context.workspace if widget else None
    if panel_workspace and panel_workspace.volume is volume:  # The panel may have edits that are not stored yet.
        return measure_selected_volume(panel_workspace, database, task, body_size, overwrite=overwrite)
    workspace = EpicardialWorkspace(slicer.mrmlScene, lambda _callback: None)
    try:
        workspace.select_volume(volume)
        return measure_selected_volume(workspace, database, task, body_size, overwrite=overwrite)
    finally:
        measured_nodes = workspace.nodes
        workspace.close()
        # Never overlay the patient that the panel shows.
        visible_nodes = panel_workspace.nodes if panel_workspace and panel_workspace.nodes else measured_nodes
        show_case_segments(slicer.mrmlScene, visible_nodes and visible_nodes.node)

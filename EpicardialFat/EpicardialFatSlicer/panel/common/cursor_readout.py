"""The HU readout at the cursor. It replaces Slicer's data probe, which is hidden to fit small screens."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ...scene.common.observers import ObserverGroup
from ...scene.common.views import get_hu_at_point
from ...scene.common.workspace import Workspace


class CursorReadout:
    def __init__(self, workspace: Workspace[Any], label: Any) -> None:
        self._workspace = workspace
        self._label = label
        self._observers = ObserverGroup()
        # A fixed width keeps the layout stable.
        label.setFixedWidth(label.fontMetrics().horizontalAdvance("-3024 HU") + 4)
        workspace.case_switched.connect(label.clear)

    def set_enabled(self, is_enabled: bool) -> None:
        """Start or stop following the cursor according to `is_enabled`."""
        self._observers.remove_observers()
        if is_enabled and (crosshair := slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")):
            self._observers.add_observer(
                crosshair, crosshair.CursorPositionModifiedEvent, lambda: self._update_label(crosshair)
            )

    def _update_label(self, crosshair: Any) -> None:
        workspace = self._workspace
        position_ras = [0.0] * 3
        hu = None
        is_in_slice_view = crosshair.GetCursorPositionRAS(position_ras) and crosshair.GetCursorPositionXYZ([0.0] * 3)
        if is_in_slice_view and workspace.case and workspace.is_in_view:
            hu = get_hu_at_point(workspace.volume, workspace.case.scan.ct, np.array(position_ras))
        self._label.text = "" if hu is None else _("{hu} HU").format(hu=hu)

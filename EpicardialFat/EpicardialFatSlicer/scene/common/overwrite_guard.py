"""A guard that stops Segment Editors from erasing one overlapping segment while another is painted."""

from typing import Any

import slicer
import vtk

from .observers import ObserverGroup

_OVERWRITE_NONE = slicer.vtkMRMLSegmentEditorNode.OverwriteNone


class OverwriteGuard:
    def __init__(self) -> None:
        self._observers = ObserverGroup()
        self._original_modes: dict[Any, int] = {}

    def protect_segmentation(self, scene: Any, segmentation: Any) -> None:
        """Disable overwriting in each editor of `scene` while it edits `segmentation`.

        Call this again when an editor is added. If `segmentation` is None, every editor's original mode is restored.
        """
        self._observers.remove_observers()
        editors = list(scene.GetNodesByClass("vtkMRMLSegmentEditorNode"))

        def enforce_overwrite_mode() -> None:
            with self._observers.suppress_callbacks():
                for editor in editors:
                    if segmentation is not None and editor.GetSegmentationNode() is segmentation:
                        self._original_modes.setdefault(editor, editor.GetOverwriteMode())
                        editor.SetOverwriteMode(_OVERWRITE_NONE)
                    elif editor in self._original_modes:
                        editor.SetOverwriteMode(self._original_modes.pop(editor))

        enforce_overwrite_mode()
        for editor in editors if segmentation is not None else ():
            for event in (vtk.vtkCommand.ModifiedEvent, editor.ReferenceAddedEvent, editor.ReferenceModifiedEvent):
                self._observers.add_observer(editor, event, enforce_overwrite_mode)

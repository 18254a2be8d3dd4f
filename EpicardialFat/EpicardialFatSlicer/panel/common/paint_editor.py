"""Slicer's Segment Editor, restricted to the effects that correct a case's segments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import qt
import slicer

from ...scene.common.observers import add_helper_node, remove_node
from .context import AnyPanelContext

_EFFECT_NAMES = ["Paint", "Erase", "Draw", "Scissors", "Smoothing"]
_HIDDEN_WIDGET_NAMES = (
    *("SegmentsTableResizableFrame", "AddSegmentButton", "RemoveSegmentButton", "Show3DButton"),
    *("SwitchToSegmentationsButton", "MaskingGroupBox"),
)


class PaintTarget(NamedTuple):
    segmentation: Any
    volume: Any
    segment_id: str


class PaintEditor:
    """An editor in `container` for the segment that `get_target` returns. The radio `target_buttons` change it."""

    def __init__(
        self,
        context: AnyPanelContext,
        container: Any,
        target_buttons: list[Any],
        get_target: Callable[[], PaintTarget | None],
    ) -> None:
        self._context = context
        self._container = container
        self._get_target = get_target
        self.widget: Any = None  # Created on first use, because that is slow.
        self._editor_node: Any = None
        self._effect_name = "Paint"
        for button in target_buttons:
            button.connect("toggled(bool)", lambda _checked: self._attach_editor())
        context.tool_changed.connect(self._attach_editor)
        context.workspace.case_switched.connect(self._attach_editor)

    def _attach_editor(self) -> None:
        if (target := self._get_target()) is None or self._context.active_tool != "paint":
            self._detach_editor()
            return
        widget = self.widget or self._create_widget()
        self.widget = widget
        if self._editor_node is None:
            self._editor_node = add_helper_node(slicer.mrmlScene, "vtkMRMLSegmentEditorNode", "Epicardial fat editor")
            widget.setMRMLScene(slicer.mrmlScene)
            qt.QTimer.singleShot(100, self._scroll_into_view)  # Wait until the widget is laid out.
            widget.setMRMLSegmentEditorNode(self._editor_node)
        widget.setSegmentationNode(target.segmentation)
        widget.setSourceVolumeNode(target.volume)
        widget.setCurrentSegmentID(target.segment_id)
        if widget.activeEffect() is None:
            widget.setActiveEffectByName(self._effect_name)
        for name in _HIDDEN_WIDGET_NAMES:
            for child in slicer.util.findChildren(widget, name=name):
                child.setMaximumHeight(0)  # The editor shows some of them again whenever it updates.

    def _detach_editor(self) -> None:
        if self._editor_node is not None:
            effect = self.widget.activeEffect()
            self._effect_name = effect.name if effect else self._effect_name
            self.widget.setActiveEffect(None)
            self.widget.setSegmentationNode(None)
            self.widget.removeViewObservations()
            self.widget.setMRMLSegmentEditorNode(None)
            self.widget.setMRMLScene(None)  # Its hidden selector would otherwise select every loaded volume.
            remove_node(self._editor_node)
            self._editor_node = None

    def _scroll_into_view(self) -> None:
        scroll_area = self._container
        while scroll_area is not None and not scroll_area.inherits("QScrollArea"):
            scroll_area = scroll_area.parent()
        if scroll_area is not None and self._editor_node is not None:
            scroll_area.ensureWidgetVisible(self._container, 0, 0)

    def _create_widget(self) -> Any:
        widget = slicer.qMRMLSegmentEditorWidget()
        widget.segmentationNodeSelectorVisible = False
        widget.sourceVolumeNodeSelectorVisible = False
        widget.autoShowSourceVolumeNode = False
        widget.unorderedEffectsVisible = False
        widget.undoEnabled = False  # The panel has one history for every kind of edit.
        widget.setEffectNameOrder(_EFFECT_NAMES)
        # This option would override the segment that the radio buttons select, and its row is too wide for the panel.
        widget.effectByName("Paint").setColorSmudgeCheckboxVisible(False)
        widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Maximum)
        self._container.layout().addWidget(widget)
        return widget

"""The reading layout: a large axial view, two small views and the overview. The user's layout is restored later."""

from typing import Any

import slicer

LAYOUT_ID = 7416
_SMALL_VIEW_MIN_WIDTH_PX = 100
_OVERVIEW_TAG = "epicardialfatoverview"
_SLICE_VIEW_XML = """<view class="vtkMRMLSliceNode" singletontag="{}">
 <property name="orientation" action="default">{}</property>
</view>"""
_LAYOUT_XML = f"""
<layout type="horizontal" split="true">
 <item splitSize="500"><layout type="vertical" split="true">
  <item splitSize="640">{_SLICE_VIEW_XML.format("Red", "Axial")}</item>
  <item splitSize="360"><layout type="horizontal">
   <item>{_SLICE_VIEW_XML.format("Green", "Coronal")}</item>
   <item>{_SLICE_VIEW_XML.format("Yellow", "Sagittal")}</item>
  </layout></item>
 </layout></item>
 <item splitSize="500"><{_OVERVIEW_TAG}/></item>
</layout>"""


class ReadingLayout:
    def __init__(self, overview_widget: Any) -> None:
        self._layout_manager = slicer.app.layoutManager()
        self._overview_widget = overview_widget
        _get_view_factory().setWidget(overview_widget)
        self._layout_node = self._layout_manager.layoutLogic().GetLayoutNode()
        if not self._layout_node.IsLayoutDescription(LAYOUT_ID):
            self._layout_node.AddLayoutDescription(LAYOUT_ID, _LAYOUT_XML)
        self._original_min_widths: list[tuple[Any, int]] = []
        self._layout_manager.layoutChanged.connect(self._on_layout_changed)
        self._user_layout_id: int | None = None
        self._applied_layout_id = LAYOUT_ID

    @property
    def is_current(self) -> bool:
        return bool(self._layout_manager.layout == LAYOUT_ID)

    def show_reading_layout(self) -> None:
        self._reduce_min_view_widths()
        self._set_layout(LAYOUT_ID)

    def show_3d_layout(self) -> None:
        """Switch to Slicer's four-up layout, unless a 3D view is already visible."""
        manager = self._layout_manager
        if not any(manager.threeDWidget(view_index).visible for view_index in range(manager.threeDViewCount)):
            self._set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    def restore_user_layout(self) -> None:
        """Restore the previous layout, unless the user has selected another one since."""
        if self._user_layout_id is not None and self._layout_manager.layout == self._applied_layout_id:
            self._layout_manager.setLayout(self._user_layout_id)
        self._user_layout_id = None

    def close(self) -> None:
        self.restore_user_layout()
        self._layout_manager.layoutChanged.disconnect(self._on_layout_changed)
        _get_view_factory().setWidget(None)

    def _set_layout(self, layout_id: int) -> None:
        if self._user_layout_id is None or self._layout_manager.layout != self._applied_layout_id:
            default_layout_id = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
            self._user_layout_id = default_layout_id if self.is_current else self._layout_manager.layout
        self._applied_layout_id = layout_id
        self._layout_manager.setLayout(layout_id)

    def _reduce_min_view_widths(self) -> None:
        """Lower the small views' minimum widths, which on a laptop would leave no room for the overview."""
        for widget in filter(None, map(self._layout_manager.sliceWidget, ("Green", "Yellow"))):
            if widget.minimumWidth != _SMALL_VIEW_MIN_WIDTH_PX:
                self._original_min_widths.append((widget, widget.minimumWidth))
                widget.minimumWidth = _SMALL_VIEW_MIN_WIDTH_PX

    def _on_layout_changed(self, _layout: int) -> None:
        # Do not save this layout, because the scene must open in a Slicer without this extension.
        self._layout_node.SetSaveWithScene(not self.is_current)
        if self.is_current:
            self._reduce_min_view_widths()
            splitter = self._overview_widget.parent()
            splitter.setSizes([splitter.width // 2] * 2)
        while self._original_min_widths and not self.is_current:
            widget, width = self._original_min_widths.pop()
            widget.minimumWidth = width


def _get_view_factory() -> Any:
    """Return the overview's view factory. Slicer cannot unregister one, so it is reused across module reloads."""
    if not hasattr(slicer.modules, "epicardialFatViewFactory"):
        factory = slicer.qSlicerSingletonViewFactory()
        slicer.modules.epicardialFatViewFactory = factory
        factory.setTagName(_OVERVIEW_TAG)
        slicer.app.layoutManager().registerViewFactory(factory)
    return slicer.modules.epicardialFatViewFactory

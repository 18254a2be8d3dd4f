"""A plot view that is embedded in the panel."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from ...scene.common.chart import Chart
from ...scene.common.observers import add_helper_node, remove_node


class ChartView[ChartT: Chart]:
    """A chart in `container`, created on first use because that is slow. `on_click` receives a click's x value."""

    def __init__(
        self,
        container: Any,
        create_chart: Callable[[Any], ChartT],
        height_px: int,
        on_click: Callable[[float], object] | None = None,
    ) -> None:
        self._container = container
        self._create_chart = create_chart
        self._height_px = height_px
        self._on_click = on_click
        self.widget: Any = None
        self._chart_and_view_node: tuple[ChartT, Any] | None = None

    def get_chart(self) -> ChartT:
        if self._chart_and_view_node is None:
            self.widget = self.widget or self._create_widget()
            chart = self._create_chart(slicer.mrmlScene)

            def exclude_from_layout(view_node: Any) -> None:
                view_node.SetAndObserveParentLayoutNodeID(chart.node.GetID())

            view_node = add_helper_node(
                slicer.mrmlScene, "vtkMRMLPlotViewNode", chart.node.GetName(), exclude_from_layout
            )
            view_node.SetPlotChartNodeID(chart.node.GetID())
            self.widget.setMRMLPlotViewNode(view_node)
            self._chart_and_view_node = chart, view_node
        return self._chart_and_view_node[0]

    def close(self) -> None:
        if self._chart_and_view_node:
            self.widget.setMRMLPlotViewNode(None)
            self._chart_and_view_node[0].remove_nodes()
            remove_node(self._chart_and_view_node[1])
            self._chart_and_view_node = None

    def _create_widget(self) -> Any:
        widget = slicer.qMRMLPlotView()
        widget.setFixedHeight(self._height_px)
        widget.setMRMLScene(slicer.mrmlScene)
        self._container.layout().addWidget(widget)
        if self._on_click:
            # Use a higher priority than the chart's own handlers, which consume the event.
            widget.renderWindow().GetInteractor().AddObserver(
                vtk.vtkCommand.LeftButtonPressEvent, self._on_mouse_press, 10
            )
        return widget

    def _on_mouse_press(self, interactor: Any, _event: str) -> None:
        axis = self.widget.chart().GetAxis(vtk.vtkAxis.BOTTOM)
        left_px = axis.GetPoint1()[0]
        right_px = axis.GetPoint2()[0]
        fraction = (interactor.GetEventPosition()[0] - left_px) / max(1, right_px - left_px)
        if self._on_click and self._chart_and_view_node:
            self._on_click(axis.GetMinimum() + fraction * (axis.GetMaximum() - axis.GetMinimum()))

"""The base class of the small line charts in the panel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from vtk.util import numpy_support

from EpicardialFatLib.images.geometry.volume import Array

from .observers import add_helper_node, remove_node


class Chart:
    """A chart node with one line series for each name in `colors`, built from helper nodes."""

    def __init__(self, scene: Any, title: str, colors: Mapping[str, tuple[int, int, int]]) -> None:
        self.node = add_helper_node(scene, "vtkMRMLPlotChartNode", title)
        self.node.SetXAxisRangeAuto(False)
        self.node.SetYAxisRangeAuto(False)
        self.node.SetLegendVisibility(False)
        self.node.SetGridVisibility(False)
        self.node.SetAxisLabelFontSize(10)
        self.tables: dict[str, Any] = {}
        self._nodes = [self.node]
        for name, color in colors.items():
            table = add_helper_node(scene, "vtkMRMLTableNode", f"{title}: {name}")
            self.tables[name] = table
            series = add_helper_node(scene, "vtkMRMLPlotSeriesNode", name)
            self.plot_series(name, np.zeros(2), np.zeros(2))
            series.SetPlotType(series.PlotTypeScatter)
            series.SetMarkerStyle(series.MarkerStyleNone)
            series.SetColor([0.85 * channel / 255 for channel in color])
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName("x")
            series.SetYColumnName("y")
            self.node.AddAndObservePlotSeriesNodeID(series.GetID())
            self._nodes += [series, table]

    def set_ranges(self, x_range: tuple[float, float], y_range: tuple[float, float]) -> None:
        """Set the axis limits to `x_range` and `y_range`, each a (minimum, maximum) pair."""
        self.node.SetXAxisRange(*x_range)
        self.node.SetYAxisRange(*y_range)

    def plot_series(self, name: str, x: Array, y: Array) -> None:
        """Replace the points of the series `name` with the coordinates `x` and `y`."""
        table = self.tables[name].GetTable()
        for column_name, values in (("x", x), ("y", y)):
            column = numpy_support.numpy_to_vtk(values.astype(float), deep=True)
            column.SetName(column_name)
            table.GetRowData().AddArray(column)  # This replaces the column of the same name.
        table.Modified()

    def remove_nodes(self) -> None:
        for node in self._nodes:
            remove_node(node)

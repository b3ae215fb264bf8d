"""Stands in for the plot view, which slicer-core lacks. It draws what a chart node and its series say."""

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy


def plotted(chart) -> dict[str, np.ndarray]:
    """Each series' points, as rows of x and y, by the series' name."""
    points = {}
    for series in map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes())):
        table, names = series.GetTableNode().GetTable(), (series.GetXColumnName(), series.GetYColumnName())
        points[series.GetName()] = np.column_stack([vtk_to_numpy(table.GetColumnByName(name)) for name in names])
    return points


def plot_picture(chart, width: int, height: int) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((width / 100, height / 100), dpi=100, layout="constrained")
    axes = figure.add_subplot(title=chart.GetTitle(), xlabel=chart.GetXAxisTitle(), ylabel=chart.GetYAxisTitle())
    for number, points in enumerate(plotted(chart).values()):
        series = chart.GetNthPlotSeriesNode(number)
        axes.plot(
            *points.T,
            color=series.GetColor(),
            linestyle="" if series.GetLineStyle() == series.LineStyleNone else "-",
            marker="" if series.GetMarkerStyle() == series.MarkerStyleNone else "o",
            markersize=0.72 * series.GetMarkerSize(),
        )
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]

"""Bringing a result into view. Slicer may be running with no views at all."""

from __future__ import annotations

import slicer


def showVolume(volume: slicer.vtkMRMLScalarVolumeNode) -> None:
    slicer.util.setSliceViewerLayers(background=volume)


def centerViewsOn(segmentation: slicer.vtkMRMLSegmentationNode) -> None:
    center = segmentation.GetSegmentCenterRAS(segmentation.GetSegmentation().GetNthSegmentID(0))
    if center is None:  # The segment is empty.
        return
    slicer.vtkMRMLSliceNode.JumpAllSlices(slicer.mrmlScene, *center, slicer.vtkMRMLSliceNode.CenteredJumpSlice)
    if layoutManager := slicer.app.layoutManager():
        layoutManager.resetThreeDViews()


def showChart(chart: slicer.vtkMRMLPlotChartNode) -> None:
    """Switches to a layout with a plot, if need be."""
    slicer.modules.plots.logic().ShowChartInLayout(chart)

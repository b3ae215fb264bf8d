"""The evolving surface, drawn in the slice and 3D views while a job runs."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from usdx_logic import Image


class SurfacePreview:
    """A model that is in the scene only from `show` to `remove`, is in no node list, and is never saved."""

    def __init__(self) -> None:
        self._model = slicer.vtkMRMLModelNode()
        self._display = slicer.vtkMRMLModelDisplayNode()
        for node in self._model, self._display:
            node.SetName("USDx preview")
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
            node.SetSelectable(False)
        self._display.SetColor(1.0, 0.85, 0.2)
        self._display.SetVisibility2D(True)
        self._display.SetSliceIntersectionThickness(2)

    def show(self, levelSet: Image, imageToWorld: np.ndarray) -> None:
        self._model.SetAndObservePolyData(zeroSurface(levelSet, imageToWorld))
        if self._model.GetScene() is None:
            slicer.mrmlScene.AddNode(self._display)
            slicer.mrmlScene.AddNode(self._model)
            self._model.SetAndObserveDisplayNodeID(self._display.GetID())

    def remove(self) -> None:
        for node in self._model, self._display:
            if node.GetScene():
                slicer.mrmlScene.RemoveNode(node)


def zeroSurface(levelSet: Image, imageToWorld: np.ndarray) -> vtk.vtkPolyData:
    """A 2D contour becomes a ribbon one voxel wide, so that its slice cuts through it."""
    isFlat = levelSet.size_ijk == 1
    values = np.tile(levelSet.array, 1 + isFlat[::-1])
    grid = vtk.vtkImageData()
    grid.SetDimensions(values.shape[::-1])
    grid.SetOrigin(-0.5 * isFlat)
    grid.GetPointData().SetScalars(numpy_to_vtk(values.ravel(), deep=True))

    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(grid)
    contour.SetValue(0, 0.0)
    contour.ComputeScalarsOff()
    ijkToWorld = vtk.vtkTransform()
    ijkToWorld.SetMatrix((imageToWorld @ levelSet.ijk_to_ras).ravel())
    placed = vtk.vtkTransformPolyDataFilter()
    placed.SetInputConnection(contour.GetOutputPort())
    placed.SetTransform(ijkToWorld)
    placed.Update()
    return placed.GetOutput()

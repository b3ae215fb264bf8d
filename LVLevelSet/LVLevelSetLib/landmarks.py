"""The apex and the mitral ring as a point list. Once the user moves a point, the list steers every later run."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np
import slicer
from slicer.i18n import tr as _

from usdx_logic import UsdxError
from usdx_slicer.markups import placedPoints
from usdx_slicer.outputs import addOutput, findOutput
from usdx_slicer.volumes import VolumeInput

ROLE = "LVLevelSet.Landmarks"
_POSITIONS_OF_RESULT = "USDx.PositionsOfResult"
_STEERS = "USDx.Steers"


@dataclass(frozen=True)
class Correction:
    """The user's points when a job starts, apex first: in the image's space, and as the node stores them."""

    points: np.ndarray
    stored: np.ndarray


def findLandmarks(volumeNode: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLMarkupsFiducialNode | None:
    return findOutput(ROLE, volumeNode)


def wereMoved(node: slicer.vtkMRMLMarkupsFiducialNode) -> bool:
    """Since the result was computed."""
    now, then = _positions(node), np.array(json.loads(node.GetAttribute(_POSITIONS_OF_RESULT)))
    return now.shape != then.shape or not np.allclose(now, then, rtol=1e-6, atol=1e-6)


def areCorrected(node: slicer.vtkMRMLMarkupsFiducialNode) -> bool:
    return bool(node.GetAttribute(_STEERS)) or wereMoved(node)


def readCorrection(volume: VolumeInput) -> Correction | None:
    node = findLandmarks(volume.node)
    if node is None or not areCorrected(node):
        return None
    points = list(placedPoints(node).values())
    if not 0 < len(points) == node.GetNumberOfControlPoints():
        message = _("A point of {name} has no position. Place it again, or reset the points.")
        raise UsdxError(message.format(name=node.GetName()))
    return Correction(volume.worldToImage(points), _positions(node))


def keepCorrection(node: slicer.vtkMRMLMarkupsFiducialNode, correction: Correction) -> None:
    node.SetAttribute(_STEERS, "true")
    node.SetAttribute(_POSITIONS_OF_RESULT, json.dumps(correction.stored.tolist()))


def writeLandmarks(points: np.ndarray, volume: VolumeInput) -> slicer.vtkMRMLMarkupsFiducialNode:
    """Show the points that were found: apex first, in the image's space."""
    node = findLandmarks(volume.node) or _addPointList(volume)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTransformNodeID(volume.node.GetTransformNodeID())
        node.SetFixedNumberOfControlPoints(False)
        node.RemoveAllControlPoints()
        for index, point in enumerate(volume.imageToLocal(points)):
            node.AddControlPoint(point, _("Mitral {number}").format(number=index) if index else _("Apex"))
        node.SetFixedNumberOfControlPoints(True)
        node.RemoveAttribute(_STEERS)
        node.SetAttribute(_POSITIONS_OF_RESULT, json.dumps(_positions(node).tolist()))
    return node


def _addPointList(volume: VolumeInput) -> slicer.vtkMRMLMarkupsFiducialNode:
    name = _("{volume} apex and valve").format(volume=volume.image.name)
    node = addOutput("vtkMRMLMarkupsFiducialNode", name, ROLE, [volume.node])
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSelectedColor(0.3, 0.9, 1.0)
    display.SetPointLabelsVisibility(False)  # They would cover each other, and the valve.
    display.SetSliceProjection(True)  # No one slice holds all the points; projected, they can be dragged in any.
    display.SetSnapMode(display.SnapModeUnconstrained)  # In 3D a point would otherwise stick to the old surface.
    return node


def _positions(node: slicer.vtkMRMLMarkupsFiducialNode) -> np.ndarray:
    return np.array([node.GetNthControlPointPosition(index) for index in range(node.GetNumberOfControlPoints())])

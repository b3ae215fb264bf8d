"""What the user lays on the picture: the gland's segmentation, and a needle's line."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from usdx_logic import UsdxError
from usdx_slicer.markups import placedPoints
from usdx_slicer.segmentations import readSegment, segmentNames
from usdx_slicer.volumes import VolumeInput


class GlandMask:
    """A segmentation's first segment on the picture's grid. It is cut anew only when either has changed or moved."""

    def __init__(self) -> None:
        self.mask: np.ndarray | None = None
        self.warning = ""
        self._state: Any = None

    def update(self, gland: slicer.vtkMRMLSegmentationNode | None, bmodeNode: slicer.vtkMRMLScalarVolumeNode) -> bool:
        """Whether the mask changed."""
        state = _stateOf(gland, bmodeNode) if gland and gland.GetScene() else None
        if state == self._state:
            return False
        self._state, self.mask, self.warning = state, None, ""
        if state:
            try:
                self.mask = readSegment(gland, None, VolumeInput.read(bmodeNode))[0]
            except UsdxError as error:
                self.warning = _("The overlay is not confined to the gland. {cause}").format(cause=error)
        return True


def startNeedle(needle: slicer.vtkMRMLMarkupsLineNode | None) -> slicer.vtkMRMLMarkupsLineNode:
    """The next two clicks in a view are its ends."""
    needle = needle or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode", _("Needle"))
    needle.CreateDefaultDisplayNodes()
    needle.RemoveAllControlPoints()
    slicer.modules.markups.logic().SetActiveList(needle)
    slicer.app.applicationLogic().GetInteractionNode().SwitchToSinglePlaceMode()
    return needle


def needleEnds(needle: slicer.vtkMRMLMarkupsLineNode | None, bmodeNode: slicer.vtkMRMLNode) -> np.ndarray | None:
    """In the picture's own space, or None until both ends are placed."""
    points = list(placedPoints(needle).values()) if needle and needle.GetScene() else []
    if len(points) != 2:
        return None
    ends = np.zeros((2, 3))
    for point, end in zip(points, ends, strict=True):
        bmodeNode.TransformPointFromWorld(point, end)
    return ends


def _stateOf(gland: slicer.vtkMRMLSegmentationNode, bmodeNode: slicer.vtkMRMLScalarVolumeNode) -> tuple:
    labelmap = (
        gland.GetBinaryLabelmapInternalRepresentation(first) if (first := next(iter(segmentNames(gland)), "")) else None
    )
    transforms = (node.GetParentTransformNode() for node in (gland, bmodeNode))
    moved = [transform and (transform.GetID(), transform.GetTransformToWorldMTime()) for transform in transforms]
    grid = bmodeNode.GetImageData().GetDimensions(), bmodeNode.GetOrigin(), bmodeNode.GetSpacing()
    return gland.GetID(), first, labelmap and labelmap.GetMTime(), moved, grid

"""Masks to and from segmentation nodes."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from usdx_logic import UsdxError
from usdx_slicer.outputs import addOutput, findOutput, setAside
from usdx_slicer.volumes import VolumeInput

_FINGERPRINT = "USDx.Fingerprint"


@dataclass(frozen=True)
class SegmentKind:
    """role marks the node (see outputs.py). name and color are those of a new node's one segment."""

    role: str
    name: str
    color: tuple[float, float, float]


def writeSegmentation(
    mask: np.ndarray, volume: VolumeInput, kind: SegmentKind
) -> tuple[slicer.vtkMRMLSegmentationNode, list[str]]:
    """Replace this volume's earlier result, or set it aside if it was edited. Returns the node and any warning."""
    node, warnings = findOutput(kind.role, volume.node), []
    if node and wasEdited(node):
        setAside(node)
        node.SetDisplayVisibility(False)
        warnings.append(_("Your edited segmentation is kept, hidden, as {name}.").format(name=node.GetName()))
        node = None
    node = node or _addSegmentation(volume, kind)

    node.SetAndObserveTransformNodeID(volume.node.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume.node)
    segmentation = node.GetSegmentation()
    segmentId = segmentation.GetNthSegmentID(0)
    slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(_labelmap(mask, volume), node, segmentId)
    node.CreateClosedSurfaceRepresentation()
    node.SetAttribute(_FINGERPRINT, _fingerprint(node))
    return node, warnings


def wasEdited(node: slicer.vtkMRMLSegmentationNode) -> bool:
    return node.GetAttribute(_FINGERPRINT) != _fingerprint(node)


def readSegment(node: slicer.vtkMRMLSegmentationNode, segmentId: str | None, volume: VolumeInput) -> np.ndarray:
    """The segment, by default the first, as a mask on the volume's grid."""
    segmentId = segmentId or next(iter(segmentNames(node)), "")
    segment = node.GetSegmentation().GetSegment(segmentId)
    if segment is None:
        raise UsdxError(_("{name} has no segment with the ID '{id}'.").format(name=node.GetName(), id=segmentId))
    mask = slicer.util.arrayFromSegmentBinaryLabelmap(node, segmentId, volume.node) > 0
    if not mask.any():
        message = _("The segment {segment} has no voxel inside {volume}.")
        raise UsdxError(message.format(segment=segment.GetName(), volume=volume.image.name))
    return mask


def segmentNames(node: slicer.vtkMRMLSegmentationNode) -> dict[str, str]:
    """By segment ID."""
    segmentation = node.GetSegmentation()
    return {segmentId: segmentation.GetSegment(segmentId).GetName() for segmentId in segmentation.GetSegmentIDs()}


def _addSegmentation(volume: VolumeInput, kind: SegmentKind) -> slicer.vtkMRMLSegmentationNode:
    node = addOutput("vtkMRMLSegmentationNode", f"{volume.image.name} {kind.name}", kind.role, [volume.node])
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.15)  # Faint enough to judge the wall through it.
    node.GetDisplayNode().SetSliceIntersectionThickness(2)
    node.GetDisplayNode().SetOpacity3D(0.8)
    node.GetSegmentation().AddEmptySegment("", kind.name, kind.color)
    return node


def _labelmap(mask: np.ndarray, volume: VolumeInput) -> slicer.vtkOrientedImageData:
    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetDimensions(mask.shape[::-1])
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(volume.ijkToLocal))
    labelmap.GetPointData().SetScalars(numpy_to_vtk(mask.astype(np.uint8).ravel(), deep=True))
    return labelmap


def _fingerprint(node: slicer.vtkMRMLSegmentationNode) -> str:
    """Each segment's voxel count in every slice along every axis: edits change that, and cropping on save does not."""
    digest = hashlib.sha256()
    for segmentId in segmentNames(node):
        labelmap = slicer.vtkOrientedImageData()
        node.GetBinaryLabelmapRepresentation(segmentId, labelmap)
        digest.update(segmentId.encode())
        if not labelmap.IsEmpty():
            mask = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])
            for axes in (1, 2), (0, 2), (0, 1):
                digest.update(np.trim_zeros(mask.sum(axis=axes, dtype=np.int64)).tobytes())
    return digest.hexdigest()

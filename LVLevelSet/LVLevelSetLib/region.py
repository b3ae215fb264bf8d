"""Any structure, grown from seed points or from a segment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from usdx_logic import Progress, UsdxError
from usdx_logic.scale import has_scale
from usdx_slicer.jobs import Job
from usdx_slicer.markups import placedPoints
from usdx_slicer.packages import requireSolver
from usdx_slicer.segmentations import SegmentKind, readSegment, writeSegmentation
from usdx_slicer.tables import Measurement, Summary, writeTable
from usdx_slicer.views import showVolume
from usdx_slicer.volumes import VolumeInput

if TYPE_CHECKING:
    from usdx_logic.levelset import Region

SEGMENTATION_ROLE = "LVLevelSet.Region"
TABLE_ROLE = "LVLevelSet.RegionTable"
REGION_COLOR = (0.35, 0.8, 0.4)
SEED_RADIUS_MM = 2.0
LOCALIZED_SPEEDS = ("local-chan-vese", "local-yezzi", "darker-inside")


def speedLabels() -> dict[str, str]:
    """By the keys of usdx_logic.levelset.SPEEDS, which cannot be imported until numba is installed."""
    return {
        "threshold": _("Threshold"),
        "chan-vese": _("Chan-Vese"),
        "local-chan-vese": _("Localized Chan-Vese"),
        "local-yezzi": _("Localized Yezzi"),
        "darker-inside": _("Localized, darker inside"),
    }


@dataclass(frozen=True)
class RegionOutput:
    """volumeMl is None for a 2D image, and for one whose scale is unknown."""

    segmentation: slicer.vtkMRMLSegmentationNode
    table: slicer.vtkMRMLTableNode
    volumeMl: float | None
    iterations: int
    converged: bool
    warnings: list[str]
    device: str


def regionJob(
    volumeNode: slicer.vtkMRMLScalarVolumeNode,
    startNode: slicer.vtkMRMLMarkupsNode | slicer.vtkMRMLSegmentationNode,
    settings: Mapping[str, Any],
    *,
    segmentId: str | None,
    seedRadiusMm: float,
    spacingMm: Sequence[float] | None,
    device: str,
) -> Job[RegionOutput]:
    """settings holds fields of usdx_logic.levelset.RegionSettings."""
    requireSolver(device)
    volume = VolumeInput.read(volumeNode, spacingMm)
    startMask: np.ndarray | None = None
    if isinstance(startNode, slicer.vtkMRMLSegmentationNode):
        startMask = readSegment(startNode, segmentId, volume)
    else:
        seeds = [(*ijk, seedRadiusMm) for ijk in volume.worldToIjk(_seedPoints(startNode))]

    def compute(progress: Progress) -> Region:
        from usdx_logic.levelset import RegionSettings, seed_mask, segment_region

        start = seed_mask(volume.image, seeds) if startMask is None else startMask
        return segment_region(volume.image, start, RegionSettings(**settings), device=device, progress=progress)

    def commit(region: Region) -> RegionOutput:
        kind = SegmentKind(SEGMENTATION_ROLE, _("region"), REGION_COLOR)
        segmentation, notices = writeSegmentation(region.mask, volume, kind)
        segmentation.SetDisplayVisibility(True)
        showVolume(volumeNode)
        warnings = region.warnings + volume.scaleWarnings() + notices
        if volume.image.dimensions == 3 and not has_scale(volume.image):
            warnings.append(
                _("The image has no believable scale. For a volume in mL, give the spacing under Advanced.")
            )
        measurements = [
            Measurement(_("Volume"), region.volume_ml, "mL"),
            Measurement(_("Voxels"), int(np.count_nonzero(region.mask))),
            Measurement(_("Iterations"), region.iterations),
        ]
        name = _("{volume} region measurements").format(volume=volumeNode.GetName())
        table = writeTable(Summary(measurements, warnings, region.device), TABLE_ROLE, name, [volumeNode])
        return RegionOutput(
            segmentation, table, region.volume_ml, region.iterations, region.converged, warnings, region.device
        )

    return Job([volumeNode], compute, commit, volume.imageToWorld)


def _seedPoints(node: slicer.vtkMRMLNode) -> list[np.ndarray]:
    points = list(placedPoints(node).values()) if isinstance(node, slicer.vtkMRMLMarkupsNode) else []
    if not points:
        raise UsdxError(_("The start must be a segmentation, or a point list with at least one point."))
    return points

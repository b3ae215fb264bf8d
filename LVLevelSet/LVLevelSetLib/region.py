"""Any structure, grown from seed points or from a segment."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from usdx_logic import Progress, UsdxError
from usdx_logic.scale import has_scale
from usdx_slicer.jobs import Job
from usdx_slicer.markups import placedPoints
from usdx_slicer.outputs import allOutputs, findLatestOutput, findOutput, sourcesOf
from usdx_slicer.packages import requireSolver
from usdx_slicer.segmentations import (
    SegmentKind,
    editsIn,
    mayOverwrite,
    ownSegmentAsImage,
    readSegment,
    wasEdited,
    writeSegmentation,
)
from usdx_slicer.spacing import adoptSpacing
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
    """By the keys of usdx_logic.levelset.SPEEDS, which is too slow to import as Slicer starts."""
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
    expendable: Collection[str],
) -> Job[RegionOutput]:
    """settings holds fields of usdx_logic.levelset.RegionSettings. expendable comes from regionEdits."""
    requireSolver(device)
    volume = VolumeInput.read(volumeNode, spacingMm)
    if (earlier := findOutput(SEGMENTATION_ROLE, volumeNode)) and not mayOverwrite(earlier, expendable):
        message = _("Your edits in {name} stand. To keep them and segment again, rename it.")
        raise UsdxError(message.format(name=earlier.GetName()))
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
        scaled, notices = adoptSpacing(volume, [startNode])
        segmentation, setAsideNotices = writeSegmentation(region.mask, scaled, kind, expendable)
        segmentation.SetDisplayVisibility(True)
        showVolume(volumeNode)
        warnings = region.warnings + notices + setAsideNotices
        if volume.image.dimensions == 3 and not has_scale(volume.image):
            warnings.append(
                _("The image has no believable scale. For a volume in mL, give the spacing under Advanced.")
            )
        sizes = _sizes(region.volume_ml, region.mask)
        summary = Summary([*sizes, Measurement(_("Iterations"), region.iterations)], warnings, region.device)
        table = _writeSummary(summary, volumeNode)
        return RegionOutput(
            segmentation, table, region.volume_ml, region.iterations, region.converged, warnings, region.device
        )

    return Job([volumeNode], compute, commit, volume.imageToWorld)


def regionEdits(volumeNode: slicer.vtkMRMLScalarVolumeNode) -> frozenset[str]:
    return editsIn([findOutput(SEGMENTATION_ROLE, volumeNode)])


def measureAgain(edited: Collection[slicer.vtkMRMLSegmentationNode]) -> None:
    """Bring the tables of these segmentations up to date, if they are results of this mode."""
    for volumeNode in {source for table in allOutputs(TABLE_ROLE) for source in sourcesOf(table)}:
        segmentation, table = (findLatestOutput(role, volumeNode) for role in (SEGMENTATION_ROLE, TABLE_ROLE))
        if segmentation not in edited:
            continue
        earlier = Summary.of(table)
        earlierMl, _voxels, *rest = earlier.measurements
        note = _("The numbers include your edits.")
        warnings = [warning for warning in earlier.warnings if warning != note] + [note] * wasEdited(segmentation)
        mask = ownSegmentAsImage(segmentation, VolumeInput.read(volumeNode))
        volumeMl = None if earlierMl.value is None else np.count_nonzero(mask.array) * mask.voxel_ml
        summary = Summary([*_sizes(volumeMl, mask.array), *rest], warnings, earlier.device)
        if summary != earlier:
            _writeSummary(summary, volumeNode)


def _sizes(volumeMl: float | None, mask: np.ndarray) -> list[Measurement]:
    return [Measurement(_("Volume"), volumeMl, "mL"), Measurement(_("Voxels"), int(np.count_nonzero(mask)))]


def _writeSummary(summary: Summary, volumeNode: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLTableNode:
    name = _("{volume} region measurements").format(volume=volumeNode.GetName())
    return writeTable(summary, TABLE_ROLE, name, [volumeNode])


def _seedPoints(node: slicer.vtkMRMLNode) -> list[np.ndarray]:
    points = list(placedPoints(node).values()) if isinstance(node, slicer.vtkMRMLMarkupsNode) else []
    if not points:
        raise UsdxError(_("The start must be a segmentation, or a point list with at least one point."))
    return points

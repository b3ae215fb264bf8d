"""The left ventricle in one volume, or in two phases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _

from LVLevelSetLib import landmarks
from usdx_logic import Progress
from usdx_slicer.jobs import Job
from usdx_slicer.outputs import findOutput
from usdx_slicer.packages import requireSolver
from usdx_slicer.segmentations import SegmentKind, writeSegmentation
from usdx_slicer.tables import Measurement, Summary, writeTable
from usdx_slicer.views import centerViewsOn, showVolume
from usdx_slicer.volumes import VolumeInput

if TYPE_CHECKING:
    from usdx_logic.cardiac import VentricleResult

SEGMENTATION_ROLE = "LVLevelSet.Ventricle"
TABLE_ROLE = "LVLevelSet.VentricleTable"
CAVITY_COLOR = (0.9, 0.3, 0.25)


@dataclass(frozen=True)
class VentricleOutput:
    """The lists follow the order of the input. The fields from edvMl to esFrame are None for one volume."""

    segmentations: list[slicer.vtkMRMLSegmentationNode]
    landmarks: list[slicer.vtkMRMLMarkupsFiducialNode]
    table: slicer.vtkMRMLTableNode
    volumesMl: list[float]
    edvMl: float | None
    esvMl: float | None
    svMl: float | None
    efPercent: float | None
    edFrame: int | None
    esFrame: int | None
    warnings: list[str]
    device: str


def ventricleJob(
    volumeNodes: Sequence[slicer.vtkMRMLScalarVolumeNode],
    *,
    spacingMm: Sequence[float] | None,
    device: str,
    resetLandmarks: bool,
    shownPhase: int = 0,
) -> Job[VentricleOutput]:
    """shownPhase is what the views show afterwards: 0 for end-diastole, 1 for end-systole."""
    requireSolver(device)
    volumes = [VolumeInput.read(node, spacingMm) for node in volumeNodes]
    corrections = [None if resetLandmarks else landmarks.readCorrection(volume) for volume in volumes]

    def compute(progress: Progress) -> VentricleResult:
        from usdx_logic.cardiac import Landmarks, segment_lv

        given = {frame: Landmarks(fix.points[0], fix.points[1:]) for frame, fix in enumerate(corrections) if fix}
        return segment_lv([volume.image for volume in volumes], landmarks=given, device=device, progress=progress)

    def commitLandmarks(result: VentricleResult, frame: int) -> slicer.vtkMRMLMarkupsFiducialNode:
        node = landmarks.findLandmarks(volumeNodes[frame])
        if node and (correction := corrections[frame]):
            landmarks.keepCorrection(node, correction)
        # Points that were moved while the job ran stay where the user has put them, for the next run.
        if node and landmarks.areCorrected(node) and not resetLandmarks:
            return node
        return landmarks.writeLandmarks(result.landmarks[frame].points_ras, volumes[frame])

    def commit(result: VentricleResult) -> VentricleOutput:
        isFirstResult = findOutput(SEGMENTATION_ROLE, volumeNodes[0]) is None
        kind = SegmentKind(SEGMENTATION_ROLE, _("left ventricle"), CAVITY_COLOR)
        segmentations, warnings = [], list(result.warnings)
        for volume, mask in zip(volumes, result.masks, strict=True):
            node, notices = writeSegmentation(mask, volume, kind)
            segmentations.append(node)
            warnings += volume.scaleWarnings() + notices
        pointLists = [commitLandmarks(result, frame) for frame in range(len(volumes))]

        frames = sorted(range(len(volumes)), key=lambda frame: frame != result.ed_frame)  # End-diastole first.
        phases = [volumeNodes[frame] for frame in frames]
        name = _("{volume} ventricle measurements").format(volume=phases[0].GetName())
        table = writeTable(Summary(_measurements(result), warnings, result.device), TABLE_ROLE, name, phases)
        showPhase(phases, shownPhase)
        if isFirstResult:
            centerViewsOn(segmentations[frames[0]])
        return VentricleOutput(
            segmentations,
            pointLists,
            table,
            result.volumes_ml,
            result.edv_ml,
            result.esv_ml,
            result.sv_ml,
            result.ef_percent,
            result.ed_frame,
            result.es_frame,
            warnings,
            result.device,
        )

    return Job(volumeNodes, compute, commit, volumes[0].imageToWorld)


def showPhase(phases: Sequence[slicer.vtkMRMLScalarVolumeNode], index: int) -> None:
    """Show one phase's image with its own contour and points, and hide the other's."""
    shown = phases[index % len(phases)]
    showVolume(shown)
    for volume in phases:
        for role in SEGMENTATION_ROLE, landmarks.ROLE:
            if node := findOutput(role, volume):
                node.SetDisplayVisibility(volume is shown)


def _measurements(result: VentricleResult) -> list[Measurement]:
    if result.ed_frame is None:
        return [Measurement(_("Volume"), result.volumes_ml[0], "mL")]
    return [
        Measurement(_("End-diastolic volume"), result.edv_ml, "mL"),
        Measurement(_("End-systolic volume"), result.esv_ml, "mL"),
        Measurement(_("Stroke volume"), result.sv_ml, "mL"),
        Measurement(_("Ejection fraction"), result.ef_percent, "%"),
    ]

"""LVLevelSet: the left ventricle and its ejection fraction from echo, and any other structure from seeds."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
)

# In a checkout the shared packages lie one folder up, where Slicer does not look. Installed, they lie beside this file.
if ((_checkout := Path(__file__).resolve().parents[1]) / "usdx_slicer").is_dir():
    sys.path.append(str(_checkout))

from LVLevelSetLib import landmarks, region, ventricle
from LVLevelSetLib.parameters import REGION, VENTRICLE, LVLevelSetParameters

from usdx_slicer.controls import setChoices
from usdx_slicer.jobs import Job
from usdx_slicer.markups import addPointList, placedPoints, placementEvents, startPlacing
from usdx_slicer.outputs import findOutput, sourcesOf
from usdx_slicer.packages import requireSolver
from usdx_slicer.panel import Panel
from usdx_slicer.segmentations import segmentNames, wasEdited
from usdx_slicer.tables import findTable
from usdx_slicer.volumes import addVolume

FOLLOW_DELAY_MS = 300


class LVLevelSet(ScriptedLoadableModule):
    def __init__(self, parent: slicer.qSlicerScriptedLoadableModule) -> None:
        super().__init__(parent)
        parent.title = _("LV Level Set")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Ultrasound")]
        parent.dependencies = ["Markups", "Segmentations", "Tables"]
        parent.contributors = ["USDx contributors"]
        parent.helpText = _(
            "Finds the left ventricle in an apical echo, and its ejection fraction from two phases. "
            "Drag the apex or a mitral point to correct the result. A second mode grows any structure from seeds. "
            "For research only: this is not a medical device."
        )
        parent.acknowledgementText = _("The ventricle method follows F. Galluzzo's doctoral thesis.")


class LVLevelSetLogic(ScriptedLoadableModuleLogic):
    """Works from the Python console, with no panel:

        from LVLevelSet import LVLevelSetLogic
        print(LVLevelSetLogic().segment(getNode("ED"), getNode("ES")).efPercent)

    In both methods, spacingMm (along I, J and K) overrides the volume's own, and device is "auto", "cpu" or "cuda".
    Bad input raises UsdxError and leaves the scene as it was.
    """

    def segment(
        self,
        volumeNode: slicer.vtkMRMLScalarVolumeNode,
        secondPhaseNode: slicer.vtkMRMLScalarVolumeNode | None = None,
        *,
        spacingMm: Sequence[float] | None = None,
        device: str = "auto",
        resetLandmarks: bool = False,
    ) -> ventricle.VentricleOutput:
        """The ventricle in one volume, or in end-diastole and end-systole given in either order.

        Apex and mitral points that were moved since an earlier call steer this one, unless resetLandmarks is set.
        """
        volumes = [volumeNode] if secondPhaseNode is None else [volumeNode, secondPhaseNode]
        return ventricle.ventricleJob(volumes, spacingMm=spacingMm, device=device, resetLandmarks=resetLandmarks).run()

    def segmentRegion(
        self,
        volumeNode: slicer.vtkMRMLScalarVolumeNode,
        startNode: slicer.vtkMRMLMarkupsNode | slicer.vtkMRMLSegmentationNode,
        *,
        segmentId: str | None = None,
        seedRadiusMm: float = region.SEED_RADIUS_MM,
        spacingMm: Sequence[float] | None = None,
        device: str = "auto",
        **settings: Any,
    ) -> region.RegionOutput:
        """Grow a region from a point list, or from a segment: the first, unless segmentId names another.

        settings are those of usdx_logic.levelset.RegionSettings, such as speed and intensity_range.
        """
        return region.regionJob(
            volumeNode,
            startNode,
            settings,
            segmentId=segmentId,
            seedRadiusMm=seedRadiusMm,
            spacingMm=spacingMm,
            device=device,
        ).run()

    def parameters(self) -> LVLevelSetParameters:
        """The panel's settings."""
        return LVLevelSetParameters(self.getParameterNode())

    def createJob(self, *, resetLandmarks: bool = False) -> Job:
        """What Apply runs, with the panel's settings."""
        chosen = self.parameters()
        if chosen.mode == VENTRICLE:
            return ventricle.ventricleJob(
                chosen.volumes,
                spacingMm=chosen.spacingMm,
                device=chosen.device,
                resetLandmarks=resetLandmarks,
                shownPhase=chosen.shownPhase,
            )
        return region.regionJob(
            chosen.volume,
            chosen.start,
            chosen.regionSettings,
            segmentId=chosen.startSegmentId,
            seedRadiusMm=chosen.seedRadiusMm,
            spacingMm=chosen.spacingMm,
            device=chosen.device,
        )


class LVLevelSetWidget(Panel):
    parameters: LVLevelSetParameters

    def setupControls(self) -> None:
        self.logic = LVLevelSetLogic()
        setChoices(self.ui.modeBox, {VENTRICLE: _("Left ventricle"), REGION: _("Any structure, from seeds")})
        setChoices(self.ui.phaseBox, {0: _("End-diastole"), 1: _("End-systole")})
        setChoices(self.ui.speedBox, region.speedLabels())
        setChoices(self.ui.deviceBox, {"auto": _("Automatic"), "cpu": _("CPU"), "cuda": _("NVIDIA GPU")})
        self.bind(
            mode=self.ui.modeBox,
            volume=self.ui.volumeSelector,
            spacingI=self.ui.spacingIBox,
            spacingJ=self.ui.spacingJBox,
            spacingK=self.ui.spacingKBox,
            device=self.ui.deviceBox,
            secondPhase=self.ui.secondPhaseSelector,
            shownPhase=self.ui.phaseBox,
            start=self.ui.startSelector,
            startSegmentId=self.ui.segmentBox,
            seedRadiusMm=self.ui.seedRadiusBox,
            speed=self.ui.speedBox,
            lowestIntensity=self.ui.lowestIntensityBox,
            highestIntensity=self.ui.highestIntensityBox,
            windowMm=self.ui.windowBox,
            automaticSmoothing=self.ui.automaticSmoothingCheck,
            smoothingMm=self.ui.smoothingBox,
            ellipsoidWeight=self.ui.ellipsoidWeightBox,
            maxIterations=self.ui.maxIterationsBox,
        )
        self.ui.placeSeedsButton.clicked.connect(self.onPlaceSeeds)
        self.ui.resetPointsButton.clicked.connect(self.onResetPoints)
        self.followTimer = qt.QTimer()
        self.followTimer.setSingleShot(True)
        self.followTimer.timeout.connect(self.followLandmarks)

    def enter(self) -> None:
        """The Segment Editor is another module, so this is the first chance to notice its work."""
        super().enter()
        if self.parameters is None:
            return
        role = ventricle.SEGMENTATION_ROLE if self.parameters.mode == VENTRICLE else region.SEGMENTATION_ROLE
        results = filter(None, (findOutput(role, volume) for volume in self.parameters.volumes))
        if any(map(wasEdited, results)):
            self.setStatus(_("These numbers are from before your edits. Segment Statistics measures the edits."))

    def cleanup(self) -> None:
        self.followTimer.stop()
        super().cleanup()

    def updateControls(self) -> None:
        chosen = self.parameters
        isVentricle = chosen.mode == VENTRICLE
        for widget in self.ui.secondPhaseLabel, self.ui.secondPhaseSelector:
            widget.visible = isVentricle
        for widget in self.ui.regionInputs, self.ui.regionSettings:
            widget.visible = not isVentricle
        self._updateVentricleControls()
        self._updateRegionControls()

    def _updateVentricleControls(self) -> None:
        pointLists = self._landmarkLists()
        self.watch(pointLists, [slicer.vtkMRMLMarkupsNode.PointModifiedEvent], self.onLandmarkMoved)
        self.ui.correctionControls.visible = bool(pointLists)
        self.ui.resetPointsButton.enabled = not self.runner.isBusy and any(map(landmarks.areCorrected, pointLists))
        self.ui.phaseBox.visible = len(self.parameters.volumes) == 2 and self.resultTable() is not None

    def _updateRegionControls(self) -> None:
        chosen = self.parameters
        self.watch(filter(None, [chosen.seeds]), placementEvents(), self.onSeedsChanged)
        segments = segmentNames(chosen.start) if chosen.start and not chosen.seeds else {}
        setChoices(self.ui.segmentBox, segments)
        if chosen.startSegmentId not in segments:
            chosen.startSegmentId = next(iter(segments), None)
        for widget in self.ui.segmentLabel, self.ui.segmentBox:
            widget.visible = bool(segments)
        for widget in self.ui.intensityLabel, self.ui.intensityRange:
            widget.visible = chosen.speed == "threshold"
        self.ui.windowBox.enabled = chosen.speed in region.LOCALIZED_SPEEDS
        self.ui.smoothingBox.enabled = not chosen.automaticSmoothing

    def missingInput(self) -> str:
        chosen = self.parameters
        if chosen.volume is None:
            return _("Choose a volume.")
        if chosen.mode == VENTRICLE:
            return ""
        if not (placedPoints(chosen.seeds) if chosen.seeds else chosen.startSegmentId):
            return _("Place a seed inside the structure, or choose a segment to start from.")
        if chosen.speed == "threshold" and chosen.lowestIntensity >= chosen.highestIntensity:
            return _("Give the structure's grey levels, from low to high.")
        return ""

    def createJob(self) -> Job:
        return self.logic.createJob()

    def resultTable(self) -> slicer.vtkMRMLTableNode | None:
        role = ventricle.TABLE_ROLE if self.parameters.mode == VENTRICLE else region.TABLE_ROLE
        return findTable(role, self.parameters.volumes)

    def askForSpacing(self) -> None:
        self.ui.advancedSection.collapsed = False
        self.ui.spacingIBox.setFocus()

    def onChosen(self, name: str) -> None:
        if name == "volume":
            self.parameters.forgetSpacing()  # It was given for another image.
        elif name == "shownPhase" and (table := self.resultTable()):
            ventricle.showPhase(sourcesOf(table), self.parameters.shownPhase)

    def onPlaceSeeds(self, *_checked: object) -> None:
        if self.parameters.seeds is None:
            self.parameters.start = addPointList(_("Seeds"))
        startPlacing(self.parameters.seeds)

    def onSeedsChanged(self, *_event: object) -> None:
        self.refresh()

    def onResetPoints(self, *_checked: object) -> None:
        self.start(lambda: self.logic.createJob(resetLandmarks=True))

    def onLandmarkMoved(self, *_event: object) -> None:
        self.followTimer.start(FOLLOW_DELAY_MS)  # Restarted by each step of a drag, so it fires when the point rests.

    def followLandmarks(self) -> None:
        if self.parameters is None or not any(map(landmarks.wereMoved, self._landmarkLists())):
            return
        if self.runner.isBusy:
            self.runner.cancel()
            self.followTimer.start(FOLLOW_DELAY_MS)
        else:
            self.start(self.createJob)

    def _landmarkLists(self) -> list[slicer.vtkMRMLMarkupsFiducialNode]:
        volumes = self.parameters.volumes if self.parameters.mode == VENTRICLE else []
        return list(filter(None, map(landmarks.findLandmarks, volumes)))


class LVLevelSetTest(ScriptedLoadableModuleTest):
    """Adds a phantom and its result to the scene, and removes nothing from it."""

    def test_phantomGivesItsKnownVolumes(self) -> None:
        requireSolver("auto")
        from usdx_logic.phantoms import echo_exam

        self.delayDisplay(_("Segmenting a phantom"))
        exam = echo_exam(spacing_mm=1.5)
        result = LVLevelSetLogic().segment(*map(addVolume, exam.frames))
        for measuredMl, trueMl in zip(result.volumesMl, exam.volumes_ml, strict=True):
            self.assertAlmostEqual(measuredMl, trueMl, delta=0.15 * trueMl)
        self.assertAlmostEqual(result.efPercent, exam.ef_percent, delta=6)
        self.delayDisplay(_("The volumes and the ejection fraction are right"))

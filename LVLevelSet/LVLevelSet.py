"""LVLevelSet: the left ventricle and its ejection fraction from echo, and any other structure from seeds."""

from __future__ import annotations

import sys
from pathlib import Path

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# In a checkout the shared packages lie one folder up, where Slicer does not look. Installed, they lie beside this file.
if ((_checkout := Path(__file__).resolve().parents[1]) / "usdx_slicer").is_dir():
    sys.path.append(str(_checkout))

from LVLevelSetLib import measurements, region
from LVLevelSetLib.correction_controls import CorrectionControls
from LVLevelSetLib.edits import followEdits
from LVLevelSetLib.logic import LVLevelSetLogic
from LVLevelSetLib.parameters import OPTION_NAMES, REGION, VENTRICLE, LVLevelSetParameters
from LVLevelSetLib.study import Options, latestStudy, sourcesOfClips

from usdx_slicer.controls import disableBecause, setChoices
from usdx_slicer.files import askIfLoop
from usdx_slicer.jobs import Job
from usdx_slicer.markups import addPointList, placedPoints, placementEvents, startPlacing
from usdx_slicer.packages import requireSolver
from usdx_slicer.segmenting import Sample, SegmentingPanel
from usdx_slicer.sequences import sequenceOf
from usdx_slicer.tables import findTable
from usdx_slicer.volumes import addVolume


class LVLevelSet(ScriptedLoadableModule):
    def __init__(self, parent: slicer.qSlicerScriptedLoadableModule) -> None:
        super().__init__(parent)
        parent.title = _("LV Level Set")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Ultrasound")]
        parent.dependencies = ["Markups", "Plots", "Segmentations", "Sequences", "Tables"]
        parent.contributors = ["USDx contributors"]
        parent.helpText = _(
            "Finds the left ventricle in an apical echo: in every frame of a loop, or in one or two phases. "
            "Drag the apex or a mitral point, or add wall points, to correct the result. "
            "A second mode grows any structure from seeds. "
            "For research only: this is not a medical device."
        )
        parent.acknowledgementText = _("The ventricle method follows F. Galluzzo's doctoral thesis.")
        qt.QTimer.singleShot(0, followEdits)  # Once Slicer has started.


class LVLevelSetWidget(SegmentingPanel):
    parameters: LVLevelSetParameters

    def setupControls(self) -> None:
        super().setupControls()
        self.logic = LVLevelSetLogic()
        setChoices(self.ui.modeBox, {VENTRICLE: _("Left ventricle"), REGION: _("Any structure, from seeds")})
        setChoices(self.ui.viewBox, {0: _("Four-chamber"), 1: _("Two-chamber")})
        setChoices(self.ui.phaseBox, {0: _("End-diastole"), 1: _("End-systole")})
        setChoices(self.ui.speedBox, region.speedLabels())
        self.bind(
            mode=self.ui.modeBox,
            secondPhase=self.ui.secondPhaseSelector,
            twoChamber=self.ui.twoChamberSelector,
            twoChamberSecondPhase=self.ui.twoChamberPhaseSelector,
            shownView=self.ui.viewBox,
            shownPhase=self.ui.phaseBox,
            edFrame=self.ui.edFrameBox,
            esFrame=self.ui.esFrameBox,
            heightCm=self.ui.heightBox,
            weightKg=self.ui.weightBox,
            bodySurfaceM2=self.ui.bodySurfaceBox,
            frameRateHz=self.ui.frameRateBox,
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
        self.corrections = CorrectionControls(self)
        followEdits().timer.timeout.connect(self.refresh)  # Edits may bring a new table, which is not yet watched.

    def cleanup(self) -> None:
        self.corrections.timer.stop()
        super().cleanup()

    def simulate(self) -> Sample:
        from usdx_logic.phantoms import echo_loop

        beat = echo_loop(frames=10, spacing_mm=1.5)
        return beat.frames, beat.times_s, _("Simulated heartbeat")

    def updateControls(self) -> None:
        super().updateControls()
        for widget in self.ui.regionInputs, self.ui.regionSettings:
            widget.visible = self.parameters.mode == REGION
        self.watch(filter(None, [self.resultTable()]), [vtk.vtkCommand.ModifiedEvent], self.onTableChanged)
        self._updateVentricleControls()
        self._updateRegionControls()
        self.corrections.update()

    def _updateVentricleControls(self) -> None:
        chosen = self.parameters
        isVentricle, isLoop = chosen.mode == VENTRICLE, sequenceOf(chosen.volume) is not None
        mayBeBiplane = isVentricle and chosen.isFlat
        self.ui.ventricleSettings.visible = isVentricle
        for widget in self.ui.secondPhaseLabel, self.ui.secondPhaseSelector:
            widget.visible = isVentricle and not isLoop
        for widget in self.ui.twoChamberLabel, self.ui.twoChamberSelector:
            widget.visible = mayBeBiplane
        for widget in self.ui.twoChamberPhaseLabel, self.ui.twoChamberPhaseSelector:
            widget.visible = mayBeBiplane and chosen.twoChamber is not None and not sequenceOf(chosen.twoChamber)
        disableBecause("" if isLoop else _("The volume is not a loop."), self.ui.frameRateBox)
        given = _("The body surface is given.") if chosen.bodySurfaceM2 else ""
        disableBecause(given, self.ui.heightBox, self.ui.weightBox)

    def _updateRegionControls(self) -> None:
        chosen = self.parameters
        self.watch(filter(None, [chosen.seeds]), placementEvents(), self.onSeedsChanged)
        for widget in self.ui.intensityLabel, self.ui.intensityRange:
            widget.visible = chosen.speed == "threshold"
        isLocalized = chosen.speed in region.LOCALIZED_SPEEDS
        disableBecause("" if isLocalized else _("Only the localized methods use it."), self.ui.windowBox)
        disableBecause(_("Untick Automatic to set it.") if chosen.automaticSmoothing else "", self.ui.smoothingBox)

    def missingInput(self) -> str:
        chosen = self.parameters
        if chosen.volume is None:
            return _("Choose a volume.")
        if chosen.mode == VENTRICLE:
            if sequenceOf(chosen.secondPhase) and not sequenceOf(chosen.volume):
                return _("The other phase is a loop. Choose it as the volume, or choose a single image.")
            return ""
        if not (placedPoints(chosen.seeds) if chosen.seeds else chosen.startSegmentId):
            return _("Place a seed inside the structure, or choose a segment to start from.")
        if chosen.speed == "threshold" and chosen.lowestIntensity >= chosen.highestIntensity:
            return _("Give the structure's grey levels, from low to high.")
        return ""

    def createJob(self, *, resetLandmarks: bool = False) -> Job:
        job = self.logic.createJob(resetLandmarks=resetLandmarks, expendable=self.askAbout(self.logic.editsAtStake()))
        # The user may have typed options in while waiting.
        return job.then(lambda _output: self.corrections.measureWithChosenOptions())

    def askAbout(self, edits: frozenset[str]) -> frozenset[str]:
        """Returns those that the user lets go."""
        question = _("You have edited this result in the Segment Editor. Replace your edits? Answer No to keep them.")
        return edits if edits and slicer.util.confirmYesNoDisplay(question, _("Replace edits")) else frozenset()

    def resultTable(self) -> slicer.vtkMRMLTableNode | None:
        chosen = self.parameters
        if chosen.mode == VENTRICLE:
            return findTable(measurements.TABLE_ROLE, sourcesOfClips(chosen.clips))
        return findTable(region.TABLE_ROLE, [chosen.volume]) if chosen.volume else None

    def onOpened(self, volumes: list[slicer.vtkMRMLScalarVolumeNode]) -> None:
        """Two still images are the two phases. What was chosen before belongs to another exam."""
        isPair = len(volumes) == 2 and not any(map(sequenceOf, volumes))
        self.parameters.twoChamber = self.parameters.twoChamberSecondPhase = None
        self.parameters.secondPhase = volumes[1] if isPair else None
        super().onOpened(volumes)

    def askForSpacing(self) -> None:
        chosen = self.parameters
        for selector in self.ui.volumeSelector, self.ui.twoChamberSelector:
            volume = selector.currentNode()
            if chosen.mode == VENTRICLE and volume and (loop := askIfLoop(volume)):
                selector.setCurrentNode(loop)
                self.start(self.createJob)
                return
        super().askForSpacing()

    def onChosen(self, name: str) -> None:
        chosen = self.parameters
        if name == "volume":  # The spacing, the frames and the body were those of another image.
            chosen.forgetSpacing()
            study = latestStudy(chosen.volume)
            chosen.options = study.options if study else Options()
        elif name in ("shownView", "shownPhase"):
            self.corrections.show(chosen.stillPhase)
        elif name in OPTION_NAMES:
            self.corrections.measureWithChosenOptions()
            self.refresh()

    def onTableChanged(self, *_event: object) -> None:
        self.refresh()

    def onPlaceSeeds(self, *_checked: object) -> None:
        if self.parameters.seeds is None:
            self.parameters.start = addPointList(_("Seeds"))
        startPlacing(self.parameters.seeds)

    def onSeedsChanged(self, *_event: object) -> None:
        self.refresh()


class LVLevelSetTest(ScriptedLoadableModuleTest):
    """Adds a phantom and its result to the scene, and removes nothing from it."""

    def test_phantomGivesItsKnownVolumes(self) -> None:
        requireSolver("auto")
        from usdx_logic.phantoms import echo_exam

        self.delayDisplay(_("Segmenting a phantom"))
        exam = echo_exam(seed=2, spacing_mm=1.5)
        result = LVLevelSetLogic().segment(*map(addVolume, exam.frames))
        for measuredMl, trueMl in zip(result.volumesMl, exam.volumes_ml, strict=True):
            self.assertAlmostEqual(measuredMl, trueMl, delta=0.15 * trueMl)
        self.assertAlmostEqual(result.efPercent, exam.ef_percent, delta=6)
        self.delayDisplay(_("The volumes and the ejection fraction are right"))

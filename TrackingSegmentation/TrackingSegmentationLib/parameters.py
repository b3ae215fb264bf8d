"""What the panel remembers."""

from __future__ import annotations

import slicer

from usdx_logic.prostate import THESIS, ProstateSettings
from usdx_slicer.parameters import NodeChoice, Parameters, Setting


class TrackingSegmentationParameters(Parameters):
    """A PSA of 0 means none was given, and a spacing of 0 on every axis means the volume's own."""

    volume = NodeChoice()
    start = NodeChoice()
    startSegmentId = Setting(None)
    points = NodeChoice()
    psaNgMl = Setting(0.0)
    modelPath = Setting("")
    shownPlot = Setting(None)

    spacingI = Setting(0.0)
    spacingJ = Setting(0.0)
    spacingK = Setting(0.0)
    device = Setting("auto")
    asPrinted = Setting(False)
    photometricWeight = Setting(ProstateSettings.photometric_weight)
    edgeWeight = Setting(ProstateSettings.edge_weight)
    priorWeight = Setting(ProstateSettings.prior_weight)

    @property
    def spacingMm(self) -> tuple[float, float, float] | None:
        spacing = self.spacingI, self.spacingJ, self.spacingK
        return spacing if any(spacing) else None

    @property
    def startSegmentation(self) -> slicer.vtkMRMLSegmentationNode | None:
        return self.start if isinstance(self.start, slicer.vtkMRMLSegmentationNode) else None

    @property
    def settings(self) -> ProstateSettings:
        return THESIS if self.asPrinted else ProstateSettings(self.photometricWeight, self.edgeWeight, self.priorWeight)

    def forgetExam(self) -> None:
        """These were given for another image, and perhaps for another man."""
        self.spacingI = self.spacingJ = self.spacingK = self.psaNgMl = 0.0
        self.start = self.points = None

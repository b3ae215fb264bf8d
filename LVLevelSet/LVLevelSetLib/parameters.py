"""What the panel remembers."""

from __future__ import annotations

from typing import Any

import slicer

from LVLevelSetLib.region import SEED_RADIUS_MM
from usdx_slicer.parameters import NodeChoice, Parameters, Setting

VENTRICLE, REGION = "ventricle", "region"


class LVLevelSetParameters(Parameters):
    """A spacing of 0 on every axis means the volume's own."""

    mode = Setting(VENTRICLE)
    volume = NodeChoice()
    spacingI = Setting(0.0)
    spacingJ = Setting(0.0)
    spacingK = Setting(0.0)
    device = Setting("auto")

    secondPhase = NodeChoice()
    shownPhase = Setting(0)

    start = NodeChoice()
    startSegmentId = Setting(None)
    seedRadiusMm = Setting(SEED_RADIUS_MM)
    speed = Setting("threshold")
    lowestIntensity = Setting(0.0)
    highestIntensity = Setting(0.0)
    windowMm = Setting(5.0)
    automaticSmoothing = Setting(True)
    smoothingMm = Setting(0.5)
    ellipsoidWeight = Setting(0.0)
    maxIterations = Setting(2000)

    @property
    def volumes(self) -> list[slicer.vtkMRMLScalarVolumeNode]:
        """Those that the chosen mode works on."""
        if self.volume is None:
            return []
        return [self.volume, self.secondPhase] if self.mode == VENTRICLE and self.secondPhase else [self.volume]

    @property
    def spacingMm(self) -> tuple[float, float, float] | None:
        spacing = self.spacingI, self.spacingJ, self.spacingK
        return spacing if any(spacing) else None

    @property
    def seeds(self) -> slicer.vtkMRMLMarkupsNode | None:
        """The start, if it is a point list."""
        return self.start if isinstance(self.start, slicer.vtkMRMLMarkupsNode) else None

    @property
    def regionSettings(self) -> dict[str, Any]:
        return {
            "speed": self.speed,
            "intensity_range": (self.lowestIntensity, self.highestIntensity),
            "window_mm": self.windowMm,
            "smoothing_mm": None if self.automaticSmoothing else self.smoothingMm,
            "ellipsoid_weight": self.ellipsoidWeight,
            "max_iterations": self.maxIterations,
        }

    def forgetSpacing(self) -> None:
        self.spacingI = self.spacingJ = self.spacingK = 0.0

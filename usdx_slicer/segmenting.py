"""What the panels that outline something in a volume share."""

from __future__ import annotations

from collections.abc import Sequence

import slicer
from slicer.i18n import tr as _

from usdx_logic import Image
from usdx_slicer.controls import disableBecause, setChoices
from usdx_slicer.files import OpenControl, Times, Volume, addFrames
from usdx_slicer.jobs import Job
from usdx_slicer.panel import Panel
from usdx_slicer.parameters import SegmentingParameters
from usdx_slicer.segmentations import segmentNames

Sample = tuple[Sequence[Image], Times, str]


class SegmentingPanel(Panel):
    """Its form also has volumeSelector, openButton, sampleButton, startSelector, segmentLabel and segmentBox, and
    spacingIBox, spacingJBox and spacingKBox in its advancedSection.
    """

    parameters: SegmentingParameters

    def simulate(self) -> Sample:
        """What files.addFrames takes. This runs on the worker thread."""
        raise NotImplementedError

    def setupControls(self) -> None:
        self.bind(
            volume=self.ui.volumeSelector,
            spacingI=self.ui.spacingIBox,
            spacingJ=self.ui.spacingJBox,
            spacingK=self.ui.spacingKBox,
            start=self.ui.startSelector,
            startSegmentId=self.ui.segmentBox,
        )
        self.opener = OpenControl(self, self.onOpened)
        self.ui.sampleButton.clicked.connect(self.onSample)

    def updateControls(self) -> None:
        chosen = self.parameters
        disableBecause(self.busyReason, self.ui.openButton, self.ui.sampleButton)
        segments = segmentNames(chosen.start) if isinstance(chosen.start, slicer.vtkMRMLSegmentationNode) else {}
        setChoices(self.ui.segmentBox, segments)
        if chosen.startSegmentId not in segments:
            chosen.startSegmentId = next(iter(segments), None)
        for widget in self.ui.segmentLabel, self.ui.segmentBox:
            widget.visible = bool(segments)

    def askForSpacing(self) -> None:
        self.ui.advancedSection.collapsed = False
        self.ui.spacingIBox.setFocus()

    def onOpened(self, volumes: list[Volume]) -> None:
        self.ui.volumeSelector.setCurrentNode(volumes[0])

    def onSample(self, *_checked: object) -> None:
        job = Job([], lambda _progress: self.simulate(), lambda sample: self.onOpened([addFrames(*sample)]))
        self.start(lambda: job, _("Simulating..."))

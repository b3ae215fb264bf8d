"""Long work on a worker thread, while the window stays alive."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from usdx_logic import Cancelled, Image, Progress, UsdxError
from usdx_slicer.preview import SurfacePreview

WORKER_TURN_S = 0.01
PREVIEW_INTERVAL_S = 0.05

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    """compute touches neither MRML nor Qt. commit puts what it returns into the scene, on the main thread.

    A job that is cancelled, fails or loses one of its input nodes never reaches commit, and so changes nothing.
    The exception is commitEarly, which the main thread calls over and over while compute runs in the background.
    """

    inputs: Sequence[slicer.vtkMRMLNode]
    compute: Callable[[Progress], Any]
    commit: Callable[[Any], Result]
    previewToWorld: np.ndarray = field(default_factory=lambda: np.eye(4))
    commitEarly: Callable[[], None] = lambda: None

    def run(self) -> Result:
        """Here and now, as a script expects."""
        return self.commit(self.compute(Progress()))


class JobRunner:
    """Runs one job at a time in the background. Both callbacks run on the main thread.

    onProgress gets the share that is done and the stage. onEnd gets None after a commit, and otherwise the
    exception, which is Cancelled if the job was stopped or the scene was closed.
    """

    def __init__(self, onProgress: Callable[[float, str], None], onEnd: Callable[[Exception | None], None]) -> None:
        self._onProgress, self._onEnd = onProgress, onEnd
        self._run: _Run | None = None
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="USDx")
        self._timer = qt.QTimer()
        self._timer.timeout.connect(self._pump)
        self._closeObserver = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, lambda *_: self.cancel())

    @property
    def isBusy(self) -> bool:
        return self._run is not None

    def start(self, job: Job) -> None:
        if self.isBusy:
            raise RuntimeError("A job is already running")
        self._run = _Run(job, self._worker)
        self._timer.start(0)

    def cancel(self) -> None:
        """Returns at once. onEnd follows when the worker has noticed."""
        if self._run:
            self._run.stop(Cancelled())

    def shutDown(self) -> None:
        self.cancel()
        self._timer.stop()
        self._worker.shutdown()
        slicer.mrmlScene.RemoveObserver(self._closeObserver)

    def _pump(self) -> None:
        run = self._run
        assert run is not None
        # Slicer's event loop holds the GIL even when idle. The worker runs only while this thread waits.
        wait([run.outcome], timeout=WORKER_TURN_S)
        run.stopIfInputIsGone()
        if run.outcome.done():
            self._end(run)
        elif run.reasonToStop is None:
            run.commitEarly()
            run.drawPreview()
            if run.reports:
                self._onProgress(*run.reports.pop())

    def _end(self, run: _Run) -> None:
        self._timer.stop()
        self._run = None
        try:
            run.finish()
        except Exception as error:
            self._onEnd(error)
        else:
            self._onEnd(None)


class _Run:
    """One job on its way. The worker leaves only its newest report and surface, so a slow view never holds it up."""

    def __init__(self, job: Job, worker: ThreadPoolExecutor) -> None:
        self.reasonToStop: Exception | None = None
        self.reports: deque[tuple[float, str]] = deque(maxlen=1)
        self._job = job
        self._surfaces: deque[Image] = deque(maxlen=1)
        self._preview = SurfacePreview()
        self._nextPreviewTime = 0.0
        self._progress = Progress(lambda *report: self.reports.append(report), self._surfaces.append)
        self.outcome = worker.submit(job.compute, self._progress)

    def stop(self, reason: Exception) -> None:
        self.reasonToStop = self.reasonToStop or reason
        self._progress.cancel.set()
        self._preview.remove()

    def stopIfInputIsGone(self) -> None:
        for node in self._job.inputs:
            if node.GetScene() is None:
                self.stop(UsdxError(_("{name} was deleted while it was in use.").format(name=node.GetName())))

    def commitEarly(self) -> None:
        try:
            self._job.commitEarly()
        except Exception as error:
            self.stop(error)

    def drawPreview(self) -> None:
        if self._surfaces and time.monotonic() >= self._nextPreviewTime:
            self._preview.show(self._surfaces.pop(), self._job.previewToWorld)
            self._nextPreviewTime = time.monotonic() + PREVIEW_INTERVAL_S

    def finish(self) -> None:
        self._preview.remove()
        if self.reasonToStop:
            raise self.reasonToStop
        self._job.commit(self.outcome.result())

"""Mapping a stream, whose frames may stall, change size or turn bad without ending it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from usdx_logic.errors import UsdxError
from usdx_logic.rf.mapper import TissueMap, TissueMapper
from usdx_logic.rf.model import ModelMismatch, TissueModel
from usdx_logic.rf.probe import Probe, unpack

STALE_AFTER_S = 0.35  # which leaves a watcher time to show it within half a second
_NOTICE_S = 5.0
_FRAMES_AVERAGED = 30


class LiveMap:
    """Call `map` with the newest frame. It takes TissueMapper's options.

    A frame that the model does not fit gets B-mode and features but no score, and a bad frame gets nothing. Either
    way `messages` says why, until a good frame comes.
    """

    def __init__(self, probe: Probe, model: TissueModel | None = None, **options: Any) -> None:
        self.probe, self.model, self._options = probe, model, options
        self._mapper = TissueMapper(probe, model, **options)
        self._plain = TissueMapper(probe, **options)
        self.device = self._mapper.device
        self.frames = 0
        self._timings_s: deque[tuple[float, float]] = deque(maxlen=_FRAMES_AVERAGED)  # arrived, done
        self._shape: tuple[int, ...] | None = None
        self._spacing: Sequence[float] | None = None
        self.fault = ""
        self._notice = ("", 0.0)

    def map(
        self,
        stored: np.ndarray,
        *,
        probe: Probe | None = None,
        spacing: Sequence[float] | None = None,
        arrived_s: float | None = None,
    ) -> TissueMap | None:
        """probe and spacing are what the stream says of this frame. arrived_s is on time.perf_counter's clock."""
        arrived_s = arrived_s or time.perf_counter()
        self.fault = ""
        try:
            result = self._map(stored, probe or self.probe, spacing)
        except UsdxError as error:
            self.fault = str(error)
            return None
        self.frames += 1
        self._timings_s.append((arrived_s, time.perf_counter()))
        return result

    def _map(self, stored: np.ndarray, probe: Probe, spacing: Sequence[float] | None) -> TissueMap:
        if stored.ndim != 2:
            raise UsdxError(f"An RF frame is one slice of lines and samples; this image has the shape {stored.shape}.")
        frame = unpack(stored, probe.encoding, probe.far_first)
        if frame.shape != self._shape:
            if self._shape:
                sizes = (" x ".join(map(str, shape)) for shape in (self._shape, frame.shape))
                self._notice = "The frame size changed from {} to {}.".format(*sizes), time.perf_counter() + _NOTICE_S
            self._shape = frame.shape
        if probe != self._plain.probe:
            self._plain = TissueMapper(probe, **self._options)
        self._spacing = self._spacing or spacing
        if spacing != self._spacing:
            raise UsdxError(
                "The stream's spacing has changed, so the probe's settings may be wrong. Check and restart."
            )
        if self.model is None:
            return self._plain(frame)
        try:
            if probe != self._mapper.probe:
                self._mapper = TissueMapper(probe, self.model, **self._options)
            return self._mapper(frame)
        except ModelMismatch as mismatch:
            self.fault = f"No risk overlay. {mismatch}"
            return self._plain(frame)

    @property
    def messages(self) -> list[str]:
        notice, until_s = self._notice
        return [text for text in (self.fault, notice if time.perf_counter() < until_s else "") if text]

    @property
    def is_stale(self) -> bool:
        return not self._timings_s or time.perf_counter() - self._timings_s[-1][0] > STALE_AFTER_S

    @property
    def frames_per_s(self) -> float:
        if len(self._timings_s) < 2 or self.is_stale:
            return 0.0
        return (len(self._timings_s) - 1) / (self._timings_s[-1][1] - self._timings_s[0][1])

    @property
    def latency_ms(self) -> float:
        """From a frame's arrival to its map; the median of the last few."""
        return 1000 * float(np.median([done - arrived for arrived, done in self._timings_s] or 0))

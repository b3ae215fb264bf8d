"""How a long job reports to whoever started it, and how they stop it."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TYPE_CHECKING

from usdx_logic.errors import Cancelled

if TYPE_CHECKING:
    from usdx_logic.image import Image


@dataclass(frozen=True)
class Progress:
    """Passed down into a job. The callbacks run on the job's thread.

    on_update gets the share of the job that is done, from 0 to 1, and a few words on the current stage.
    on_preview gets the evolving surface as a float Image that is negative inside, on a grid of the job's choosing.
    Setting `cancel`, from any thread, makes the job raise Cancelled at its next update.
    """

    on_update: Callable[[float, str], None] | None = None
    on_preview: Callable[[Image], None] | None = None
    cancel: Event = field(default_factory=Event)
    span: tuple[float, float] = (0.0, 1.0)
    _next_preview_s: list[float] = field(default_factory=lambda: [0.0], repr=False)

    def update(self, fraction: float, stage: str) -> None:
        if self.cancel.is_set():
            raise Cancelled
        if self.on_update:
            _latest.set((self, fraction))
            self.on_update(self._overall(fraction), stage)

    def preview(self, make_surface: Callable[[], Image]) -> None:
        """Copying a volume costs more than an iteration, so previews get at most a tenth of the job's time."""
        if self.on_preview and (started_s := time.perf_counter()) >= self._next_preview_s[0]:
            self.on_preview(make_surface())
            self._next_preview_s[0] = started_s + 10 * (time.perf_counter() - started_s)

    def part(self, start: float, stop: float) -> Progress:
        """The Progress for a step that takes up this share of the job."""
        return replace(self, span=(self._overall(start), self._overall(stop)))

    def _overall(self, fraction: float) -> float:
        return self.span[0] + fraction * (self.span[1] - self.span[0])


_latest: ContextVar[tuple[Progress, float] | None] = ContextVar("latest_update", default=None)


def announce(stage: str) -> None:
    """Tell whoever follows this thread's job about a wait, from code too deep to have been handed a Progress."""
    if latest := _latest.get():
        progress, fraction = latest
        if progress.on_update:
            progress.on_update(progress._overall(fraction), stage)

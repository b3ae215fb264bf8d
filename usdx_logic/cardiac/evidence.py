"""How well a bullet fits a view: a weighted sum of contrasts between pairs of points that ride on the bullet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from usdx_logic.cardiac.bullet import PARAMETERS, WIDEST_LEVEL, Bullet, bullet_at, profile
from usdx_logic.cardiac.view import ApicalGrid
from usdx_logic.compute import Array, Device, Launch, Vector
from usdx_logic.compute.language import known_or
from usdx_logic.sampling import Volume

_TYPICAL_ROUNDNESS = 0.28  # radius over length; it only aims the offsets along the wall's normal
_SPOKES = {2: 2, 3: 8}
_COLUMNS = 16


class Spot(NamedTuple):
    """Each ring has a spot on each spoke: at `share` of the way to the wall, then moved by some mm."""

    share: float = 1.0
    outward_mm: float = 0.0
    basal_mm: float = 0.0


class Cue(NamedTuple):
    """`bright` should be brighter than `dark`; a number stands for that grey level of the standard view."""

    weight: float
    levels: tuple[float, ...]
    bright: Spot | float
    dark: Spot | float


_TIP, _APICAL, _MIDDLE, _BASAL = (0.01, 0.05), (0.12, 0.22, 0.32), (0.42, 0.53, 0.64), (0.75, 0.84, 0.93)
_VALVE = (1.0,)
CUES = {
    "tip": Cue(1.5, _TIP, Spot(1, 5), Spot(1, -5)),
    "apical edge": Cue(3.5, _APICAL, Spot(1, 5), Spot(1, -5)),
    "apical border against blood": Cue(4.5, _APICAL, Spot(1, 0), Spot(0.25)),
    "apical blood": Cue(2.5, _APICAL, 0.0, Spot(0.3)),
    "middle edge": Cue(5, _MIDDLE, Spot(1, 5), Spot(1, -5)),
    "middle wall": Cue(3, _MIDDLE, Spot(1, 9), Spot(1, -2)),
    "middle border against blood": Cue(6.5, _MIDDLE, Spot(1, 0), Spot(0.25)),
    "basal edge": Cue(5, _BASAL, Spot(1, 3), Spot(1, -3)),
    "basal wall": Cue(6, _BASAL, Spot(1, 9), Spot(1, -2)),
    "ring against inflow": Cue(4, _VALVE, Spot(1, 0, 2), Spot(1, -2, -8)),
    "ring against corner": Cue(4, _VALVE, Spot(1, 4, 1), Spot(1, -5, -4)),
    "ring edge": Cue(2, _VALVE, Spot(0.85, 0, 2), Spot(0.85, 0, -3)),
    "ring": Cue(2, _VALVE, Spot(1, 0, 2), 1.0),
    "leaflets against cavity": Cue(3, _VALVE, Spot(0.65, 0, -1), Spot(0.65, 0, -10)),
    "leaflets against atrium": Cue(1.5, _VALVE, Spot(0.65, 0, -4), Spot(0.65, 0, 4)),
    "atrium near the valve": Cue(2, _VALVE, 0.0, Spot(0.25, 0, 9)),
    "atrium": Cue(2.5, _VALVE, 0.0, Spot(0.65, 0, 16)),
}


class Evidence:
    """Scores bullets on one view, in nats."""

    def __init__(self, device: Device, view: Array, grid: ApicalGrid, cues: tuple[Cue, ...] | None = None) -> None:
        self._device = device
        table = _contrast_table(cues or tuple(CUES.values()), grid.dimensions)
        self._scene = _Scene(Volume.of(view), Vector(*grid.probe_ijk), device.upload(table), len(table))

    def __call__(self, bullets: np.ndarray) -> np.ndarray:
        scores = self._device.xp.empty(len(bullets), np.float32)
        self._device.run(Launch(_score, len(bullets), self._device.upload(bullets, np.float32), self._scene, scores))
        return self._device.download(scores)


@dataclass(frozen=True)
class _Scene:
    """A row of the table is two spots, each u v level x y z gain, then a grey level and a weight."""

    view: Volume
    probe: Vector
    table: Array
    rows: int

    def grey(self, bullet: Bullet, at: int) -> float:
        if self.table[at + 6] == 0.0:
            return 0.0
        offset_mm = bullet.lean(Vector(self.table[at + 3], self.table[at + 4], self.table[at + 5]))
        return self.view.nearest(bullet.point(self.table[at], self.table[at + 1], self.table[at + 2]) + offset_mm)


def _score(index: int, bullets: Array, scene: _Scene, scores: Array) -> None:
    bullet = bullet_at(bullets, index * PARAMETERS, scene.probe)
    total = 0.0
    for row in range(0, scene.rows * _COLUMNS, _COLUMNS):
        contrast = known_or(scene.grey(bullet, row) - scene.grey(bullet, row + 7) + scene.table[row + 14], 0.0)
        total += scene.table[row + 15] * contrast / (1.0 + abs(contrast))  # no one bright echo decides
    scores[index] = total


@cache
def _contrast_table(cues: tuple[Cue, ...], dimensions: int) -> np.ndarray:
    return np.array([row for cue in cues for row in _rows(cue, _SPOKES[dimensions])], np.float32)


def _rows(cue: Cue, spokes: int) -> Iterator[list[float]]:
    fixed = sum(sign * side for sign, side in ((1, cue.bright), (-1, cue.dark)) if not isinstance(side, Spot))
    for ring, level in enumerate(cue.levels):
        stagger = ring % 2 / 2 if spokes > 2 else 0
        for angle in 2 * np.pi * (np.arange(spokes) + stagger) / spokes:
            sides = [value for side in (cue.bright, cue.dark) for value in _place(side, level, angle)]
            yield [*sides, fixed, cue.weight / (len(cue.levels) * spokes)]


def _place(spot: Spot | float, level: float, angle: float) -> list[float]:
    if not isinstance(spot, Spot):
        return [0.0] * 7
    across = np.array([np.cos(angle), np.sin(angle)]).round(9)
    radius = profile(level)
    normal = np.array([*radius * across, _TYPICAL_ROUNDNESS * (level - WIDEST_LEVEL) / WIDEST_LEVEL**2])
    offset_mm = spot.outward_mm * normal / np.linalg.norm(normal) + (0, 0, spot.basal_mm)
    return [*spot.share * radius * across, level, *offset_mm, 1.0]

"""Whether what was found is a ventricle at all, and what about it a user should check."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from usdx_logic.cardiac import bullet
from usdx_logic.cardiac.belief import Belief
from usdx_logic.cardiac.evidence import VALVE_CUES, WALL_CUES, Cue, Evidence, score_bullets
from usdx_logic.cardiac.search import Search
from usdx_logic.cardiac.spots import Spot
from usdx_logic.cardiac.view import View

_OUTSIDE = (Cue(1, (0.2, 0.35, 0.5, 0.65, 0.8, 0.95), 1e6, Spot()),)  # scores the share of the wall that is in view


@dataclass(frozen=True)
class Support:
    """How far the image bears a bullet out. wall and valve are the cues' mean saturated contrast, from -1 to 1."""

    wall: float
    valve: float
    in_view: float
    length_spread: float
    width_spread: float

    @staticmethod
    def of(search: Search, view: View, belief: Belief) -> Support:
        def mean_cue(cues: tuple[Cue, ...]) -> float:
            evidence = Evidence.of(search.device, view, search.grid.dimensions, cues)
            score = score_bullets(search.device, evidence, search.prior.whole(belief.mean[np.newaxis]))[0]
            return float(score) / sum(cue.weight for cue in cues)

        spread = dict(zip(search.prior.free, np.sqrt(np.diag(belief.covariance)), strict=True))
        return Support(
            *map(mean_cue, (WALL_CUES, VALVE_CUES, _OUTSIDE)), spread[bullet.LOG_LENGTH], spread[bullet.LOG_ROUNDNESS]
        )

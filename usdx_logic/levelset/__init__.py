"""The sparse-field level set and its speed terms."""

from usdx_logic.levelset.region import SPEEDS, Region, RegionSettings, seed_mask, segment_region
from usdx_logic.levelset.solver import Evolution, evolve
from usdx_logic.levelset.speed import Speed
from usdx_logic.levelset.speeds.chan_vese import ChanVese
from usdx_logic.levelset.speeds.curvature import Curvature
from usdx_logic.levelset.speeds.ellipsoid import EllipsoidPrior
from usdx_logic.levelset.speeds.localized import DarkerInside, LocalChanVese, LocalYezzi
from usdx_logic.levelset.speeds.threshold import Threshold

__all__ = [
    "SPEEDS",
    "ChanVese",
    "Curvature",
    "DarkerInside",
    "EllipsoidPrior",
    "Evolution",
    "LocalChanVese",
    "LocalYezzi",
    "Region",
    "RegionSettings",
    "Speed",
    "Threshold",
    "evolve",
    "seed_mask",
    "segment_region",
]

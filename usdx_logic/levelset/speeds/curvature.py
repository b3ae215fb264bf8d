"""Motion by mean curvature."""

from dataclasses import dataclass

from usdx_logic.levelset.front import Front
from usdx_logic.levelset.layers import Field
from usdx_logic.levelset.site import Site
from usdx_logic.levelset.speed import Speed, Term


@dataclass(frozen=True)
class Curvature(Speed, Term):
    """Shrinks bumps and fills dents. Its weight is in mm: a ball of radius r shrinks at 2 weight / r."""

    top_speed = 0.0
    smoothing_mm = 1.0

    def bind(self, front: Front) -> Term:
        return self

    def speed(self, field: Field, site: Site) -> float:
        return -site.curvature

"""What a speed term is, and how terms combine by weights: `DarkerInside() + 0.3 * EllipsoidPrior()`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from usdx_logic.compute import Launch
from usdx_logic.compute.language import clamp, known_or

if TYPE_CHECKING:
    from usdx_logic.levelset.front import Front
    from usdx_logic.levelset.layers import Field, Layers
    from usdx_logic.levelset.site import Site


class Term(ABC):
    """A speed bound to one front: a dataclass of the numbers and device arrays that its kernel code reads."""

    @abstractmethod
    def speed(self, field: Field, site: Site) -> float:
        """Kernel code: how fast the front moves outward here."""

    def before_iteration(self, front: Front, layers: Layers) -> list[Launch]:
        """Kernels that bring the term up to date in every iteration."""
        return []

    def between_batches(self, front: Front) -> None:  # noqa: B027
        """Host code that brings the term's arrays up to date every few iterations."""


class Speed(ABC):
    """The settings of a speed term. The time step follows from its two bounds."""

    @abstractmethod
    def bind(self, front: Front) -> Term: ...

    @property
    def top_speed(self) -> float:
        """The most that the term can reach, curvature aside. Data terms saturate, so no outlier slows the front."""
        return 1.0

    @property
    def smoothing_mm(self) -> float:
        """The most by which the term multiplies curvature."""
        return 0.0

    def __add__(self, other: Speed) -> Speed:
        return _Sum(self, other)

    def __rmul__(self, weight: float) -> Speed:
        return _Weighted(self, float(weight))

    __mul__ = __rmul__


@dataclass(frozen=True)
class Ramp:
    """A speed that is 0 at one grey level and saturates on either side of it."""

    level: float
    gain: float

    def speed_at_grey(self, grey: float) -> float:
        return saturated(self.gain * (grey - self.level))


def saturated(speed: float) -> float:
    """Between -1 and 1; an unknown voxel pushes neither way."""
    return clamp(known_or(speed, 0.0), -1.0, 1.0)


@dataclass(frozen=True)
class _Weighted(Speed):
    inner: Speed
    weight: float

    def bind(self, front: Front) -> Term:
        return _WeightedTerm(self.inner.bind(front), self.weight)

    @property
    def top_speed(self) -> float:
        return abs(self.weight) * self.inner.top_speed

    @property
    def smoothing_mm(self) -> float:
        return abs(self.weight) * self.inner.smoothing_mm


@dataclass(frozen=True)
class _WeightedTerm(Term):
    inner: Term
    weight: float

    def speed(self, field: Field, site: Site) -> float:
        return self.weight * self.inner.speed(field, site)

    def before_iteration(self, front: Front, layers: Layers) -> list[Launch]:
        return self.inner.before_iteration(front, layers)

    def between_batches(self, front: Front) -> None:
        self.inner.between_batches(front)


@dataclass(frozen=True)
class _Sum(Speed):
    one: Speed
    other: Speed

    def bind(self, front: Front) -> Term:
        return _SumTerm(self.one.bind(front), self.other.bind(front))

    @property
    def top_speed(self) -> float:
        return self.one.top_speed + self.other.top_speed

    @property
    def smoothing_mm(self) -> float:
        return self.one.smoothing_mm + self.other.smoothing_mm


@dataclass(frozen=True)
class _SumTerm(Term):
    one: Term
    other: Term

    def speed(self, field: Field, site: Site) -> float:
        return self.one.speed(field, site) + self.other.speed(field, site)

    def before_iteration(self, front: Front, layers: Layers) -> list[Launch]:
        return self.one.before_iteration(front, layers) + self.other.before_iteration(front, layers)

    def between_batches(self, front: Front) -> None:
        self.one.between_batches(front)
        self.other.between_batches(front)

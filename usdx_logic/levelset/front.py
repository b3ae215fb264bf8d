"""A sparse field on a device: its arrays and lists, and the order in which the kernels run."""

from __future__ import annotations

import numpy as np

from usdx_logic.compute import Array, Device, Launch
from usdx_logic.compute.device import Replay
from usdx_logic.levelset import layers as kernels
from usdx_logic.levelset.lattice import Lattice
from usdx_logic.levelset.layers import ACTIVE, RUN, Field, Layers
from usdx_logic.levelset.roster import Roster
from usdx_logic.levelset.speed import Term
from usdx_logic.levelset.start import starting_phi

_LEAST_ROOM = 1.7  # times the longest list, which grows within an iteration and through a batch


class Front:
    """image and initial are (k, j, i) arrays on the device; see starting_phi. NaN in the image is unknown."""

    spare_slots = 16384  # in each list, so that a small seed can grow for a while without new lists

    def __init__(self, device: Device, image: Array, spacing_mm: np.ndarray, initial: Array) -> None:
        self.device, xp = device, device.xp
        self.lattice = Lattice.around(image.shape, spacing_mm)
        phi, band = starting_phi(device, self.lattice, initial)
        proposed, touched = xp.zeros(phi.shape, np.float32), xp.zeros(len(phi) // RUN + 1, np.int8)
        self.field = Field(self.lattice, self.lattice.framed(device, image), phi, proposed, touched)
        self.iterations = 0
        self._roster = Roster(device, self.field, band)
        self._clock = xp.zeros(2, np.int32)
        self._motion: tuple[Term, float] | None = None
        self._replay: Replay | None = None
        self._make_lists(len(band) // 2)
        self._mend()

    @property
    def phi(self) -> Array:
        return self.lattice.interior(self.field.phi)

    @property
    def active(self) -> Array:
        """The whole active layer, in order. `awake` is the part of it that the next iteration will move."""
        voxels = (self._roster.occupied()[:, np.newaxis] * RUN + self.device.xp.arange(RUN, dtype=np.int32)).reshape(-1)
        voxels = voxels[voxels < len(self.field.phi)]
        return voxels[abs(self.field.phi[voxels]) <= ACTIVE]

    def advance(self, term: Term, time_step: float, iterations: int, least_move: float = -1) -> None:
        """Afterwards, the front rests wherever it has not moved by more than least_move, in voxels."""
        if self._motion is None or self._motion[0] is not term or self._motion[1] != time_step:
            self._motion, self._replay = (term, time_step), None
        goal = self.iterations + iterations
        while (left := goal - self.iterations) > 0:
            self._replay = self._replay or self.device.record(
                self._iteration(self._now, self._after) + self._iteration(self._after, self._now)
            )
            self._replay(left // 2)
            if left % 2:
                self.device.run(*self._iteration(self._now, self._after))

            self.iterations, halted = self.device.download(self._clock).tolist()
            self._list(self._roster.stirred(left, least_move))
            if halted:
                self._mend()

    def wake(self) -> None:
        self._list(self._roster.occupied())

    def _iteration(self, now: Layers, after: Layers) -> list[Launch]:
        assert self._motion
        term, time_step = self._motion
        return [
            *term.before_iteration(self, now),
            Launch(kernels.propose, now.active, self.field, term, time_step),
            Launch(kernels.advance, now.active, self.field, now, after),
            *self._follow(now, after),
            Launch(kernels.finish, 1, now.lengths(), after.lengths(), self._capacity, self._clock),
        ]

    def _follow(self, now: Layers, after: Layers) -> list[Launch]:
        return [
            Launch(kernels.follow_first, now.first, self.field, now, after),
            Launch(kernels.follow_second, now.second, self.field, after),
        ]

    def _mend(self) -> None:
        """Give the outer layers their values: at the start, and when the lists have had no room for them."""
        self._clock[1] = 0
        self.wake()
        self.device.run(*self._follow(self._now, self._after))
        self._capacity = 0  # so that new lists are sized by the mended front, which no number of lanes changes
        self.wake()

    def _list(self, runs: Array) -> None:
        self._now.clear()
        self._after.clear()
        self._roster.enlist(runs, self._now)
        if _LEAST_ROOM * (longest := self._now.longest(self.device)) >= self._capacity:
            del self._now, self._after  # before their successors take up memory
            self._make_lists(longest)
            self._roster.enlist(runs, self._now)
        self.awake: Array = self._now.active.contents(self.device)

    def _make_lists(self, longest: int) -> None:
        self._capacity, self._replay = 2 * longest + self.spare_slots, None
        self._now: Layers = Layers.empty(self.device, self._capacity)
        self._after: Layers = Layers.empty(self.device, self._capacity)

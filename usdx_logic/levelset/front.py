"""A sparse field on a device: its arrays and lists, and the order in which the kernels run."""

from __future__ import annotations

import numpy as np

from usdx_logic.compute import Array, Device, IndexList, Launch
from usdx_logic.compute.device import Replay
from usdx_logic.levelset import layers as kernels
from usdx_logic.levelset.lattice import Lattice
from usdx_logic.levelset.layers import ACTIVE, FAR, FIRST, SECOND, Clock, Field, Layers
from usdx_logic.levelset.speed import Term
from usdx_logic.levelset.start import starting_phi


class Front:
    """image and initial are (k, j, i) arrays on the device; see starting_phi. NaN in the image is unknown."""

    spare_slots = 16384  # in each list, so that a small seed can grow for a while without new lists

    def __init__(self, device: Device, image: Array, spacing_mm: np.ndarray, initial: Array) -> None:
        self.device = device
        self.lattice = Lattice.around(image.shape, spacing_mm)
        phi, band = starting_phi(device, self.lattice, initial)
        self.field = Field(
            self.lattice, self.lattice.framed(device, image), phi, device.xp.zeros(phi.shape, np.float32)
        )
        self.iterations = 0
        self._overflowed = device.xp.zeros(1, np.int32)
        self._clock = Clock(device.counters(np.int32))
        self._capacity = 0
        self._motion: tuple[Term, float] | None = None
        self._replay: Replay | None = None
        self._rebuild(band)

    @property
    def phi(self) -> Array:
        return self.lattice.interior(self.field.phi)

    def advance(self, term: Term, time_step: float, iterations: int) -> None:
        if self._motion is None or self._motion[0] is not term or self._motion[1] != time_step:
            self._motion, self._replay = (term, time_step), None
        goal = self.iterations + iterations
        while self.iterations < goal:
            pairs, odd = divmod(goal - self.iterations, 2)
            self._replay = self._replay or self.device.record(
                self._iteration(self._now, self._after) + self._iteration(self._after, self._now)
            )
            self._replay(pairs)
            if odd:
                self.device.run(*self._iteration(self._now, self._after))

            self.iterations, halted = self.device.download(self._clock.state)[0, :2].tolist()
            if halted:  # phi still knows the layers that the lists had no room for
                self._rebuild(self.device.xp.flatnonzero((self.field.phi > -FAR) & (self.field.phi < FAR)))
            else:
                lists = vars(self._after if odd else self._now).values()
                self._deal([layer.contents(self.device) for layer in lists])

    def _iteration(self, now: Layers, after: Layers) -> list[Launch]:
        assert self._motion
        term, time_step = self._motion
        return [
            *term.before_iteration(self, now),
            Launch(kernels.propose, now.active, self.field, term, time_step),
            Launch(kernels.advance, now.active, self.field, now, after),
            *self._follow(now, after),
            Launch(kernels.finish, self.device.lanes, now, after, self._clock),
        ]

    def _follow(self, now: Layers, after: Layers) -> list[Launch]:
        return [
            Launch(kernels.follow_first, now.first, self.field, now, after),
            Launch(kernels.follow_second, now.second, self.field, after),
        ]

    def _rebuild(self, band: Array) -> None:
        """List the band's voxels by layer, and give the outer layers their values."""
        self._overflowed[...] = self._clock.state[:, 1] = 0
        self._deal(self._by_layer(band))
        self.device.run(*self._follow(self._now, self._after))
        self._deal(self._by_layer(band))

    def _by_layer(self, band: Array) -> list[Array]:
        depth = self.device.xp.abs(self.field.phi[band])
        bounds = [(-1, ACTIVE), (ACTIVE, FIRST), (FIRST, SECOND)]
        return [band[(depth > low) & (depth <= high)].astype(np.int32) for low, high in bounds]

    def _deal(self, layers: list[Array]) -> None:
        """Sorted lists keep each lane in its own part of memory, and each voxel near the last."""
        share = max(map(len, layers)) // self.device.lanes + 1
        if 2 * share > self._capacity:
            self._capacity = 4 * share + self.spare_slots
            self._now, self._after = self._empty_layers(), self._empty_layers()
            self._replay = None
        layers = [self.device.xp.sort(voxels) for voxels in layers]
        for voxels, now, after in zip(layers, vars(self._now).values(), vars(self._after).values(), strict=True):
            now.fill(self.device, voxels)
            after.length[...] = 0
        self.active: Array = layers[0]

    def _empty_layers(self) -> Layers:
        return Layers(*(IndexList.empty(self.device, self._capacity, self._overflowed) for _ in range(3)))

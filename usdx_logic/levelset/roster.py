"""Which parts of the front are awake. Only those are listed, so a part that has settled costs nothing.

The flat array is cut into runs of a few voxels. A run whose sum of phi has changed wakes itself and its neighbours.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from usdx_logic.compute import Array, Device, Launch
from usdx_logic.compute.language import known_or
from usdx_logic.levelset.layers import ACTIVE, FAR, FIRST, RUN, Field, Layers

_STEPS_A_VOXEL = 1024.0  # so that a run's sum fits 16 bits
_OUTER_LAYERS = 2


class Roster:
    def __init__(self, device: Device, field: Field, band: Array) -> None:
        self._device, self._field, count = device, field, len(field.touched)
        awake, occupied, sums = (device.xp.zeros(count, kind) for kind in (np.int8, np.int8, np.int16))
        self._runs = _Runs(awake, occupied, sums, len(field.phi))
        occupied[band // RUN] = 1
        # All other runs are empty, so a small front costs little in a large volume.
        self._span = slice(int(band.min()) // RUN, int(band.max()) // RUN + 1) if len(band) else slice(0, 0)

    def stirred(self, iterations: int, least_move: float) -> Array:
        """The runs that are awake after that many iterations, in each of which the front may have gone a voxel."""
        reach = (iterations + _OUTER_LAYERS) * sum(self._field.lattice.strides) // RUN + 2
        self._span = slice(max(self._span.start - reach, 0), min(self._span.stop + reach, len(self._field.touched)))
        touched = self._where(self._field.touched)
        self._device.run(Launch(_wake_if_moved, len(touched), touched, self._field, self._runs, float(least_move)))
        return self._where(self._runs.awake)

    def occupied(self) -> Array:
        runs = self._where(self._runs.occupied)
        if len(runs):
            self._span = slice(int(runs[0]), int(runs[-1]) + 1)
        return runs

    def enlist(self, runs: Array, layers: Layers) -> None:
        """In order, which keeps each lane in its own part of memory and each voxel near the last."""
        self._device.run(Launch(_enlist, len(runs), runs, self._field, self._runs, layers))

    def _where(self, flags: Array) -> Array:
        return (self._device.xp.flatnonzero(flags[self._span].view(bool)) + self._span.start).astype(np.int32)


@dataclass(frozen=True)
class _Runs:
    awake: Array
    occupied: Array  # it may hold a voxel of the layers
    sums: Array  # as it was when last listed
    voxels: int

    def stop(self, run: int) -> int:
        return min(run * RUN + RUN, self.voxels)

    def sum_now(self, run: int, phi: Array) -> int:
        total = 0.0
        for voxel in range(run * RUN, self.stop(run)):
            total += known_or(phi[voxel], 0.0)
        return int(_STEPS_A_VOXEL * total)

    def wake_at(self, voxel: int) -> None:
        if voxel >= 0 and voxel < self.voxels:
            self.awake[voxel // RUN] = 1


def _wake_if_moved(index: int, touched: Array, field: Field, runs: _Runs, least_move: float) -> None:
    run = touched[index]
    field.touched[run] = 0
    runs.occupied[run] = 1
    if abs(float(runs.sum_now(run, field.phi) - runs.sums[run])) > _STEPS_A_VOXEL * least_move:
        for direction in range(6):
            runs.wake_at(field.lattice.neighbour(run * RUN, direction))
            runs.wake_at(field.lattice.neighbour(run * RUN + RUN - 1, direction))


def _enlist(index: int, listed: Array, field: Field, runs: _Runs, layers: Layers) -> None:
    run = listed[index]
    runs.awake[run] = 0
    if runs.occupied[run] != 0:
        found = 0
        for voxel in range(run * RUN, runs.stop(run)):
            depth = abs(field.phi[voxel])
            if depth < FAR:
                found = 1
                if depth <= ACTIVE:
                    layers.active.push(voxel)
                elif depth <= FIRST:
                    layers.first.push(voxel)
                else:
                    layers.second.push(voxel)
        runs.occupied[run] = found
        field.touched[run] = found
        runs.sums[run] = runs.sum_now(run, field.phi)

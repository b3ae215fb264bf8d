"""Resampling and smoothing of float32 (k, j, i) arrays on a device. NaN is unknown, as is all beyond the edge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from usdx_logic.compute import Affine, Array, Device, Launch, Vector
from usdx_logic.compute.language import known_or

_GAUSSIAN_REACH = 2.5  # standard deviations


@dataclass(frozen=True)
class Volume:
    """An array as kernels read it, at fractional voxel indices."""

    values: Array
    size_i: int
    size_j: int
    size_k: int

    @staticmethod
    def of(array: Array) -> Volume:
        return Volume(array, *array.shape[::-1])

    def holds(self, ijk: Vector) -> bool:
        return _within(ijk.x, self.size_i) and _within(ijk.y, self.size_j) and _within(ijk.z, self.size_k)

    def nearest(self, ijk: Vector) -> float:
        if not self.holds(ijk):
            return nan
        return float(self.values[(int(ijk.z + 0.5) * self.size_j + int(ijk.y + 0.5)) * self.size_i + int(ijk.x + 0.5)])

    def linear(self, ijk: Vector) -> float:
        if not self.holds(ijk):
            return nan
        i = _bracket(ijk.x, self.size_i, 1)
        j = _bracket(ijk.y, self.size_j, self.size_i)
        k = _bracket(ijk.z, self.size_k, self.size_i * self.size_j)
        return k.blend(self._in_plane(k.low, i, j), self._in_plane(k.high, i, j))

    def _in_plane(self, plane: int, i: _Bracket, j: _Bracket) -> float:
        return j.blend(self._in_row(plane + j.low, i), self._in_row(plane + j.high, i))

    def _in_row(self, row: int, i: _Bracket) -> float:
        return i.blend(float(self.values[row + i.low]), float(self.values[row + i.high]))


@dataclass(frozen=True)
class _Bracket:
    low: int
    high: int
    share: float

    def blend(self, at_low: float, at_high: float) -> float:
        return at_low + self.share * (at_high - at_low)


def _within(index: float, size: int) -> bool:
    return index > -0.499 and index < float(size) - 0.501


def _bracket(index: float, size: int, stride: int) -> _Bracket:
    low = int(index)
    return _Bracket(low * stride, min(low + 1, size - 1) * stride, max(0.0, index - float(low)))


def resample(device: Device, source: Array, target_to_source: np.ndarray, shape: Sequence[int]) -> Array:
    """Trilinear. The 4 x 4 matrix takes the target's I J K to the source's; the source may be of any real type."""
    target = device.xp.empty(tuple(shape), np.float32)
    matrix = Affine(device.upload(target_to_source[:3], np.float32))
    device.run(Launch(_resample_row, shape[0] * shape[1], Volume.of(source), matrix, Volume.of(target)))
    return target


def _resample_row(row: int, source: Volume, to_source: Affine, target: Volume) -> None:
    start = to_source.apply(Vector(0.0, float(row % target.size_j), float(row // target.size_j)))
    step = to_source.turn(Vector(1.0, 0.0, 0.0))
    for i in range(target.size_i):
        target.values[row * target.size_i + i] = source.linear(start + step * float(i))


def smooth(device: Device, array: Array, sigma_voxels: float | Sequence[float], *, fill: bool = False) -> Array:
    """A Gaussian mean of the known voxels; sigma may differ along I, J and K. With fill, it fills the unknown."""
    totals, weights, spare, result = (device.xp.empty(array.shape, np.float32) for _ in range(4))
    launches = [Launch(_split_known, array.size, array, totals, weights)]
    for axis, sigma in enumerate(np.broadcast_to(sigma_voxels, 3)):
        if sigma > 0 and array.shape[2 - axis] > 1:
            reach = int(np.ceil(_GAUSSIAN_REACH * sigma))
            gaussian = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
            taps = device.upload(gaussian / gaussian.sum(), np.float32)
            rows = array.shape[0] * array.shape[1]
            launches.append(Launch(_blur_row, rows, Volume.of(totals), axis, taps, reach, spare))
            launches.append(Launch(_blur_row, rows, Volume.of(weights), axis, taps, reach, totals))
            totals, weights, spare = spare, totals, weights
    device.run(*launches, Launch(_divide_known, array.size, array, totals, weights, fill, result))
    return result


def _split_known(voxel: int, array: Array, totals: Array, weights: Array) -> None:
    value = float(array[voxel])
    totals[voxel] = known_or(value, 0.0)
    weights[voxel] = 1.0 if value == value else 0.0


def _blur_row(row: int, source: Volume, axis: int, taps: Array, reach: int, target: Array) -> None:
    """Tap by tap, so that the innermost loop runs along memory whatever the axis."""
    first = row * source.size_i
    for i in range(first, first + source.size_i):
        target[i] = 0.0
    place = row % source.size_j if axis == 1 else row // source.size_j
    size = source.size_j if axis == 1 else source.size_k
    stride = 1 if axis == 0 else source.size_i if axis == 1 else source.size_i * source.size_j
    for shift in range(-reach, reach + 1):
        if axis == 0 or (place + shift >= 0 and place + shift < size):
            overhang = shift if axis == 0 else 0
            weight = taps[reach + shift]
            for i in range(first + max(0, -overhang), first + source.size_i - max(0, overhang)):
                target[i] += weight * source.values[i + shift * stride]


def _divide_known(voxel: int, array: Array, totals: Array, weights: Array, fill: int, result: Array) -> None:
    value = float(array[voxel])
    result[voxel] = totals[voxel] / weights[voxel] if fill != 0 or value == value else nan

"""The solver's flat, framed arrays, and how a kernel finds its way around in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from usdx_logic.compute import Array, Device, Vector
from usdx_logic.compute.language import clamp
from usdx_logic.errors import UsdxError


@dataclass(frozen=True)
class Lattice:
    """A grid with a frame of NaN, one voxel thick, so that every voxel has all its neighbours and NaN means unknown.

    An axis of length 1 gets no frame and a stride of 0: a voxel is its own neighbour there, and 3D code runs in 2D.
    """

    size_i: int
    size_j: int
    size_k: int
    stride_i: int
    stride_j: int
    stride_k: int
    spacing_mm: Vector
    per_mm: Vector
    least_slope: float  # of phi, per mm

    @staticmethod
    def around(shape_kji: tuple[int, ...], spacing_mm: np.ndarray) -> Lattice:
        extended = np.array(shape_kji[::-1]) > 1
        sizes = np.array(shape_kji[::-1]) + 2 * extended
        if sizes.prod() >= 2**31:
            raise UsdxError("The image has more than 2 billion voxels; crop it first.")
        strides = np.cumprod([1, *sizes[:2]]) * extended
        per_mm = extended / np.asarray(spacing_mm)
        fields: list = [*sizes, *strides, Vector(*spacing_mm), Vector(*per_mm), per_mm[extended].min()]
        return Lattice(*fields)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size_k, self.size_j, self.size_i

    @property
    def strides(self) -> list[int]:
        return [int(stride) for stride in (self.stride_i, self.stride_j, self.stride_k) if stride]

    @property
    def axes_per_mm(self) -> np.ndarray:
        """Voxels per mm along I, J and K; 0 on an axis of length 1."""
        return np.array([self.per_mm.x, self.per_mm.y, self.per_mm.z])

    def interior(self, framed: Array) -> Array:
        """A (k, j, i) view without the frame."""
        return framed.reshape(self.shape)[tuple(slice(1, -1) if size > 1 else slice(None) for size in self.shape)]

    def framed(self, device: Device, values: Array | float) -> Array:
        array = device.xp.empty(self.shape, np.float32)
        for axis in np.flatnonzero(np.array(self.shape) > 1):
            array.swapaxes(0, int(axis))[:: self.shape[axis] - 1] = np.nan
        self.interior(array)[...] = values
        return array.reshape(-1)

    # The rest runs in kernels.

    def neighbour(self, voxel: int, direction: int) -> int:
        """Directions 0 to 5 are the six faces."""
        stride = self.stride_i if direction < 2 else self.stride_j if direction < 4 else self.stride_k
        return voxel + stride if direction & 1 else voxel - stride

    def indices(self, voxel: int) -> Vector:
        row = voxel // self.size_i
        k = row // self.size_j
        return Vector(float(voxel - row * self.size_i), float(row - k * self.size_j), float(k))

    def nearest_voxel(self, ijk: Vector) -> int:
        """A point beyond the image lands on the frame."""
        i = clamp(int(ijk.x + 0.5), 0, self.size_i - 1)
        j = clamp(int(ijk.y + 0.5), 0, self.size_j - 1)
        k = clamp(int(ijk.z + 0.5), 0, self.size_k - 1)
        return i * self.stride_i + j * self.stride_j + k * self.stride_k

"""The five layers around a starting shape."""

import numpy as np

from usdx_logic.compute import Array, Device
from usdx_logic.levelset.lattice import Lattice
from usdx_logic.levelset.layers import ACTIVE, FAR, FIRST, SECOND


def starting_phi(device: Device, lattice: Lattice, initial: Array) -> tuple[Array, Array]:
    """phi, and the voxels of its layers. Only the active layer has its final values.

    initial is a boolean mask, or a float array that is negative inside, which places the front between voxels.
    """
    xp = device.xp
    phi = lattice.framed(device, FAR)
    inside = initial if initial.dtype == bool else initial < 0
    occupied = np.flatnonzero(device.download(inside.any(axis=(1, 2))))
    if not len(occupied):
        return phi, xp.empty(0, np.int32)

    slices = slice(max(occupied[0] - 1, 0), occupied[-1] + 2)  # a small seed costs little in a large volume
    if initial.dtype == bool:
        xp.copyto(lattice.interior(phi)[slices], -FAR, where=initial[slices])
    else:
        lattice.interior(phi)[slices] = initial[slices]
    start = int(slices.start * lattice.stride_k)
    slab = phi[start : start + int((slices.stop - slices.start + 2) * lattice.stride_k)] if lattice.stride_k else phi

    voxels, distances = _crossings(device, lattice, slab)
    xp.copyto(slab, FAR, where=slab >= 0)
    xp.copyto(slab, -FAR, where=slab < 0)
    voxels, nearest = xp.unique(voxels[(order := xp.argsort(distances))] + start, return_index=True)
    phi[voxels] = xp.copysign(xp.maximum(distances[order][nearest], 1e-6), phi[voxels])

    layers = [voxels]
    offsets = device.upload([*lattice.strides, *(-stride for stride in lattice.strides)], np.int32)
    for layer in (FIRST, SECOND):
        neighbours = (layers[-1][:, np.newaxis] + offsets).reshape(-1)
        fresh = xp.sort(neighbours[xp.abs(phi[neighbours]) > SECOND])
        fresh = xp.concatenate([fresh[:1], fresh[1:][fresh[1:] != fresh[:-1]]])  # ten times faster than unique
        phi[fresh] = xp.copysign(np.float32(layer), phi[fresh])
        layers.append(fresh)
    return phi, xp.concatenate(layers)


def _crossings(device: Device, lattice: Lattice, level: Array) -> tuple[Array, Array]:
    """For each pair of neighbours with the front between them, the nearer one and its distance in voxels."""
    xp = device.xp
    voxels, distances = [], []
    inside = level < 0
    for stride in lattice.strides:
        before = xp.flatnonzero(inside[:-stride] != inside[stride:]).astype(np.int32)
        share = level[before] / (level[before] - level[before + stride])
        before, share = before[share == share], share[share == share]  # the frame is no neighbour
        take_before = (share < ACTIVE) | ((share == ACTIVE) & inside[before])
        voxels.append(xp.where(take_before, before, before + stride))
        distances.append(xp.minimum(share, 1 - share))
    return xp.concatenate(voxels), xp.concatenate(distances)

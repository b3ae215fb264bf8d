"""An apical view on a standard grid, so that nothing after it depends on how the image was stored or how bright it is."""

from __future__ import annotations

from dataclasses import dataclass
from math import nan

import numpy as np

from usdx_logic.cardiac.sector import Probe, padding_value
from usdx_logic.compute import Array, Device, Launch
from usdx_logic.errors import UsdxError
from usdx_logic.image import Image
from usdx_logic.sampling import Volume, resample, smooth

_HALF_WIDTH_MM = {2: 90, 3: 68}
_DEPTH_MM = 180
_SPECKLE_MM = 1.5


@dataclass(frozen=True)
class ApicalGrid:
    """Voxels of 1 mm, so that indices are mm. K runs from the probe along the beam; a 2D view has one J."""

    shape: tuple[int, int, int]
    ijk_to_ras: np.ndarray

    @staticmethod
    def under(probe: Probe, image: Image) -> ApicalGrid:
        axes = (image.ijk_to_ras[:3, :3] / image.spacing_mm).T[image.size_ijk > 1]
        beam = probe.direction_ras
        across = axes[np.abs(axes @ beam).round(1).argmin()]
        across = across - (across @ beam) * beam
        across /= np.linalg.norm(across)
        corners = image.to_ras(np.indices((2, 2, 2)).reshape(3, -1).T * (image.size_ijk - 1))
        depth_mm = int(np.clip(((corners - probe.position_ras) @ beam).max(), 2, _DEPTH_MM))
        width = 2 * _HALF_WIDTH_MM[len(axes)] + 1
        shape = (depth_mm, width if len(axes) == 3 else 1, width)

        ijk_to_ras = np.eye(4)
        ijk_to_ras[:3, :3] = np.column_stack([across, np.cross(beam, across), beam])
        ijk_to_ras[:3, 3] = probe.position_ras - ijk_to_ras[:3, :2] @ (shape[2] // 2, shape[1] // 2)
        return ApicalGrid(shape, ijk_to_ras)

    @property
    def dimensions(self) -> int:
        return 2 if self.shape[1] == 1 else 3

    @property
    def probe_ijk(self) -> np.ndarray:
        return np.array([self.shape[2] // 2, self.shape[1] // 2, 0.0])


def standard_view(device: Device, image: Image, grid: ApicalGrid) -> Array:
    """The image on the grid, despeckled, with mean 0 and SD 1 in the sector and NaN outside it."""
    stored = device.upload(image.array, np.uint8 if image.array.dtype == np.uint8 else np.float32)
    grey, insonified = stored, (stored != stored.dtype.type(padding_value(image))).astype(stored.dtype)
    if (image.spacing_mm[image.size_ijk > 1] < 0.5).any():  # average the voxels that the grid would skip
        grey, insonified = (smooth(device, array, 0.4 / image.spacing_mm) for array in (grey, insonified))
    grid_to_image = np.linalg.inv(image.ijk_to_ras) @ grid.ijk_to_ras
    grey, insonified = (resample(device, array, grid_to_image, grid.shape) for array in (grey, insonified))
    device.run(Launch(_blank_beyond_sector, grid.shape[1] * grid.shape[2], Volume.of(insonified), grey))

    view = smooth(device, grey, _SPECKLE_MM)
    sample = device.download(view[::3, :: 3 if grid.dimensions == 3 else 1, 2::3])
    sample = sample[sample == sample]
    if not len(sample) or sample.std() <= 1e-4 * np.abs(sample).max():
        raise UsdxError(f"There is no ventricle in {image.name}: its sector shows no echoes.")
    view -= np.float32(sample.mean(dtype=float))
    view /= np.float32(sample.std(dtype=float))
    return view


def _blank_beyond_sector(beam: int, insonified: Volume, grey: Array) -> None:
    """Blood can be as black as the padding, so only the two ends of a beam are outside."""
    stride = insonified.size_i * insonified.size_j
    for end in range(2):
        for step in range(insonified.size_k):
            voxel = beam + stride * (step if end == 0 else insonified.size_k - 1 - step)
            if insonified.values[voxel] > 0.99:
                break
            grey[voxel] = nan

"""A gland's size, from its mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from usdx_logic.errors import UsdxError
from usdx_logic.image import Image

# The title, unit and decimals with which each is shown.
MEASURES = {
    "volume_ml": ("Volume", "mL", 1),
    "area_mm2": ("Area", "mm²", 0),
    "length_mm": ("Length", "mm", 1),
    "height_mm": ("Height", "mm", 1),
    "width_mm": ("Width", "mm", 1),
    "ellipsoid_volume_ml": ("Ellipsoid-formula volume", "mL", 1),
    "psa_ng_ml": ("PSA", "ng/mL", 2),
    "psa_density": ("PSA density", "ng/mL²", 3),
}


@dataclass(frozen=True)
class GlandMeasurements:
    """What cannot be measured is None: volumes, length and PSA density in 2D, the area in 3D, and all for no gland.

    volume_ml is planimetric: the mask's voxel count. psa_density is in ng/mL per mL of that volume.
    """

    volume_ml: float | None = None
    area_mm2: float | None = None
    length_mm: float | None = None
    height_mm: float | None = None
    width_mm: float | None = None
    ellipsoid_volume_ml: float | None = None
    psa_ng_ml: float | None = None
    psa_density: float | None = None


def measure_gland(mask: Image, axes_ijk: Sequence[int], psa_ng_ml: float | None = None) -> GlandMeasurements:
    """axes_ijk names the image axes, 0 to 2, that run across the probe, away from it and along it."""
    require_psa(psa_ng_ml)
    voxels = int(np.count_nonzero(mask.array))
    if not voxels:
        return GlandMeasurements(psa_ng_ml=psa_ng_ml)
    low, high = bounding_box(mask.array)
    width_mm, height_mm, length_mm = ((high - low + 1) * mask.spacing_mm)[list(axes_ijk)].tolist()
    if mask.dimensions == 2:
        pixel_mm2 = float(np.linalg.norm(np.cross(*mask.ijk_to_ras[:3, list(axes_ijk[:2])].T)))
        return GlandMeasurements(None, voxels * pixel_mm2, None, height_mm, width_mm, None, psa_ng_ml)
    volume_ml, ellipsoid_ml = voxels * mask.voxel_ml, np.pi / 6 * length_mm * height_mm * width_mm / 1000
    density = None if psa_ng_ml is None else psa_ng_ml / volume_ml
    return GlandMeasurements(volume_ml, None, length_mm, height_mm, width_mm, ellipsoid_ml, psa_ng_ml, density)


def require_psa(psa_ng_ml: float | None) -> None:
    if psa_ng_ml is not None and not 0 <= psa_ng_ml < np.inf:
        raise UsdxError(f"The PSA must be 0 ng/mL or more, not {psa_ng_ml:g}.")


def bounding_box(mask: np.ndarray) -> np.ndarray:
    """The lowest and the highest I J K of a (k, j, i) mask that is not empty."""
    return np.array([np.flatnonzero(mask.any(axis=others))[[0, -1]] for others in ((0, 1), (0, 2), (1, 2))]).T

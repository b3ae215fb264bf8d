"""Overlap of two masks on one grid."""

import numpy as np
from scipy import ndimage

from usdx_logic.image import Image


def on_grid_of(mask: Image, image: Image) -> np.ndarray:
    """The mask's nearest voxel in world space, for each of the image's."""
    inside, to_mask = mask.array > 0, np.linalg.inv(mask.ijk_to_ras) @ image.ijk_to_ras
    if inside.shape == image.array.shape and np.allclose(to_mask, np.eye(4), atol=1e-3):
        return inside
    kji = [2, 1, 0, 3]
    return ndimage.affine_transform(inside, to_mask[kji][:, kji], 0, image.array.shape, order=0, mode="grid-constant")


def dice(mask: np.ndarray, reference: np.ndarray) -> float:
    """1 for equal masks, even empty ones, and 0 for masks that share no voxel."""
    total = np.count_nonzero(mask) + np.count_nonzero(reference)
    return 2 * int(np.count_nonzero(np.logical_and(mask, reference))) / int(total) if total else 1.0

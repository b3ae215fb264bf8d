"""A lumpy solid in noise, for the level set."""

import numpy as np

from usdx_logic.image import Image


def noisy_blob(size: int, seed: int = 0) -> tuple[Image, np.ndarray]:
    """A cube of 1 mm voxels, and its true mask. Grey is 150 inside and 50 outside, with noise of SD 20."""
    k, j, i = (axis.astype(np.float32) / size - 0.5 for axis in np.ogrid[:size, :size, :size])
    lumps = 0.12 * np.sin(23 * i + seed) * np.sin(18 * j + 1) * np.cos(20 * k)
    inside = (i / 0.37) ** 2 + (j / 0.32) ** 2 + (k / 0.28) ** 2 < (1 + lumps) ** 2
    grey = 20 * np.random.default_rng(seed).standard_normal(inside.shape, np.float32) + 50
    grey[inside] += 100
    return Image(grey, scale_source="unit", name="the phantom"), inside

"""Overlap of two masks on one grid."""

import numpy as np


def dice(mask: np.ndarray, reference: np.ndarray) -> float:
    """1 for equal masks, even empty ones, and 0 for masks that share no voxel."""
    total = np.count_nonzero(mask) + np.count_nonzero(reference)
    return 2 * int(np.count_nonzero(np.logical_and(mask, reference))) / int(total) if total else 1.0

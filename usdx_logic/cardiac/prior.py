"""What is believed of a ventricle before the image is seen. Nothing here says that it contracts."""

import numpy as np

from usdx_logic.cardiac import bullet
from usdx_logic.cardiac.belief import Belief

# For each parameter: its mean; its SD between hearts; how far it goes with the heart's state of contraction, whose
# SD is 1 and whose mean is 0 in every frame; and its SD between frames beyond that.
TABLE = {
    bullet.APEX_X: (0, 7.3, 0, 2.8),
    bullet.APEX_Y: (0, 7.3, 0, 2.8),
    bullet.APEX_DEPTH: (28.5, 7.3, 2.0, 1.5),
    bullet.BASE_X: (0, 10, 0, 2.8),
    bullet.BASE_Y: (0, 10, 0, 2.8),
    bullet.LOG_LENGTH: (np.log(73), 0.18, -0.12, 0.04),
    bullet.LOG_ROUNDNESS: (np.log(0.28), 0.15, -0.12, 0.07),
    bullet.TAPER: (0.08, 0.2, 0.22, 0.15),
    bullet.SLOPE_X: (0, 0.1, 0, 0.07),
    bullet.SLOPE_Y: (0, 0.1, 0, 0.07),
    bullet.BEND_X: (0, 0.12, 0, 0.08),
    bullet.BEND_Y: (0, 0.12, 0, 0.08),
    bullet.STRETCH: (0, 0.07, 0, 0.03),
    bullet.SKEW: (0, 0.07, 0, 0.03),
}

# The free wall bulges, so a ventricle is lopsided, toward a side that is not known. These go together.
_LOPSIDED = [
    {bullet.APEX_X: -5, bullet.BASE_X: 7, bullet.SLOPE_X: -0.09, bullet.BEND_X: 0.2},
    {bullet.APEX_Y: -5, bullet.BASE_Y: 7, bullet.SLOPE_Y: -0.09, bullet.BEND_Y: 0.2},
]


def joint_prior(free: list[int], kinship: np.ndarray) -> Belief:
    """Over the free parameters of every frame in turn. kinship is the correlation between the frames' states."""
    mean, between_hearts, with_contraction, between_frames = np.array([TABLE[parameter] for parameter in free]).T
    within_beat = np.outer(with_contraction, with_contraction) + np.diag(between_frames**2)
    lopsided = np.array([[side.get(parameter, 0) for parameter in free] for side in _LOPSIDED])
    shared = np.diag(between_hearts**2) + lopsided.T @ lopsided
    covariance = np.kron(np.ones_like(kinship), shared) + np.kron(kinship, within_beat)
    return Belief(np.tile(mean, len(kinship)), covariance)

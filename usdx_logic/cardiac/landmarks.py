"""The points that a user may place, and what they say about a bullet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass, field

import numpy as np

from usdx_logic.cardiac.belief import Belief, Message, updated
from usdx_logic.cardiac.bullet import Bullet, profile
from usdx_logic.cardiac.view import ApicalGrid
from usdx_logic.compute import Vector
from usdx_logic.image import transform_points

PLACING_ERROR_MM = 0.7
RIM_ERROR_MM = 1.5


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The tip of the cavity, and (n, 3) points on the mitral ring, in mm. Give any of them, or none."""

    apex_ras: np.ndarray | None = None
    hinges_ras: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    @property
    def points_ras(self) -> np.ndarray:
        return np.reshape([*([] if self.apex_ras is None else [self.apex_ras]), *self.hinges_ras], (-1, 3))


def landmarks_of(bullet: Bullet, grid: ApicalGrid) -> Landmarks:
    rim = float(profile(1.0))
    spokes = [(rim, 0), (-rim, 0)] if grid.dimensions == 2 else [(rim, 0), (0, rim), (-rim, 0), (0, -rim)]
    points = transform_points(
        grid.ijk_to_ras, [astuple(p) for p in (bullet.apex, *(bullet.point(u, v, 1) for u, v in spokes))]
    )
    return Landmarks(points[0], points[1:])


def landmark_message(
    landmarks: Landmarks, grid: ApicalGrid, make_bullet: Callable[[np.ndarray], Bullet], prior: Belief
) -> Message:
    """By Gauss-Newton steps, since the bullet is not linear in its parameters."""
    message = Message.silent(len(prior.mean))
    if not len(landmarks.points_ras):
        return message
    points = [Vector(*point) for point in transform_points(np.linalg.inv(grid.ijk_to_ras), landmarks.points_ras)]
    apex = None if landmarks.apex_ras is None else points.pop(0)

    def misfits(parameters: np.ndarray) -> np.ndarray:
        bullet = make_bullet(parameters)
        to_apex = astuple(bullet.apex - apex) if apex else ()
        off_plane = [bullet.beyond_valve_mm(hinge) for hinge in points]
        off_rim = [bullet.beyond_wall_mm(hinge) for hinge in points]
        return np.concatenate([np.divide([*to_apex, *off_plane], PLACING_ERROR_MM), np.divide(off_rim, RIM_ERROR_MM)])

    parameters, nudge = prior.mean, 1e-4
    for _ in range(8):
        here = misfits(parameters)
        slopes = (
            np.column_stack([misfits(parameters + step) - here for step in nudge * np.eye(len(parameters))]) / nudge
        )
        message = Message(slopes.T @ slopes, slopes.T @ (slopes @ parameters - here))
        parameters = 0.3 * parameters + 0.7 * updated(prior, message).mean
    return message

"""From the bullet to the wall itself, by the level set."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from math import nan

import numpy as np

from usdx_logic.cardiac.bullet import Bullet
from usdx_logic.cardiac.view import ApicalGrid
from usdx_logic.compute import Affine, Array, Device, Launch, Vector
from usdx_logic.compute.language import clamp
from usdx_logic.image import Image
from usdx_logic.levelset import DarkerInside, Speed
from usdx_logic.levelset.front import Front
from usdx_logic.levelset.layers import Field
from usdx_logic.levelset.site import Site, site_at
from usdx_logic.levelset.solver import settle
from usdx_logic.levelset.speed import Term, saturated
from usdx_logic.progress import Progress
from usdx_logic.sampling import Volume, resample

VOXEL_MM = 2.0
WINDOW_MM = 20.0
CONTRAST = 0.5
STIFFNESS_MM = 6.0
SPRING = 0.1
APICAL_SPRING = 0.5
VALVE_CLEARANCE_MM = 4.0
ITERATIONS = 200


def trace_wall(device: Device, view: Array, grid: ApicalGrid, bullet: Bullet, progress: Progress) -> Image:
    """The cavity, as an Image on a small grid around it that is negative inside."""
    box_to_grid, shape = _box_around(bullet, grid)
    grey = resample(device, view, box_to_grid, shape)
    wall_mm, valve_mm, spring = (device.xp.empty(shape, np.float32) for _ in range(3))
    placement = Affine(device.upload(box_to_grid[:3], np.float32))
    settings = Vector(SPRING, APICAL_SPRING, VALVE_CLEARANCE_MM)
    device.run(Launch(_lay_out, grey.size, bullet, placement, Volume.of(grey), wall_mm, valve_mm, spring, settings))

    box = Image(np.empty(shape, np.float32), grid.ijk_to_ras @ box_to_grid)
    front = Front(device, grey, box.spacing_mm, wall_mm)

    def cavity() -> Image:
        return box.with_array(device.download(device.xp.maximum(front.phi, valve_mm / np.float32(VOXEL_MM))))

    speed = DarkerInside(WINDOW_MM, CONTRAST) + _BulletPrior(wall_mm, spring)
    settle(front, speed, surface=cavity, max_iterations=ITERATIONS, tolerance=0.005, progress=progress)
    return cavity()


def _box_around(bullet: Bullet, grid: ApicalGrid) -> tuple[np.ndarray, tuple[int, ...]]:
    """It is centred on the bullet, so that a mirrored image gets a mirrored box."""
    corners = np.array([astuple(bullet.point(u, v, level)) for u in (-1, 1) for v in (-1, 1) for level in (0, 0.6, 1)])
    low, high = corners.min(axis=0) - (WINDOW_MM, WINDOW_MM, 10), corners.max(axis=0) + (WINDOW_MM, WINDOW_MM, 4)
    size = np.ceil((high - low) / VOXEL_MM).astype(int)
    box_to_grid = np.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1])
    box_to_grid[:3, 3] = (low + high - (size - 1) * VOXEL_MM) / 2
    if grid.dimensions == 2:
        size[1], box_to_grid[1, 3] = 1, 0
    return box_to_grid, tuple(size[::-1].tolist())


def _lay_out(
    voxel: int,
    bullet: Bullet,
    to_grid: Affine,
    grey: Volume,
    wall_mm: Array,
    valve_mm: Array,
    spring: Array,
    settings: Vector,
) -> None:
    row = voxel // grey.size_i
    point = to_grid.apply(Vector(float(voxel % grey.size_i), float(row % grey.size_j), float(row // grey.size_j)))
    wall_mm[voxel] = bullet.beyond_wall_mm(point)
    valve_mm[voxel] = bullet.beyond_valve_mm(point)
    spring[voxel] = settings.x + settings.y * clamp(1.0 - bullet.level(point) / 0.3, 0.0, 1.0)
    if valve_mm[voxel] > -settings.z:  # the bright valve would push the basal corners in
        grey.values[voxel] = nan


@dataclass(frozen=True)
class _BulletPrior(Speed):
    """A spring to the bullet, and smoothing of the departure from it only: plain curvature would pull the apex back."""

    wall_mm: Array
    spring_per_mm: Array

    @property
    def smoothing_mm(self) -> float:
        return STIFFNESS_MM

    def bind(self, front: Front) -> Term:
        framed = (front.lattice.framed(front.device, array) for array in (self.wall_mm, self.spring_per_mm))
        return _BulletPull(*framed, STIFFNESS_MM)


@dataclass(frozen=True)
class _BulletPull(Term):
    wall_mm: Array
    spring_per_mm: Array
    stiffness_mm: float

    def speed(self, field: Field, site: Site) -> float:
        bullet = site_at(site.voxel, self.wall_mm, field.lattice)
        departure_mm = bullet.phi - site.phi / site.upwind_slope(field.lattice, 1.0)
        return -saturated(self.spring_per_mm[site.voxel] * departure_mm) - self.stiffness_mm * (
            site.curvature - bullet.curvature
        )

"""Evolve a surface until it settles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from usdx_logic.compute import Device, choose_device
from usdx_logic.compute.fallback import falls_back_to_cpu
from usdx_logic.errors import UsdxError
from usdx_logic.image import Image
from usdx_logic.levelset.front import Front
from usdx_logic.levelset.lattice import Lattice
from usdx_logic.levelset.speed import Speed
from usdx_logic.levelset.speeds.curvature import Curvature
from usdx_logic.progress import Progress

_DEFAULT_SMOOTHING_VOXELS = 0.1  # fills specks of noise, yet lets a vessel two voxels wide grow
_MOST_PREVIEW_VOXELS = 2_500_000
_BATCH = 6  # iterations between looks at the front. Even, so that a voxel that swings to and fro counts as still.
_BATCHES_A_WAKING = 12  # a part that rests does not see distant changes, such as those of Chan and Vese's means
_BATCHES_IN_PLACE = 4
_STILL, _STIRRING, _RUNNING = 0.005, 0.04, 0.12  # shares of the top speed


@dataclass(frozen=True)
class Evolution:
    """phi is negative inside and counts voxels, up to 3, from the front."""

    mask: np.ndarray
    phi: np.ndarray
    iterations: int
    converged: bool
    device: str


@falls_back_to_cpu
def evolve(
    image: Image,
    initial: np.ndarray,
    speed: Speed,
    *,
    smoothing_mm: float | None = None,
    time_step: float | None = None,
    max_iterations: int = 2000,
    tolerance: float = 0.005,
    device: str | Device = "auto",
    progress: Progress | None = None,
) -> Evolution:
    """Move a surface over a 2D or 3D image by Whitaker's sparse-field level set (IJCV 29(3), 1998).

    initial: a mask of the image's shape; or a float array that is negative inside and positive outside.
    speed: for example Threshold(100, 200), or DarkerInside(8) + 0.2 * EllipsoidPrior(). NaN voxels do not push.
    smoothing_mm: the weight of curvature; a tenth of a voxel by default. More stops leaks, and thin vessels.
    time_step: the mm that a speed of 1 covers in an iteration; by default the longest stable step.
    tolerance: the share of the front that may still be stirring when it counts as settled. 0 neither stops
        early nor lets still parts rest.
    """
    device = choose_device(device)
    initial = _starting_shape(image, initial)
    if smoothing_mm is None:
        smoothing_mm = _DEFAULT_SMOOTHING_VOXELS * image.spacing_mm[image.size_ijk > 1].min()
    if not 0 <= smoothing_mm < np.inf or not (time_step is None or 0 < time_step < np.inf):
        raise UsdxError("The smoothing must be 0 mm or more, and the time step above 0.")

    progress = progress or Progress()
    progress.update(0, "Evolving the surface")
    front = Front(device, device.xp.asarray(image.array), image.spacing_mm, device.xp.asarray(initial))
    converged = settle(
        front,
        speed + smoothing_mm * Curvature(),
        surface=partial(_preview, image, front),
        time_step=time_step,
        max_iterations=max_iterations,
        tolerance=tolerance,
        progress=progress,
    )
    phi, iterations = front.lattice.interior(device.download(front.field.phi)), front.iterations
    del front  # makes room for the mask
    return Evolution(phi < 0, phi, iterations, converged, device.description)


def settle(
    front: Front,
    speed: Speed,
    *,
    surface: Callable[[], Image],
    time_step: float | None = None,
    max_iterations: int,
    tolerance: float,
    progress: Progress,
) -> bool:
    """Advance the front until it is still, and say whether it got there. `surface` makes a preview."""
    term = speed.bind(front)
    time_step = time_step or cfl_time_step(speed, front.lattice)
    top_voxels = _BATCH * time_step * (speed.top_speed or 0.1) * front.lattice.axes_per_mm.max()
    least_move = _STILL * top_voxels if tolerance else -1
    calm, size, partial_batches, runners = 0.0, 0, 0, _Runners()
    while front.iterations < max_iterations:
        progress.update(max(calm, front.iterations / max_iterations), "Evolving the surface")
        watched = front.awake
        size = size if partial_batches else len(watched)
        if not size:
            return True
        before = front.field.phi[watched]
        front.advance(term, time_step, min(_BATCH, max_iterations - front.iterations), least_move)
        term.between_batches(front)
        progress.preview(surface)

        moved = abs(front.field.phi[watched] - before) / np.float32(top_voxels)
        stirring = int((moved > _STIRRING).sum()) / max(size, len(watched))
        is_calm = stirring < tolerance and runners.have_stopped(front.device.download(watched[moved > _RUNNING]))
        if is_calm and not partial_batches:
            return True
        calm = max(calm, 0.9 * (1 - stirring) ** 4)
        partial_batches = 0 if is_calm else (partial_batches + 1) % _BATCHES_A_WAKING
        if not partial_batches:
            front.wake()
    return False


class _Runners:
    """The tip of a thin vessel is no share of the front, yet must go on. Voxels that swing in place need not."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._batches_in_place = 0

    def have_stopped(self, voxels: np.ndarray) -> bool:
        seen_before = len(self._seen)
        self._seen.update(voxels.tolist())
        self._batches_in_place = self._batches_in_place + 1 if len(self._seen) == seen_before else 0
        return not len(voxels) or self._batches_in_place >= _BATCHES_IN_PLACE


def cfl_time_step(speed: Speed, lattice: Lattice) -> float:
    """The front moves at most half a voxel, and curvature, a diffusion, keeps within its own limit."""
    advection = speed.top_speed * lattice.axes_per_mm.max()
    diffusion = 2 * speed.smoothing_mm * np.sum(lattice.axes_per_mm**2)
    return float(1 / (max(2 * advection, advection + diffusion) or 1))


def _preview(image: Image, front: Front) -> Image:
    """A large volume is thinned, or copying and drawing it would take longer than evolving it."""
    step = int(np.ceil((image.array.size / _MOST_PREVIEW_VOXELS) ** (1 / image.dimensions)))
    phi = np.array(front.device.download(front.phi[::step, ::step, ::step]))
    return Image(phi, image.ijk_to_ras @ np.diag([*np.where(image.size_ijk > 1, step, 1), 1]))


def _starting_shape(image: Image, initial: np.ndarray) -> np.ndarray:
    initial = np.asarray(initial)
    if initial.squeeze().shape != image.array.squeeze().shape:
        raise UsdxError(f"The starting mask has the shape {initial.shape}, but {image.name} has {image.array.shape}.")
    if image.dimensions < 2:
        raise UsdxError(f"{image.name} is a single row of voxels; a 2D or 3D image is needed.")
    is_level = initial.dtype.kind == "f" and initial.min() < 0
    shape = initial.astype(np.float32 if is_level else bool, copy=False).reshape(image.array.shape)
    inside = np.count_nonzero(shape < 0 if is_level else shape)
    if inside in (0, shape.size):
        raise UsdxError(f"The starting mask {'fills the whole image' if inside else 'is empty'}, so it has no surface.")
    return shape

"""The left ventricle in apical echo, from images to numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from usdx_logic.cardiac.evidence import Evidence
from usdx_logic.cardiac.landmarks import Landmarks, landmarks_of
from usdx_logic.cardiac.search import Search
from usdx_logic.cardiac.sector import find_probe
from usdx_logic.cardiac.view import ApicalGrid, standard_view
from usdx_logic.cardiac.wall import trace_wall
from usdx_logic.compute import Device, choose_device
from usdx_logic.errors import UsdxError
from usdx_logic.image import Image, require_content
from usdx_logic.progress import Progress
from usdx_logic.sampling import resample
from usdx_logic.scale import require_scale


@dataclass(frozen=True)
class VentricleResult:
    masks: list[np.ndarray]
    volumes_ml: list[float]
    edv_ml: float | None
    esv_ml: float | None
    sv_ml: float | None
    ef_percent: float | None
    ed_frame: int | None
    es_frame: int | None
    warnings: list[str]
    landmarks: list[Landmarks]
    device: str

    def measurements(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("masks", "landmarks")}


def segment_lv(
    frames: Sequence[Image],
    *,
    landmarks: Mapping[int, Landmarks] | None = None,
    device: str | Device = "auto",
    progress: Progress | None = None,
) -> VentricleResult:
    progress = progress or Progress()
    for frame in frames:
        require_content(frame)
        require_scale(frame, may_be_loop=True)
    device = choose_device(device)
    probe = find_probe(frames[0])
    if probe is None:
        raise UsdxError(f"There is no ultrasound sector in {frames[0].name}.")
    grid = ApicalGrid.under(probe, frames[0])
    views = [standard_view(device, frame, grid) for frame in frames]
    evidence = [Evidence(device, view, grid) for view in views]
    found = Search(grid, np.eye(len(frames))).run(evidence, landmarks or {}, progress.part(0, 0.6))
    masks = []
    for frame, view, fit in zip(frames, views, found, strict=True):
        cavity = trace_wall(device, view, grid, fit.bullet, progress.part(0.6, 1))
        matrix = np.linalg.inv(cavity.ijk_to_ras) @ frame.ijk_to_ras
        masks.append(device.download(resample(device, device.upload(cavity.array), matrix, frame.array.shape) < 0))
    volumes = [int(mask.sum()) * frame.voxel_ml for mask, frame in zip(masks, frames, strict=True)]
    ed, es = int(np.argmax(volumes)), int(np.argmin(volumes))
    edv, esv = volumes[ed], volumes[es]
    numbers: Any = (edv, esv, edv - esv, 100 * (1 - esv / edv), ed, es) if len(frames) > 1 else (None,) * 6
    points = [landmarks_of(fit.bullet, grid) for fit in found]
    return VentricleResult(masks, volumes, *numbers, [], points, device.description)

"""Images and loops, through SimpleITK."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from usdx_logic.errors import ScaleError, UsdxError
from usdx_logic.image import Image

StrPath = str | os.PathLike[str]
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back
_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Frames(list[Image]):
    """The frames of a loop. times_s is None if the file does not give them."""

    def __init__(self, frames: Iterable[Image], times_s: np.ndarray | None = None) -> None:
        super().__init__(frames)
        self.times_s = times_s


def read_image(path: StrPath, *, spacing_mm: Sequence[float] | None = None) -> Image:
    """One 2D or 3D image. spacing_mm overrides the header. Whether the scale is believable is for each job to ask."""
    frames = read_frames(path, spacing_mm=spacing_mm)
    if len(frames) > 1:
        raise UsdxError(f"{Path(path).name} holds {len(frames)} frames, where one image is needed.")
    return frames[0]


def read_frames(path: StrPath, *, spacing_mm: Sequence[float] | None = None, time_axis: bool = False) -> Frames:
    """Every frame in a file. With time_axis, the third axis of a 3D file counts the frames of a 2D loop."""
    path = Path(path)
    stored = _read(path)
    header = {key: stored.GetMetaData(key) for key in stored.GetMetaDataKeys()}
    array = _grey_frames(sitk.GetArrayFromImage(stored), stored, header)
    ijk_to_ras = _ijk_to_ras(stored)
    if time_axis and len(array) == 1:
        array = array[0, :, np.newaxis]

    mm_per_unit = _mm_per_unit(path, header) if spacing_mm is None else None
    ijk_to_ras[:3] *= mm_per_unit or 1
    names = [f"frame {n} of {path.name}" for n in range(len(array))] if len(array) > 1 else [path.name]
    frames = [Image(a, ijk_to_ras, "unit" if mm_per_unit else "assumed", n) for a, n in zip(array, names, strict=True)]
    return Frames(frames if spacing_mm is None else (frame.with_spacing(spacing_mm) for frame in frames))


def write_image(image: Image, path: StrPath, *, header: dict[str, str] | None = None) -> None:
    """In the format that the name ends with. The file appears whole or not at all."""
    path = Path(path)
    stored = sitk.GetImageFromArray(image.array.view(np.uint8) if image.array.dtype == bool else image.array)
    ijk_to_lps = LPS_TO_RAS @ image.ijk_to_ras
    stored.SetSpacing(image.spacing_mm.tolist())
    stored.SetDirection((ijk_to_lps[:3, :3] / image.spacing_mm).ravel().tolist())
    stored.SetOrigin(ijk_to_lps[:3, 3].tolist())
    for key, value in (header or {}).items():
        stored.SetMetaData(key, value)
    try:
        with tempfile.TemporaryDirectory(prefix=".usdx", dir=path.parent) as drafts:
            sitk.WriteImage(stored, str(Path(drafts, path.name)), useCompression=True, compressionLevel=1)
            for draft in Path(drafts).iterdir():  # some formats keep the voxels in a second file
                draft.replace(path.parent / draft.name)
    except OSError as error:
        raise UsdxError(f"Cannot write {path}: {error.strerror}.") from error
    except RuntimeError as error:
        raise UsdxError(f"Cannot write {path}: {_cause(error)}") from error


def _read(path: Path) -> sitk.Image:
    if not path.is_file():
        raise UsdxError(f"Cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}.")
    if not sitk.ImageFileReader.GetImageIOFromFileName(str(path)):
        raise UsdxError(f"Cannot read {path}: it is damaged, or not in a known image format.")
    was_warning = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.GlobalWarningDisplayOff()  # it prints source lines and addresses for harmless quirks
    try:
        return sitk.ReadImage(str(path))
    except RuntimeError as error:
        raise UsdxError(f"Cannot read {path}: {_cause(error)}") from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(was_warning)


def _cause(error: RuntimeError) -> str:
    """ITK's messages end with the cause, after the source file and the class that noticed it."""
    return str(error).strip().splitlines()[-1].split("ERROR: ")[-1].strip()


def _grey_frames(array: np.ndarray, stored: sitk.Image, header: dict[str, str]) -> np.ndarray:
    """(frame, k, j, i). SimpleITK hands over both colours and a Slicer sequence's frames as components."""
    components = stored.GetNumberOfComponentsPerPixel()
    if any(key.endswith("index values") for key in header):
        array = np.ascontiguousarray(np.moveaxis(array, -1, 0)) if components > 1 else array
    elif components > 1:
        array = array[..., :3] @ _LUMA if components > 2 else array[..., 0]
    return array.reshape(-1, *(*stored.GetSize(), 1)[2::-1])


def _ijk_to_ras(stored: sitk.Image) -> np.ndarray:
    stored_axes = stored.GetDimension()
    axes = min(stored_axes, 3)
    ijk_to_lps = np.eye(4)
    steps = np.reshape(stored.GetDirection(), (stored_axes, stored_axes)) * stored.GetSpacing()
    ijk_to_lps[:axes, :axes] = steps[:axes, :axes]
    ijk_to_lps[:axes, 3] = stored.GetOrigin()[:axes]
    return LPS_TO_RAS @ ijk_to_lps


def _mm_per_unit(path: Path, header: dict[str, str]) -> float | None:
    """None if the header names no unit."""
    if "xyzt_units" in header:  # NIfTI, which ITK has already converted to mm
        return 1.0 if int(header["xyzt_units"]) & 7 else None
    units = _nrrd_units(path) if any(key.startswith("NRRD_") for key in header) else set()
    if len(units) > 1 or not units <= _MM_PER_UNIT.keys():
        raise ScaleError(f"{path.name} gives its spacing in {', '.join(sorted(units))}. Give it in mm with --spacing.")
    return _MM_PER_UNIT[units.pop()] if units else None


def _nrrd_units(path: Path) -> set[str]:
    """ITK drops these fields."""
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in iter(lambda: file.readline().strip(), ""):
            field, _, value = line.partition(": ")
            if field in ("space units", "units"):
                return {unit.lower() for unit in value.split('"')[1::2]} - {"", "s", "ms"}
    return set()

"""What a clinic's contours teach, and the file that holds it. It holds no image, name or other trace of a patient."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from usdx_logic import __version__
from usdx_logic.errors import UsdxError
from usdx_logic.prostate.boundary import DESCRIPTORS, Profiles
from usdx_logic.prostate.densities import BINS, bhattacharyya
from usdx_logic.prostate.features import FEATURES
from usdx_logic.whole_file import whole_file

FORMAT = 1
HIDDEN_UNITS = 32
_LARGEST_FILE_BYTES = 2**22
_SHAPES = {
    "inside": (len(FEATURES), BINS),
    "outside": (len(FEATURES), BINS),
    "curvature": (BINS,),
    "hidden_weights": (DESCRIPTORS, HIDDEN_UNITS),
    "hidden_biases": (HIDDEN_UNITS,),
    "output_weights": (HIDDEN_UNITS + 1,),
}
_DAMAGE = OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error


@dataclass(frozen=True, eq=False)
class GlandModel:
    """inside and outside hold the density of each of FEATURES in the gland and round it.

    The weights are those of the boundary classifier, a network with one hidden layer; the last is its bias.
    """

    dimensions: int
    cases: int
    inside: np.ndarray
    outside: np.ndarray
    curvature: np.ndarray
    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    name: str = "The model"

    @property
    def densities(self) -> dict[str, np.ndarray]:
        return dict(zip(FEATURES, self.inside, strict=True))

    @property
    def overlaps(self) -> dict[str, float]:
        """Each feature's Bhattacharyya coefficient between gland and surroundings (5.4), the best first."""
        overlaps = zip(map(bhattacharyya, self.inside, self.outside), FEATURES, strict=True)
        return {name: overlap for overlap, name in sorted(overlaps)}

    @property
    def best_feature(self) -> str:
        return next(iter(self.overlaps))

    def evidence(self, profiles: Profiles) -> np.ndarray:
        """The fixed rules keep a say, which is the larger the fewer cases the model has seen."""
        hidden = np.maximum(profiles.descriptors() @ self.hidden_weights + self.hidden_biases, 0)
        learned = hidden @ self.output_weights[:-1] + self.output_weights[-1]
        trust = 0.6 * self.cases / (self.cases + 6)
        return trust * learned + (1.1 - trust) * profiles.by_rule()

    def save(self, path: str | os.PathLike[str]) -> None:
        about = {"format": FORMAT, "usdx_version": __version__, "dimensions": self.dimensions, "cases": self.cases}
        with whole_file(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, gland_model=json.dumps(about), **{name: getattr(self, name) for name in _SHAPES})

    @staticmethod
    def load(path: str | os.PathLike[str]) -> GlandModel:
        path = Path(path)
        try:
            with np.lib.npyio.NpzFile(path, allow_pickle=False) as stored:  # type: ignore[arg-type]
                return _from_arrays(stored, path.name)
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise UsdxError(f"Cannot read {path}: {error.strerror}.") from error
        except _DAMAGE as error:
            raise UsdxError(f"Cannot read {path}: it is damaged, or is not a gland model.") from error


def _from_arrays(stored: Any, name: str) -> GlandModel:
    if sum(member.file_size for member in stored.zip.infolist()) > _LARGEST_FILE_BYTES:
        raise ValueError("far larger than any model")
    about = json.loads(str(stored["gland_model"]))
    if about["format"] != FORMAT:
        raise UsdxError(f"{name} is a gland model in format {about['format']}; this USDx reads format {FORMAT}.")
    arrays = {key: stored[key].astype(np.float32) for key in _SHAPES}
    if (
        about["dimensions"] not in (2, 3)
        or not 0 < about["cases"] < 2**31
        or not all(_is_sound(*named) for named in arrays.items())
    ):
        raise ValueError("not what training writes")
    return GlandModel(about["dimensions"], int(about["cases"]), **arrays, name=name)


def _is_sound(name: str, array: np.ndarray) -> bool:
    is_density = array.shape[-1:] == (BINS,)
    return array.shape == _SHAPES[name] and bool(np.isfinite(array).all()) and not (is_density and array.min() < 0)

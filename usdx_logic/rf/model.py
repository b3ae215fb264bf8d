"""A trained tissue classifier, with all that is needed to feed it and to judge it."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from usdx_logic.compute import Array, Device, Launch, choose_device
from usdx_logic.errors import UsdxError
from usdx_logic.rf.calibration import Calibration
from usdx_logic.rf.classifiers import Classifier, GaussianSum, Quadratic, Scoring
from usdx_logic.rf.probe import Probe
from usdx_logic.rf.settings import FeatureSettings
from usdx_logic.whole_file import whole_file

DEMO = "demo"
PHANTOM_NOTICE = "The model was trained on a phantom. Its map says nothing about a patient."
_FORMAT = 1
_LARGEST_BYTES = 1 << 28
_CLASSIFIERS = {"GaussianSum": GaussianSum, "Quadratic": Quadratic}


class ModelMismatch(UsdxError):
    """The frames are not of the kind that the model was trained for."""


@dataclass(frozen=True)
class Acquisition:
    """What features depend on. The depth is free; the number of lines is not, since it sets their spacing."""

    probe: Probe
    lines: int
    is_iq: bool

    @staticmethod
    def of(frame: np.ndarray, probe: Probe) -> Acquisition:
        return Acquisition(probe, len(frame), bool(np.iscomplexobj(frame)))

    def differences(self, other: Acquisition) -> list[str]:
        found = self.probe.differences(other.probe)
        if self.lines != other.lines:
            found.append(f"{self.lines} lines, not {other.lines}")
        if self.is_iq != other.is_iq:
            found.append("IQ, not RF" if self.is_iq else "RF, not IQ")
        return found


@dataclass(frozen=True, eq=False)
class TissueModel:
    """An ROI's score is the classifier's value for (features - mean) / scale, less the threshold.

    origin says in words where the model came from. figures holds what it scored on patients that it never saw.
    """

    settings: FeatureSettings
    mean: np.ndarray
    scale: np.ndarray
    classifier: Classifier
    threshold: float
    acquisition: Acquisition
    calibration: Calibration
    origin: str = ""
    is_phantom: bool = False
    figures: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.settings.features)
        if not (self.mean.shape == self.scale.shape == (count,) and self.classifier.fits(count)):
            raise UsdxError(f"The model's arrays do not fit its {count} features.")
        numbers: list[Any] = [self.mean, self.scale, self.threshold, *vars(self.classifier).values()]
        if not all(np.isfinite(x).all() for x in (*numbers, *vars(self.calibration).values())) or self.scale.min() <= 0:
            raise UsdxError("The model holds numbers that are not finite, or a scale of zero.")
        cycles_per_sample = self.calibration.echo_hz / self.acquisition.probe.sampling_hz
        if not (self.acquisition.is_iq or 0 < cycles_per_sample < 0.5):
            raise UsdxError("The model's echo frequency does not fit its sampling rate.")

    @property
    def notices(self) -> list[str]:
        """To be shown wherever the model's result is."""
        return [PHANTOM_NOTICE] * self.is_phantom

    def describe(self) -> list[str]:
        """Where it came from and how good it is, in lines."""
        return [self.origin, *self.figures.get("summary", [])]

    def require(self, differences: list[str]) -> None:
        if differences:
            raise ModelMismatch(f"The model was trained for other frames. These have {'; '.join(differences)}.")

    def launch(self, device: Device, names: tuple[str, ...], values: Array, scores: Array) -> Launch:
        """values is (name, ROI). An ROI whose first value is NaN scores NaN."""
        rows = device.upload([names.index(name) for name in self.settings.features], np.int32)
        mean, scale = device.upload(self.mean, np.float32), device.upload(self.scale, np.float32)
        scoring = Scoring(values, scores.size, rows, mean, scale, len(rows), float(self.threshold), scores)
        return self.classifier.launch(device, scoring)

    def score(self, features: np.ndarray, device: str | Device = "auto") -> np.ndarray:
        """features is (ROI, feature), in the order of settings.features. Above 0 is suspicious."""
        device = choose_device(device)
        scores = device.xp.empty(len(features), np.float32)
        device.run(self.launch(device, self.settings.features, device.upload(features.T, np.float32), scores))
        return device.download(scores)

    def save(self, path: str | os.PathLike[str]) -> None:
        with whole_file(Path(path)) as draft, draft.open("wb") as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        description = {
            "format": _FORMAT,
            "classifier": type(self.classifier).__name__,
            **{name: asdict(getattr(self, name)) for name in ("settings", "acquisition", "calibration")},
            **{name: getattr(self, name) for name in ("threshold", "origin", "is_phantom", "figures")},
        }
        arrays = {"mean": self.mean, "scale": self.scale, **vars(self.classifier)}
        np.savez_compressed(file, tissue_model=json.dumps(description, default=np.generic.item), **arrays)

    @staticmethod
    def load(source: str | os.PathLike[str] | BinaryIO) -> TissueModel:
        """A saved model, or for "demo" the one that is trained on the simulator."""
        if str(source) == DEMO:
            from usdx_logic.learning.demo import demo_model  # scikit-learn is slow to import

            return demo_model()
        try:
            with np.lib.npyio.NpzFile(source, allow_pickle=False) as arrays:  # type: ignore[arg-type]
                return _from_arrays(arrays)
        except OSError as error:
            raise UsdxError(f"Cannot read the model {source}: {error.strerror or error}.") from error
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            MemoryError,
            OverflowError,
        ) as error:
            raise UsdxError(f"{source} is damaged, or is not a ProstateCAD model.") from error


def _from_arrays(arrays: Any) -> TissueModel:
    if sum(member.file_size for member in arrays.zip.infolist()) > _LARGEST_BYTES:
        raise ValueError("far larger than any model")
    described = json.loads(str(arrays["tissue_model"]))
    if described["format"] != _FORMAT:
        raise UsdxError(f"The model is in format {described['format']}; this version of USDx reads format {_FORMAT}.")
    kind, acquisition = _CLASSIFIERS[described["classifier"]], described["acquisition"]
    if any(arrays[member.name].ndim for member in fields(kind) if member.type in (float, "float")):
        raise ValueError("an array in place of a number")
    return TissueModel(
        settings=FeatureSettings(**described["settings"]),
        mean=arrays["mean"].astype(float),
        scale=arrays["scale"].astype(float),
        classifier=kind(*(arrays[member.name].astype(float)[()] for member in fields(kind))),
        threshold=float(described["threshold"]),
        acquisition=Acquisition(Probe(**acquisition["probe"]), int(acquisition["lines"]), bool(acquisition["is_iq"])),
        calibration=Calibration(**described["calibration"]),
        origin=str(described["origin"]),
        is_phantom=bool(described["is_phantom"]),
        figures=dict(described["figures"]),
    )

"""Which features are computed, and on which regions. A model keeps these, so that it is always fed alike."""

from dataclasses import dataclass
from numbers import Integral

from usdx_logic.errors import UsdxError

STATISTICS = (
    "mean",
    "variance",
    "correlation",
    "contrast",
    "homogeneity",
    "energy",
    "entropy",
    "cluster_shade",
    "cluster_prominence",
)
# The step from a sample to its partner, in lines and samples, for each angle on the picture.
DIRECTIONS = {0: (1, 0), 45: (-1, 1), 90: (0, 1), 135: (1, 1)}
FEATURES = ("nakagami_m", "nakagami_omega_db", *(f"{name}_{angle}" for angle in DIRECTIONS for name in STATISTICS))
DEFAULT_FEATURES = (  # Galluzzo's table 2.1
    "homogeneity_90",
    "homogeneity_0",
    "contrast_45",
    "nakagami_m",
    "energy_135",
    "contrast_90",
    "cluster_shade_135",
    "entropy_0",
    "entropy_90",
)
ENVELOPES = ("band-pass", "three-sample")
NAKAGAMI_FITS = ("likelihood", "moments")
_LARGEST_ROI = 32767  # histograms count in 16 bits
_RANGES = {
    "roi_samples": (4, 4096),
    "roi_lines": (2, 1024),
    "step_samples": (1, 4096),
    "step_lines": (1, 1024),
    "grey_levels": (8, 256),
    "pair_distance": (1, 16),
}


@dataclass(frozen=True)
class FeatureSettings:
    """An ROI is roi_samples x roi_lines; the steps between ROIs default to half of that.

    The grey levels span 64 dB, and Unser's features pair samples that lie pair_distance lines or samples apart.
    """

    features: tuple[str, ...] = DEFAULT_FEATURES
    roi_samples: int = 100
    roi_lines: int = 10
    step_samples: int | None = None
    step_lines: int | None = None
    envelope: str = "band-pass"
    nakagami_fit: str = "likelihood"
    grey_levels: int = 64
    pair_distance: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(dict.fromkeys(self.features)))
        chosen = [(name, FEATURES) for name in self.features or ("",)]
        for choice, choices in (*chosen, (self.envelope, ENVELOPES), (self.nakagami_fit, NAKAGAMI_FITS)):
            if choice not in choices:
                raise UsdxError(f"There is no {choice!r}; choose from {', '.join(choices)}.")
        for name, (lowest, highest) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name.startswith("step"):
                continue
            if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
                raise UsdxError(f"{name} is {value!r}; it must be a whole number from {lowest} to {highest}.")
        if self.roi_samples * self.roi_lines > _LARGEST_ROI:
            raise UsdxError(f"An ROI may hold at most {_LARGEST_ROI} samples.")

    @property
    def roi(self) -> tuple[int, int]:
        """In a frame's order: lines, then samples."""
        return self.roi_lines, self.roi_samples

    @property
    def step(self) -> tuple[int, int]:
        return self.step_lines or self.roi_lines // 2, self.step_samples or self.roi_samples // 2

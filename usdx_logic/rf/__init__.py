"""From a frame of raw RF to B-mode and a map of suspicious tissue (Galluzzo 2.5). See docs/cad-method.md."""

from typing import TYPE_CHECKING, Any

from usdx_logic.rf.calibration import Calibration
from usdx_logic.rf.mapper import TissueMap, TissueMapper
from usdx_logic.rf.model import TissueModel
from usdx_logic.rf.probe import Probe
from usdx_logic.rf.settings import DEFAULT_FEATURES, FEATURES, FeatureSettings

if TYPE_CHECKING:
    from usdx_logic.io.rf import read_rf

__all__ = [
    "DEFAULT_FEATURES",
    "FEATURES",
    "Calibration",
    "FeatureSettings",
    "Probe",
    "TissueMap",
    "TissueMapper",
    "TissueModel",
    "read_rf",
]


def __getattr__(name: str) -> Any:
    """The readers import this package, so it cannot import them while it loads."""
    if name != "read_rf":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from usdx_logic.io.rf import read_rf

    return read_rf

"""The numerics of USDx. Nothing here imports Slicer or Qt."""

from usdx_logic.errors import Cancelled, ScaleError, UsdxError
from usdx_logic.image import Image
from usdx_logic.progress import Progress

__version__ = "0.1.0"
__all__ = ["Cancelled", "Image", "Progress", "ScaleError", "UsdxError"]

"""The left ventricle in apical echo."""

from usdx_logic.cardiac.landmarks import Landmarks
from usdx_logic.cardiac.ventricle import VentricleResult, segment_lv

__all__ = ["Landmarks", "VentricleResult", "segment_lv"]

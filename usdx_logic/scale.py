"""Whether an image's millimetres can be believed. Every job that reports mm or mL asks here first."""

import numpy as np

from usdx_logic.errors import ScaleError
from usdx_logic.image import Image

SMALLEST_VIEW_MM = 10
LARGEST_VIEW_MM = 500
MM_PER_UNIT = {
    **dict.fromkeys(["m", "meter", "metre"], 1000.0),
    **dict.fromkeys(["cm", "centimeter", "centimetre"], 10.0),
    **dict.fromkeys(["mm", "millimeter", "millimetre"], 1.0),
    **dict.fromkeys(["um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer"], 0.001),
}
_PLACEHOLDER_TOLERANCE = 1e-3  # a rotation written to three decimals leaves a spacing of 1 this far off
_REMEDY = "Give the voxel size in mm with --spacing, or in the panel's spacing field."


def require_scale(image: Image, *, may_be_loop: bool = False) -> None:
    """Raise ScaleError unless the scale is plausible. With may_be_loop, also suspect time on the third axis."""
    if image.scale_source == "user":
        return
    extended = image.size_ijk > 1
    is_one = np.isclose(image.spacing_mm, 1, rtol=0, atol=_PLACEHOLDER_TOLERANCE)
    if is_one[extended].all() and image.scale_source == "assumed":
        cause = image.scale_doubt or "its spacing is missing, or 1 on every axis"
        raise ScaleError(f"{image.name} has no scale: {cause}. {_REMEDY}")
    if may_be_loop and extended.all() and is_one.tolist() == [False, False, True]:
        raise ScaleError(
            f"{image.name} has a spacing of exactly 1 on its third axis only. If it is a 2D loop, give --time-axis; "
            "if it is a volume, give its voxel size in mm with --spacing, or in the panel's spacing field."
        )
    view_mm = (image.size_ijk * image.spacing_mm)[extended].max(initial=0)
    if not SMALLEST_VIEW_MM <= view_mm <= LARGEST_VIEW_MM:
        unit = "metres" if view_mm < 1 else "centimetres" if view_mm < SMALLEST_VIEW_MM else "micrometres"
        raise ScaleError(f"{image.name} would be {view_mm:.3g} mm across, so its spacing may be in {unit}. {_REMEDY}")


def has_scale(image: Image) -> bool:
    try:
        require_scale(image)
    except ScaleError:
        return False
    return True

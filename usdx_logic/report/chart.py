"""Line charts as SVG. Importing matplotlib would take longer than the jobs whose reports need these."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from usdx_logic.report.page import TEMPLATES, Picture

_HEIGHT, _TOP, _BOTTOM, _RIGHT = 240, 12, 40, 16  # pixels


@dataclass(frozen=True)
class Line:
    y: ArrayLike
    colour: str
    label: str = ""
    is_dashed: bool = False


def line_chart(
    caption: str,
    x: ArrayLike,
    lines: Sequence[Line],
    *,
    width: int = 400,
    x_label: str = "",
    y_label: str = "",
    marks: Sequence[tuple[str, int]] = (),
) -> Picture:
    """y starts at 0, and has an axis only if it has a label. marks name points of the first line, by their index."""
    x, ys = np.asarray(x, float), np.array([line.y for line in lines], float)
    left, floor, y_top = 56 if y_label else _RIGHT, _HEIGHT - _BOTTOM, 1.15 * ys.max() or 1

    def across(values: np.ndarray) -> list[float]:
        return np.interp(values, [x[0], x[-1]], [left, width - _RIGHT]).round(1).tolist()

    def down(values: np.ndarray) -> list[float]:
        return np.interp(values, [0, y_top], [floor, _TOP]).round(1).tolist()

    points = [list(zip(across(x), down(y), strict=True)) for y in ys]
    x_ticks, y_ticks = _round_numbers(x[0], x[-1]), _round_numbers(0, y_top)
    svg = TEMPLATES.get_template("chart.svg").render(
        width=width,
        height=_HEIGHT,
        left=left,
        right=width - _RIGHT,
        floor=floor,
        x_label=x_label,
        y_label=y_label,
        x_ticks=zip(across(x_ticks), x_ticks, strict=True),
        y_ticks=zip(down(y_ticks), y_ticks, strict=True) if y_label else (),
        lines=zip(lines, points, strict=True),
        marks=[(name, *points[0][index]) for name, index in marks],
    )
    return Picture(caption, svg.encode(), "svg+xml")


def _round_numbers(low: float, high: float) -> np.ndarray:
    """Three to seven of them."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / 6))
    step = steps[np.searchsorted(steps, (high - low) / 6)]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0  # with no minus sign on a zero

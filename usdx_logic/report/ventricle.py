"""The report of a ventricle."""

from collections.abc import Sequence

import numpy as np

from usdx_logic.cardiac import Landmarks, VentricleResult
from usdx_logic.image import Image
from usdx_logic.report.chart import Line, line_chart
from usdx_logic.report.page import Picture, Section, Table
from usdx_logic.report.slices import View, outlined_png

CAVITY_COLOUR = (0.95, 0.3, 0.25)

_HEADLINES = [
    ("EDV", "edv_ml", "{:.1f} mL"),
    ("ESV", "esv_ml", "{:.1f} mL"),
    ("SV", "sv_ml", "{:.1f} mL"),
    ("EF", "ef_percent", "{:.1f} %"),
]
_DETAILS = [
    ("Heart rate", "heart_rate_bpm", "{:.0f} /min"),
    ("Cardiac output", "cardiac_output_l_min", "{:.1f} L/min"),
    ("Peak ejection rate", "peak_ejection_ml_s", "{:.0f} mL/s"),
    ("Peak filling rate", "peak_filling_ml_s", "{:.0f} mL/s"),
    ("Long axis", "long_axis_mm", "{:.0f} mm"),
    ("Sphericity", "sphericity", "{:.2f}"),
    ("EDV, indexed", "edv_ml_m2", "{:.1f} mL/m²"),
    ("ESV, indexed", "esv_ml_m2", "{:.1f} mL/m²"),
    ("SV, indexed", "sv_ml_m2", "{:.1f} mL/m²"),
    ("Cardiac index", "cardiac_index_l_min_m2", "{:.1f} L/min/m²"),
]


def ventricle_section(frames: Sequence[Image], result: VentricleResult, two_chamber: Sequence[Image] = ()) -> Section:
    def listed(rows: list[tuple[str, str, str]]) -> list[tuple[str, str]]:
        return [
            (label, form.format(value)) for label, name, form in rows if (value := getattr(result, name)) is not None
        ]

    if result.ed_frame is None or result.es_frame is None:
        shown = {"Cavity": int(np.argmax(result.volumes_ml))}
    else:
        shown = {"End diastole": result.ed_frame, "End systole": result.es_frame}
    pictures = _contours(frames, result.masks, result.landmarks, shown)
    if other := result.two_chamber:
        order = np.argsort([cavity.volume_ml for cavity in other.cavities]).tolist()
        ends = dict(
            zip(("Two-chamber, fullest", "Two-chamber, emptiest"), (order[-1], order[0])[: len(order)], strict=False)
        )
        pictures += _contours(two_chamber, other.masks, other.landmarks, ends)
    if len(frames) > 2:
        pictures.insert(0, [_volume_curve(result)])

    tables = [Table("Indices", ("Name", "Value"), listed(_DETAILS))]
    if len(result.beats) > 1:
        rows = [
            (f"{b.ed_frame} to {b.es_frame}", f"{b.edv_ml:.1f}", f"{b.esv_ml:.1f}", f"{b.ef_percent:.1f}")
            for b in result.beats
        ]
        tables.append(Table("Beats", ("Frames", "EDV, mL", "ESV, mL", "EF, %"), rows))
    method = (
        "voxel counts" if frames[0].dimensions == 3 else f"by Simpson's discs, {'biplane' if other else 'single plane'}"
    )
    return Section(
        "Left ventricle",
        listed(_HEADLINES) or [("Volume", f"{max(result.volumes_ml):.1f} mL")],
        result.warnings,
        pictures,
        tables,
        [
            f"Volumes are {method}. The cavity ends at the mitral ring and includes the papillary muscles.",
            f"Device: {result.device}.",
        ],
    )


def _volume_curve(result: VentricleResult) -> Picture:
    ends = (("ED", result.ed_frame), ("ES", result.es_frame))
    return line_chart(
        "Volume through the loop",
        result.times_s or range(len(result.volumes_ml)),
        [Line(result.volumes_ml, "#d9483b")],
        width=800,
        x_label="Time, s" if result.times_s else "Frame",
        y_label="Volume, mL",
        marks=[(name, frame) for name, frame in ends if frame is not None],
    )


def _contours(
    frames: Sequence[Image], masks: Sequence[np.ndarray], landmarks: Sequence[Landmarks], shown: dict[str, int]
) -> list[list[Picture]]:
    """Every frame is cut on the same planes, so that the pictures compare."""
    views = _views(landmarks[next(iter(shown.values()))], frames[0].dimensions)
    rows = [
        [
            Picture(f"{phase} (frame {n}){plane}", outlined_png(frames[n], view, [(masks[n], CAVITY_COLOUR)]))
            for plane, view in views.items()
        ]
        for phase, n in shown.items()
    ]
    return rows if len(views) > 1 else [[row[0] for row in rows]]


def _views(landmarks: Landmarks, dimensions: int) -> dict[str, View]:
    axis = landmarks.long_axis_ras
    assert axis is not None
    length_mm = float(np.linalg.norm(axis))
    down, centre = axis / length_mm, landmarks.apex_ras + axis / 2
    right = landmarks.hinges_ras[0] - landmarks.hinges_ras.mean(axis=0)
    right -= (right @ down) * down
    right /= np.linalg.norm(right)
    if dimensions == 2:
        return {"": View(centre, right, down, 1.6 * length_mm)}
    ahead = np.cross(down, right)
    planes = {", long axis": (right, down), ", long axis turned 90°": (ahead, down), ", short axis": (right, ahead)}
    return {name: View(centre, *axes, 1.6 * length_mm) for name, axes in planes.items()}

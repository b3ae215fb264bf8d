"""usdx lv"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from usdx_logic.cli.common import add_command, add_spacing, print_result, terminal_progress

if TYPE_CHECKING:
    from collections.abc import Sequence

    from usdx_logic import Image, Progress
    from usdx_logic.cardiac import Landmarks, VentricleResult
    from usdx_logic.cli.common import Commands
    from usdx_logic.report.page import Section


def register(commands: Commands) -> None:
    parser = add_command(commands, "lv", "outline the left ventricle in apical echo, and measure it", run)
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="one volume, or two phases in any order")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    point: dict[str, Any] = {"nargs": 3, "type": float, "metavar": ("I", "J", "K")}
    parser.add_argument("--apex", **point, help="the tip of the cavity in the first frame")
    parser.add_argument("--hinge", **point, action="append", help="a point of the mitral ring there; may be repeated")
    parser.add_argument("--time-axis", action="store_true", help="the third axis counts the frames of a 2D loop")
    add_spacing(parser)


def run(options: argparse.Namespace) -> None:
    from usdx_logic.cardiac import segment_lv
    from usdx_logic.io.images import read_frames
    from usdx_logic.io.results import result_folder
    from usdx_logic.report.page import write_report
    from usdx_logic.report.ventricle import ventricle_section

    with terminal_progress() as progress:
        files = [read_frames(path, spacing_mm=options.spacing, time_axis=options.time_axis) for path in options.images]
        frames = [frame for file in files for frame in file]
        result = segment_lv(
            frames, landmarks={0: _landmarks(frames[0], options)}, device=options.device, progress=progress
        )
        section = ventricle_section(frames, result)
        with result_folder(options.output, result.measurements()) as folder:
            _write_masks(folder, frames, result)
            write_report(folder / "report.html", [section])
    print_result([*section.figures, ("Report", str(options.output / "report.html"))], result.warnings)


def demonstrate(folder: Path, device: str, progress: Progress) -> tuple[Section, dict[str, Any]]:
    from dataclasses import replace

    from usdx_logic.cardiac import segment_lv
    from usdx_logic.phantoms import echo_exam
    from usdx_logic.report.ventricle import ventricle_section

    progress.update(0, "Simulating an echo exam")
    exam = echo_exam(ef_percent=58)
    result = segment_lv(exam.frames, device=device, progress=progress.part(0.5, 1))
    _write_masks(folder, exam.frames, result)
    section = ventricle_section(exam.frames, result)
    edv_ml, esv_ml = exam.volumes_ml
    truth = f"A simulated exam. Its true values: EDV {edv_ml:.1f} mL, ESV {esv_ml:.1f} mL, EF {exam.ef_percent:.1f} %."
    return replace(section, notes=[truth, *section.notes]), result.measurements()


def _landmarks(frame: Image, options: argparse.Namespace) -> Landmarks:
    import numpy as np

    from usdx_logic.cardiac import Landmarks

    apex_ras = None if options.apex is None else frame.to_ras(options.apex)
    return Landmarks(apex_ras, frame.to_ras(np.reshape(options.hinge or [], (-1, 3))))


def _write_masks(folder: Path, frames: Sequence[Image], result: VentricleResult) -> None:
    from usdx_logic.io.segmentation import write_segmentation
    from usdx_logic.report.ventricle import CAVITY_COLOUR

    for number, (frame, mask) in enumerate(zip(frames, result.masks, strict=True)):
        write_segmentation(
            frame.with_array(mask), folder / f"frame{number:03}.seg.nrrd", "Left ventricle", CAVITY_COLOUR
        )

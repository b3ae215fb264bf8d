"""usdx demo"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from usdx_logic.cli import cad, lv, prostate
from usdx_logic.cli.common import add_command, print_result, terminal_progress

if TYPE_CHECKING:
    from usdx_logic.cli.common import Commands

# Each runs its job on a phantom, writes into a folder of its own, and returns its report section and measurements.
_JOBS = {
    "lv": lv.demonstrate,
    "prostate": prostate.demonstrate,
    "cad": cad.demonstrate,
}


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", "run every job on built-in phantoms", run)
    parser.add_argument("-o", "--output", type=Path, default=Path("usdx-demo"), metavar="DIR", help="(usdx-demo)")


def run(options: argparse.Namespace) -> None:
    from usdx_logic.io.results import result_folder
    from usdx_logic.report.page import write_report

    sections = []
    measurements: dict[str, Any] = {}
    with terminal_progress() as progress, result_folder(options.output, measurements) as folder:
        for number, (name, demonstrate) in enumerate(_JOBS.items()):
            (folder / name).mkdir()
            share = progress.part(number / len(_JOBS), (number + 1) / len(_JOBS))
            section, measurements[name] = demonstrate(folder / name, options.device, share)
            sections.append(section)
        write_report(folder / "report.html", sections)
    for section in sections:
        print(f"{section.title} (simulated)")
        print_result(section.figures, section.warnings)
        print()
    print_result([("Report", str(options.output / "report.html"))])

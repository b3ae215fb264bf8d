"""What a segmenting command has found. The command saves one; `usdx batch` saves one for each case."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from usdx_logic.cli.common import print_result

if TYPE_CHECKING:
    from usdx_logic import Image
    from usdx_logic.report.page import Section

REPORT = "report.html"


@dataclass(frozen=True)
class Findings:
    """section and thumbnail are called only if they are wanted: a report can cost more than the job."""

    measurements: Mapping[str, Any]
    write_masks: Callable[[Path], None]
    section: Callable[[], Section]
    thumbnail: Callable[[], bytes]

    def save(self, output: Path) -> Section:
        from usdx_logic.io.results import result_folder
        from usdx_logic.report.page import write_report

        section = self.section()
        with result_folder(output, dict(self.measurements)) as folder:
            self.write_masks(folder)
            write_report(folder / REPORT, [section])
        return section


def print_saved(section: Section, output: Path) -> None:
    print_result([*section.figures, ("Report", str(output / REPORT))], section.warnings)


def reading_warnings(*views: Sequence[Image]) -> list[str]:
    return [warning for view in views for warning in getattr(view, "warnings", ())]

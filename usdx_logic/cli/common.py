"""Options and terminal output that the commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from usdx_logic.errors import UsdxError
from usdx_logic.progress import Progress

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsdxError(f"{message}. See `{self.prog} --help`.")


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto", help="where to compute (auto)")
    parser.set_defaults(run=run)
    return parser


def add_spacing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--spacing", nargs="+", type=float, metavar="MM", help="voxel size X Y [Z], over the header's")


def add_region(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--region", type=int, metavar="N", help="which image of a split DICOM screen, from 0 at the left"
    )


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield Progress(on_update=lambda done, stage: bar.update(task, completed=done, description=stage))


def print_result(figures: Sequence[tuple[str, str]], warnings: Sequence[str] = ()) -> None:
    width = max(len(name) for name, _ in figures)
    for name, value in figures:
        print(f"{name:{width}}  {value}")
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)

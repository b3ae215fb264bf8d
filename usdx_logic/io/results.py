"""A job's output folder, which changes all at once or not at all."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from usdx_logic import __version__
from usdx_logic.errors import UsdxError

MEASUREMENTS = "measurements.json"
MEASUREMENTS_FORMAT = 1
_DRAFTS = ".usdx"


@contextmanager
def result_folder(folder: Path, measurements: dict[str, Any]) -> Iterator[Path]:
    """Yields an empty folder to write into. On success its files replace the earlier result in `folder`.

    measurements.json is added, with the list of those files, by which a rerun knows what is its own to remove.
    """
    if folder.exists() and not folder.is_dir():
        raise UsdxError(f"Cannot write into {folder}: it is a file.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
    try:
        with tempfile.TemporaryDirectory(prefix=_DRAFTS, dir=nearest) as name:
            drafts = Path(name, "new")
            drafts.mkdir()
            yield drafts
            files = sorted(path.relative_to(drafts).as_posix() for path in drafts.rglob("*") if path.is_file())
            record = {"format": MEASUREMENTS_FORMAT, "usdx_version": __version__, **measurements, "files": files}
            (drafts / MEASUREMENTS).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", encoding="utf-8")

            _exchange(folder, drafts, files, Path(name, "earlier"))
    except OSError as error:
        raise UsdxError(f"Cannot write into {folder}: {error.strerror}.") from error


def remove_drafts(folder: Path) -> None:
    """What killed processes left in the folder and its subfolders. No job may still be writing there."""
    for drafts in *folder.glob(f"{_DRAFTS}*/new"), *folder.glob(f"*/{_DRAFTS}*/new"):
        shutil.rmtree(drafts.parent, ignore_errors=True)


def read_measurements(folder: Path) -> dict[str, Any] | None:
    """None unless the folder holds a whole result."""
    record = _record(folder)
    return record if record and all((folder / file).is_file() for file in record["files"]) else None


def _exchange(folder: Path, drafts: Path, files: list[str], attic: Path) -> None:
    """The earlier files move out and the new ones in. A fault or Ctrl-C on the way moves them all back.

    measurements.json leaves first and arrives last, so even a killed process never leaves it beside a mixture.
    """
    leaving = [folder / MEASUREMENTS, *sorted(_earlier_files(folder) | {folder / file for file in files})]
    moves = [(path, attic / str(number)) for number, path in enumerate(leaving) if path.is_file()]
    moves += [(drafts / file, folder / file) for file in [*files, MEASUREMENTS]]
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise


def _record(folder: Path) -> dict[str, Any] | None:
    try:
        record = json.loads((folder / MEASUREMENTS).read_bytes())
        return record if all(isinstance(file, str) for file in record["files"]) else None
    except (OSError, ValueError, KeyError, TypeError):  # no earlier result of ours
        return None


def _earlier_files(folder: Path) -> set[Path]:
    listed = {folder / file for file in (_record(folder) or {}).get("files", [])}
    return {path for path in listed if path.resolve().is_relative_to(folder.resolve()) and path.is_file()}

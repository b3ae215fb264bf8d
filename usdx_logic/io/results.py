"""A job's output folder, which changes all at once or not at all."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from usdx_logic import __version__
from usdx_logic.errors import UsdxError

MEASUREMENTS = "measurements.json"
MEASUREMENTS_FORMAT = 1


@contextmanager
def result_folder(folder: Path, measurements: dict[str, Any]) -> Iterator[Path]:
    """Yields an empty folder to write into. On success its files replace the earlier result in `folder`.

    measurements.json is added, with the list of those files, by which a rerun knows what is its own to remove.
    """
    if folder.exists() and not folder.is_dir():
        raise UsdxError(f"Cannot write into {folder}: it is a file.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
    try:
        with tempfile.TemporaryDirectory(prefix=".usdx", dir=nearest) as name:
            drafts = Path(name)
            yield drafts
            files = sorted(path.relative_to(drafts).as_posix() for path in drafts.rglob("*") if path.is_file())
            record = {"format": MEASUREMENTS_FORMAT, "usdx_version": __version__, **measurements, "files": files}
            (drafts / MEASUREMENTS).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", encoding="utf-8")

            outdated = _earlier_files(folder) - {folder / file for file in files}
            for file in [*files, MEASUREMENTS]:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (drafts / file).replace(folder / file)
            for path in outdated:
                path.unlink(missing_ok=True)
    except OSError as error:
        raise UsdxError(f"Cannot write into {folder}: {error.strerror}.") from error


def _earlier_files(folder: Path) -> set[Path]:
    try:
        listed = {folder / file for file in json.loads((folder / MEASUREMENTS).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):  # no earlier result of ours
        return set()
    return {path for path in listed if path.resolve().is_relative_to(folder.resolve()) and path.is_file()}

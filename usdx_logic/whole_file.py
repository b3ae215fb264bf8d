"""Writing one file so that it appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from usdx_logic.errors import UsdxError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to. On success that file takes the place of `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".usdx", dir=path.parent) as drafts:
            draft = Path(drafts, path.name)
            yield draft
            draft.replace(path)
    except OSError as error:
        raise UsdxError(f"Cannot write {path}: {error.strerror}.") from error

"""What is made once and kept: generated source, which both compilers read from a file, and machine code."""

import hashlib
import importlib.util
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType

COMPILING = "Compiling, on the first run only"


@cache
def cache_folder() -> Path:
    folder = Path(os.environ.get("USDX_CACHE") or Path.home() / ".cache" / "usdx")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # a read-only home costs a compile in every process, and no more
        return Path(tempfile.mkdtemp(prefix="usdx"))
    return folder


def cached_path(origin: str, suffix: str) -> Path:
    """A file is named after all that it is made from, so it is never stale."""
    return cache_folder() / f"usdx_{hashlib.sha256(origin.encode()).hexdigest()[:24]}{suffix}"


def store(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(path)


def import_source(source: str) -> ModuleType:
    path = cached_path(source, ".py")
    if not path.exists():
        store(path, source.encode())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

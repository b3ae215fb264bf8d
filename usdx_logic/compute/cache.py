"""Generated source as importable files, which both compilers need in order to read it and to cache machine code."""

import hashlib
import importlib.util
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType

from usdx_logic.progress import announce


@cache
def cache_folder() -> Path:
    folder = Path(os.environ.get("USDX_CACHE") or Path.home() / ".cache" / "usdx")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # a read-only home costs a compile in every process, and no more
        return Path(tempfile.mkdtemp(prefix="usdx"))
    return folder


def import_source(source: str) -> ModuleType:
    """The file is named after its content, so cached machine code is never stale."""
    name = f"usdx_kernel_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    path = cache_folder() / f"{name}.py"
    if not path.exists():
        announce("Compiling, on the first run only")
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(source.encode())
        Path(draft.name).replace(path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

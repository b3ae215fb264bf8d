"""Where the public real cases are. They are not part of the project: see docs/figures.md."""

import os
from pathlib import Path


def real_data_folder():
    return Path(os.environ.get("USDX_DATA") or Path(__file__).parents[2] / "shared" / "data")

"""The process behind `usdx`."""

import gc
import sys

from usdx_logic.cli import main


def run() -> None:
    """Searching the libraries' objects for cycles, as they load and at exit, would cost more than a small job."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()

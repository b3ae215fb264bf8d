"""python -m Testing.benchmarks [--device DEVICE] [NAME...]: every bench_NAME.py here, or those named."""

import argparse
import importlib
from pathlib import Path

from usdx_logic.compute import choose_device

names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
parser.add_argument("--device", default="auto")
options = parser.parse_args()
if unknown := set(options.names) - set(names):
    parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(names)}")

device = choose_device(options.device)
print(f"Device: {device.description}")
for name in options.names or names:
    try:
        importlib.import_module(f"{__package__}.bench_{name}").main(device)
    except ModuleNotFoundError as error:  # a machine with a GPU may have only the numerics' packages
        print(f"\nThe rest of {name} needs {error.name}.")

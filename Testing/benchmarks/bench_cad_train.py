"""`usdx cad train` as a whole process, on 1,323 simulated cores and on ten times as many."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from Testing.benchmarks.measure import print_table
from usdx_logic.learning.settings import METHODS
from usdx_logic.phantoms.rf_cohort import simulate_cohort


def train(table, method):
    """Seconds, processor seconds and peak megabytes."""
    command = [sys.executable, "-m", "usdx_logic.cli", "cad", "train", table, "--probe", table.with_name("probe.json")]
    started_s = time.perf_counter()
    with subprocess.Popen(
        [*command, "--method", method, "-o", table.with_name("model.npz")], stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return (
        f"{time.perf_counter() - started_s:.0f}",
        f"{usage.ru_utime + usage.ru_stime:.0f}",
        f"{usage.ru_maxrss / 1024:.0f}",
    )


def main(device):
    def rows():
        for patients in 129, 1290:
            with tempfile.TemporaryDirectory() as folder:
                table = simulate_cohort(folder, patients)
                cores = len(table.read_text().splitlines()) - 1
                rf_mb = sum(path.stat().st_size for path in Path(folder).glob("*.npy")) / 2**20
                for method in METHODS:
                    yield cores, f"{rf_mb:.0f}", method, *train(table, method)

    print_table("Training", ["Cores", "RF, MB", "Method", "Time, s", "Processor time, s", "Peak memory, MB"], rows())

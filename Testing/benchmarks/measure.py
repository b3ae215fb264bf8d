"""Timing, memory and tables for the benchmarks."""

import statistics
import time
import tracemalloc

import numpy as np

from usdx_logic.evaluation.agreement import agreement


def timed(job, repeats=5, warm_up=True):
    """The median time in seconds, and the job's result."""
    if warm_up:
        job()
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        result = job()
        times_s.append(time.perf_counter() - started_s)
    return statistics.median(times_s), result


def peak_bytes(job):
    """The most that Python and NumPy held at once, beyond what they held before. Kernels allocate nothing."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def device_name(device):
    return "cpu" if device.description.startswith("CPU") else "cuda"


def size_of(image):
    return " x ".join(map(str, image.size_ijk[image.size_ijk > 1]))


def print_table(title, header, rows):
    """As Markdown, ready for the docs. Rows are printed as they arrive."""
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_agreement(title, measured_ml, reference_ml):
    """Regression and Bland-Altman figures from rows of EDV and ESV."""

    def indices(volumes_ml):
        edv, esv = np.transpose(volumes_ml)
        return {"EDV, mL": edv, "ESV, mL": esv, "SV, mL": edv - esv, "EF, %": 100 * (1 - esv / edv)}

    fits = {name: agreement(values, indices(reference_ml)[name]) for name, values in indices(measured_ml).items()}
    rows = [
        (
            name,
            f"{f.slope:.2f} x {f.intercept:+.1f}",
            f"{f.r:.3f}",
            f"{f.bias:+.1f}{'*' * (f.bias_p_value < 0.05)}",
            f"{f.limits[0]:.1f} to {f.limits[1]:.1f}",
            f"{f.mean_absolute_error:.1f}",
        )
        for name, f in fits.items()
    ]
    print_table(title, ["", "Regression", "r", "Bias", "Limits of agreement", "Mean absolute error"], rows)

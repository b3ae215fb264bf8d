"""Timing, memory and tables for the benchmarks."""

import statistics
import time
import tracemalloc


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


def print_table(title, header, rows):
    """As Markdown, ready for the docs. Rows are printed as they arrive."""
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)

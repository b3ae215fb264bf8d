"""`usdx batch` as a whole process, against a warm loop over the library that reads and segments the same files."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from Testing.benchmarks.measure import print_table, timed
from usdx_logic.phantoms import echo_exam, trus_exam

RUNS = [(2, 20), (2, 200), (1, 50)]  # cases at a time, and in all


def main(device):
    header = ["Job", "At a time", "Cases", "ms a case", "Library, ms a case", "Ratio", "Peak memory, MB"]
    with tempfile.TemporaryDirectory() as folder:
        rows = (row for job in ("lv", "prostate") for row in measure(job, Path(folder), device))
        print_table("A cohort of 3D phantoms", header, rows)


def measure(job, folder, device, runs=RUNS):
    from usdx_logic import read_image, write_image
    from usdx_logic.cardiac import segment_lv
    from usdx_logic.prostate import segment_prostate

    images = echo_exam().frames if job == "lv" else [trus_exam().image]
    paths = [folder / f"{job}{number}.nrrd" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        write_image(image, path)

    def library():
        read = [read_image(path) for path in paths]
        return segment_lv(read, device=device) if job == "lv" else segment_prostate(*read, device=device)

    library_s = timed(library, repeats=9)[0]
    for jobs, count in runs:
        cases = "".join(f"{number},{'|'.join(path.name for path in paths)}\n" for number in range(count))
        (folder / "cases.csv").write_text("case,image\n" + cases)
        output = folder / f"{job}-{jobs}-{count}"
        took_s, peak_mb = _run("batch", folder / "cases.csv", "-o", output, "--job", job, "--jobs", jobs)
        case_s = took_s / count
        yield job, jobs, count, round(1000 * case_s), round(1000 * library_s), f"{case_s / library_s:.2f}", peak_mb


def _run(*arguments):
    """The seconds that it took, and the most MB that it and its workers held together."""
    import psutil

    started_s, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "usdx_logic.cli", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in [process, *process.children()]))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - started_s, peak_bytes >> 20

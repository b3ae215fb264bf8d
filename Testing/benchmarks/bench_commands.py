"""Whole commands, as a user waits for them: start-up, reading, the job, masks and report; and the first compile."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from Testing.benchmarks.measure import device_name, print_table, size_of, timed

USDX = [sys.executable, "-m", "usdx_logic.cli"]


def main(device):
    import SimpleITK  # noqa: F401

    with tempfile.TemporaryDirectory() as folder:
        imports_s, _ = timed(lambda: process([sys.executable, "-c", "import numpy, numba, SimpleITK"]))
        print(f"\nImporting numpy, numba and SimpleITK: {imports_s:.2f} s")
        print(f"usdx --help: {timed(lambda: process([*USDX, '--help']))[0]:.2f} s")
        header = ["Command", "Library, s", "Command, s", "Overhead / imports", "Peak MB", "First run, s"]
        rows = (row(*job, Path(folder), imports_s) for job in jobs(Path(folder), device))
        print_table("Whole processes", header, rows)


def process(command, **environment):
    """Python may keep its byte code, as it does for a user."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, check=True).stdout


def peak_mb(command):
    """Through a small go-between, since a child starts with its parent's peak."""
    script = "from resource import *; import subprocess, sys; subprocess.run(sys.argv[1:]); "
    script += "print(getrusage(RUSAGE_CHILDREN).ru_maxrss)"
    return int(process([sys.executable, "-c", script, *command]).split()[-1]) / 1000


def row(name, library_job, arguments, is_first_run_timed, folder, imports_s):
    library_s, _ = timed(library_job, repeats=3)
    command_s, _ = timed(lambda: process([*USDX, *arguments]))
    first_s = ""
    if is_first_run_timed:
        started_s = time.perf_counter()
        process([*USDX, *arguments], USDX_CACHE=tempfile.mkdtemp(dir=folder))
        first_s = f"{time.perf_counter() - started_s:.0f}"
    return (
        name,
        f"{library_s:.3f}",
        f"{command_s:.2f}",
        f"{(command_s - library_s) / imports_s:.1f}",
        f"{peak_mb([*USDX, *arguments]):.0f}",
        first_s,
    )


def jobs(folder, device):
    """A small and a large input for each job: a name, the library call, the arguments, and whether to run cold."""
    from usdx_logic import write_image
    from usdx_logic.cardiac import segment_lv
    from usdx_logic.levelset import Threshold, evolve, seed_mask
    from usdx_logic.phantoms import echo_exam, trus_exam
    from usdx_logic.phantoms.blob import noisy_blob
    from usdx_logic.phantoms.rf import PROBE, rocking_probe
    from usdx_logic.prostate import segment_prostate
    from usdx_logic.rf import TissueMapper, TissueModel

    def saved(image, name):
        write_image(image, folder / f"{name}.nrrd")
        return folder / f"{name}.nrrd"

    options = ["--device", device_name(device), "-o"]
    for spacing_mm in (1.5, 0.6):
        frames = echo_exam(400, spacing_mm=spacing_mm).frames
        arguments = ["lv", saved(frames[0], "ED"), saved(frames[1], "ES"), *options, folder / "lv"]
        yield (
            f"lv, two of {size_of(frames[0])}",
            lambda f=frames: segment_lv(f, device=device),
            arguments,
            spacing_mm > 1,
        )

    for side in (64, 256):
        image, seed = noisy_blob(side, seed=3)[0], [*[side // 2] * 3, 5]
        image = image.with_array(image.array.clip(0, 255).astype("uint8"))
        arguments = [
            "levelset",
            saved(image, "blob"),
            "--seed",
            *seed,
            "--range",
            100,
            200,
            *options,
            folder / "mask.nrrd",
        ]
        start = seed_mask(image, [seed])
        yield (
            f"levelset, {size_of(image)}",
            lambda i=image, s=start: evolve(i, s, Threshold(100, 200), device=device),
            arguments,
            side < 99,
        )

    for dimensions, spacing_mm in ((2, 0.2), (3, 0.4)):
        image = trus_exam(dimensions=dimensions, spacing_mm=spacing_mm).image
        arguments = ["prostate", "segment", saved(image, "trus"), *options, folder / "prostate"]
        yield f"prostate segment, {size_of(image)}", lambda i=image: segment_prostate(i, device=device), arguments, True

    (folder / "probe.json").write_text(json.dumps(PROBE.as_fields()))
    mapper = TissueMapper(PROBE, TissueModel.load("demo"), device=device)
    for count in (1, 100):
        recording = np.array([rocking_probe()[0].frame] * count)
        np.save(folder / "rf.npy", recording)
        arguments = [
            "cad",
            "map",
            folder / "rf.npy",
            "--probe",
            folder / "probe.json",
            "--model",
            "demo",
            *options,
            folder / "cad",
        ]
        yield (
            f"cad map, {count} x {recording.shape[1]} x {recording.shape[2]}",
            lambda r=recording: list(map(mapper, r)),
            arguments,
            count == 1,
        )

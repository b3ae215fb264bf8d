"""How long Slicer's start waits for the modules, and the longest that its window stands still during a job.

Each job runs twice in a process of its own, in the test host: first with nothing imported or compiled, and then again.
The views follow the scene, but are not rendered.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

from Testing.benchmarks.measure import device_name, print_table

AFTERMATH_S = 0.5  # Timers that a result starts belong to its job.


def choose_loop(panel):
    from Testing.modules import scenes, ventricles
    from usdx_logic.phantoms import echo_loop

    beat = echo_loop(frames=20)
    scenes.choose_phases(panel, ventricles.add_loop(beat.frames, beat.times_s)[2])


def choose_gland(panel):
    from Testing.modules import scenes
    from usdx_logic.phantoms import trus_exam

    panel.ui.volumeSelector.setCurrentNode(scenes.add_volume(trus_exam().image))


def choose_simulated_probe(panel):
    panel.parameters.rfFile = panel.parameters.modelChoice = "demo"


JOBS = {
    "LVLevelSet": ("A 3D loop of 20 frames", choose_loop),
    "TrackingSegmentation": ("A TRUS volume", choose_gland),
    "ProstateCAD": ("The simulated probe", choose_simulated_probe),
}


def main(device):
    def row(module):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", __name__, module, device_name(device)]
            printed = subprocess.check_output(command, env=os.environ | {"USDX_CACHE": cache})
        load_s, *runs = json.loads(printed)
        stalls = (f"{1000 * stall_s:.0f} ms in {whole_s:.1f} s" for stall_s, whole_s in runs)
        return [module, f"{1000 * load_s:.0f} ms", JOBS[module][0], *stalls]

    header = ["Module", "Loading", "Job", "First run, which compiles", "Second run"]
    print_table("The window's longest stall", header, map(row, JOBS))


def longest_stall_s(panel):
    """Of the click on Apply and every turn of the event loop after it. Also the time until the result."""
    import slicer

    started_s = turned_s = ended_s = time.perf_counter()
    longest_s = 0.0
    panel.ui.applyButton.click()
    while turned_s < ended_s + AFTERMATH_S:
        was_busy = panel.runner.isBusy
        now_s = time.perf_counter()
        longest_s, turned_s = max(longest_s, now_s - turned_s), now_s
        slicer.app.processEvents()
        if was_busy:
            ended_s = time.perf_counter()
    assert panel.resultTable(), panel.ui.statusLabel.text
    return longest_s, ended_s - started_s


def measure_here(module, device):
    from Testing import host
    from Testing.host.views import open_views
    from Testing.modules import scenes

    host.start()
    started_s = time.perf_counter()
    host.load_module(scenes.ROOT / module / f"{module}.py")
    load_s = time.perf_counter() - started_s
    with open_views():
        panel = scenes.open_panel(module)
        panel.parameters.device = device
        JOBS[module][1](panel)
        assert "numba" not in sys.modules, "The first run must include the import"
        return load_s, longest_stall_s(panel), longest_stall_s(panel)


if __name__ == "__main__":
    print(json.dumps(measure_here(*sys.argv[1:])))

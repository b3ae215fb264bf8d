import ctypes
import gc
import threading
import time

import numpy as np
import pytest
import slicer

from Testing.host import wait_until
from Testing.modules.scenes import nodes_of, scene_contents
from usdx_logic import Cancelled, Image, UsdxError
from usdx_slicer.jobs import COMMIT_TURN_S, Job, JobRunner
from usdx_slicer.preview import zeroSurface


def ball(shape, radius):
    offsets = np.indices(shape).T - (np.array(shape) - 1) / 2
    return Image((np.linalg.norm(offsets, axis=-1).T - radius).astype(np.float32), np.diag([2.0, 2, 2, 1]))


def until_cancelled(progress):
    progress.on_preview(ball((21, 21, 21), 5))
    while True:
        progress.update(0.5, "Halfway")
        time.sleep(0.0005)


class Recorder:
    def __init__(self):
        self.reports, self.ends, self.commits = [], [], []
        self.runner = JobRunner(lambda *report: self.reports.append(report), self.ends.append)

    def start(self, compute, inputs=()):
        self.runner.start(Job(inputs, compute, self.commits.append))

    def end(self):
        wait_until(lambda: self.ends, timeout_s=10)
        return self.ends[0]


@pytest.fixture
def jobs():
    recorder = Recorder()
    yield recorder
    recorder.runner.shutDown()


def test_a_job_computes_on_a_worker_and_commits_on_the_main_thread(jobs):
    threads = []
    jobs.runner.start(
        Job(
            [],
            lambda _: threading.current_thread(),
            lambda worker: threads.extend([worker, threading.current_thread()]),
        )
    )
    assert jobs.end() is None
    assert [thread is threading.main_thread() for thread in threads] == [False, True]


def test_progress_and_the_surface_show_until_the_job_is_cancelled(jobs):
    before = scene_contents()
    jobs.start(until_cancelled)
    wait_until(lambda: jobs.reports and scene_contents() != before, timeout_s=10)
    assert jobs.reports[0] == (0.5, "Halfway")
    assert nodes_of("Model")[-1].GetPolyData().GetBounds() == pytest.approx([10, 30] * 3)
    jobs.runner.cancel()
    assert isinstance(jobs.end(), Cancelled)
    assert scene_contents() == before


def test_a_job_that_is_cancelled_after_its_last_update_is_not_committed(jobs):
    jobs.start(lambda _: "done")
    jobs.runner.cancel()
    assert isinstance(jobs.end(), Cancelled)
    assert jobs.commits == []


def test_a_failure_is_handed_over_and_nothing_is_committed(jobs):
    jobs.start(lambda _: 1 / 0)
    assert isinstance(jobs.end(), ZeroDivisionError)
    assert jobs.commits == []


def test_closing_the_scene_cancels_the_job(jobs, scene):
    empty = scene_contents()
    jobs.start(until_cancelled)
    wait_until(lambda: scene_contents() != empty, timeout_s=10)
    scene.Clear()
    assert isinstance(jobs.end(), Cancelled)
    assert scene_contents().keys() == empty.keys()


def test_deleting_an_input_stops_the_job_and_names_the_node(jobs, scene):
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Echo")
    jobs.start(until_cancelled, [node])
    scene.RemoveNode(node)
    assert isinstance(jobs.end(), UsdxError)
    assert "Echo was deleted" in str(jobs.end())


def start_slow_commit(jobs, inputs=()):
    def commit(_):
        for step in range(3):
            jobs.commits.append(step)
            time.sleep(COMMIT_TURN_S)
            yield

    jobs.runner.start(Job(inputs, lambda _: None, commit))
    wait_until(lambda: jobs.commits)


def test_a_long_commit_gives_the_window_turns_and_outlasts_a_cancel(jobs):
    start_slow_commit(jobs)
    assert (jobs.commits, jobs.runner.isBusy) == ([0], True)
    jobs.runner.cancel()
    assert (jobs.end(), jobs.commits) == (None, [0, 1, 2])


def test_a_long_commit_stops_when_its_scene_closes(jobs, scene):
    start_slow_commit(jobs, [scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")])
    scene.Clear()
    assert (type(jobs.end()), jobs.commits) == (Cancelled, [0])


def test_full_garbage_collections_wait_until_the_job_has_ended(jobs):
    jobs.start(until_cancelled)
    gc.collect(1)
    wait_until(gc.get_freeze_count, timeout_s=10)
    jobs.runner.cancel()
    jobs.end()
    assert gc.get_freeze_count() == 0


def test_the_worker_advances_under_an_event_loop_that_holds_the_gil(jobs):
    steps = []

    def count_steps(progress):
        while True:
            steps.append(progress.update(0, ""))
            time.sleep(0.0001)

    idle_holding_the_gil = ctypes.PyDLL(None).usleep
    turns = 30
    jobs.start(count_steps)
    for _ in range(turns):
        idle_holding_the_gil(2000)
        slicer.app.processEvents()
    assert len(steps) > 8 * turns  # Unpumped, the worker gets about one step a turn.


def test_a_2d_contour_is_drawn_as_a_ribbon_through_its_slice():
    surface = zeroSurface(ball((1, 21, 21), 5), np.eye(4))
    assert surface.GetBounds() == pytest.approx([10, 30, 10, 30, -1, 1])

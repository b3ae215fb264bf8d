"""Kernels on the CPU. Each becomes a C function that reads its arguments from a row of 8-byte slots."""

import os
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from usdx_logic.compute.crew import crew_of
from usdx_logic.compute.device import Device, Launch, Replay, Signature
from usdx_logic.compute.machine_code import entry_address

_MOST_THREADS = 8  # a kernel lasts about a millisecond, which more threads would spend waking up

_ENTRY = """
@inline
def loop(start, stop, {names}):
    {promise}
    for slot in range(start, {loop_stop}):
        {loop_body}

@c_function
def entry(slots):
    loop(slots[0], slots[1], {arguments})
"""


class Cpu(Device):
    xp = np

    def __init__(self, threads: int | None = None, reason: str = "") -> None:
        self.lanes = threads or min(int(os.environ.get("NUMBA_NUM_THREADS") or _cores()), _MOST_THREADS)
        self.description = f"CPU, {self.lanes} thread{'s' * (self.lanes > 1)}" + (f" ({reason})" if reason else "")

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def record(self, launches: Sequence[Launch]) -> Replay:
        return _Recording(self.lanes, launches, [self._slots(launch) for launch in launches])

    def _slots(self, launch: Launch) -> np.ndarray:
        """A row for each lane: where its loop starts and stops, then each argument's bits or address."""
        shared, row_bytes = [0, launch.count], [0, 0]
        for (value, per_lane), (dtype, is_array) in zip(launch.arguments, launch.signature.kinds, strict=True):
            shared.append(value.ctypes.data if is_array else int.from_bytes(dtype.type(value).tobytes(), "little"))
            row_bytes.append(value.strides[0] if per_lane else 0)
        slots = shared + np.outer(np.arange(self.lanes), row_bytes)
        if not launch.over_list:
            slots[:, :2] = self.shares(launch.count)
        return slots


class _Recording:
    def __init__(self, lanes: int, launches: Sequence[Launch], slots: list[np.ndarray]) -> None:
        self._kept_alive = launches, slots  # the crew knows them only by address
        self._crew = crew_of(lanes)
        self._tasks = np.empty((len(launches), lanes, 2), np.int64)
        for task, launch, rows in zip(self._tasks, launches, slots, strict=True):
            task[:, 0], task[:, 1] = (
                _compiled(launch.signature, _is_apart(launch)),
                rows.ctypes.data + rows.strides[0] * np.arange(lanes),
            )

    def __call__(self, repeats: int) -> None:
        self._crew.play(self._tasks, repeats)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_apart(launch: Launch) -> bool:
    """Whether no two of the arrays overlap. Knowing so, the compiler can work on several indices at once."""
    arrays = [value for value, _ in launch.arguments if isinstance(value, np.ndarray)]
    spans = sorted((array.ctypes.data, array.nbytes) for array in arrays)
    return all(start + size <= following for (start, size), (following, _) in pairwise(spans))


@cache
def _compiled(signature: Signature, is_apart: bool) -> int:
    entry = _ENTRY.format(
        names=", ".join(f"a{n}" for n in range(len(signature.kinds))),
        promise="arrays_are_apart()" if is_apart else "pass",
        loop_stop=signature.loop_stop,
        loop_body=signature.loop_body,
        arguments=", ".join(
            f"{'read_array' if is_array else 'read_number'}(slots, {n + 2}, numba.{dtype})"
            for n, (dtype, is_array) in enumerate(signature.kinds)
        ),
    )
    return entry_address("".join(f"\n@inline\n{function}" for function in signature.functions) + entry)

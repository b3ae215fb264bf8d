"""Kernels on the CPU, compiled by numba.

Each kernel becomes a C function that reads its arguments from a row of 8-byte slots. One small driver plays a whole
recording across the threads, so a batch of iterations needs neither Python nor the GIL.
"""

import threading
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import numba
import numpy as np

from usdx_logic.compute.cache import import_source
from usdx_logic.compute.device import Device, Launch, Replay, Signature

_MOST_THREADS = 8  # a kernel lasts about a millisecond, which more threads would spend waking up
_PRIMITIVES = resources.files(__package__).joinpath("cpu_primitives.py").read_text(encoding="utf-8")

_ENTRY = """
@numba.cfunc(types.void(types.CPointer(types.int64)), error_model="numpy", cache=True)
def entry(slots):
    stop = slots[1]
{arguments}
    for slot in range(slots[0], {loop_stop}):
        {loop_body}
"""

_DRIVER = """
@numba.njit("void(int64[::1], int64[:, ::1], int64)", parallel=True, nogil=True, cache=True)
def play(entries, slot_addresses, repeats):
    for step in range(repeats * len(entries)):
        launch = step % len(entries)
        for lane in numba.prange(slot_addresses.shape[1]):
            call_entry(entries[launch], slot_addresses[launch, lane])
"""

# numba's workqueue threading layer aborts the process if two threads enter it.
_thread_pool_lock = threading.Lock()


class Cpu(Device):
    xp = np

    def __init__(self, threads: int | None = None, reason: str = "") -> None:
        self.lanes = threads or min(numba.config.NUMBA_NUM_THREADS, _MOST_THREADS)  # type: ignore[attr-defined]
        self.description = f"CPU, {self.lanes} thread{'s' * (self.lanes > 1)}" + (f" ({reason})" if reason else "")

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def record(self, launches: Sequence[Launch]) -> Replay:
        return _Recording(launches, [self._slots(launch) for launch in launches])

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
    def __init__(self, launches: Sequence[Launch], slots: list[np.ndarray]) -> None:
        self._kept_alive = launches, slots  # the driver knows them only by address
        self._entries = np.array([compiled(launch.signature).address for launch in launches], np.int64)
        self._slot_addresses = np.array([_row_addresses(table) for table in slots], np.int64)

    def __call__(self, repeats: int) -> None:
        play = _driver()
        with _thread_pool_lock:
            play(self._entries, self._slot_addresses, repeats)


def _row_addresses(array: np.ndarray) -> np.ndarray:
    return array.ctypes.data + array.strides[0] * np.arange(len(array))


@cache
def _driver() -> Any:
    return import_source(_PRIMITIVES + _DRIVER).play


@cache
def compiled(signature: Signature) -> Any:
    arguments = "\n".join(
        f"    a{n} = {'read_array' if is_array else 'read_number'}(slots, {n + 2}, numba.{dtype})"
        for n, (dtype, is_array) in enumerate(signature.kinds)
    )
    entry = _ENTRY.format(arguments=arguments, loop_stop=signature.loop_stop, loop_body=signature.loop_body)
    return import_source("\n@inline\n".join([_PRIMITIVES, *signature.functions]) + entry).entry

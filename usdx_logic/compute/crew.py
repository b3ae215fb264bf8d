"""The threads that play a recording on the CPU, without Python or the GIL between its launches.

A task is one lane of one launch. Each thread prefers its own lane, whose data is in its cache, but takes any that is
left. So the caller never waits for a helper that is asleep, is kept from the GIL, or was lost in a fork.
"""

import threading
from functools import cache

import numpy as np

from usdx_logic.compute.machine_code import Entry, entry_address

# The board that the threads share. Counts only grow, and those that change often have a cache line each.
_LINE = 16
_LANES, _POSTED_STEPS, _FIRST_STEP, _LAUNCHES, _TASKS = range(5)
_DONE_TASKS, _CLAIMED_STEPS = _LINE, 2 * _LINE
_HELPER_PATIENCE = 30_000  # looks at an idle board before a helper sleeps: about a millisecond

_WORK = f"""
@c_function
def entry(slots):
    board, own_lane, idle = read_array(slots, 0, numba.int64), slots[1], 0
    lanes = board[{_LANES}]
    add_shared(board, {_POSTED_STEPS}, slots[2])  # posted here, where no KeyboardInterrupt can abandon the steps
    while True:
        step = load_shared(board, {_DONE_TASKS}) // lanes
        if step < load_shared(board, {_POSTED_STEPS}):
            for turn in range(lanes):
                lane = (own_lane + turn) % lanes
                claimed = {_CLAIMED_STEPS} + {_LINE} * lane
                if load_shared(board, claimed) == step and advance_shared(board, claimed, step):
                    task = 2 * ((step - board[{_FIRST_STEP}]) % board[{_LAUNCHES}] * lanes + lane)
                    tasks = read_array(board, {_TASKS}, numba.int64)
                    call_entry(tasks[task], tasks[task + 1])
                    add_shared(board, {_DONE_TASKS}, 1)
                    idle = 0
                    break
        elif own_lane == 0:
            break
        idle += 1
        if own_lane != 0 and idle > {_HELPER_PATIENCE}:
            break
        pause()
"""


class Crew:
    def __init__(self, lanes: int) -> None:
        self._work = Entry(entry_address(_WORK))
        self._board = np.zeros(_CLAIMED_STEPS + _LINE * lanes, np.int64)
        self._board[_LANES] = lanes
        self._seats = np.array([(self._board.ctypes.data, lane, 0) for lane in range(lanes)], np.int64)
        self._own_seat = self._seats.ctypes.data
        self._turn = threading.Lock()
        self._bells = [threading.Event() for _ in range(1, lanes)]
        for seat, bell in zip(self._seats[1:], self._bells, strict=True):
            threading.Thread(target=self._help, args=(seat, bell), name="usdx-lane", daemon=True).start()

    def play(self, tasks: np.ndarray, repeats: int) -> None:
        """tasks is (launch, lane, 2): the addresses of a kernel's entry and of its slots."""
        board = self._board
        with self._turn:
            for bell in self._bells:
                bell.set()
            board[_FIRST_STEP], board[_LAUNCHES], board[_TASKS] = board[_POSTED_STEPS], len(tasks), tasks.ctypes.data
            self._seats[0, 2] = repeats * len(tasks)
            self._work(self._own_seat)

    def _help(self, seat: np.ndarray, bell: threading.Event) -> None:
        while bell.wait():
            bell.clear()
            self._work(seat.ctypes.data)


@cache
def crew_of(lanes: int) -> Crew:
    return Crew(lanes)

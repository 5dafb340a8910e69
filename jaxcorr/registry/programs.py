"""Dropping compiled programs before they use up the memory maps of the process.

Linux gives a process 65,530 maps by default. On a CPU every compiled kernel takes some, so that each image size keeps
hundreds or thousands, and XLA crashes when it gets no more.
"""

import gc
import threading
from collections.abc import Hashable
from pathlib import Path

import jax

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_USUAL_LIMIT = 65_530
_SHARE = 1 / 3  # The rest is for what is compiled next, perhaps by the threads of several devices at once.


def _maps() -> int:
    """How many the process has; 0 on a system that does not tell."""
    try:
        return _MAPS.read_bytes().count(b"\n")
    except OSError:
        return 0


def _limit() -> int:
    try:
        return int(_LIMIT.read_text())
    except OSError:
        return _USUAL_LIMIT


class _Guard:
    """Lets programs take a share of the maps that the rest of the process leaves.

    Attributes:
        others: The maps that were left after the last drop. Dropping again would not free them.
        admitted: The hashes of the programs that room was made for since then.
    """

    def __init__(self) -> None:
        self.lock, self.others, self.admitted = threading.Lock(), 0, set[int]()

    def make_room(self, program: Hashable) -> None:
        with self.lock:
            if hash(program) in self.admitted:
                return
            maps = _maps()
            self.others = min(self.others, maps)
            # A system with a higher limit gets no more, since programs also take memory.
            if maps - self.others > _SHARE * min(_limit() - self.others, _USUAL_LIMIT):
                jax.clear_caches()
                gc.collect()
                self.others, self.admitted = _maps(), set()
            if program is not None:
                self.admitted.add(hash(program))


_guard = _Guard()


def make_room(program: Hashable = None) -> None:
    """Empties JAX's caches if compiled programs hold too many memory maps. Call it before work that may compile.

    Programs that are running go on, and dropped ones are compiled again when they are next called.

    Args:
        program: What tells this work's program from others, such as a function and its arguments' shapes. Counting
            the maps takes milliseconds, and is skipped for a program that is compiled already.
    """
    _guard.make_room(program)

"""How much of a loop to do in one step.

A CPU is fastest on one plane or row at a time, which stays in its cache. A GPU needs microseconds to start any step,
and is fastest on many at once. The result is the same, so the choice can go by the default device.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax

T = TypeVar("T")


def on_cpu() -> bool:
    """Whether the default device is one."""
    return jax.default_backend() == "cpu"


def at_once(count: int) -> int:
    """`count` on an accelerator, and 1 on a CPU. It suits the `unroll` of a loop."""
    return 1 if on_cpu() else count


def map_in_groups(function: Callable[[Any], T], stack: Any, count: int) -> T:
    """`lax.map`, which on an accelerator vectorises over `count` elements at a time."""
    count = min(at_once(count), len(jax.tree.leaves(stack)[0]))
    return lax.map(function, stack, batch_size=count if count > 1 else None)

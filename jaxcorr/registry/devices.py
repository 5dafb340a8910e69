"""Spreading independent jobs over the local devices. Each job runs whole on one, so its result is the same."""

import collections
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax

T = TypeVar("T")
R = TypeVar("R")


def working_devices() -> list[Any]:
    """All local ones; or within `jax.default_device`, that one."""
    chosen = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    return jax.local_devices(backend=chosen) if chosen is None or isinstance(chosen, str) else [chosen]


def spread(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with a thread for each of the `working_devices`, which is JAX's default device in it.

    Results come in order, and at most two items for each device are taken ahead. If the items end in an error, the
    results before it come first.

    Examples:
        >>> [int(square) for square in spread(jax.numpy.square, range(4))]
        [0, 1, 4, 9]
    """
    if len(devices := working_devices()) == 1:
        yield from map(function, items)
        return
    free, precision = queue.SimpleQueue[Any](), jax.config.jax_default_matmul_precision  # pyright: ignore
    for device in devices:
        free.put(device)

    def run(item: T) -> R:
        device = free.get()
        try:
            with jax.default_device(device), jax.default_matmul_precision(precision):
                return jax.block_until_ready(function(item))
        finally:
            free.put(device)

    def submitted(pool: ThreadPoolExecutor) -> Iterator[Future[R]]:
        try:
            yield from (pool.submit(run, item) for item in items)
        except Exception as error:
            (failure := Future[R]()).set_exception(error)
            yield failure

    pool, pending = ThreadPoolExecutor(len(devices)), collections.deque[Future[R]]()
    try:
        for future in submitted(pool):
            pending.append(future)
            if len(pending) >= 2 * len(devices):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)

"""Runs one method in a process of its own, so that its memory and its compile time are its own.

It answers each `(inputs, options)` on stdin with `(result, seconds, peak bytes above start-up)`, as pickles.
"""

import functools
import importlib
import pickle
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def host_peak() -> int:
    """The most memory that this process has held, in bytes."""
    if sys.platform == "linux":  # There, `getrusage` also counts the parent's peak.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _trainer(estimator: Any, batch_size: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The loop's own step, on one device."""
    import jax

    from jaxcorr import train
    from jaxcorr.train import flow, hosts, step

    recipe = train.Recipe(estimator, train.Feed(), flow.supervised(), train.adamw(4e-4), steps=1, batch_size=batch_size)
    mesh = hosts.make_mesh(1)
    begin = jax.jit(functools.partial(step.initial_state, recipe), out_shardings=step.shardings(mesh)[0])
    update, state = step.jit_step(recipe, mesh), begin(estimator.variables)

    def learn(frames: Any, truth: Any) -> np.ndarray:
        nonlocal state
        valid: Any = np.ones(truth.shape[:-1], bool)
        state, metrics = jax.block_until_ready(update(state, flow.Pair(frames, truth, valid)))
        return np.asarray(metrics["loss"])

    return learn


def _start_jaxcorr(name: str) -> tuple[Callable[..., Any], Callable[[], int], str]:
    import jax

    from jaxcorr import geometry, load

    jax.config.update("jax_enable_compilation_cache", False)
    device = jax.local_devices()[0]
    jax.numpy.zeros(1).block_until_ready()

    def solver(training_batch: int = 0, **options: Any) -> Callable[..., Any]:
        if training_batch:
            return _trainer(load(name, weights="random", **options), training_batch)
        estimator = load(name, **options)

        def solve(*inputs: Any) -> np.ndarray:
            if estimator.method.task == "mvs":
                images, cameras, depth_range = inputs[0]
                inputs = (geometry.Views(images, geometry.Camera(*cameras), depth_range),)
            return np.asarray(jax.block_until_ready(estimator(*inputs))[0])

        return solve

    return solver, lambda: (device.memory_stats() or {}).get("peak_bytes_in_use") or host_peak(), device.device_kind


def main(library: str, name: str) -> None:
    """Serves requests until stdin closes."""
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    if library == "jaxcorr":
        solver, peak, device = _start_jaxcorr(name)
    else:
        module = importlib.import_module(library)
        solver, device = functools.partial(module.load, name), getattr(module, "DEVICE", "cpu")
        peak = host_peak if device == "cpu" else module.device_peak
    solver, start_up, reply = functools.cache(solver), peak(), device
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        if not requests.peek(1):  # pyright: ignore[reportAttributeAccessIssue]
            return
        inputs, options = pickle.load(requests)
        solve, start = solver(**options), time.perf_counter()
        reply = solve(*inputs), time.perf_counter() - start, peak() - start_up


if __name__ == "__main__":
    main(*sys.argv[1:])

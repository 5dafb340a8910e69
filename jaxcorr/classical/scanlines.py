"""The dynamic programming of semi-global matching: all parallel paths advance together, a row at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Real

from jaxcorr.classical.pairwise import lowest, lowest_of
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import at_once, on_cpu

_ROWS = 8  # For each step of a loop on an accelerator.


class Path(NamedTuple):
    """A direction's step, and the penalties that are charged on entering each pixel."""

    dx: int
    dy: int
    p1: Real[Array, "H W"] | Real[Array, ""]
    p2: Real[Array, "H W"] | Real[Array, ""]

    @property
    def transposed(self) -> "Path":
        return Path(self.dy, self.dx, self.p1.T, self.p2.T)


def scan_floats(rows: Float[Array, "H D W"], paths: list[Path], temperature: Scalar | None) -> Float[Array, "H D W"]:
    """The sum of `L - cost` over up to three paths that all move down, or all up.

    For the gradient it keeps only each path's `L`, and computes a row's minima again.
    """

    def before(previous: Float[Array, "D W"], dx: int) -> Float[Array, "D+2 W"]:
        if dx:  # Zeros shift in where a diagonal starts.
            previous = materialize(lax.pad(previous, previous.dtype.type(0), ((0, 0, 0), (dx, -dx, 0))))
        return materialize(jnp.pad(previous, ((1, 1), (0, 0)), constant_values=1e20))

    def step(path_costs: list[Array], row: tuple[Array, list[list[Array]]]) -> tuple[list[Array], Array]:
        cost, penalties = row
        jobs = zip(path_costs, paths, penalties, strict=True)
        messages = [_message(before(previous, path.dx), p1, p2, temperature) for previous, path, (p1, p2) in jobs]
        return [cost + message for message in messages], sum(messages[1:], messages[0])

    penalties = [[p if p.ndim else jnp.broadcast_to(p, len(rows)) for p in (path.p1, path.p2)] for path in paths]
    start, body = [jnp.zeros_like(rows[0])] * len(paths), jax.checkpoint(step, prevent_cse=False)
    return lax.scan(body, start, (rows, penalties), reverse=paths[0].dy < 0, unroll=at_once(_ROWS))[1]


def scan_integers(
    volume: Real[Array, "*S"],
    accept: Callable[[Array], Array],
    total: Real[Array, "*S"],
    paths: list[Path],
    axis: int = 1,
    labels: tuple[int, ...] = (0,),
) -> Real[Array, "*S"]:
    """`scan_floats` for integers, which have no gradient, and so can be updated in place.

    Args:
        volume: The costs. The paths move along its `axis`, so a row is a slice across that.
        accept: Gives a row of costs the paths' type and limit. Done to the whole volume, that would need a second one.
        total: What the result is added to.
        paths: Their penalties have the rows first.
        axis: By default, the volume is `(D, H, W)`.
        labels: The axes of a row that hold labels. The one other holds its pixels.
    """
    dtype, height, shape = paths[0].p1.dtype, volume.shape[axis], np.delete(volume.shape, axis)
    (pixels,) = set(range(len(shape))) - set(labels)

    def row(array: Array, y: Array, axis: int = axis) -> Array:
        return materialize(lax.dynamic_index_in_dim(array, y, axis, False, allow_negative_indices=False))

    def arriving(frame: Array, path: Path, y: Array) -> Array:
        p1, p2 = (jnp.expand_dims(row(p, y, 0), labels) if p.ndim else p for p in (path.p1, path.p2))
        return _message(_inner(frame, [pixels]), p1, p2, None, labels)

    def step(count: Array, state: tuple[list[Array], Array]) -> tuple[list[Array], Array]:
        (frames, total), y = state, count if paths[0].dy > 0 else height - 1 - count
        jobs = list(zip(frames, paths, strict=True))
        messages = [arriving(frame, path, y) for frame, path in jobs]
        cost = accept(row(volume, y))
        frames = [
            lax.dynamic_update_slice(frame, cost + message, [1 + path.dx * (i == pixels) for i in range(frame.ndim)])
            for (frame, path), message in zip(jobs, messages, strict=True)
        ]
        # No message exceeds p2, so three of them fit in the type of one.
        summed = materialize(row(total, y) + sum(messages[1:], messages[0]).astype(total.dtype))
        return frames, lax.dynamic_update_index_in_dim(total, summed, y, axis, allow_negative_indices=False)

    # Each path's `L` lies in a frame of a high cost that leaves room for a penalty. That forbids the labels past both
    # ends of the range, and where a path starts, all labels tie.
    start = [jnp.full(tuple(shape + 2), jnp.iinfo(dtype).max // 3 * 2, dtype)] * len(paths)
    return lax.fori_loop(0, height, step, (start, total), unroll=at_once(_ROWS))[1]


def _inner(array: Array, axes: Sequence[int], moved: int | None = None, by: int = 0) -> Array:
    """Without both ends of these axes. Along the axis `moved`, the part that is kept shifts `by` 1 or -1."""
    for axis in axes:
        shift = by * (axis == moved)
        array = lax.slice_in_dim(array, 1 + shift, array.shape[axis] - 1 + shift, axis=axis)
    return array


def _message(
    previous: Real[Array, "..."],
    p1: Real[Array, "..."],
    p2: Real[Array, "..."],
    temperature: Scalar | None,
    labels: tuple[int, ...] = (0,),
) -> Real[Array, "..."]:
    """The cheapest way to reach each label from the previous pixel, above the cheapest way to reach any.

    `previous` has a forbidden label at each end of each of its axes `labels`, which the result has not.
    """
    same, beside = _inner(previous, labels), [_inner(previous, labels, axis, by) for axis in labels for by in (-1, 1)]
    if temperature is None:
        least = materialize(min_by_halving(same, labels))
        # As one loop, XLA would judge this worth sharing between threads, which takes longer than the work.
        stepped = materialize(functools.reduce(jnp.minimum, beside) + p1)
        return materialize(jnp.minimum(jnp.minimum(same, stepped) - least, p2))
    least = materialize(lowest(same, temperature))  # Only `scan_floats` has a temperature, and its labels come first.
    return materialize(lowest_of([same, *(other + p1 for other in beside), least + p2], temperature) - least)


def min_by_halving(values: Real[Array, "..."], axes: tuple[int, ...]) -> Real[Array, "..."]:
    """The minimum over axes, which it keeps. On a CPU, XLA's own is several times slower for narrow integers."""
    if jnp.issubdtype(values.dtype, jnp.floating) or not on_cpu():
        return values.min(axis=axes, keepdims=True)
    for axis in axes:
        while (size := values.shape[axis]) > 1:
            halves = (lax.slice_in_dim(values, *ends, axis=axis) for ends in ((0, (size + 1) // 2), (size // 2, size)))
            values = jnp.minimum(*halves)
    return values

"""Semi-global matching: smoothing a cost volume by dynamic programming along straight paths."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Int16, Real

from jaxcorr.classical.pairwise import lowest, lowest_of
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import is_concrete
from jaxcorr.ops.filters import neighbours
from jaxcorr.ops.loops import at_once, on_cpu

DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (-1, 1), (1, -1))
"""The step `(dx, dy)` of each path. Four paths are the first four."""

BYTE_LIMIT = 85
"""The largest `limit` at which integer costs are aggregated in 8 bits: a cost and two penalties then fit in a byte."""

SHORT_LIMIT = 2047
"""The same for 16 bits, which must hold a cost and a penalty for each of eight paths."""

_ROWS = 8  # For each step of a loop on an accelerator.

Penalty: TypeAlias = float | Real[Array, ""] | Real[Array, "H W P"]


class _Path(NamedTuple):
    dx: int
    dy: int
    p1: Real[Array, "H W"] | Real[Array, ""]
    p2: Real[Array, "H W"] | Real[Array, ""]

    @property
    def transposed(self) -> "_Path":
        return _Path(self.dy, self.dx, self.p1.T, self.p2.T)


def semi_global_matching(
    cost: Real[ArrayLike, "*B H W D"],
    p1: Real[ArrayLike, "..."] = 1.0,
    p2: Real[ArrayLike, "..."] = 4.0,
    temperature: Real[ArrayLike, ""] = 0.0,
    *,
    paths: int = 8,
    limit: int | None = None,
) -> Real[Array, "... H W D"]:
    """Sums, over several paths that end in each pixel, the cost of the best labelling of that path.

    Along a path that steps from pixel `q` to pixel `p`,

        L(p, d) = cost(p, d) + min(L(q, d), L(q, d ± 1) + p1, min L(q) + p2) - min L(q).

    Args:
        cost: Any cost volume. Floats give gradients, in the costs and the penalties. Integers are faster.
        p1: The penalty for changing the label by one; not negative. Either one number, or `(H, W, paths)` in the
            order of `DIRECTIONS`, charged on entering each pixel. Rounded if the costs are integers.
        p2: The penalty for any larger change, in the same form.
        temperature: 0 takes minima. Above 0, each becomes `-temperature * logsumexp(-x / temperature)`.
        paths: 4 (horizontal and vertical) or 8 (also diagonal).
        limit: Clip costs and penalties to `0..limit`. Knowing that bound, integer costs are aggregated in the
            narrowest type that cannot overflow; up to `BYTE_LIMIT` that is 8 bits, which is the fastest.
            Without it they use 32 bits, or 16 for uint8 costs with penalties whose values are known.

    Returns:
        The sum of `L` over the paths: floats for float costs or a temperature, else integers of 16 or 32 bits.

    References:
        Hirschmüller, "Stereo Processing by Semiglobal Matching and Mutual Information", TPAMI 2008.

    Examples:
        >>> cost = jnp.array([[[0.0, 3.0], [1.0, 0.0], [0.0, 3.0]]])  # The middle pixel prefers label 1, weakly.
        >>> semi_global_matching(cost, p1=3.0, p2=3.0, paths=4).argmin(axis=-1).tolist()
        [[0, 0, 0]]
    """
    if paths not in (4, 8):
        raise ValueError(f"paths must be 4 or 8, got {paths}.")
    known = [np.asarray(value) for value in (p1, p2, temperature) if is_concrete(value)]
    if not all((value >= 0).all() for value in known):
        raise ValueError("p1, p2 and the temperature must not be negative or NaN.")
    hard = is_concrete(temperature) and temperature == 0
    if limit is None and hard and len(known) == 3 and jnp.result_type(cost) == jnp.uint8:
        limit = SHORT_LIMIT if max(value.max() for value in known) <= SHORT_LIMIT else None
    cost, p1, p2 = map(jnp.asarray, (cost, p1, p2))
    return _aggregate(cost, p1, p2, None if hard else jnp.asarray(temperature), paths, limit)


@batched
def _aggregate(
    cost: Real[Array, "H W D"], p1: Penalty, p2: Penalty, temperature: Scalar | None, paths: int, limit: int | None
) -> Real[Array, "H W D"]:
    if temperature is not None or jnp.issubdtype(cost.dtype, jnp.floating):
        path_type = sum_type = jnp.promote_types(cost.dtype, jnp.float32)
    elif limit is None or limit > SHORT_LIMIT:
        path_type = sum_type = jnp.int32
    else:
        path_type, sum_type = jnp.uint8 if limit <= BYTE_LIMIT else jnp.int16, jnp.int16

    accept = functools.partial(_narrow, dtype=path_type, limit=limit)
    every = _paths(p1, p2, paths, accept)
    # Horizontal paths are vertical paths of the transposed volume.
    across = [[path.transposed] for path in every[:2]]
    along = [[path for path in every if path.dy == dy] for dy in (1, -1)]

    # Labels go before the pixels of a row, so that every operation over them runs on whole rows.
    if jnp.issubdtype(path_type, jnp.floating):
        # A traced temperature of 0 cannot choose the hard form.
        cost, soft = accept(cost), None if temperature is None else jnp.maximum(temperature, 1e-6)
        columns, rows = materialize(cost.transpose(1, 2, 0)), materialize(cost.swapaxes(1, 2))
        (right, left), (down, up) = (
            [_scan(v, group, soft) for group in groups] for v, groups in ((columns, across), (rows, along))
        )
        return materialize(right + left).transpose(2, 0, 1) + materialize(down + up + paths * rows).swapaxes(1, 2)
    volume = materialize(jnp.moveaxis(cost, -1, 0))
    turned = materialize(jnp.swapaxes(volume, 1, 2))
    total = jnp.zeros(turned.shape, path_type)
    for group in across:
        total = _sweep(turned, accept, total, group)
    total = jnp.swapaxes(total, 1, 2).astype(sum_type) + paths * accept(volume).astype(sum_type)
    for group in along:
        total = _sweep(volume, accept, total, group)
    return jnp.moveaxis(total, 0, -1)


@batched
def flow_sgm(cost: Real[Array, "H W V U"], p1: Penalty, p2: Penalty) -> Int16[Array, "H W V U"]:
    """`semi_global_matching` along four paths, for labels on a grid: the displacements of `displacement_volume`.

    A step to one of the four nearest labels costs `p1`, and any other `p2`. Paths run in bytes, so costs and penalties
    are rounded and clipped to `0..BYTE_LIMIT`. It needs no memory but for the costs and the result.

    Args:
        cost: For each pixel, a plane of labels; best as uint8.
        p1: One number, or `(H, W, 4)` in the order of `DIRECTIONS`.
        p2: Likewise.

    References:
        Xu, Ranftl and Koltun, "Accurate Optical Flow via Direct Cost Volume Processing", CVPR 2017.

    Examples:
        >>> sure, unsure = [[0, 9], [9, 9]], [[1, 1], [1, 0]]
        >>> flow_sgm(jnp.array([[sure, unsure]], jnp.uint8), 3, 8)[0, 1].tolist()
        [[4, 7], [7, 8]]
    """
    accept = functools.partial(_narrow, dtype=jnp.uint8, limit=BYTE_LIMIT)
    total = 4 * accept(cost).astype(jnp.int16)
    # A pixel has so many labels that they fill vector registers, and so a column is as quick to read as a row.
    for path in _paths(p1, p2, 4, accept):
        total = _sweep(cost, accept, total, [path.transposed if path.dx else path], abs(path.dx), labels=(1, 2))
    return total


def _narrow(array: Array, dtype: DTypeLike, limit: int | None) -> Array:
    """Costs or penalties in the type of the paths."""
    if jnp.issubdtype(dtype, jnp.integer):
        array = jnp.round(array)
    if limit is not None and (jnp.issubdtype(array.dtype, jnp.floating) or limit < jnp.iinfo(array.dtype).max):
        array = jnp.clip(array, 0, limit)
    return array.astype(dtype)


def _paths(p1: Penalty, p2: Penalty, count: int, accept: Callable[[Array], Array]) -> list[_Path]:
    """The first `count` of the `DIRECTIONS`, each with its penalties."""

    def split(penalty: Array) -> list[Array]:
        if penalty.ndim == 0:
            return [accept(penalty)] * count
        if penalty.shape[-1] != count:
            raise ValueError(f"Need a penalty for each of the {count} paths, got shape {penalty.shape}.")
        return [materialize(accept(penalty[..., i])) for i in range(count)]

    rows = zip(DIRECTIONS[:count], split(jnp.asarray(p1)), split(jnp.asarray(p2)), strict=True)
    return [_Path(*step, *pair) for step, *pair in rows]


def _scan(rows: Float[Array, "H D W"], paths: list[_Path], temperature: Scalar | None) -> Float[Array, "H D W"]:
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


def _sweep(
    volume: Real[Array, "*S"],
    accept: Callable[[Array], Array],
    total: Real[Array, "*S"],
    paths: list[_Path],
    axis: int = 1,
    labels: tuple[int, ...] = (0,),
) -> Real[Array, "*S"]:
    """`_scan` for integers, which have no gradient, and so can be updated in place.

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

    def arriving(frame: Array, path: _Path, y: Array) -> Array:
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
    least = materialize(lowest(same, temperature))  # Only `_scan` has a temperature, and its labels come first.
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


@batched
def edge_weights(image: Float[Array, "H W 1"], contrast: Scalar, *, paths: int = 8) -> Float[Array, "H W P"]:
    """Factors for the penalties of `semi_global_matching` that make jumps cheap where a path crosses an image edge.

    Args:
        image: A grey image.
        contrast: The step in intensity at which the factor, `1 / (1 + step / contrast)`, is one half.
        paths: 4 or 8.
    """
    window = neighbours(image[..., 0], 3)
    steps = [jnp.abs(window[4] - window[4 - 3 * dy - dx]) for dx, dy in DIRECTIONS[:paths]]
    return jnp.moveaxis(jnp.stack([contrast / (contrast + step) for step in steps]), 0, -1)

"""Semi-global matching: smoothing a cost volume by dynamic programming along straight paths."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Int16, Real

from jaxcorr.classical.scanlines import Path, scan_floats, scan_integers
from jaxcorr.ops import Scalar, batched, standard_channels
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import is_concrete
from jaxcorr.ops.filters import neighbours
from jaxcorr.ops.loops import map_in_groups, on_cpu

DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (-1, 1), (1, -1))
"""The step `(dx, dy)` of each path. Four paths are the first four."""

BYTE_LIMIT = 85
"""The largest `limit` at which integer costs are aggregated in 8 bits: a cost and two penalties then fit in a byte."""

SHORT_LIMIT = 2047
"""The same for 16 bits, which must hold a cost and a penalty for each of eight paths."""

Penalty: TypeAlias = float | Real[Array, ""] | Real[Array, "H W P"]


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
            [scan_floats(v, group, soft) for group in groups] for v, groups in ((columns, across), (rows, along))
        )
        return materialize(right + left).transpose(2, 0, 1) + materialize(down + up + paths * rows).swapaxes(1, 2)
    volume = materialize(jnp.moveaxis(cost, -1, 0))
    turned = materialize(map_in_groups(_turn, volume, len(volume)))
    total = jnp.zeros(turned.shape, path_type)
    for group in across:
        total = scan_integers(turned, accept, total, group)
    total = _turn_in_place(total).astype(sum_type) + paths * accept(volume).astype(sum_type)
    for group in along:
        total = scan_integers(volume, accept, total, group)
    return jnp.moveaxis(total, 0, -1)


def _turn(plane: Real[Array, "H W"]) -> Real[Array, "W H"]:
    """On a CPU, a volume is transposed twice as fast a plane at a time, which stays in the cache."""
    return materialize(materialize(plane).T)


def _turn_in_place(volume: Real[Array, "D H W"]) -> Real[Array, "D W H"]:
    """`_turn` of every plane, with no second volume."""
    if not on_cpu():
        return volume.swapaxes(1, 2)

    def step(label: Array, planes: Array) -> Array:
        turned = _turn(planes[label]).reshape(volume.shape[1:])
        return lax.dynamic_update_index_in_dim(planes, turned, label, 0, allow_negative_indices=False)

    return lax.fori_loop(0, len(volume), step, volume).reshape(-1, volume.shape[2], volume.shape[1])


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
        total = scan_integers(cost, accept, total, [path.transposed if path.dx else path], abs(path.dx), labels=(1, 2))
    return total


def _narrow(array: Array, dtype: DTypeLike, limit: int | None) -> Array:
    """Costs or penalties in the type of the paths."""
    if jnp.issubdtype(dtype, jnp.integer):
        array = jnp.round(array)
    if limit is not None and (jnp.issubdtype(array.dtype, jnp.floating) or limit < jnp.iinfo(array.dtype).max):
        array = jnp.clip(array, 0, limit)
    return array.astype(dtype)


def _paths(p1: Penalty, p2: Penalty, count: int, accept: Callable[[Array], Array]) -> list[Path]:
    """The first `count` of the `DIRECTIONS`, each with its penalties."""

    def split(penalty: Array) -> list[Array]:
        if penalty.ndim == 0:
            return [accept(penalty)] * count
        if penalty.shape[-1] != count:
            raise ValueError(f"Need a penalty for each of the {count} paths, got shape {penalty.shape}.")
        return [materialize(accept(penalty[..., i])) for i in range(count)]

    rows = zip(DIRECTIONS[:count], split(jnp.asarray(p1)), split(jnp.asarray(p2)), strict=True)
    return [Path(*step, *pair) for step, *pair in rows]


@batched
def edge_weights(image: Float[Array, "H W C"], contrast: Scalar, *, paths: int = 8) -> Float[Array, "H W P"]:
    """Factors for the penalties of `semi_global_matching` that make jumps cheap where a path crosses an image edge.

    Args:
        image: Of several channels, the one with the largest step counts.
        contrast: The step in intensity at which the factor, `1 / (1 + step / contrast)`, is one half.
        paths: 4 or 8.
    """
    windows = [neighbours(channel, 3) for channel in jnp.unstack(image, axis=-1)]
    steps = [
        functools.reduce(jnp.maximum, (jnp.abs(window[4] - window[4 - 3 * dy - dx]) for window in windows))
        for dx, dy in DIRECTIONS[:paths]
    ]
    return jnp.moveaxis(jnp.stack([contrast / (contrast + step) for step in steps]), 0, -1)


@batched
def color_edge_weights(image: Float[Array, "H W C"], contrast: Scalar, *, paths: int = 8) -> Float[Array, "H W P"]:
    """`edge_weights` in standard deviations of any image. Steps of hue count half, since most of the noise is there."""
    channels = standard_channels(lax.stop_gradient(image))
    return edge_weights((channels + channels.mean(axis=-1, keepdims=True)) / 2, contrast, paths=paths)

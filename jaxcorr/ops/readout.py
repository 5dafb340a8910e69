"""From a cost volume to an estimate and its confidence. Labels are on the last axis, and lower is better."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.loops import at_once, on_cpu

T = TypeVar("T")


def _check_labels(cost: Real[Array, "..."]) -> Real[Array, "..."]:
    if cost.ndim < 1 or cost.shape[-1] < 1:
        raise ValueError(f"Need costs of shape (..., D) with at least one label, got {cost.shape}.")
    return cost


def _as_float(cost: Array) -> Float[Array, "..."]:
    return cost.astype(jnp.promote_types(cost.dtype, jnp.float32))


@jax.jit(static_argnames="fit")
def winner_take_all(
    cost: Real[Array, "*S D"], *, fit: Literal["parabola", "equiangular"] | None = "parabola"
) -> Float[Array, "*S"]:
    """The label of the lowest cost, the first of several equal ones.

    Args:
        cost: Integers or floats.
        fit: The curve laid through the lowest cost and its two neighbours, whose minimum is returned: a parabola,
            a symmetric V (`equiangular`, which suits absolute differences and census), or None for whole labels.
            The first and the last label are never refined. Gradients reach `cost` through the fit.

    References:
        Shimizu and Okutomi, "Sub-Pixel Estimation Error Cancellation on Area-Based Matching", IJCV 2005.

    Examples:
        >>> float(winner_take_all(jnp.array([9.0, 4.0, 1.0, 2.0])))
        2.25
    """
    if fit not in ("parabola", "equiangular", None):
        raise ValueError(f"The fit must be 'parabola', 'equiangular' or None, got {fit!r}.")
    planes = jnp.moveaxis(_check_labels(cost), -1, 0)
    last = len(planes) - 1
    best = _argmin_of_planes(lambda label: materialize(planes[label]), len(planes))
    if fit is None:
        return best.astype(jnp.float32)
    below, centre, above = (_as_float(_cost_at(planes, best + step)) for step in (-1, 0, 1))
    refinable = (best > 0) & (best < last) & jnp.isfinite(below + above)
    below, above = (jnp.where(refinable, side - centre, 1) for side in (below, above))
    steepness = below + above if fit == "parabola" else jnp.maximum(below, above)
    return best + (below - above) / (2 * steepness)


def _cost_at(planes: Real[Array, "..."], label: Int[Array, "*S"]) -> Real[Array, "*S"]:
    """Each pixel's cost at its own label, clipped to the range. One flat index is quicker than one for each axis."""
    label = label.astype(jnp.int32).clip(0, len(planes) - 1)
    if planes.size >= 2**31 or not on_cpu():
        return jnp.take_along_axis(planes, label[None], axis=0, mode="clip")[0]
    index = label * label.size + jnp.arange(label.size).reshape(label.shape)
    return planes.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _argmin_of_planes(plane: Callable[[Array | int], Real[Array, "..."]], count: int) -> Int[Array, "..."]:
    """`argmin` as a loop over the labels' planes, which is ten times as fast on a CPU.

    `plane` gets the first and the last label as Python integers, and the others traced.
    """

    def over_labels(step: Callable[[Any, T], T], start: T) -> T:
        return step(count - 1, lax.fori_loop(1, count - 1, step, start, unroll=at_once(16)))

    first = lax.stop_gradient(plane(0))
    if jnp.issubdtype(first.dtype, jnp.integer) and first.dtype.itemsize <= 2 and count <= 2**15:
        # With the cost in the high bits and the label in the low ones, one minimum tracks both.
        keys = over_labels(
            lambda i, keys: jnp.minimum(keys, jnp.int32(plane(i)) * 2**15 + jnp.int32(i)), jnp.int32(first) * 2**15
        )
        return keys & (2**15 - 1)

    def step(label: Array | int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (lowest, best), cost = state, lax.stop_gradient(plane(label))
        return jnp.minimum(cost, lowest), jnp.where(cost < lowest, jnp.int32(label), best)

    return over_labels(step, (first, jnp.zeros(first.shape, jnp.int32)))[1]


def _worst(cost: Array) -> Real[Array, ""]:
    return jnp.array(jnp.inf if jnp.issubdtype(cost.dtype, jnp.floating) else jnp.iinfo(cost.dtype).max, cost.dtype)


@batched
def right_disparity(cost: Real[Array, "H W D"], *, min_disparity: int = 0) -> Float[Array, "H W"]:
    """The right image's whole-pixel disparities, from the left image's cost volume.

    Right pixel `x` at disparity `d` is the same match as left pixel `x + d`, so no second volume is needed.
    """
    planes, (height, width, labels) = jnp.moveaxis(cost, -1, 0), cost.shape
    flat = planes.ravel()

    def plane(label: Array | int) -> Array:
        disparity = min_disparity + label
        if isinstance(label, int) or cost.size >= 2**31:  # A larger volume's flat index would overflow.
            shifted = jnp.roll(planes[label], -disparity, axis=1)
        else:  # Between the first and the last plane, a shifted slice of the flat volume needs no padding.
            start = materialize(label * height * width + disparity)
            shifted = lax.dynamic_slice(flat, [start], [height * width], allow_negative_indices=False)
        x = jnp.arange(width) + disparity
        return jnp.where(materialize((x >= 0) & (x < width)), materialize(shifted).reshape(height, width), _worst(cost))

    return (_argmin_of_planes(plane, labels) + min_disparity).astype(jnp.float32)


@functools.partial(jax.jit, static_argnames="radius")
def margin_confidence(cost: Real[Array, "*S D"], label: Float[Array, "*S"], *, radius: int = 1) -> Float[Array, "*S"]:
    """One minus the ratio of the cost of `label` to the lowest cost that is more than `radius` labels away from it.

    That is 0 for a tie and nears 1 for a clear winner. Costs must not be negative.
    """
    planes = jnp.moveaxis(_check_labels(cost), -1, 0)
    label = materialize(jnp.round(label).astype(jnp.int16 if len(planes) < 2**15 else jnp.int32))

    def step(other: Array, rival: Array) -> Array:
        far = jnp.abs(label - jnp.asarray(other, label.dtype)) > radius
        return jnp.minimum(rival, jnp.where(far, materialize(planes[other]), _worst(cost)))

    rival = _as_float(lax.fori_loop(0, len(planes), step, jnp.full(label.shape, _worst(cost)), unroll=at_once(16)))
    chosen = _cost_at(planes, label)
    return jnp.clip(1 - (chosen + 1e-6) / (rival + 1e-6), 0, 1)


@jax.jit
def soft_argmin(
    cost: Real[Array, "*S D"], values: Real[Array, "... D"] | None = None, *, temperature: Scalar = 1.0
) -> Float[Array, "*S"]:
    """The expected label under `softmax(-cost / temperature)`: a differentiable `argmin`.

    Args:
        cost: Integers or floats.
        values: What each label stands for, such as a depth, for all pixels or for each. By default `0..D-1`.
        temperature: Above 0. The lower, the closer the result is to `argmin`.

    References:
        Kendall et al., "End-to-End Learning of Geometry and Context for Deep Stereo Regression", ICCV 2017.

    Examples:
        >>> float(soft_argmin(jnp.array([50.0, 0.0, 0.0, 50.0])))
        1.5
    """
    probability = jax.nn.softmax(-_as_float(_check_labels(cost)) / temperature)
    return (probability * (jnp.arange(cost.shape[-1]) if values is None else values)).sum(axis=-1)


@jax.jit
def entropy_confidence(cost: Real[Array, "*S D"], *, temperature: Scalar = 1.0) -> Float[Array, "*S"]:
    """One minus the entropy of `softmax(-cost / temperature)` over its maximum: 1 if sure, and 0 if all labels tie."""
    log_probability = jax.nn.log_softmax(-_as_float(_check_labels(cost)) / temperature)
    # An infinite cost has probability zero and adds nothing.
    entropy = -(jnp.exp(log_probability) * jnp.maximum(log_probability, -1e4)).sum(axis=-1)
    return jnp.clip(1 - entropy / math.log(max(cost.shape[-1], 2)), 0, 1)


@jax.jit
def probability_confidence(cost: Real[Array, "*S D"], *, temperature: Scalar = 1.0) -> Float[Array, "*S"]:
    """The probability, under `softmax(-cost / temperature)`, of the four labels nearest to `soft_argmin`.

    References:
        Yao et al., "MVSNet: Depth Inference for Unstructured Multi-view Stereo", ECCV 2018, section 3.3.

    Examples:
        >>> float(probability_confidence(jnp.zeros(16)))
        0.25
    """
    offsets = jnp.arange(cost.shape[-1]) - jnp.floor(soft_argmin(cost, temperature=temperature))[..., None]
    return jnp.minimum(soft_argmin(cost, ((offsets >= -1) & (offsets <= 2)).astype(int), temperature=temperature), 1)


@functools.partial(jax.jit, static_argnames="radius")
def soft_argmin_near_peak(
    cost: Real[Array, "*S D"], *, radius: int = 2
) -> tuple[Float[Array, "*S"], Float[Array, "*S"]]:
    """`soft_argmin` of only the labels within `radius` of the best, and their share of `softmax(-cost)`.

    At an edge, the plain one would land between the two surfaces.

    Examples:
        >>> [round(float(each), 2) for each in soft_argmin_near_peak(jnp.array([0.0, 0, 99, 99, 0]), radius=1)]
        [0.5, 0.67]
    """
    cost = _as_float(_check_labels(cost))
    labels = winner_take_all(cost, fit=None).astype(int)[..., None] + jnp.arange(-radius, radius + 1)
    near = jnp.take_along_axis(cost, labels.clip(0, cost.shape[-1] - 1), axis=-1)
    near = jnp.where((labels >= 0) & (labels < cost.shape[-1]), near, jnp.inf)
    share = jnp.exp(jax.nn.logsumexp(-near, axis=-1) - jax.nn.logsumexp(-cost, axis=-1))
    return soft_argmin(near, labels), jnp.minimum(share, 1)

"""Square windows of offsets, as the labels of a cost volume or the taps of a filter.

A window's offsets lie on one axis, row by row: `(dx, dy)` is place `(2 * radius + 1) * (dy + radius) + (dx + radius)`.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched
from jaxcorr.ops.filters import neighbours
from jaxcorr.ops.loops import map_in_groups
from jaxcorr.ops.readout import soft_argmin


def _side(count: int) -> int:
    side = math.isqrt(count)
    if side**2 != count or side % 2 == 0:
        raise ValueError(f"A window has 1, 9, 25 or another odd square of offsets, got {count}.")
    return side


def _offsets(count: int) -> Int[np.ndarray, "2 K"]:
    side = _side(count)
    return np.indices((side, side))[::-1].reshape(2, count) - side // 2


def over_window(
    function: Callable[[Float[Array, "*B H W C"]], Float[Array, "..."]],
    image: Float[Array, "*B H W C"],
    radius: int,
    dilation: int = 1,
) -> Float[Array, "K ..."]:
    """The stack of what `function` makes of the image, as seen from each offset. Outside the frame the image is 0.

    Only a few shifted images exist at a time. The offsets are `dilation` pixels apart.

    Examples:
        >>> over_window(jnp.sum, jnp.array([[[1.0], [2.0]]]), 1).reshape(3, 3)[1].tolist()
        [1.0, 3.0, 2.0]
    """
    if radius < 0 or dilation < 1:
        raise ValueError(f"A window needs a radius from 0 and a dilation from 1, got {radius} and {dilation}.")
    side, batch = 2 * radius + 1, [0] * (image.ndim - 3)
    padded = materialize(jnp.pad(image, [(margin, margin) for margin in (*batch, *[radius * dilation] * 2, 0)]))

    def shifted(place: Array) -> Array:
        return function(
            lax.dynamic_slice(padded, (*batch, *(dilation * i for i in divmod(place, side)), 0), image.shape)
        )

    return map_in_groups(shifted, jnp.arange(side * side), side)


@jax.jit
def soft_argmin_2d(cost: Float[Array, "*S K"]) -> Float[Array, "*S 2"]:
    """The expected `(dx, dy)` under `softmax(-cost)` over a window.

    Examples:
        >>> soft_argmin_2d(jnp.full(9, 99.0).at[1:3].set(0)).tolist()
        [0.5, -1.0]
    """
    return jnp.stack([soft_argmin(cost, steps) for steps in _offsets(cost.shape[-1])], axis=-1)


@functools.partial(jax.jit, static_argnames="radius")
def truncate_window(cost: Float[Array, "*S K"], radius: int = 3) -> Float[Array, "*S K"]:
    """Makes the costs infinite that are over `radius` from the best in x or y, so that a soft argmin sees one mode.

    References:
        Yang and Ramanan, "Volumetric Correspondence Networks for Optical Flow", NeurIPS 2019, section 3.1.
    """
    side, best = _side(cost.shape[-1]), materialize(cost.argmin(axis=-1, keepdims=True))
    x, y = _offsets(side**2) + side // 2
    return jnp.where((jnp.abs(x - best % side) <= radius) & (jnp.abs(y - best // side) <= radius), cost, jnp.inf)


@batched
def local_convolution(
    field: Float[Array, "H W C"], weights: Float[Array, "H W K"], *, repeat_edge: bool = True
) -> Float[Array, "H W C"]:
    """Filters each pixel with a window of weights of its own, which all channels share.

    Args:
        field: Such as a flow.
        weights: For every pixel, those of its `K` neighbours.
        repeat_edge: Otherwise the field is 0 outside the frame.

    References:
        Hui, Tang and Loy, "LiteFlowNet: A Lightweight Convolutional Neural Network for Optical Flow Estimation",
        CVPR 2018, section 3.3.

    Examples:
        >>> local_convolution(jnp.array([[[0.0], [1.0]]]), jnp.ones((1, 2, 9)))[0, :, 0].tolist()
        [3.0, 6.0]
    """
    around = neighbours(field, _side(weights.shape[-1]), "edge" if repeat_edge else "constant")
    return functools.reduce(jnp.add, (weights[..., place, None] * values for place, values in enumerate(around)))

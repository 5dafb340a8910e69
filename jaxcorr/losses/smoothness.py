"""The prior that flow changes little, except at the image's edges."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.ops import Scalar
from jaxcorr.ops.penalties import Penalty


def smoothness_loss(
    image: Float[Array, "*B H W C"],
    flow: Float[Array, "*B h w K"],
    *,
    order: int = 1,
    edge: Scalar = 150.0,
    penalty: Penalty = ops.charbonnier,
) -> Float[Array, ""]:
    """The mean penalty of the flow's differences, each weighted by `exp(-edge * |difference of the image|)`.

    It is the mean of the x and the y direction. Give the flow before upsampling, which would only make it look smooth:
    the image is reduced to its size.

    Args:
        image: The first frame, in 0..1.
        flow: In pixels of its own grid. Any other field will do.
        order: 1 prefers constant flow. 2 prefers constant slopes, as a camera that moves past planes gives.
        edge: How soon an edge frees the flow. The image's difference spans `order` pixels, and is the channels' mean.
        penalty: Of the squared differences.

    References:
        Jonschkowski et al., "What Matters in Unsupervised Optical Flow", ECCV 2020.

    Examples:
        >>> ramp = ops.pixel_grid(4, 6)
        >>> [round(100 * float(smoothness_loss(jnp.zeros((8, 12, 3)), ramp, order=order))) for order in (1, 2)]
        [50, 0]
    """
    if order not in (1, 2):
        raise ValueError(f"The order of smoothness must be 1 or 2, got {order}.")
    image, total = ops.resize(image, flow.shape[-3:-1]), jnp.zeros(())
    for axis in (-3, -2):
        if flow.shape[axis] > order:
            step = lax.slice_in_dim(image, order, None, axis=axis) - lax.slice_in_dim(image, 0, -order, axis=axis)
            weights = jnp.exp(-edge * jnp.abs(step).mean(axis=-1, keepdims=True))
            total += (weights * penalty(jnp.diff(flow, order, axis) ** 2)).mean() / 2
    return total

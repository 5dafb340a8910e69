"""Dropping the far matches that a wide search finds in noise and in repeating texture."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr.classical.mismatch import HalfSize
from jaxcorr.classical.variational import variational_flow
from jaxcorr.ops import Image, batched
from jaxcorr.ops.filters import box_sum
from jaxcorr.ops.resizing import resize_nearest

_NEAR = 5.0  # In pixels.


@batched
def smooth_flow(image1: Image, image2: Image) -> Float[Array, "H W 2"]:
    """The plain explanation that a far match has to beat."""
    return lax.stop_gradient(variational_flow(image1, image2, preset="fast"))


def departs(flow: Float[Array, "h w 2"], smooth: Float[Array, "_ _ 2"]) -> Bool[Array, "h w"]:
    """Which matches on a grid are far from a flow on another."""
    return jnp.linalg.norm(flow - resize_nearest(smooth, flow.shape[:2]), axis=-1) > _NEAR


@batched
def credible(
    image1: Image, image2: Image, smooth: Float[Array, "r c 2"], flow: Float[Array, "h w 2"], valid: Bool[Array, "h w"]
) -> Bool[Array, "h w"]:
    """The `valid` matches that are near the `smooth` flow, or that with most of their like around fit clearly better.

    Both flows are in the images' pixels, on grids that cover them as for `interpolate_matches`.
    """
    frames = HalfSize(image1, image2)
    better = resize_nearest(frames.mismatch(flow).beats(frames.mismatch(smooth)), valid.shape)
    far = valid & departs(flow, smooth)
    votes = jnp.where(far, jnp.where(better, 1, -1), 0)
    return valid & (~far | (box_sum(votes, 5) > 3))

"""Dropping the far matches that a wide search finds in noise and in repeating texture."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.classical.constancy import standard_planes
from jaxcorr.classical.variational import variational_flow
from jaxcorr.ops import Image, batched
from jaxcorr.ops.filters import box_sum
from jaxcorr.ops.loops import at_once
from jaxcorr.ops.resizing import cell_centres

_NEAR = 4.0  # In pixels.
_CLEARLY = 0.7  # The most that a match's mismatch may be, as a share of the smooth flow's.
_OFFSETS = 2 * (np.array(list(np.ndindex(7, 7)), np.float32) - 3)


@batched
def smooth_flow(image1: Image, image2: Image) -> Float[Array, "H W 2"]:
    """The plain explanation that a far match has to beat."""
    return lax.stop_gradient(variational_flow(image1, image2, preset="fast"))


@batched
def credible(
    image1: Image, image2: Image, smooth: Float[Array, "H W 2"], flow: Float[Array, "h w 2"], valid: Bool[Array, "h w"]
) -> Bool[Array, "h w"]:
    """The `valid` matches that are near the `smooth_flow`, or that with most of their like around fit clearly better.

    The matches lie on a grid that covers the images, as for `interpolate_matches`.
    """
    planes = standard_planes(ops.to_grey(image1), ops.to_grey(image2))
    first, second = ops.gaussian_filter(planes[..., None], 1.0)
    points, plain = cell_centres(valid.shape, first.shape), ops.resize(smooth, valid.shape, antialias=False)
    ends = points + jnp.stack([flow, plain])

    def add(sums: Float[Array, "2 2 h w"], offset: Float[Array, "2"]) -> tuple[Float[Array, "2 2 h w"], None]:
        error = (ops.sample(second, ends + offset, fill=None) - ops.sample(first, points + offset, fill=None))[..., 0]
        return sums + jnp.stack([error, error**2]), None

    sums = lax.scan(add, jnp.zeros((2, 2, *valid.shape), first.dtype), jnp.asarray(_OFFSETS), unroll=at_once(7))[0]
    own, theirs = sums[1] - sums[0] ** 2 / len(_OFFSETS)  # About their mean, which lighting changes.
    far = valid & (jnp.linalg.norm(flow - plain, axis=-1) > _NEAR)
    votes = jnp.where(far, jnp.where(own < _CLEARLY**2 * theirs, 1, -1), 0)
    return valid & (~far | (box_sum(votes, 5) > 3))

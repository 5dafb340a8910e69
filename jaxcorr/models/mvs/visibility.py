"""Weighing the source views at each pixel, by how well they match anywhere along its ray."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import layers
from jaxcorr.ops.vectors import short_sum

_POINT = (1, 1, 1)


class Judge(nn.Module):
    """From each vector of group correlations to one number."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W N G"]) -> Float[Array, "*B H W N"]:
        x = layers.Unit(8, _POINT, name="unit1")(layers.Unit(16, _POINT, name="unit0")(x))
        return layers.Conv(1, _POINT, name="score")(x)[..., 0].astype(jnp.float32)


def merge_sources(
    similarity: Float[Array, "*B S H W D G"], weights: Float[Array, "*B S H W"] | None
) -> tuple[Float[Array, "*B H W D G"], Float[Array, "*B S H W"]]:
    """The weighted mean of the sources' volumes, and the weights.

    Without `weights`, a source counts as much as its best match does, and the calling module gets a `visibility`.
    """
    if weights is None:
        weights = nn.sigmoid(Judge(name="visibility")(similarity).max(axis=-1))
    shares = weights / (weights.sum(axis=-3, keepdims=True) + 1e-5)
    return short_sum(shares[..., None, None] * similarity, axis=-5).astype(similarity.dtype), weights

"""Attention between all pixels of two maps, at a cost that grows only with their number."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Untrained, a block passes its input on. A stack of random ones would leave nothing to match.
_FAINT = nn.initializers.variance_scaling(1e-4, "fan_in", "uniform")


def sine_positions(height: int, width: int, channels: int) -> Float[Array, "H W C"]:
    """For each of several wavelengths, the sine and cosine of x and then of y, counted from 1."""
    rates = 10_000.0 ** -(np.arange(0, channels, 4) / channels)
    y, x = (jnp.indices((height, width), jnp.float32)[..., None] + 1) * rates.astype(np.float32)
    return jnp.stack([jnp.sin(x), jnp.cos(x), jnp.sin(y), jnp.cos(y)], axis=-1).reshape(height, width, channels)


class LinearAttention(nn.Module):
    """Each pixel of `x` takes a mean of the pixels of `source`, weighted by `(elu(query) + 1) @ (elu(key) + 1)`.

    That weight is a plain product, so the sum over the source can be taken once, before any query is seen.

    References:
        Katharopoulos et al., "Transformers are RNNs: Fast Autoregressive Transformers with Linear Attention",
        ICML 2020.
    """

    heads: int = 8

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"], source: Float[Array, "... h w C"]) -> Float[Array, "*B H W C"]:
        def project(maps: Array, name: str) -> Array:
            values = nn.Dense(x.shape[-1], dtype=x.dtype, name=name)(maps).astype(jnp.float32)
            return values.reshape(*maps.shape[:-3], -1, self.heads, x.shape[-1] // self.heads)

        query, key = nn.elu(project(x, "query")) + 1, nn.elu(project(source, "key")) + 1
        memory = jnp.einsum("...nhk,...nhv->...hkv", key, project(source, "value"))
        total = (query * key.sum(axis=-3, keepdims=True)).sum(axis=-1, keepdims=True)
        means = jnp.einsum("...nhk,...hkv->...nhv", query, memory) / (total + 1e-6)
        return nn.Dense(x.shape[-1], dtype=x.dtype, kernel_init=_FAINT, name="output")(means.reshape(x.shape))


class AttentionBlock(nn.Module):
    """A transformer's layer: `LinearAttention`, then a small network on each pixel. Both add to `x`, and normalise."""

    heads: int = 8

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"], source: Float[Array, "... h w C"]) -> Float[Array, "*B H W C"]:
        x = nn.LayerNorm(1e-5, x.dtype, name="norm1")(x + LinearAttention(self.heads, name="attention")(x, source))
        hidden = nn.relu(nn.Dense(2 * x.shape[-1], dtype=x.dtype, name="linear1")(x))
        return nn.LayerNorm(1e-5, x.dtype, name="norm2")(
            x + nn.Dense(x.shape[-1], dtype=x.dtype, kernel_init=_FAINT, name="linear2")(hidden)
        )

"""Sums and lengths of short vectors. The lengths have gradients that stay finite at zero."""

import functools

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def length(vectors: Float[Array, "*S N"]) -> Float[Array, "*S"]:
    """The Euclidean one. Its gradient is zero, not NaN, for a vector of zeros.

    Examples:
        >>> float(length(jnp.array([3.0, 4.0])))
        5.0
    """
    squared = (vectors**2).sum(axis=-1)
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def unit_vectors(vectors: Float[Array, "*S N"], floor: float = 1e-12) -> Float[Array, "*S N"]:
    """Each over its length. `floor` is added to the squared length, so that the faintest stay short."""
    return vectors * lax.rsqrt((vectors**2).sum(axis=-1, keepdims=True) + floor)


def short_sum(array: Array, axis: int) -> Array:
    """A sum along a short axis, which on a CPU is faster written out."""
    return functools.reduce(jnp.add, jnp.unstack(array, axis=axis))

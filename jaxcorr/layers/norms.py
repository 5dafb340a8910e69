"""Normalisations, with the epsilon that PyTorch weights expect."""

import functools
from typing import Literal, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Norm: TypeAlias = Literal["instance", "batch", "group", "none"]

_EPSILON = 1e-5


def _mean(x: Float[Array, "*B H W C"], group: int) -> Float[Array, "*B 1 1 C"]:
    means = x.mean(axis=(-3, -2), keepdims=True)
    return means.reshape(*means.shape[:-1], -1, group).mean(axis=-1).repeat(group, axis=-1) if group > 1 else means


def _with_scale(x: Float[Array, "*B H W C"], group: int) -> tuple[Float[Array, "*B H W C"], tuple[Array, Array]]:
    centred = x - _mean(x, group)
    scale = lax.rsqrt(_mean(centred**2, group) + _EPSILON)
    return (result := centred * scale), (result, scale)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _standardise(x: Float[Array, "*B H W C"], group: int) -> Float[Array, "*B H W C"]:
    """Written out, its gradient needs only the result, where JAX's would keep several maps of that size."""
    return _with_scale(x, group)[0]


def _pull_back(group: int, kept: tuple[Array, Array], cotangent: Float[Array, "*B H W C"]) -> tuple[Array]:
    result, scale = kept
    return (scale * (cotangent - _mean(cotangent, group) - result * _mean(cotangent * result, group)),)


_standardise.defvjp(_with_scale, _pull_back)


def standardise(x: Float[Array, "*B H W C"], group: int = 1) -> Float[Array, "*B H W C"]:
    """Gives every `group` channels of each image mean 0 and variance 1."""
    return jnp.asarray(_standardise(x.astype(jnp.promote_types(x.dtype, jnp.float32)), group), x.dtype)


class GroupNorm(nn.Module):
    """Standardises every `group` channels of each image together, and then scales and shifts each channel.

    References:
        Wu and He, "Group Normalization", ECCV 2018.
    """

    group: int = 8

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W C"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:], jnp.float32)
        return standardise(x, min(self.group, x.shape[-1])) * scale.astype(x.dtype) + bias.astype(x.dtype)


def normalise(parent: nn.Module, x: Float[Array, "*S C"], norm: Norm, name: str = "norm") -> Float[Array, "*S C"]:
    """Applies a `Norm`, as a layer of a compact module."""
    if norm == "batch":
        frozen = not parent.is_mutable_collection("batch_stats")
        return nn.BatchNorm(frozen, momentum=0.9, epsilon=_EPSILON, dtype=x.dtype, name=name)(x)
    if norm == "group":
        return GroupNorm(name=name)(x)
    return standardise(x) if norm == "instance" else x

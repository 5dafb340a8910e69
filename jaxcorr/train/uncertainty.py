"""Monte-Carlo dropout for any multi-view network: how far its depth moves when it loses some of its features.

References:
    Xu et al., "Digging into Uncertainty in Self-supervised Multi-view Stereo", ICCV 2021.
    Gal and Ghahramani, "Dropout as a Bayesian Approximation", ICML 2016.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr.geometry import Views
from jaxcorr.models import DepthNetwork
from jaxcorr.registry import Estimator, Method
from jaxcorr.results import Prediction


class Uncertain(NamedTuple):
    """The mean of several depths, their standard deviation as a share of it, and where most of them were valid."""

    depth: Float[Array, "H W"]
    spread: Float[Array, "H W"]
    valid: Bool[Array, "H W"]


def drop_channels(key: PRNGKeyArray, features: Any, rate: float) -> Any:
    """Sets random channels of each map in a pytree to zero.

    All views lose the same ones, as they would with one draw of the encoder's weights; otherwise nothing would match.
    The others are scaled so that products of features, of which costs are made, keep their mean.
    """
    leaves, tree = jax.tree.flatten(features)
    return tree.unflatten(
        leaf * jax.random.bernoulli(own, 1 - rate, leaf.shape[-1:]) * (1 - rate) ** -0.5
        for leaf, own in zip(leaves, jax.random.split(key, len(leaves)), strict=True)
    )


@functools.cache  # The same row again, so that it compiles once.
def _with_dropout(method: Method, rate: float) -> Method:
    """A row whose network has the same weights, and drops channels between `encode` and `match`."""
    network: Any = method.function

    class Dropping(type(network)):
        def match(self, features: Any, views: Views, key: PRNGKeyArray, keep_all: bool = False) -> Prediction:
            dropout_key, rest = jax.random.split(key)
            return super().match(drop_channels(dropout_key, features, rate), views, rest, keep_all)

    fields = {field.name: getattr(network, field.name) for field in dataclasses.fields(network) if field.init}
    return dataclasses.replace(method, function=Dropping(**fields))


def check_dropout(estimator: Estimator, draws: int, rate: float) -> None:
    """Raises unless `monte_carlo` can take these."""
    if not isinstance(estimator.model, DepthNetwork):
        raise ValueError(f"Dropout needs a multi-view network, which {estimator.method.name} is not.")
    if draws < 2 or not 0 < rate < 1:
        raise ValueError(f"Dropout needs at least 2 draws and a rate between 0 and 1, got {draws} and {rate}.")


def monte_carlo(
    estimator: Estimator, views: Views, key: PRNGKeyArray, *, draws: int = 8, rate: float = 0.1
) -> Uncertain:
    """Runs a network `draws` times, one after the other, each time without the share `rate` of its channels."""
    check_dropout(estimator, draws, rate)
    dropping = type(estimator)(_with_dropout(estimator.method, rate), estimator.options, estimator.variables)
    results = [dropping(views, key=own) for own in jax.random.split(key, draws)]
    depths, valid = jnp.stack([result.depth for result in results]), jnp.stack([result.valid for result in results])
    return Uncertain(mean := depths.mean(axis=0), (depths / mean).std(axis=0), valid.mean(axis=0) > 0.5)

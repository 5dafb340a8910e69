"""Classical solvers as layers. Each learns its penalties through their logarithms, which keeps them above 0.

The fields are the values that training starts from. A network can also pass factors for each pixel, which must not be
negative.
"""

import math
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import classical


def _positive(layer: nn.Module, name: str, start: float) -> Float[Array, ""]:
    if not 0 < start < math.inf:
        raise ValueError(f"The {name} of {type(layer).__name__} must start above 0, got {start}.")
    return jnp.exp(layer.param(f"log_{name}", nn.initializers.constant(math.log(start)), (), jnp.float32))


class SemiGlobalMatching(nn.Module):
    """`classical.semi_global_matching`, which learns `p1` and `p2`. It gives the mean of the paths."""

    p1: float = 1.0
    p2: float = 4.0
    temperature: float = 1.0
    paths: int = 8

    @nn.compact
    def __call__(
        self,
        cost: Float[Array, "*B H W D"],
        steps: Float[Array, "*B H W P"] | float = 1.0,
        jumps: Float[Array, "*B H W P"] | float = 1.0,
    ) -> Float[Array, "*B H W D"]:
        """`steps` and `jumps` are the factors of `p1` and of `p2`, for each path."""
        p1, p2 = _positive(self, "p1", self.p1) * steps, _positive(self, "p2", self.p2) * jumps
        return classical.semi_global_matching(cost, p1, p2, self.temperature, paths=self.paths) / self.paths


class BeliefPropagation(nn.Module):
    """`classical.belief_propagation`, which learns the `slope` and the `cap` of a `Truncated` term."""

    slope: float = 1.0
    cap: float = 3.5
    temperature: float = 1.0
    iterations: int = 5
    levels: int = 3

    @nn.compact
    def __call__(
        self, unary: Float[Array, "*B H W D"], links: Float[Array, "*B H W 2"] | None = None
    ) -> Float[Array, "*B H W D"]:
        """`links` are the factors to the right and down."""
        term = classical.Truncated(_positive(self, "slope", self.slope), _positive(self, "cap", self.cap))
        options = {"weights": links, "levels": self.levels}
        return classical.belief_propagation(unary, term, self.iterations, self.temperature, **options)


class HornSchunck(nn.Module):
    """`classical.refine_flow`, which learns the `smoothness`; and `epsilon`, if that makes it robust."""

    smoothness: float = 0.1
    epsilon: float | None = None
    warps: int = 1
    iterations: int = 200
    gradient: Literal["implicit", "unrolled"] = "implicit"

    @nn.compact
    def __call__(
        self,
        features1: Float[Array, "*B H W C"],
        features2: Float[Array, "*B H W C"],
        flow: Float[Array, "*B H W 2"] | None = None,
        data: Float[Array, "*B H W K"] | float = 1.0,
        links: Float[Array, "*B H W L"] | float = 1.0,
    ) -> Float[Array, "*B H W 2"]:
        """`data` and `links` are the factors of the two terms."""
        return classical.refine_flow(
            features1,
            features2,
            flow,
            data=data,
            smoothness=_positive(self, "smoothness", self.smoothness) * links,
            epsilon=None if self.epsilon is None else _positive(self, "epsilon", self.epsilon),
            warps=self.warps,
            iterations=self.iterations,
            gradient=self.gradient,
        )

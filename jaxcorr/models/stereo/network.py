"""What all stereo networks have in common."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.classical.postprocessing import without_guards
from jaxcorr.models.network import BaseNetwork
from jaxcorr.results import Prediction, StereoResult


class StereoNetwork(BaseNetwork):
    """A network from a rectified pair of any size to the left image's disparity.

    Its extras may hold a `confidence` and a `valid` mask, and with `keep_all` the `cost` that it learns from.
    """

    def match(
        self, left: Any, right: Any, min_disparity: int, max_disparity: int, keep_all: bool = False
    ) -> Prediction:
        """The disparity between two encoded images."""
        raise NotImplementedError

    def __call__(
        self,
        left: Float[Array, "*B H W 3"],
        right: Float[Array, "*B H W 3"],
        *,
        max_disparity: int = 64,
        min_disparity: int = 0,
        keep_all: bool = False,
    ) -> Prediction:
        """The disparity of `left`, in `min_disparity <= d < max_disparity`. Both are RGB in 0..1."""
        if left.shape != right.shape or left.ndim < 3 or left.shape[-1] != 3:
            raise ValueError(
                f"{type(self).__name__} needs two images (..., H, W, 3), got {left.shape} and {right.shape}."
            )
        first, second = self.encode_together(left, right)
        return self.match(first, second, min_disparity, max_disparity, keep_all)

    @nn.nowrap
    def example(self) -> tuple[Array, ...]:
        return (jnp.zeros((4, 4, 3)),) * 2


def as_prediction(
    result: StereoResult, cost: Float[Array, "*B H W D"] | None, min_disparity: int, max_disparity: int
) -> Prediction:
    """That of a search of this range `with_guards`. The `cost` is among its extras, unless it is None."""
    disparity, confidence, valid = without_guards(result, min_disparity, max_disparity)
    extras = {"confidence": confidence, "valid": valid}
    return Prediction((disparity,), extras if cost is None else extras | {"cost": cost[..., 1:-1]})

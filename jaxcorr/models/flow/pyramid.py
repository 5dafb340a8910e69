"""What the flow networks that work from coarse to fine have in common."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.results import Prediction


def grid_of(x: Float[Array, "*B h w C"]) -> tuple[int, ...]:
    """Its height and width."""
    return x.shape[-3:-1]


def enlarged(
    levels: Sequence[Float[Array, "*B _h _w 2"]], factor: int, *, align_corners: bool = False
) -> tuple[Float[Array, "*B _h _w 2"], ...]:
    """The flows of the levels, and the last of them at `factor` times its size."""
    size = tuple(side * factor for side in grid_of(levels[-1]))
    return (*levels, ops.resize_flow(levels[-1], size, align_corners=align_corners))


def mismatch(first: Float[Array, "*B H W C"], second: Float[Array, "*B H W C"]) -> Float[Array, "*B H W 1"]:
    """The distance between the colours of two aligned images."""
    return ops.length(first - second)[..., None]


class PyramidNetwork(FlowNetwork):
    """A `FlowNetwork` whose `encode` gives maps at any resolutions. A subclass writes `estimate` in place of `match`.

    An initial flow warps all maps of the second image, and the network estimates the motion that is left. The extras
    are of that.
    """

    def estimate(self, first: Any, second: Any, keep_all: bool) -> Prediction:
        """All estimates from coarse to fine. Extras that cost time are needed only with `keep_all`."""
        raise NotImplementedError

    def match(self, first: Any, second: Any, initial_flow: Array | None = None, keep_all: bool = False) -> Prediction:
        def start(x: Array) -> Array:
            return ops.resize_flow(initial_flow, grid_of(x))  # pyright: ignore[reportArgumentType]

        if initial_flow is not None:
            second = jax.tree.map(lambda x: ops.warp(x, start(x), fill=None), second)
        estimates, extras = self.estimate(first, second, keep_all or self.is_initializing())
        estimates = estimates if keep_all else estimates[-1:]
        if initial_flow is not None:
            estimates = tuple(rest + ops.warp(start(rest), rest, fill=None) for rest in estimates)
        return Prediction(estimates, extras)

    @nn.nowrap
    def join(self, *maps: Float[Array, "*B h w _C"]) -> Float[Array, "*B h w C"]:
        """Their channels side by side, in the type of the features."""
        return jnp.concatenate(maps, axis=-1, dtype=self.dtype)

"""What the networks of all tasks have in common."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def together(function: Callable[[Array], Any], *images: Float[Array, "*B H W C"]) -> list[Any]:
    """A function of each image, from one call on all of them."""
    # Behind the batch's axes: convolutions merge all of those, and only the outermost can stay split over devices.
    axis = images[0].ndim - 3
    stack = function(jnp.stack(images, axis))
    return [
        jax.tree.map(functools.partial(lax.index_in_dim, index=index, axis=axis, keepdims=False), stack)
        for index in range(len(images))
    ]


class BaseNetwork(nn.Module):
    """A network that describes each image on its own, and then matches the descriptions.

    A subclass writes `match`, and `encode` if it has features. Its fields of type bool, int, float and str are the
    method's options.

    Attributes:
        dtype: The type of the features. Weights, estimates and coordinates stay float32.
        remat: Compute the inside of each block again for the gradient, instead of keeping it in memory.
        run_options: The options that change how the network runs, but not what its weights mean.
    """

    dtype: Literal["float32", "bfloat16"] = "float32"
    remat: bool = False

    run_options: ClassVar[tuple[str, ...]] = ("dtype", "remat")

    def encode(self, image: Float[Array, "*B H W 3"]) -> Any:
        """What `match` needs to know of one image, as a pytree."""
        return image

    @nn.nowrap
    def encode_together(self, *images: Float[Array, "*B H W 3"]) -> list[Any]:
        """`encode` of several images at once."""
        return together(self.encode, *images)

    @nn.nowrap
    def example(self) -> tuple[Any, ...]:
        """Small arguments of a call, for `init`."""
        raise NotImplementedError

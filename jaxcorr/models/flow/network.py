"""What all flow networks have in common."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.models.network import BaseNetwork
from jaxcorr.results import Prediction


class FlowNetwork(BaseNetwork):
    """A network from two frames to their flow. The backward flow reuses what `encode` gives."""

    @property
    def framing(self) -> ops.Framing:
        """How an estimator brings images to a size that this network takes."""
        return ops.Framing()

    @nn.nowrap
    def example(self) -> tuple[Array, ...]:
        return (jnp.zeros((self.framing.stride, self.framing.stride, 3)),) * 2

    def encode_any_size(self, image: Float[Array, "*B H W 3"]) -> Any:
        """`encode`, of the image as `framing` fits it."""
        return self.encode(self.framing.fit(image))

    def match(self, first: Any, second: Any, initial_flow: Array | None = None, keep_all: bool = False) -> Prediction:
        """The flow between two encoded images."""
        raise NotImplementedError

    def __call__(
        self,
        image1: Float[Array, "*B H W 3"],
        image2: Float[Array, "*B H W 3"],
        *,
        initial_flow: Float[Array, "*B H W 2"] | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        """The flow from `image1` to `image2`.

        Args:
            image1: RGB in 0..1, with sides that are multiples of `framing.stride`.
            image2: Likewise.
            initial_flow: Where to start looking, in pixels.
            keep_all: Return every intermediate estimate, as the losses need, and not only the last.
        """
        self.check_images(image1, image2)
        first, second = self.encode_together(image1, image2)
        return self.match(first, second, initial_flow, keep_all)

    @nn.nowrap
    def check_images(self, *images: Float[Array, "*B H W 3"]) -> None:
        """Raises unless the network can take them."""
        stride, (shape, *others) = self.framing.stride, {image.shape for image in images}
        if others or shape[-1] != 3 or any(side % stride for side in shape[-3:-1]):
            raise ValueError(
                f"{type(self).__name__} needs images (..., H, W, 3) with H and W multiples of {stride}, got "
                f"{' and '.join(str(image.shape) for image in images)}. An estimator from jaxcorr.load takes any size."
            )

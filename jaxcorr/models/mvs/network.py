"""What all multi-view networks have in common."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr.geometry import Camera, Views
from jaxcorr.models.network import BaseNetwork
from jaxcorr.results import Prediction


class DepthNetwork(BaseNetwork):
    """A network from calibrated views of any size to the depth of the first.

    Pixel `i` of an estimate with a stride of `s` lies on pixel `i * s` of the image, as after strided convolutions.
    The extra `confidence`, in 0..1, has the image's size.

    Attributes:
        min_confidence: An estimator marks the pixels with less as not valid.
    """

    min_confidence: float = 0.0

    run_options: ClassVar[tuple[str, ...]] = (*BaseNetwork.run_options, "min_confidence")

    def match(self, features: Any, views: Views, key: PRNGKeyArray | None = None, keep_all: bool = False) -> Prediction:
        """The depth from the encoded images, which are stacked as those of the `views` are."""
        raise NotImplementedError

    def __call__(self, views: Views, *, key: PRNGKeyArray | None = None, keep_all: bool = False) -> Prediction:
        """The depth of the first view.

        Args:
            views: With RGB in 0..1. All fields have the same leading batch axes.
            key: For a network that draws random numbers; by default a fixed one.
            keep_all: Return every intermediate estimate, as the losses need, and not only the last.
        """
        shape, stack = views.images.shape, views.cameras.translation.shape[:-1]
        if shape[:-3] != stack or shape[-1] != 3 or not stack or views.depth_range.shape != (*stack[:-1], 2):
            raise ValueError(
                f"{type(self).__name__} needs images (..., V, H, W, 3), cameras (..., V) and a range (..., 2), got "
                f"{shape}, {stack} and {views.depth_range.shape}. An estimator from jaxcorr.load takes grey images."
            )
        return self.match(self.encode(views.images), views, key, keep_all)

    @nn.nowrap
    def example(self) -> tuple[Views]:
        eyes = jnp.stack([jnp.eye(3)] * 2)
        return (Views(jnp.zeros((2, 8, 8, 3)), Camera(eyes, eyes, eyes[0, :2]), jnp.array([1.0, 2.0])),)


def range_ends(views: Views) -> tuple[Float[Array, "*B 1 1"], Float[Array, "*B 1 1"]]:
    """The nearest and the farthest depth, in a shape that broadcasts against maps."""
    return views.depth_range[..., :1, None], views.depth_range[..., 1:, None]

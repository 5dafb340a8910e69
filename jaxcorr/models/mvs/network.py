"""What all multi-view networks have in common."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr.geometry import Camera, Views
from jaxcorr.models.network import BaseNetwork
from jaxcorr.ops.upsampling import double
from jaxcorr.results import Prediction


class DepthNetwork(BaseNetwork):
    """A network from calibrated views to the depth of the first.

    Pixel `i` of an estimate with a stride of `s` lies on pixel `i * s` of the image, as after strided convolutions.
    The extra `confidence`, in 0..1, has the image's size.

    Attributes:
        min_confidence: An estimator marks the pixels with less as not valid.
        stride: Of its coarsest grid. An estimator stretches images to multiples of it.
    """

    min_confidence: float = 0.0

    stride: ClassVar[int] = 1
    run_options: ClassVar[tuple[str, ...]] = (*BaseNetwork.run_options, "min_confidence")

    def match(self, features: Any, views: Views, key: PRNGKeyArray | None = None, keep_all: bool = False) -> Prediction:
        """The depth from the encoded images, which are stacked as those of the `views` are."""
        raise NotImplementedError

    def __call__(self, views: Views, *, key: PRNGKeyArray | None = None, keep_all: bool = False) -> Prediction:
        """The depth of the first view.

        Args:
            views: RGB in 0..1, with sides that are multiples of `stride`. All fields have the same batch axes.
            key: For a network that draws random numbers; by default a fixed one.
            keep_all: Return every intermediate estimate, as the losses need, and not only the last.
        """
        shape, stack = views.images.shape, views.cameras.translation.shape[:-1]
        fits = stack and shape[:-3] == stack and shape[-1] == 3 and views.depth_range.shape == (*stack[:-1], 2)
        if not fits or any(side % self.stride for side in shape[-3:-1]):
            raise ValueError(
                f"{type(self).__name__} needs images (..., V, H, W, 3) with H and W multiples of {self.stride}, "
                f"cameras (..., V) and a range (..., 2), got {shape}, {stack} and {views.depth_range.shape}. "
                "An estimator from jaxcorr.load takes any size."
            )
        return self.match(self.encode(views.images), views, key, keep_all)

    @nn.nowrap
    def example(self) -> tuple[Views]:
        eyes = jnp.stack([jnp.eye(3)] * 2)
        return (
            Views(jnp.zeros((2, self.stride, self.stride, 3)), Camera(eyes, eyes, eyes[0, :2]), jnp.array([1.0, 2.0])),
        )


def range_ends(views: Views) -> tuple[Float[Array, "*B 1 1"], Float[Array, "*B 1 1"]]:
    """The nearest and the farthest depth, in a shape that broadcasts against maps."""
    return views.depth_range[..., :1, None], views.depth_range[..., 1:, None]


def doubled(field: Float[Array, "*B h w"]) -> Float[Array, "*B H W"]:
    """Each pixel as 2x2."""
    return double(field, (-2, -1))


def pick_views(stacks: Any, batch_axes: int, which: int | slice) -> Any:
    """One view, or several, of each array in a pytree. The views come after the batch's axes."""
    return jax.tree.map(lambda stack: stack[*[slice(None)] * batch_axes, which], stacks)

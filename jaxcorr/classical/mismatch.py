"""How badly a flow aligns two frames, whatever their light and contrast."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.classical.cells import box_mean
from jaxcorr.classical.constancy import standard_planes
from jaxcorr.classical.evidence import detail
from jaxcorr.ops import Image
from jaxcorr.ops.resizing import resize_nearest, scaled_size

_FAINT = 0.015  # Detail below this share of the brightness may come from compression or flicker.


class HalfSize:
    """The detail of two frames at half their size, where noise is weaker. It has no gradient.

    Attributes:
        size: Its `(height, width)`.
        scale: Takes a flow from the frames' pixels to its own.
        first: Of the first frame's luma.
        floor: The squared detail that is too faint to go by.
    """

    def __init__(self, image1: Image, image2: Image) -> None:
        planes, black = lax.stop_gradient(standard_planes(ops.to_grey(image1), ops.to_grey(image2)))
        self.size = scaled_size(image1.shape, 0.5)
        self.scale = jnp.array([self.size[1] / image1.shape[1], self.size[0] / image1.shape[0]], planes.dtype)
        planes = ops.resize(planes[..., None], self.size)[..., 0]
        self.first, self._second = detail(jnp.pad(planes, ((0, 0), (2, 2), (2, 2)), mode="edge"))
        self.floor = (_FAINT * (planes[0] - black)) ** 2 + 1e-9

    def warp(self, flow: Float[Array, "_ _ 2"]) -> tuple[Float[Array, "h w"], Bool[Array, "h w"]]:
        """The second frame's detail, pulled back by a flow on any grid in the frames' pixels; and where it exists."""
        ends = ops.pixel_grid(*self.size) + resize_nearest(lax.stop_gradient(flow), self.size) * self.scale
        return ops.sample(self._second[..., None], ends, fill=None)[..., 0], ops.inside(ends, *self.size)

    def compare(self, second: Float[Array, "h w"]) -> Float[Array, "2 h w"]:
        """In 5x5 windows, the squared difference from a `warp`, and what it would be for unrelated frames."""
        return box_mean(jnp.stack([(second - self.first) ** 2, second**2 + self.first**2]), 5)

    def mismatch(self, flow: Float[Array, "_ _ 2"]) -> tuple[Float[Array, "h w"], Bool[Array, "h w"]]:
        """0 for a perfect match of clear detail, and 1 for unrelated or blank frames; and where the match is inside."""
        second, inside = self.warp(flow)
        difference, energy = self.compare(second) + self.floor
        return box_mean(jnp.where(inside, difference / energy, 1), 5), inside

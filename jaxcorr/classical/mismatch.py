"""How badly a flow aligns two frames, whatever their light and contrast."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.classical.cells import around, box_mean
from jaxcorr.classical.constancy import standard_planes
from jaxcorr.classical.evidence import detail
from jaxcorr.ops import Image
from jaxcorr.ops.resizing import resize_nearest, scaled_size

_FAINT = 0.015  # Detail below this share of the brightness may come from compression or flicker.


class Mismatch(NamedTuple):
    """Of one flow, around each pixel.

    Attributes:
        relative: Of the detail: 0 for a perfect match of clear texture, and 1 for unrelated or blank frames.
        sharp: The detail's squared difference beyond what a change of light makes, in units of the faintest detail.
        shade: The luma's squared difference, in the same units and a smaller window.
        inside: Where the match is inside the frame.
    """

    relative: Float[Array, "h w"]
    sharp: Float[Array, "h w"]
    shade: Float[Array, "h w"]
    inside: Bool[Array, "h w"]

    def beats(self, other: "Mismatch") -> Bool[Array, "h w"]:
        """Where the other flow is wrong, and not merely inexact, and this one fits clearly better."""
        by_texture = self.relative < jnp.minimum(0.75 * other.relative - 0.04, 0.6)
        # A small object has little detail but its outline, which moves over another backdrop.
        by_shade = (other.sharp > 2.5) & (self.shade + 2 < 0.15 * other.shade) & self.inside & other.inside
        return (other.relative > 0.35) & (by_texture | by_shade)


class HalfSize:
    """The luma of two frames at half their size, where noise is weaker. It has no gradient.

    Attributes:
        size: Its `(height, width)`.
        first: The first frame's detail.
        floor: The squared detail that is too faint to go by.
    """

    def __init__(self, image1: Image, image2: Image) -> None:
        planes, black = lax.stop_gradient(standard_planes(ops.to_grey(image1), ops.to_grey(image2)))
        self.size = scaled_size(image1.shape, 0.5)
        self._scale = jnp.array([self.size[1] / image1.shape[1], self.size[0] / image1.shape[0]], planes.dtype)
        planes = ops.resize(planes[..., None], self.size)[..., 0]
        self.first, second = detail(jnp.pad(planes, ((0, 0), (2, 2), (2, 2)), mode="edge"))
        self._shade, self._second = planes[0], jnp.stack([second, planes[1]])
        self.floor = (_FAINT * (planes[0] - black)) ** 2 + 1e-9

    def warp(self, flow: Float[Array, "_ _ 2"]) -> tuple[Float[Array, "2 h w"], Bool[Array, "h w"]]:
        """The second frame's detail and luma, pulled back by a flow in the frames' pixels; and where they exist."""
        ends = ops.pixel_grid(*self.size) + resize_nearest(lax.stop_gradient(flow), self.size) * self._scale
        return ops.sample(self._second[..., None], ends, fill=None)[..., 0], ops.inside(ends, *self.size)

    def compare(self, second: Float[Array, "h w"]) -> Float[Array, "2 h w"]:
        """In 5x5 windows, the squared difference from warped detail, and what it would be for unrelated frames."""
        return box_mean(jnp.stack([(second - self.first) ** 2, second**2 + self.first**2]), 5)

    def mismatch(self, flow: Float[Array, "_ _ 2"]) -> Mismatch:
        """Of a flow in the frames' pixels, on any grid."""
        (second, shade), inside = self.warp(flow)
        difference, energy = self.compare(second)
        relative = jnp.where(inside, (difference + self.floor) / (energy + self.floor), 1)
        relative, sharp = box_mean(jnp.stack([relative, difference - 0.35 * energy]), 5)
        return Mismatch(relative, sharp / self.floor, around((shade - self._shade) ** 2) / self.floor, inside)

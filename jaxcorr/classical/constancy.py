"""The data terms of differential flow: what stays constant along the motion, linearised around the current flow."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.coarse_to_fine import Level
from jaxcorr.ops import Image
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import DIFFERENCES, shifts, weighted_sum


class Constraint(NamedTuple):
    """For each channel, the equation `x u + y v + t = 0` that a change `(u, v)` of the flow should meet."""

    x: Float[Array, "C H W"]
    y: Float[Array, "C H W"]
    t: Float[Array, "C H W"]


class MotionTensor(NamedTuple):
    """The quadratic `xx u² + 2 xy u v + yy v² + 2 xt u + 2 yt v`: a pixel's cost of a change `(u, v)` of its flow."""

    xx: Float[Array, "H W"]
    xy: Float[Array, "H W"]
    yy: Float[Array, "H W"]
    xt: Float[Array, "H W"]
    yt: Float[Array, "H W"]

    @classmethod
    def of(cls, constraints: Sequence[Constraint], weights: Sequence[Array]) -> "MotionTensor":
        """The weighted sum of the squared constraints, over all their channels."""

        def entry(i: int, j: int) -> Float[Array, "H W"]:
            terms = [plane for w, c in zip(weights, constraints, strict=True) for plane in w * c[i] * c[j]]
            return functools.reduce(jnp.add, terms)

        return materialize(cls(entry(0, 0), entry(0, 1), entry(1, 1), entry(0, 2), entry(1, 2)))

    def inverse(self, damping: Float[Array, "..."] | float) -> tuple[Float[Array, "..."], ...]:
        """The entries xx, xy and yy of the inverse of the 2x2 matrix with `damping`, above 0, added to its diagonal."""
        # The undamped determinant is near zero along an edge, and rounding must not make it negative.
        determinant = jnp.maximum(self.xx * self.yy - self.xy**2, 0) + damping * (self.xx + self.yy + damping)
        return (self.yy + damping) / determinant, -self.xy / determinant, (self.xx + damping) / determinant


def standard_planes(image1: Image, image2: Image) -> tuple[Float[Array, "K H W"], Float[Array, ""]]:
    """The planes of both frames, the first frame's first, scaled so that exposure and bit depth do not matter.

    A change of exposure between grey or RGB frames is undone, and what the brighter one clipped is clipped in both.
    RGB becomes its luma and two colour differences. Other channels are kept as they are.

    Returns:
        The planes, and the value of the first one for no light.
    """
    frames = [ops.to_float(image) for image in (image1, image2)]
    if frames[0].shape != frames[1].shape:
        raise ValueError(f"The images must have one shape, got {image1.shape} and {image2.shape}.")
    rgb = frames[0].shape[-1] == 3
    if frames[0].shape[-1] in (1, 3):
        gain = ops.exposure_ratio(*frames)
        white = jnp.where(gain == 1, jnp.inf, jnp.minimum(frames[0].max(), gain * frames[1].max()))
        frames = [jnp.minimum(frame, white) for frame in (frames[0], gain * frames[1])]
    main = materialize(jnp.stack([ops.to_grey(frame) for frame in frames] if rgb else frames))
    mean, contrast = main.mean(axis=(0, 1, 2)), ops.contrast(main)
    planes = list(jnp.moveaxis(main - mean, -1, 1))
    if rgb:
        for i, (red, green, blue) in enumerate(jnp.moveaxis(frame, -1, 0) for frame in frames):
            planes[i] = jnp.stack([planes[i][0], (red - green) / 2, (blue - (red + green) / 2) / 2])
    return materialize(jnp.concatenate(planes) / contrast), -mean[0] / contrast


def gradient(planes: Float[Array, "C H W"], size: int) -> tuple[Float[Array, "C h w"], Float[Array, "C h w"]]:
    """Central differences over `size` pixels, along x and y. They use up `size // 2` of the halo."""
    r = size // 2
    along_x, along_y = shifts(planes[:, r:-r], r, 2, pad=False), shifts(planes[:, :, r:-r], r, 1, pad=False)
    return weighted_sum(DIFFERENCES[size], along_x), weighted_sum(DIFFERENCES[size], along_y)


def dot(first: Float[Array, "C H W"], second: Float[Array, "C H W"]) -> Float[Array, "H W"]:
    """Over the channels. Written as additions, it fuses with its neighbours."""
    return functools.reduce(jnp.add, [one * two for one, two in zip(first, second, strict=True)])


def squared_norm(*stacks: Float[Array, "_ H W"]) -> Float[Array, "H W"]:
    """Over the channels of all the stacks."""
    return functools.reduce(jnp.add, [dot(stack, stack) for stack in stacks])


class Frames:
    """The two frames at one level of the pyramid, with their halo, and how much each pixel's data term counts."""

    def __init__(
        self,
        first: Float[Array, "C h w"],
        second: Float[Array, "C h w"],
        level: Level,
        weight: Float[Array, "H W"] | float = 1.0,
    ) -> None:
        self.first, self.second, self.level, self.weight = first, second, level, weight
        self.first_gradient = materialize(gradient(first, 5))

    def linearize(
        self, flow: Float[Array, "2 h w"], exact: bool = True
    ) -> tuple[Constraint, list[Constraint], Float[Array, "H W"]]:
        """Expands the difference of the warped second frame from the first, to first order in the flow.

        Returns:
            The constraint that the values stay constant; the two that their x and y derivatives do, which a change
            of lighting disturbs less; and their weight, which is 0 where the match is outside the frame.
        """
        level, crop = self.level, self.level.crop
        # Linear interpolation blurs, which biases the flow. Only the full size needs to be that exact.
        warped, inside = level.warp(self.second, flow, "cubic" if exact and not level.tier else "linear")
        (x1, y1), (x2, y2) = self.first_gradient, materialize(gradient(warped, 5))
        dx, dy = (x1 + x2) / 2, (y1 + y2) / 2  # Both frames' slopes: the mean is right to second order.
        dxx, dxy, dyy = materialize([crop(second) for second in (*gradient(dx, 3), gradient(dy, 3)[1])])
        values = Constraint(crop(dx), crop(dy), crop(warped - self.first))
        slopes = [Constraint(dxx, dxy, crop(x2 - x1)), Constraint(dxy, dyy, crop(y2 - y1))]
        return values, slopes, self.weight * inside

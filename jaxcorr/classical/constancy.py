"""The data terms of differential flow: what stays constant along the motion, linearised around the current flow."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.classical.coarse_to_fine import HALO, Level
from jaxcorr.ops import Image
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import DIFFERENCES, shifts, weighted_sum
from jaxcorr.ops.sampling import Interpolation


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


def standard_planes(image1: Image, image2: Image) -> Float[Array, "K H W"]:
    """The planes of both frames, the first frame's first, scaled so that exposure and bit depth do not matter.

    A change of exposure between grey or RGB frames is undone. RGB becomes its luma and two colour differences.
    Other channels are kept as they are.
    """
    frames = [ops.to_float(image) for image in (image1, image2)]
    if frames[0].shape != frames[1].shape:
        raise ValueError(f"The images must have one shape, got {image1.shape} and {image2.shape}.")
    rgb = frames[0].shape[-1] == 3
    if frames[0].shape[-1] in (1, 3):
        frames[1] *= ops.exposure_ratio(*frames)
    main = materialize(jnp.stack([ops.to_grey(frame) for frame in frames] if rgb else frames))
    planes = list(jnp.moveaxis(main - main.mean(axis=(0, 1, 2)), -1, 1))
    if rgb:
        for i, (red, green, blue) in enumerate(jnp.moveaxis(frame, -1, 0) for frame in frames):
            planes[i] = jnp.stack([planes[i][0], (red - green) / 2, (blue - (red + green) / 2) / 2])
    return materialize(jnp.concatenate(planes) / ops.contrast(main))


def gradient(planes: Float[Array, "C H W"], size: int) -> tuple[Float[Array, "C h w"], Float[Array, "C h w"]]:
    """Central differences over `size` pixels, along x and y. They use up `size // 2` of the halo."""
    r = size // 2
    along_x, along_y = shifts(planes[:, r:-r], r, 2, pad=False), shifts(planes[:, :, r:-r], r, 1, pad=False)
    return weighted_sum(DIFFERENCES[size], along_x), weighted_sum(DIFFERENCES[size], along_y)


class Frames:
    """The two frames at one level of the pyramid, from the `standard_planes` with their halo."""

    def __init__(self, planes: Float[Array, "K h w"], level: Level, channels: int | None = None) -> None:
        """Uses only the first `channels` of each frame, if that is given."""
        half = len(planes) // 2
        self.first, self.second, self.level = planes[:half][:channels], planes[half:][:channels], level
        self.first_gradient = materialize(gradient(self.first, 5))

    def warp(
        self, flow: Float[Array, "2 h w"], interpolation: Interpolation = "linear"
    ) -> tuple[Float[Array, "C h w"], Bool[Array, "H W"]]:
        """The second frame, pulled onto the first, and the level's pixels whose match is inside the frame."""
        level = self.level
        x, y = level.nearest(1) + flow[0], level.nearest(0)[:, None] + flow[1]
        inside = level.crop(ops.inside(jnp.stack([x, y], axis=-1), level.height, level.width)) & level.covers()
        warped = ops.sample_at(self.second[..., None], x + HALO, y + HALO, fill=None, interpolation=interpolation)
        return materialize(warped[..., 0]), inside

    def linearize(
        self, flow: Float[Array, "2 h w"], exact: bool = True
    ) -> tuple[Constraint, list[Constraint], Bool[Array, "H W"]]:
        """Expands the difference of the warped second frame from the first, to first order in the flow.

        Returns:
            The constraint that the values stay constant; the two that their x and y derivatives do, which a change
            of lighting disturbs less; and where the match is inside the frame, so that they hold.
        """
        level, crop = self.level, self.level.crop
        # Linear interpolation blurs, which biases the flow. Only the full size needs to be that exact.
        warped, inside = self.warp(flow, "cubic" if exact and not level.tier else "linear")
        (x1, y1), (x2, y2) = self.first_gradient, materialize(gradient(warped, 5))
        dx, dy = (x1 + x2) / 2, (y1 + y2) / 2  # Both frames' slopes: the mean is right to second order.
        dxx, dxy, dyy = materialize([crop(second) for second in (*gradient(dx, 3), gradient(dy, 3)[1])])
        values = Constraint(crop(dx), crop(dy), crop(warped - self.first))
        slopes = [Constraint(dxx, dxy, crop(x2 - x1)), Constraint(dxy, dyy, crop(y2 - y1))]
        return values, slopes, inside

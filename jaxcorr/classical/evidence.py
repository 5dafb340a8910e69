"""What the frames of one pyramid level say about a flow: how well it fits, and whether they show anything but noise.

All of it is measured on the frames' detail, which a smooth change of light leaves alone. Noise is told from texture by
how well the two frames agree, since in one frame alone they can look the same.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxcorr.classical.cells import CELL, around, pool
from jaxcorr.classical.coarse_to_fine import Level
from jaxcorr.classical.constancy import MotionTensor, dot, gradient, squared_norm
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import shifts, weighted_sum

_FLICKER = 0.12  # The most that light is taken to vary, as a share of the brightness,
_FLICKER_SCALE = 6.0  # within about this many pixels. Sharper patterns are texture.


def detail(planes: Float[Array, "C H W"]) -> Float[Array, "C h w"]:
    """The planes less their 5x5 mean. That uses up 2 of the halo."""
    blurred = planes
    for axis in (1, 2):
        blurred = materialize(weighted_sum([1 / 5] * 5, shifts(blurred, 2, axis, pad=False)))
    return materialize(planes[:, 2:-2, 2:-2] - blurred)


def above(value: Float[Array, "..."], floor: Float[Array, "..."] | float) -> Float[Array, "..."]:
    """A soft `value > floor`, which rises from 0 at half the floor to 1 at one and a half times it."""
    rise = (value / (floor + 1e-12) - 0.5).clip(0, 1)
    return rise**2 * (3 - 2 * rise)


class Fit(NamedTuple):
    """Of a flow, in the 3x3 cells around each cell.

    Attributes:
        mismatch: The squared difference of the frames' detail over its energy, after the best further shift of up to
            about a pixel. It is 0 for a perfect match, and 1 for unrelated frames or outside the frame.
        pinned: In 0..1: the frames agree on texture that fixes both components of the flow.
        inside: The share of the pixels that stay in the frame.
    """

    mismatch: Float[Array, "h w"]
    pinned: Float[Array, "h w"]
    inside: Float[Array, "h w"]


class Evidence:
    """The detail of two frames at one level.

    Attributes:
        level: That level.
        black: The frames' value for no light.
        area: The share of each cell that belongs to it.
        brightness: Of the first frame, around each cell.
        energy: The squared difference of detail that unrelated frames would have there.
    """

    def __init__(
        self, first: Float[Array, "C h w"], second: Float[Array, "C h w"], level: Level, black: Scalar
    ) -> None:
        """The frames have their halo."""
        own, self._second, self.level, self.black = detail(first), detail(second), level, black
        self._first, self._x, self._y = materialize([level.crop(planes) for planes in (own, *gradient(own, 3))])
        self.area = pool(level.covers().astype(first.dtype))
        x, y, values = self._x, self._y, level.crop(first[0]) - black
        *self._structure, energy, brightness = self._mean(
            dot(x, x), dot(x, y), dot(y, y), squared_norm(self._first), values
        )
        self.energy, self.brightness = 2 * energy + 1e-9, jnp.abs(brightness)

    def central(self) -> Float[Array, "h w"]:
        """In 0..1: the detail around a cell is also in the cell itself, which is not so just beside an edge."""
        return above(pool(squared_norm(self._first)), 0.1 * self.energy)

    def _mean(self, *planes: Float[Array, "H W"] | Bool[Array, "H W"]) -> Float[Array, "N h w"]:
        return around(pool(jnp.stack(planes) * self.level.covers())) / (around(self.area) + 1e-9)

    def fit(self, flow: Float[Array, "2 H W"]) -> Fit:
        """Of a flow with no halo."""
        second, inside = self.level.warp(self._second, flow)
        t, both = jnp.where(inside, second - self._first, 0), inside * squared_norm(self._first, second)
        xt, yt, tt, energy, share = self._mean(dot(self._x, t), dot(self._y, t), dot(t, t), both, inside)
        xx, xy, yy = MotionTensor._make([*self._structure, xt, yt]).inverse(tt + 1e-8)  # The damping bounds the shift.
        left = jnp.maximum(tt - (xx * xt**2 + 2 * xy * xt * yt + yy * yt**2), 0)
        mismatch = jnp.where(share > 0.3, left / (energy + 1e-9), 1)
        # A flow that was fitted to noise makes it agree in part, so only a close match counts.
        shared = share * _cornerness(self._structure, 0.03) * jnp.maximum(1 - 3 * mismatch, 0)
        return Fit(mismatch, above(shared, 0.3 * mismatch * self.energy + (3e-4 * self.brightness) ** 2), share)

    def noise(self, fit: Fit) -> Float[Array, ""]:
        """The squared difference that good matches leave: its geometric mean over the better part of the cells."""
        logs, counts = jnp.log(fit.mismatch * self.energy + 1e-7), self.area * (self.energy > 1e-7)  # Not if clipped.
        mean = (counts * logs).sum() / (counts.sum() + 1e-6)
        counts *= logs <= mean
        return jnp.exp((counts * logs).sum() / (counts.sum() + 1e-6))

    def contrasted(self, noise: Float[Array, ""], pixel: Scalar) -> Float[Array, "h w"]:
        """In 0..1: there is more detail than noise and uneven light make, if a pixel stands for this many."""
        light = _FLICKER * self.brightness * pixel**2 / (pixel**2 + _FLICKER_SCALE**2)
        return above(self.energy, 3 * (noise + light**2))

    def pinned_broadly(
        self, first: Float[Array, "C h w"], second: Float[Array, "C h w"], noise: Float[Array, ""]
    ) -> Float[Array, "h w"]:
        """`Fit.pinned` for the cells of two aligned frames, where blurred objects still have texture."""
        rows, columns = (
            jnp.minimum(np.arange(-3, count + 3).clip(0), (side - 1) // CELL)
            for count, side in zip(self.area.shape, (self.level.height, self.level.width), strict=True)
        )
        one, two = (detail(materialize(cells[: len(self._first), rows][:, :, columns])) for cells in (first, second))
        (x1, y1), (x2, y2), t = gradient(one, 3), gradient(two, 3), (two - one)[:, 1:-1, 1:-1]
        xx, xy, yy, tt = around(jnp.stack([dot(x1, x2), (dot(x1, y2) + dot(y1, x2)) / 2, dot(y1, y2), dot(t, t)]))
        pinned = above(_cornerness([xx, xy, yy], 0.1), 0.6 * tt + (2e-3 * self.brightness) ** 2 + 0.1 * noise)
        return pinned * (around(self.area, 7) > 0.99)  # Where the border is repeated, slanted bands bend.


def _cornerness(structure: list[Float[Array, "h w"]], share: float) -> Float[Array, "h w"]:
    """The smaller eigenvalue of a structure tensor, less a share of its trace, so that stripes and bands have none."""
    xx, xy, yy = structure
    return (0.5 - share) * (xx + yy) - jnp.sqrt((xx - yy) ** 2 / 4 + xy**2 + 1e-20)

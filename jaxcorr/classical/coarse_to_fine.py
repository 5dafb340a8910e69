"""The pyramid loop of the flow solvers, written so that it compiles a few programs instead of one for each level.

XLA compiles a solver anew for every array shape. So neighbouring levels share one shape, a canvas, and run in a
`lax.scan`: each fills the canvas's top left corner, and is continued over the rest and over a
halo around the canvas, so that filters need no padding: each one just uses up some of it.

Arrays here have their channels first, which keeps each row contiguous for vector instructions.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxcorr import ops
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.resizing import Taps, resample, resize_taps, scaled_size
from jaxcorr.ops.sampling import Interpolation

HALO = 6

_SMALLEST = 12  # The shortest side that a level may have, except the full size.
_STEP = 0.5**0.5
_LARGE = 2**20  # From this many pixels on, the smallest levels repay the compiling of a fourth canvas.

Size: TypeAlias = tuple[int, int]


class Level(NamedTuple):
    """One level of the pyramid.

    Attributes:
        height: The rows of the canvas that it fills.
        width: The columns.
        canvas: The canvas's `(height, width)`, without the halo.
        tier: 0 for the full size, 1 for the next one or three levels, and 2 for all the smaller ones.
    """

    height: Int[Array, ""]
    width: Int[Array, ""]
    canvas: Size
    tier: int

    @property
    def sides(self) -> Int[Array, "2"]:
        """The width and the height."""
        return jnp.stack([self.width, self.height])

    def crop(self, planes: Shaped[Array, "*C _ _"], halo: int = 0) -> Shaped[Array, "*C h w"]:
        """Cuts the halo down to this width."""
        y, x = ((have - want) // 2 - halo for have, want in zip(planes.shape[-2:], self.canvas, strict=True))
        return planes[..., y : planes.shape[-2] - y, x : planes.shape[-1] - x]

    def covers(self, dx: int = 0, dy: int = 0) -> Bool[Array, "H W"]:
        """Which pixels of the canvas belong to the level, along with their neighbour at this offset."""
        y, x = np.indices(self.canvas, sparse=True)
        return (self.height > y + dy) & (self.width > x + dx)

    def nearest(self, axis: int) -> Int[Array, " N"]:
        """For each row (axis 0) or column (axis 1) of the canvas and its halo, the level's nearest."""
        return jnp.minimum(np.arange(-HALO, self.canvas[axis] + HALO).clip(0), (self.height, self.width)[axis] - 1)

    def extend(self, flow: Float[Array, "2 H W"], halo: int = HALO) -> Float[Array, "2 h w"]:
        """Gives a flow a halo, by mirroring it. If the edge were repeated, no median could remove an error there."""
        for axis, last in ((1, self.width - 1), (0, self.height - 1)):
            index = last - jnp.abs(last - np.abs(np.arange(-halo, self.canvas[axis] + halo)))
            flow = materialize(jnp.take(flow, jnp.maximum(index, 0), axis=axis + 1, mode="clip"))
        return flow

    def warp(
        self, planes: Float[Array, "C _ _"], flow: Float[Array, "2 h w"], interpolation: Interpolation = "linear"
    ) -> tuple[Float[Array, "C h w"], Bool[Array, "H W"]]:
        """Pulls planes back by a flow, each with any halo. Also gives the level's pixels whose match is inside it."""
        own, theirs = ((array.shape[1] - self.canvas[0]) // 2 for array in (flow, planes))
        rows, columns = (self.nearest(axis)[HALO - own :][: flow.shape[axis + 1]] for axis in (0, 1))
        x, y = columns + flow[0], rows[:, None] + flow[1]
        inside = self.crop(ops.inside(jnp.stack([x, y], axis=-1), self.height, self.width)) & self.covers()
        warped = ops.sample_at(planes[..., None], x + theirs, y + theirs, fill=None, interpolation=interpolation)
        return materialize(warped[..., 0]), inside


Refine: TypeAlias = Callable[
    [Float[Array, "K h w"], Float[Array, "2 h w"], Level, Any], tuple[Float[Array, "2 h w"], Any]
]


def coarse_to_fine(
    refine: Refine,
    images: Float[Array, "K H W"],
    initial_flow: Float[Array, "H W 2"] | None = None,
    *,
    sparse: bool = False,
    levels: int | None = None,
) -> Float[Array, "H W 2"]:
    """Finds a flow on ever larger reductions of the images, each time starting from the last result.

    Args:
        refine: Takes one level's images and flow, both with a halo of `HALO`, and returns a better flow like it,
            whose halo is not read. It also takes the notes of the last level of the smaller canvas, or None, and
            returns its own.
        images: The planes of both frames.
        initial_flow: Where the coarsest level starts; by default at zero.
        sparse: Leave out every other level, so that each is half the size of the next.
        levels: Use only this many, from the full size down.
    """
    size = (images.shape[1], images.shape[2])
    tiers = _tiers(size, sparse, levels)
    pyramid = _pyramid(images, tiers)

    previous = tiers[-1][-1]
    start = jnp.zeros((*previous, 2), images.dtype) if initial_flow is None else ops.resize_flow(initial_flow, previous)
    flow = jnp.pad(jnp.moveaxis(start, -1, 0), ((0, 0), (HALO, 0), (HALO, 0)))
    notes = None
    for tier in reversed(range(len(tiers))):
        sizes, canvas = tiers[tier][::-1], _canvas(tiers[tier])

        def step(flow: Array, level: tuple, tier: int = tier, canvas: Size = canvas, notes: Any = notes) -> tuple:
            planes, taps, stretch, (height, width) = level
            return refine(planes, _resample(flow, taps) * stretch, Level(height, width, canvas, min(tier, 2)), notes)

        steps = list(itertools.pairwise([previous, *sizes]))
        stretch = np.array([np.divide(new, old)[::-1, None, None] for old, new in steps], images.dtype)
        stack = pyramid[tier][::-1], _stacked_taps(steps, canvas), stretch, np.array(sizes, np.int32)
        flow, notes = lax.scan(step, _fit(flow, pyramid[tier].shape[2:]), stack)
        notes, previous = jax.tree.map(lambda stacked: stacked[-1], notes), sizes[-1]
    return jnp.moveaxis(flow[:, HALO : HALO + size[0], HALO : HALO + size[1]], 0, -1)


def repeat_warps(
    warp: Callable[[Float[Array, "2 h w"]], Float[Array, "2 h w"]],
    flow: Float[Array, "2 h w"],
    level: Level,
    count: int,
) -> Float[Array, "2 h w"]:
    """Improves a flow `count` times at the full size, and more often on the small levels, where that costs little.

    The backward pass recomputes each step, so that it stores only the flows between them.
    """
    step = jax.checkpoint(warp, prevent_cse=False)
    return lax.fori_loop(0, (count, count + 1, 3 * count)[level.tier], lambda _, flow: step(flow), flow)


def _tiers(size: Size, sparse: bool, levels: int | None) -> list[list[Size]]:
    """The sizes of the levels, finest first, grouped by canvas. After a first step of 1/2, each is 1/√2."""
    reduced = (scaled_size(size, _STEP**power) for power in itertools.count(2))
    sizes = list(itertools.takewhile(lambda size: min(size) >= _SMALLEST, reduced))[
        : None if levels is None else levels - 1
    ]
    tiers = ([size], sizes[:1], sizes[2::2]) if sparse else ([size], sizes[:3], sizes[3:])
    if size[0] * size[1] > _LARGE and not sparse:
        tiers = (*tiers[:2], sizes[3:5], sizes[5:])
    return [tier for tier in tiers if tier]


def _canvas(tier: list[Size]) -> Size:
    """An even height and an odd width, which `relax` takes without a copy."""
    height, width = tier[0]
    return height + height % 2, width | 1


def _pyramid(images: Float[Array, "K H W"], tiers: list[list[Size]]) -> list[Float[Array, "_L K _h _w"]]:
    """For each canvas, its levels' images with their halos. Each level is reduced from the one before."""

    def reduce(planes: Array, taps: list[Taps]) -> tuple[Array, Array]:
        smaller = _resample(planes, taps)
        return smaller, smaller

    height, width = tiers[0][0]
    padding = [(HALO, HALO + canvas - own) for canvas, own in zip(_canvas(tiers[0]), (height, width), strict=True)]
    pyramid = [materialize(jnp.pad(images, [(0, 0), *padding], mode="edge"))[None]]
    for finer, tier in itertools.pairwise(tiers):
        taps = _stacked_taps([(finer[-1], tier[0])], _canvas(tier))
        levels = _resample(pyramid[-1][-1], jax.tree.map(lambda stack: stack[0], taps))[None]
        if tier[1:]:
            taps = _stacked_taps(list(itertools.pairwise(tier)), _canvas(tier))
            levels = jnp.concatenate([levels, lax.scan(reduce, levels[0], taps)[1]])
        pyramid.append(levels)
    return pyramid


def _stacked_taps(steps: Sequence[tuple[Size, Size]], canvas: Size) -> list[Taps]:
    """For the rows and the columns, the taps of each `(old, new)` size, from one canvas with a halo to another."""

    def along(axis: int) -> Taps:
        positions = np.arange(-HALO, canvas[axis] + HALO)
        each = [resize_taps(old[axis], new[axis], positions) for old, new in steps]
        return Taps(np.stack([taps.indices + HALO for taps in each]), np.stack([taps.weights for taps in each]))

    return [along(0), along(1)]


def _resample(planes: Float[Array, "C _ _"], taps: list[Taps]) -> Float[Array, "C h w"]:
    return resample(resample(planes, 1, taps[0]), 2, taps[1])


def _fit(planes: Float[Array, "C _ _"], shape: Sequence[int]) -> Float[Array, "C h w"]:
    """Puts a smaller canvas into the corner of a larger one."""
    return jnp.pad(planes, [(0, 0), *((0, new - old) for old, new in zip(planes.shape[1:], shape, strict=True))])

"""PatchMatch for a slanted plane at every pixel, from a sparse grid of pixels to all of them.

Over a plane in space, disparity and inverse depth are both linear in `x` and `y`. So one search serves a rectified
pair and calibrated views, which differ only in how they compare a window.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from jaxcorr.classical.patchmatch import patchmatch
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import channels_first
from jaxcorr.ops.filters import neighbours, shifts

Planes: TypeAlias = Float[Array, "3 h w"]
"""Each pixel's disparity, and its slopes along x and y. All are in pixels of the whole image."""

Cost: TypeAlias = Callable[[Planes], Float[Array, "h w"]]

_FINEST_CHANGE = 0.1  # In pixels of disparity.
_START_SLOPE = 0.3
_STEEPEST = 2.0
_GAP = 1.0  # Neighbours' planes that are this far apart, in pixels of disparity, pay half of the smoothness term.
_SAME = 1.0  # Planes are averaged if they are within about this many pixels of disparity.
_LEAST_WEIGHT = 0.01


class Level(NamedTuple):
    """One grid of the search. Every level looks at the images in their full size.

    Attributes:
        stride: Pixels between the grid's points.
        radius: A window has `2 * radius + 1` samples along each side.
        spacing: Pixels between those samples.
        rounds: Of propagation and random search.
        jumps: The distances on the grid from which planes are taken in each round.
        guesses: How many random changes are tried in each round.
        reach: The largest of them, in pixels of disparity; None for the whole range.
        stiffness: Scales the smoothness term.
    """

    stride: int
    radius: int
    spacing: int
    rounds: int
    jumps: tuple[int, ...]
    guesses: int
    reach: float | None
    stiffness: float


class Windows(NamedTuple):
    """The `T` samples of the reference image around each point of a grid.

    Attributes:
        x: The grid's columns.
        y: Its rows.
        offsets: `(dx, dy)` from a point to each sample.
        values: The reference image there.
        weights: High where the colour is that of the point, and 0 outside the image. They sum to 1.
    """

    x: Float[Array, "1 w"]
    y: Float[Array, "h 1"]
    offsets: Float[Array, "T 2"]
    values: Real[Array, "T h w"]
    weights: Float[Array, "T h w"]


def restate(planes: Planes, dx: Real[Array, "..."] | int, dy: Real[Array, "..."] | int) -> Planes:
    """The same planes, described at the pixels that lie `(dx, dy)` further on."""
    return jnp.stack([planes[0] + planes[1] * dx + planes[2] * dy, planes[1], planes[2]])


def search_planes(
    matcher: Callable[[Windows, Planes], Cost],
    reference: Real[Array, "H W"],
    guide: Float[Array, "H W C"],
    span: tuple[Scalar, Scalar],
    key: PRNGKeyArray,
    levels: Sequence[Level],
    smoothness: Scalar,
    contrast: Scalar,
) -> tuple[Planes, Windows]:
    """The planes of the last level, and its windows. The first level starts at random.

    Args:
        matcher: Before each round, it gets the best planes so far, and gives the matching cost for that round.
        reference: What the windows hold.
        guide: Its colours weight the windows, and the links between neighbours.
        span: The lowest and the highest disparity.
        key: For the start and the search.
        levels: From coarse to fine.
        smoothness: The cost of a plane that agrees with none of its neighbours'.
        contrast: A weight falls by a factor of e with each such mean difference in the guide.
    """
    (low, high), colours, keys = span, channels_first(guide), jax.random.split(key, len(levels) + 1)
    noise = jax.random.uniform(keys[-1], (3, *reference[:: levels[0].stride, :: levels[0].stride].shape), jnp.float32)
    planes = jnp.concatenate([low + (high - low) * noise[:1], _START_SLOPE * (2 * noise[1:] - 1)])

    def descend(
        planes: Float[Array, "3 rows columns"], stride: int, level: Level, key: PRNGKeyArray
    ) -> tuple[Planes, Windows]:
        windows = _windows(reference, colours, level, contrast)
        links = _links(colours[:, :: level.stride, :: level.stride], contrast) * smoothness * level.stiffness
        planes = _improve(matcher, _inherit(planes, stride, windows), windows, links, span, key, level)
        return _average(planes, level.stride), windows

    planes, windows = descend(planes, levels[0].stride, levels[0], keys[0])
    for coarser, level, own_key in zip(levels, levels[1:], keys[1:], strict=False):
        planes, windows = descend(planes, coarser.stride, level, own_key)
    return planes.at[0].set(planes[0].clip(low, high)), windows


def _windows(reference: Real[Array, "H W"], colours: Float[Array, "C H W"], level: Level, contrast: Scalar) -> Windows:
    (height, width), stride, margin = reference.shape, level.stride, level.radius * level.spacing
    side = np.arange(-margin, margin + 1, level.spacing, dtype=np.int32)
    offsets = jnp.asarray(np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2))
    x, y = jnp.arange(0, width, stride)[None], jnp.arange(0, height, stride)[:, None]
    own = materialize(colours[:, ::stride, ::stride])

    def sample(offset: Int[Array, "2"]) -> tuple[Real[Array, "h w"], Float[Array, "h w"]]:
        column, row = x + offset[0], y + offset[1]

        def shifted(array: Array) -> Array:
            return materialize(materialize(array.take(row[:, 0], -2, mode="clip")).take(column[0], -1, mode="clip"))

        exists = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        return shifted(reference), exists * _likeness(own, shifted(colours), contrast)

    values, weights = lax.map(sample, offsets)
    x, y, offsets = (array.astype(jnp.float32) for array in (x, y, offsets))
    return Windows(x, y, offsets, values, materialize(weights / weights.sum(axis=0)))


def _likeness(first: Float[Array, "C h w"], second: Float[Array, "C h w"], contrast: Scalar) -> Float[Array, "h w"]:
    return jnp.exp(-sum(jnp.abs(first - second)) / (len(first) * contrast)) + _LEAST_WEIGHT


_SIDES = {1: (0, -1), 3: (-1, 0), 5: (1, 0), 7: (0, 1)}  # Their places in a 3x3 window, and their `(dx, dy)`.


def _adjacent(array: Float[Array, "C h w"]) -> list[Float[Array, "C h w"]]:
    around = jax.vmap(lambda plane: neighbours(plane, 3))(array)
    return [around[place] for place in _SIDES]


def _links(colours: Float[Array, "C h w"], contrast: Scalar) -> Float[Array, "4 h w"]:
    """How strongly each point is tied to its four neighbours."""
    y, x = jnp.indices(colours.shape[1:], sparse=True)
    exist = (y > 0, x > 0, x < x.size - 1, y < y.size - 1)
    links = [
        exists * _likeness(colours, other, contrast) for exists, other in zip(exist, _adjacent(colours), strict=True)
    ]
    return materialize(jnp.stack(links) / 4)


def _inherit(planes: Float[Array, "3 rows columns"], stride: int, windows: Windows) -> Planes:
    """Gives each point of a finer grid the plane of the nearest point of the grid with this stride."""
    rows = jnp.round(windows.y / stride).clip(max=planes.shape[1] - 1)
    columns = jnp.round(windows.x / stride).clip(max=planes.shape[2] - 1)
    nearest = planes.take(rows[:, 0].astype(int), 1, mode="clip").take(columns[0].astype(int), 2, mode="clip")
    return restate(nearest, windows.x - stride * columns, windows.y - stride * rows)


def _average(planes: Planes, stride: int, radius: int = 3) -> Planes:
    """The mean of the planes nearby that agree with each point's own, which takes out the noise of the search."""
    for axis, (dx, dy) in ((2, (stride, 0)), (1, (0, stride))):
        place, total, weights = jnp.indices(planes.shape, sparse=True)[axis][0], jnp.zeros(()), jnp.zeros(())
        for step, theirs in enumerate(shifts(planes, radius, axis), -radius):
            here = restate(theirs, -step * dx, -step * dy)
            gap = (here[0] - planes[0]) ** 2 + (restate(planes, step * dx, step * dy)[0] - theirs[0]) ** 2
            exists = (place + step >= 0) & (place + step < planes.shape[axis])
            weight = exists / (1 + gap / _SAME**2) ** 2
            total, weights = total + weight * here, weights + weight
        planes = materialize(total / weights)
    return planes


def _improve(
    matcher: Callable[[Windows, Planes], Cost],
    start: Planes,
    windows: Windows,
    links: Float[Array, "4 h w"],
    span: tuple[Scalar, Scalar],
    key: PRNGKeyArray,
    level: Level,
) -> Planes:
    """The rounds of one level. Within a round, the smoothness term holds the neighbours' planes still."""
    reach, stride = jnp.maximum(level.reach or span[1] - span[0], _FINEST_CHANGE), level.stride
    scales = [(guess + 1) / level.guesses for guess in reversed(range(level.guesses))]

    def perturb(key: PRNGKeyArray, planes: Planes, scale: Float[Array, ""]) -> Planes:
        change = _FINEST_CHANGE * (reach / _FINEST_CHANGE) ** scale
        tilt = jnp.minimum(change / (level.radius * level.spacing), _START_SLOPE)
        # Cubes are mostly small, so that often just one of the three numbers really changes.
        noise = jax.random.uniform(key, planes.shape, jnp.float32, -1, 1) ** 3
        disparity, slopes = planes[:1] + change * noise[:1], planes[1:] + tilt * noise[1:]
        return jnp.concatenate([disparity.clip(*span), slopes.clip(-_STEEPEST, _STEEPEST)]).astype(planes.dtype)

    def adopt(theirs: Planes, dx: Int[Array, "h w"], dy: Int[Array, "h w"]) -> Planes:
        planes = restate(theirs, -stride * dx, -stride * dy)
        return planes.at[0].set(planes[0].clip(*span))

    def one_round(planes: Planes, key: PRNGKeyArray) -> tuple[Planes, None]:
        matching, around = matcher(windows, planes), _adjacent(planes)

        def cost(own: Planes) -> Float[Array, "h w"]:
            total = matching(own)
            for link, theirs, (dx, dy) in zip(links, around, _SIDES.values(), strict=True):
                here = own[0] - restate(theirs, -stride * dx, -stride * dy)[0]
                there = restate(own, stride * dx, stride * dy)[0] - theirs[0]
                gap = here**2 + there**2
                total += link * gap / (gap + _GAP**2)
            return total

        return patchmatch(cost, perturb, planes, key, jumps=[level.jumps], scales=[scales], adopt=adopt)[0], None

    return lax.scan(one_round, start, jax.random.split(key, level.rounds))[0]

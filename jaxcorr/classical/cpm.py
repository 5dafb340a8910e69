"""Matches for large motion: PatchMatch on a grid of seeds, from a coarse image to the full one."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxcorr import ops
from jaxcorr.classical.patchmatch import patchmatch
from jaxcorr.ops import Image, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.descriptors import census_word
from jaxcorr.ops.resizing import scaled_size

_SMALLEST = 20  # The shortest side of a level.
_SPACING = 3  # A patch is 3x3 descriptors, this many pixels of their level apart.
_RADIUS = 64  # Of the widest random search, in pixels of each level.
_LOYALTY = 12  # How many bits better a match must be, if it is far from the last level's.
_TOLERANCE = 3.5  # How far, in pixels, a match may be from undoing the one that comes back.
_WORST = 90  # Of a valid match's 216 bits, at most this many differ; by chance, half do.
_DOUBT = 50  # And this many fewer if it spans the image, since a wide search finds more that look alike.
_SPECKLE = 20  # A region of at most this many seeds that move alike may be a chance match.

# The rounds at each level. Scales are shares of the radius, but for one that stands for the other image's offer.
_OFFER, _PIXEL = 2, 1 / _RADIUS
_WIDE = (*[1] * 8, *[1 / 2] * 4, 1 / 4, 1 / 8, 1 / 16, _PIXEL)
_SCALES = (_OFFER, *_WIDE), _WIDE, _WIDE, (1 / 4, 1 / 16, 1 / 32, _PIXEL), (1 / 32, _PIXEL), (_PIXEL,), (_PIXEL,)
_JUMPS = (1,), (1,), (1,), (4, 1), (2,), (1,), (1,)


class Matches(NamedTuple):
    """Of a grid of cells that covers the first image as `ops.resize` does.

    Attributes:
        flow: In the image's pixels.
        valid: Which to trust.
    """

    flow: Float[Array, "*B h w 2"]
    valid: Bool[Array, "*B h w"]


@batched
def cpm_matches(
    image1: Image, image2: Image, *, step: int = 4, speckle_size: int = _SPECKLE, key: PRNGKeyArray | None = None
) -> Matches:
    """Finds where a grid of patches went, however far, to a whole pixel. It has no gradient.

    Every level has all the seeds, so that small objects keep theirs. A match is valid if the search from the second
    image leads back to it, the patches are alike, and enough of its neighbours agree.

    Args:
        image1: Grey or RGB.
        image2: The next frame. Exposure does not matter.
        step: The distance between seeds, in pixels.
        speckle_size: Regions of at most this many seeds that move alike are not valid.
        key: For the random search; by default a fixed one.

    References:
        Hu, Song and Li, "Efficient Coarse-to-Fine PatchMatch for Large Displacement Optical Flow", CVPR 2016.
    """
    if step < 1 or image1.shape != image2.shape:
        raise ValueError(f"Need a step from 1 and images of one shape, got {step}, {image1.shape} and {image2.shape}.")
    size, grid = image1.shape[:2], scaled_size(image1.shape, 1 / step)
    count = 1 + max(int(math.log2(min(size) / _SMALLEST)), 0)
    greys = lax.stop_gradient(jnp.stack([ops.to_grey(image1), ops.to_grey(image2)]))
    levels = ops.pyramid(ops.gaussian_filter(greys, 1.0), count)[::-1]
    sizes = np.array([level.shape[1:3] for level in levels], np.int32)
    tables = lax.map(lambda own: jnp.concatenate([_describe(level).ravel() for level in own]), levels)

    # All levels lie in one flat array, so that the search compiles once. The last is searched twice, to trade offers.
    lengths, order = (sizes + 2 * _SPACING).prod(axis=1, dtype=np.int32), [*range(count), count - 1]
    firsts, keys = np.cumsum(lengths, dtype=np.int32) - lengths, jax.random.key(0) if key is None else key

    def refine(state: tuple[Array, Array], level: tuple) -> tuple[tuple[Array, Array], Array]:
        (flows, offers), (first, sides, own_keys) = state, level
        jobs = tables, tables[::-1], flows, offers[::-1], own_keys
        flows, offers, costs = lax.map(lambda job: _search(*job, first=first, size=sides), jobs)
        return (flows, offers), costs[0]

    still = jnp.zeros((2, 2, *grid), jnp.float32)
    searches = firsts[order], sizes[order], jax.random.split(keys, (count + 1, 2))
    (flows, _), costs = lax.scan(refine, (still, still), searches)
    forward, backward = jnp.round(jnp.moveaxis(flows, 1, -1) * sizes[-1, ::-1])
    cells = jnp.array([grid[1] / size[1], grid[0] / size[0]])
    ends = ops.pixel_grid(*grid) + forward * cells
    miss = jnp.linalg.norm(forward + ops.sample(backward, ends, fill=None), axis=-1)
    valid = ops.inside(ends, *grid) & (miss <= _TOLERANCE)
    valid &= costs[-1] + _DOUBT / max(size) * jnp.linalg.norm(forward, axis=-1) <= _WORST
    return Matches(forward, coherent(forward, valid, speckle_size))


def coherent(flow: Float[Array, "h w 2"], valid: Bool[Array, "h w"], size: int = _SPECKLE) -> Bool[Array, "h w"]:
    """The valid matches in regions of over `size` that move alike."""
    projected = flow[..., 0] + 0.7 * flow[..., 1]  # Unrelated matches seldom agree even in one direction.
    return ops.remove_speckles(projected, valid, max_size=size, tolerance=3.0)


def _describe(grey: Float[Array, "H W 1"]) -> UInt32[Array, "h w"]:
    """The census of each pixel as one word, with a rim for the patches."""
    return jnp.pad(materialize(census_word(grey)), _SPACING, mode="edge")


def _search(
    own: UInt32[Array, " N"],
    other: UInt32[Array, " N"],
    flow: Float[Array, "2 h w"],
    offer: Float[Array, "2 h w"],
    key: PRNGKeyArray,
    first: Int[Array, ""],
    size: Int[Array, "2"],
) -> tuple[Float[Array, "2 h w"], Float[Array, "2 h w"], Int[Array, "h w"]]:
    """A better flow at the level that starts at `first`, its offer to the other image, and its costs.

    Flows are in shares of the image's sides, and so hold at any level.
    """
    grid, sides, pitch = flow.shape[1:], size[::-1, None, None], size[1] + 2 * _SPACING
    shares = (jnp.moveaxis(ops.pixel_grid(*grid), -1, 0) + 0.5) / jnp.array(grid[::-1])[:, None, None]
    seeds, start, offered = materialize(
        [jnp.int32(shares * sides), *(jnp.int32(jnp.round(f * sides)) for f in (flow, offer))]
    )

    def patches(table: Array, points: Int[Array, "2 h w"]) -> list[UInt32[Array, "h w"]]:
        x, y = points.clip(0, sides - 1)
        corner = materialize(first + y * pitch + x)
        places = (corner + _SPACING * (row * pitch + column) for row, column in np.ndindex(3, 3))
        return [table.at[place].get(mode="promise_in_bounds", wrap_negative_indices=False) for place in places]

    wanted = materialize(patches(own, seeds))

    def cost(flow: Int[Array, "2 h w"]) -> Int[Array, "h w"]:
        bits = sum(lax.population_count(a ^ b) for a, b in zip(wanted, patches(other, seeds + flow), strict=True))
        away = jnp.maximum(*jnp.abs(flow - start))
        return jnp.int32(bits) + (first > 0) * (2 * (away - 2)).clip(0, _LOYALTY)

    def perturb(key: PRNGKeyArray, flow: Int[Array, "2 h w"], scale: Float[Array, ""]) -> Int[Array, "2 h w"]:
        far, bits = jnp.int32(scale * _RADIUS), jax.random.bits(key, grid, jnp.uint32)
        moved = flow + (jnp.int32(jnp.stack([bits >> 16, bits & 0xFFFF])) * (2 * far + 1) >> 16) - far
        return jnp.where(scale == _OFFER, offered, (seeds + moved).clip(0, sides - 1) - seeds)

    best, costs = patchmatch(cost, perturb, start, key, jumps=_JUMPS, scales=_SCALES)
    flow = jnp.float32(best / sides)
    return flow, _reverse(flow, shares + flow, costs), costs


def _reverse(
    flow: Float[Array, "2 h w"], ends: Float[Array, "2 h w"], costs: Int[Array, "h w"]
) -> Float[Array, "2 h w"]:
    """For each cell, the way back of the best match that ends in it. So an object need be found from one side only."""
    (height, width), costs = costs.shape, costs.ravel()
    x, y = (jnp.int32(end * side).clip(0, side - 1) for end, side in zip(ends, (width, height), strict=True))
    cell = (y * width + x).ravel()
    wins = costs == jnp.full_like(costs, costs.max()).at[cell].min(costs)[cell]
    winner = jnp.zeros_like(cell).at[cell].max(jnp.where(wins, jnp.arange(cell.size, dtype=cell.dtype), 0))
    return -flow.reshape(2, -1)[:, winner].reshape(flow.shape)

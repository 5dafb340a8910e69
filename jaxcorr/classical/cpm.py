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
from jaxcorr.ops.resizing import scaled_size

_SMALLEST = 20  # The shortest side of a level.
_SPACING = 4  # A patch is 3x3 descriptors, this many pixels of their level apart.
_TOLERANCE = 2.0  # How far, in pixels, a match may be from undoing the one that comes back.
_SPECKLE = 12  # A region of at most this many seeds that move alike is a chance match.
_BLUR = 0.7
_SCALES = ((1, 1 / 4, 1 / 16), (1 / 2, 1 / 8, 1e-9), (1e-9,))
_JUMPS = ((1,), (3,), (1,))
_NARROW = 4.0


class Matches(NamedTuple):
    """Of a grid of cells that covers the first image as `ops.resize` does.

    Attributes:
        flow: In the image's pixels.
        valid: Which to trust.
    """

    flow: Float[Array, "*B h w 2"]
    valid: Bool[Array, "*B h w"]


@batched
def cpm_matches(image1: Image, image2: Image, *, step: int = 4, key: PRNGKeyArray | None = None) -> Matches:
    """Finds where a grid of patches went, however far, to a whole pixel. It has no gradient.

    Every level has all the seeds, so that small objects keep theirs. A match is valid if the search from the second
    image leads back to it, and enough of its neighbours agree.

    Args:
        image1: Grey or RGB.
        image2: The next frame. Exposure does not matter.
        step: The distance between seeds, in pixels.
        key: For the random search; by default a fixed one.

    References:
        Hu, Song and Li, "Efficient Coarse-to-Fine PatchMatch for Large Displacement Optical Flow", CVPR 2016.
    """
    if step < 1 or image1.shape != image2.shape:
        raise ValueError(f"Need a step from 1 and images of one shape, got {step}, {image1.shape} and {image2.shape}.")
    size, grid = image1.shape[:2], scaled_size(image1.shape, 1 / step)
    count = 1 + max(int(math.log2(min(size) / _SMALLEST)), 0)
    greys = ops.standard_grey(lax.stop_gradient(jnp.stack([ops.to_float(image1), ops.to_float(image2)])))
    levels = ops.pyramid(ops.gaussian_filter(greys, _BLUR), count)[::-1]
    sizes = np.array([level.shape[1:3] for level in levels], np.int32)
    tables = lax.map(lambda own: jnp.concatenate([_describe(level).ravel() for level in own]), levels)

    keys = jax.random.split(jax.random.key(0) if key is None else key)
    forward, backward = lax.map(lambda job: _search(*job, sizes, grid), (tables, tables[::-1], keys))
    cells = jnp.array([grid[1] / size[1], grid[0] / size[0]])
    ends = ops.pixel_grid(*grid) + forward * cells
    miss = jnp.linalg.norm(forward + ops.sample(backward, ends, fill=None), axis=-1)
    valid = ops.inside(ends, *grid) & (miss <= _TOLERANCE)
    projected = forward[..., 0] + 0.7 * forward[..., 1]
    return Matches(forward, ops.remove_speckles(projected, valid, max_size=_SPECKLE, tolerance=3.0))


def _describe(grey: Float[Array, "H W 1"]) -> UInt32[Array, "h w"]:
    """The census of each pixel as one word, with a rim for the patches."""
    census = ops.census(grey, 5).astype(jnp.uint32)
    return jnp.pad(materialize(census[..., 0] | census[..., 1] << 8 | census[..., 2] << 16), _SPACING, mode="edge")


def _search(
    own: UInt32[Array, " N"],
    other: UInt32[Array, " N"],
    key: PRNGKeyArray,
    sizes: Int[np.ndarray, "L 2"],
    grid: tuple[int, int],
) -> Float[Array, "h w 2"]:
    """The descriptors of all levels lie in one flat array, coarsest first, so that the search compiles once."""
    shares = (jnp.moveaxis(ops.pixel_grid(*grid), -1, 0) + 0.5) / jnp.array(grid[::-1])[:, None, None]

    def refine(flow: Float[Array, "2 h w"], level: tuple[Array, ...]) -> tuple[Array, None]:
        """The `flow` is in shares of the image's sides."""
        first, (height, width), radius, key = level
        sides, pitch = jnp.stack([width, height])[:, None, None], width + 2 * _SPACING
        seeds = materialize((shares * sides).astype(jnp.int32))

        def patches(table: Array, points: Int[Array, "2 h w"]) -> list[UInt32[Array, "h w"]]:
            x, y = points.clip(0, sides - 1)
            corner = materialize(first + y * pitch + x)
            places = (corner + _SPACING * (row * pitch + column) for row, column in np.ndindex(3, 3))
            return [table.at[place].get(mode="promise_in_bounds", wrap_negative_indices=False) for place in places]

        wanted = materialize(patches(own, seeds))

        def cost(flow: Int[Array, "2 h w"]) -> Int[Array, "h w"]:
            bits = sum(lax.population_count(a ^ b) for a, b in zip(wanted, patches(other, seeds + flow), strict=True))
            return jnp.int32(bits)

        def perturb(key: PRNGKeyArray, flow: Array, scale: Array) -> Array:
            far = jnp.maximum(scale * radius, 1).astype(jnp.int32)
            bits = jax.random.bits(key, grid, jnp.uint32)
            moved = flow + (jnp.int32(jnp.stack([bits >> 16, bits & 0xFFFF])) * (2 * far + 1) >> 16) - far
            return (seeds + moved).clip(0, sides - 1) - seeds

        start = jnp.round(flow * sides).astype(jnp.int32)
        return patchmatch(cost, perturb, start, key, jumps=_JUMPS, scales=_SCALES)[0] / sides, None

    lengths = (sizes + 2 * _SPACING).prod(axis=1, dtype=np.int32)
    radii = np.full(len(sizes), sizes[0].max() / _NARROW, np.float32)
    radii[0] = sizes[0].max() / 2
    levels = np.cumsum(lengths, dtype=np.int32) - lengths, sizes, radii, jax.random.split(key, len(sizes))
    flow = lax.scan(refine, jnp.zeros((2, *grid), jnp.float32), levels)[0]
    return jnp.round(jnp.moveaxis(flow, 0, -1) * sizes[-1, ::-1])

"""Disparity from a rectified pair, by a slanted plane at every pixel."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jaxcorr import ops
from jaxcorr.classical.postprocessing import check_disparity, refine_disparity, with_guards, without_guards
from jaxcorr.classical.slanted_planes import Cost, Level, Planes, Windows, search_planes
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.descriptors import census_word
from jaxcorr.ops.loops import at_once
from jaxcorr.results import StereoResult

_LEVELS = (
    Level(stride=6, radius=4, spacing=3, rounds=7, jumps=(5, 1), guesses=6, reach=None, stiffness=0.5),
    Level(stride=3, radius=3, spacing=2, rounds=3, jumps=(3, 1), guesses=5, reach=None, stiffness=1.5),
    Level(stride=1, radius=2, spacing=1, rounds=2, jumps=(4, 1), guesses=1, reach=1.0, stiffness=4.0),
)
_PHASES = 8  # The right image is described at this many places for each pixel.
_SLOPE_STEPS = 200
_SLOPE_CAP = 6
_CENSUS_CAP = 10
_OUTSIDE_COST = 0.8  # A little below a chance match, so that a surface can continue past the right image's edge.


@batched
def patchmatch_stereo(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    smoothness: Scalar = 0.1,
    contrast: Scalar = 0.1,
    key: PRNGKeyArray | None = None,
) -> StereoResult:
    """Finds for each pixel the slanted plane along which its window matches best. It has no gradient.

    Both images are searched, for a left-right check. Costs, of census and slope, lie in 0..1.

    Args:
        left: The reference image. Exposure and bit depth do not matter, and may differ from the right image's.
        right: The other image of the rectified pair.
        max_disparity: One past the last disparity to search. The range does not change the time or the memory.
        min_disparity: The first.
        smoothness: The cost of a plane that agrees with none of its neighbours'.
        contrast: A pixel counts less in a window, by a factor of e, for each such difference from the colour of the
            middle; in standard deviations of the image.
        key: For the random start and search; by default a fixed one.

    References:
        Bleyer, Rhemann and Rother, "PatchMatch Stereo - Stereo Matching with Slanted Support Windows", BMVC 2011.
    """
    searched = with_guards(min_disparity, max_disparity)
    left, right, smoothness, contrast = lax.stop_gradient(
        (ops.to_float(left), ops.to_float(right), smoothness, contrast)
    )
    span = float(searched[0]), float(searched[1] - 1)

    def search(pair: Float[Array, "2 H W C"]) -> tuple[Float[Array, "H W"], Float[Array, "H W"]]:
        own, other = ops.standard_grey(pair)
        matcher = functools.partial(_matcher, _describe_between_pixels(other))
        guide, drawn = ops.standard_channels(pair[0]), jax.random.key(0) if key is None else key
        planes, windows = search_planes(matcher, _describe(own), guide, span, drawn, _LEVELS, smoothness, contrast)
        return planes[0], matcher(windows, planes)(planes)

    # In a mirror, the right image is the left one.
    pairs = jnp.stack([jnp.stack([left, right]), jnp.stack([right, left])[:, :, ::-1]]).astype(jnp.float32)
    (disparity, mirrored), (cost, _) = lax.map(search, pairs)
    valid = check_disparity(disparity, mirrored[:, ::-1], searched, tolerance=0.7)
    result = refine_disparity(disparity, (1 - cost**2).clip(0, 1), valid, *pairs[0])
    return without_guards(result, min_disparity, max_disparity)


def _describe(grey: Float[Array, "H W 1"]) -> UInt32[Array, "H W"]:
    """One word for each pixel: 24 census bits, and above them the horizontal slope."""
    slope = jnp.clip(jnp.round(_SLOPE_STEPS * ops.derivatives(grey, 3)[0][..., 0]), -127, 127) + 127
    return materialize(census_word(grey) | slope.astype(jnp.uint32) << 24)


def _describe_between_pixels(grey: Float[Array, "H W 1"]) -> UInt32[Array, "H W P"]:
    """Census bits cannot be interpolated, so the image is. A match at any disparity then costs one look-up."""
    y, x = jnp.indices(grey.shape[:2], dtype=jnp.float32)

    def shifted(shift: Float[Array, ""]) -> UInt32[Array, "H W"]:
        return _describe(materialize(ops.sample_at(grey, x + shift, y, fill=None, interpolation="cubic")))

    return materialize(jnp.moveaxis(lax.map(shifted, jnp.arange(_PHASES, dtype=jnp.float32) / _PHASES), 0, -1))


def _matcher(right: UInt32[Array, "H W P"], windows: Windows, _: Planes) -> Cost:
    height, length, words = len(right), right[0].size, right.ravel()

    def cost(planes: Planes) -> Float[Array, "h w"]:
        def add(total: Array, sample: tuple[Array, Array, Array]) -> tuple[Array, None]:
            (dx, dy), own, weight = sample
            match = windows.x + dx - (planes[0] + planes[1] * dx + planes[2] * dy)
            place, row = jnp.floor(_PHASES * match + 0.5), (windows.y + dy).clip(0, height - 1).astype(jnp.int32)
            index = row * length + place.clip(0, length - 1).astype(jnp.int32)
            other = materialize(words.at[materialize(index)].get(mode="promise_in_bounds", wrap_negative_indices=False))
            distance = _distance(own, other) / (_CENSUS_CAP + _SLOPE_CAP)
            return total + weight * jnp.where((place >= 0) & (place < length), distance, _OUTSIDE_COST), None

        samples = windows.offsets, windows.values, windows.weights
        return lax.scan(add, jnp.zeros_like(planes[0]), samples, unroll=at_once(8))[0]

    return cost


def _distance(first: UInt32[Array, "h w"], second: UInt32[Array, "h w"]) -> Int[Array, "h w"]:
    census = lax.population_count((first ^ second) << 8).astype(jnp.int32)
    slope = jnp.abs((first >> 24).astype(jnp.int32) - (second >> 24).astype(jnp.int32))
    return jnp.minimum(census, _CENSUS_CAP) + jnp.minimum(slope, _SLOPE_CAP)

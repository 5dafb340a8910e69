"""Disparity from a rectified pair: describe, match, regularise, read out, clean up."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Real, UInt8

from jaxcorr import ops
from jaxcorr.classical.belief_propagation import belief_propagation
from jaxcorr.classical.pairwise import Truncated
from jaxcorr.classical.sgm import BYTE_LIMIT, edge_weights, semi_global_matching
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import channels_first, disparity_sweep, hamming_distance
from jaxcorr.ops.filters import box_sum
from jaxcorr.results import StereoResult

_SLOPE_STEPS = 200  # Slopes are counted in this many steps for one standard deviation of the image.
_SLOPE_CAP = 4  # With 24 census bits, the costs of 3x3 pixels then just fit in a byte.
_OUTSIDE_COST = 28  # Between a good and a chance match, so that a surface can continue past the right image's edge.


@batched
def sgm_stereo(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    p1: Scalar = 24.0,
    p2: Scalar = 150.0,
    contrast: Scalar = 0.15,
    paths: int = 8,
    speckle_size: int = 100,
) -> StereoResult:
    """Semi-global matching of census and slope costs, which lie in 0..63. All in narrow integers: no gradient.

    Args:
        left: The reference image. Exposure and bit depth do not matter, and may differ from the right image's.
        right: The other image of the rectified pair.
        max_disparity: One past the last disparity to search.
        min_disparity: The first.
        p1: The penalty for a step of one disparity. Penalties above 85 count as 85.
        p2: The penalty for a larger jump, where the image is flat. Across edges it falls towards `p1`.
        contrast: The step in intensity that halves `p2`, in standard deviations of the image.
        paths: 4 or 8.
        speckle_size: Isolated regions of at most this many pixels are mismatches.

    References:
        Hirschmüller, "Stereo Processing by Semiglobal Matching and Mutual Information", TPAMI 2008.
    """
    left, right = ops.standard_grey(left), ops.standard_grey(right)
    cost = _census_and_slope_volume(left, right, min_disparity, max_disparity)
    jumps = jnp.maximum(p2 * edge_weights(left, contrast, paths=paths), p1)
    total = semi_global_matching(cost, p1, jumps, paths=paths, limit=BYTE_LIMIT)
    return doubt_blank(read_disparity(total, min_disparity=min_disparity, speckle_size=speckle_size), left)


@batched
def belief_propagation_stereo(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    slope: Scalar = 1.0,
    cap: Scalar = 4.0,
    contrast: Scalar = 0.08,
    iterations: int = 5,
    levels: int = 4,
    subpixel: bool = False,
) -> StereoResult:
    """Min-sum `belief_propagation`, coarse to fine, with a truncated linear term. It has no gradient.

    A pixel's cost, in 0..2.5, is of its own colour, slope and census. With no window, thin objects keep their width.

    Args:
        left: The reference image.
        right: The other image of the rectified pair.
        max_disparity: One past the last disparity to search.
        min_disparity: The first.
        slope: The penalty for each step of disparity between neighbours, where the image is flat.
        cap: The largest penalty there.
        contrast: The step in any channel that halves both, in its standard deviations.
        iterations: For each level.
        levels: How many grids there are.
        subpixel: Fit a V to the beliefs around each label. By default disparities are the whole labels themselves.
    """
    span = {"min_disparity": min_disparity, "max_disparity": max_disparity}
    pair = lax.stop_gradient(ops.to_float(left)), lax.stop_gradient(ops.to_float(right))
    colours, greys = ([describe(image) for image in pair] for describe in (ops.standard_channels, ops.standard_grey))
    slopes = (ops.derivatives(grey, 3)[0] for grey in greys)
    cost = (
        jnp.minimum(ops.sad_volume(*colours, window=1, fill=0.2, **span) / 0.5, 0.5)
        + jnp.minimum(ops.sad_volume(*slopes, window=1, fill=0.032, **span) / 0.04, 1)
        + ops.census_volume(*greys, fill=11, **span) / 24
    )
    steps = [jnp.abs(jnp.roll(colours[0], -1, axis) - colours[0]).max(axis=-1) for axis in (1, 0)]
    links = contrast / (contrast + jnp.stack(steps, axis=-1))
    beliefs = belief_propagation(cost, Truncated(slope, cap), iterations, weights=links, levels=levels)
    label = ops.winner_take_all(beliefs, fit="equiangular" if subpixel else None)
    disparity, valid = mend_disparity(
        beliefs - beliefs.min(axis=-1, keepdims=True), label, pair[0], min_disparity=min_disparity
    )
    return doubt_blank(StereoResult(disparity, valid * ops.margin_confidence(beliefs, label), valid), greys[0])


def doubt_blank(result: StereoResult, left: Float[Array, "H W 1"]) -> StereoResult:
    """Where the image is blank, the penalties alone pick a clear winner."""
    texture = ops.box_filter(jnp.abs(ops.derivatives(left, 3)[0]), 5)[..., 0]
    return StereoResult(result.disparity, result.confidence * texture / (texture + 0.002), result.valid & (texture > 0))


@batched
def block_matching(
    left: Image, right: Image, *, max_disparity: int, min_disparity: int = 0, window: int = 9, speckle_size: int = 100
) -> StereoResult:
    """Gives each pixel the disparity at which its window correlates best (ZNCC), with no smoothness term.

    `window` is the side of the square. The other arguments are those of `sgm_stereo`.
    """
    left, right = ops.standard_grey(left), ops.standard_grey(right)
    cost = ops.zncc_volume(
        left, right, min_disparity=min_disparity, max_disparity=max_disparity, window=window, epsilon=1e-4, fill=1.0
    )
    return read_disparity(cost, min_disparity=min_disparity, speckle_size=speckle_size)


@batched
def read_disparity(cost: Real[Array, "H W D"], *, min_disparity: int = 0, speckle_size: int = 100) -> StereoResult:
    """Turns any volume of non-negative costs into a dense disparity map.

    The steps are winner-take-all with a sub-pixel fit, a left-right check, speckle removal, filling from the
    background, and a median.
    """
    label = ops.winner_take_all(cost, fit="equiangular")
    disparity = label + min_disparity
    valid = ops.left_right_check(disparity, ops.right_disparity(cost, min_disparity=min_disparity))
    valid = ops.remove_speckles(disparity, valid, max_size=speckle_size, reach=(speckle_size + 3) // 4)
    disparity = ops.median_filter(ops.fill_holes(disparity, valid)[..., None], 9, separable=True)[..., 0]
    return StereoResult(disparity, jnp.where(valid, ops.margin_confidence(cost, label), 0), valid)


@batched
def mend_disparity(
    cost: Real[Array, "H W D"], label: Float[Array, "H W"], left: Float[Array, "H W C"], *, min_disparity: int = 0
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    """The disparity of these labels, cleaned with more care than by `read_disparity`; and the pixels that were kept.

    The steps are a left-right check, speckle removal, `ops.fill_mismatches`, and a median guided by the left image.
    """
    disparity, from_right = label + min_disparity, ops.right_disparity(cost, min_disparity=min_disparity)
    valid = ops.remove_speckles(disparity, ops.left_right_check(disparity, from_right), max_size=40, reach=10)
    filled, guide = ops.fill_mismatches(disparity, valid, from_right), ops.standard_channels(lax.stop_gradient(left))
    return ops.median_filter(ops.guided_median(filled, guide, 0.3 + 0.7 * valid)[..., None], 3)[..., 0], valid


def _census_and_slope_volume(
    left: Float[Array, "H W 1"], right: Float[Array, "H W 1"], min_disparity: int, max_disparity: int
) -> UInt8[Array, "H W D"]:
    """The census distance plus the capped difference of the horizontal slopes, over a 3x3 window."""

    def describe(image: Float[Array, "H W 1"]) -> UInt8[Array, "4 H W"]:
        slope = jnp.clip(jnp.round(_SLOPE_STEPS * ops.derivatives(image, 3)[0]), -63, 63)
        return channels_first(jnp.concatenate([(slope + 63).astype(jnp.uint8), ops.census(image, 5)], axis=-1))

    own = describe(left)

    def compare(other: UInt8[Array, "4 H W"]) -> UInt8[Array, "H W"]:
        slope = jnp.maximum(own[0], other[0]) - jnp.minimum(own[0], other[0])
        return box_sum(materialize(hamming_distance(own[1:], other[1:]) + jnp.minimum(slope, _SLOPE_CAP)), 3) >> 2

    return disparity_sweep(compare, describe(right), min_disparity, max_disparity, _OUTSIDE_COST)

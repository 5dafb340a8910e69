"""Disparity from a rectified pair: describe, match, regularise, read out, clean up."""

import jax.numpy as jnp
from jax import lax

from jaxcorr import ops
from jaxcorr.classical.belief_propagation import belief_propagation
from jaxcorr.classical.census_cost import FULL_GAIN, census_and_slope_volume
from jaxcorr.classical.pairwise import Truncated
from jaxcorr.classical.postprocessing import (
    check_disparity,
    read_disparity,
    refine_disparity,
    with_guards,
    without_guards,
)
from jaxcorr.classical.sgm import BYTE_LIMIT, color_edge_weights, semi_global_matching
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.results import StereoResult


@batched
def sgm_stereo(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    p1: Scalar = 80.0,
    p2: Scalar = 235.0,
    contrast: Scalar = 0.08,
    paths: int = 8,
    speckle_size: int = 40,
) -> StereoResult:
    """Semi-global matching of census and slope costs, which lie in 0..72. All in narrow integers: no gradient.

    Args:
        left: The reference image. Exposure and bit depth do not matter, and may differ from the right image's.
        right: The other image of the rectified pair.
        max_disparity: One past the last disparity to search.
        min_disparity: The first.
        p1: The penalty for a step of one disparity, where the image is flat.
        p2: The penalty for a larger jump there. Costs and penalties are scaled down together until both fit in the
            bytes of the paths, so the larger they are, the more coarsely the costs are counted.
        contrast: The step in intensity that halves both, in standard deviations of the image.
        paths: 4 or 8.
        speckle_size: Isolated regions of at most this many pixels are mismatches.

    References:
        Hirschmüller, "Stereo Processing by Semiglobal Matching and Mutual Information", TPAMI 2008.
    """
    searched, pair = with_guards(min_disparity, max_disparity), (ops.to_float(left), ops.to_float(right))
    p2 = jnp.maximum(p1, p2)
    gain = jnp.maximum(FULL_GAIN * BYTE_LIMIT / jnp.maximum(p2, BYTE_LIMIT), 1).astype(jnp.uint16)
    cost = census_and_slope_volume(*pair, searched, gain)
    edges = gain / FULL_GAIN * color_edge_weights(pair[0], contrast, paths=paths)
    total = semi_global_matching(cost, p1 * edges, p2 * edges, paths=paths, limit=BYTE_LIMIT)
    result = read_disparity(total, *pair, min_disparity=searched[0], speckle_size=speckle_size)
    return without_guards(result, min_disparity, max_disparity)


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
    low, high = with_guards(min_disparity, max_disparity)
    span = {"min_disparity": low, "max_disparity": high}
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
    from_right = ops.right_disparity(beliefs - beliefs.min(axis=-1, keepdims=True), min_disparity=low)
    valid = check_disparity(label + low, from_right, (low, high))
    result = refine_disparity(label + low, ops.margin_confidence(beliefs, label), valid, *pair)
    result = result if subpixel else result._replace(disparity=jnp.round(result.disparity))
    return without_guards(result, min_disparity, max_disparity)


@batched
def block_matching(
    left: Image, right: Image, *, max_disparity: int, min_disparity: int = 0, window: int = 9, speckle_size: int = 100
) -> StereoResult:
    """Gives each pixel the disparity at which its window correlates best (ZNCC), with no smoothness term.

    `window` is the side of the square. The other arguments are those of `sgm_stereo`.
    """
    (low, high), pair = with_guards(min_disparity, max_disparity), (ops.to_float(left), ops.to_float(right))
    greys = (ops.standard_grey(image) for image in pair)
    cost = ops.zncc_volume(*greys, min_disparity=low, max_disparity=high, window=window, epsilon=1e-4, fill=1.0)
    result = read_disparity(cost, *pair, min_disparity=low, speckle_size=speckle_size)
    return without_guards(result, min_disparity, max_disparity)

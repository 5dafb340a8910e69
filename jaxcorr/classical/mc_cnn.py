"""The steps with which MC-CNN turns any matching cost into a disparity map."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.postprocessing import read_labels
from jaxcorr.classical.sgm import SHORT_LIMIT, edge_weights, semi_global_matching
from jaxcorr.ops import Scalar, batched
from jaxcorr.results import StereoResult

_COST_STEPS = 128  # A cost of 1 is counted in this many steps.


@batched
def mc_cnn_pipeline(
    cost: Float[Array, "H W D"],
    left: Float[Array, "H W C"],
    right: Float[Array, "H W C"],
    *,
    min_disparity: int = 0,
    p1: Scalar = 1.5,
    p2: Scalar = 18.0,
    contrast: Scalar = 0.05,
    aggregations: int = 1,
    likeness: Scalar = 0.05,
    outside: Scalar = 0.7,
) -> StereoResult:
    """Cross-based aggregation, SGM, a sub-pixel fit, `read_disparity`'s post-processing and a bilateral filter.

    SGM counts in integers, so there is no gradient. Its penalties see only the left image's edges, and the right
    image's disparities come from the same volume. A winner on the first or the last label is not valid.

    Args:
        cost: About 0 for a sure match, and 1 for a chance one.
        left: The reference image.
        right: The other one.
        min_disparity: That of the first label.
        p1: The penalty for a step of one disparity, where the image is flat. Edges lower it.
        p2: That for a larger jump. What is left of either above 16 counts as 16.
        contrast: The step in intensity that halves both, in standard deviations of the image.
        aggregations: How often `ops.cross_aggregate` runs, before SGM and again after it.
        likeness: Its threshold.
        outside: The cost of a match beyond the right image's edge.

    References:
        Žbontar and LeCun, "Stereo Matching by Training a Convolutional Neural Network to Compare Image Patches",
        JMLR 2016, section 4.
    """
    greys = ops.standard_grey(left), ops.standard_grey(right)

    def aggregate(volume: Array) -> Array:
        options = {"min_disparity": min_disparity, "threshold": likeness, "iterations": aggregations}
        return ops.cross_aggregate(volume, *greys, **options) if aggregations else volume

    x = jnp.arange(cost.shape[1])[:, None] - min_disparity - jnp.arange(cost.shape[2])
    cost = aggregate(jnp.where((x >= 0) & (x < cost.shape[1]), cost, outside))
    steps, edges = (
        jnp.round(_COST_STEPS * cost.clip(0, 2)).astype(jnp.int16),
        _COST_STEPS * edge_weights(greys[0], contrast),
    )
    total = aggregate(semi_global_matching(steps, p1 * edges, p2 * edges, limit=SHORT_LIMIT))
    result = read_labels(total, ops.winner_take_all(total), left, right, min_disparity)
    return result._replace(disparity=ops.bilateral_filter(result.disparity, result.disparity))

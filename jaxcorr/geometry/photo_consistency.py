"""How well a view agrees with its sources on each plane of a sweep, by ZNCC."""

import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from jaxcorr.geometry.sweep import warp_homography
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import zncc_against
from jaxcorr.ops.filters import weighted_sum
from jaxcorr.ops.loops import map_in_groups
from jaxcorr.ops.median import sort_elementwise

CHANCE_COST = 64
"""The cost of windows that do not correlate. Identical ones cost 0."""

_UNSEEN_COST = 0.7  # Between a good and a chance match, so that leaving a source's frame neither wins nor loses.
_WORSE_HALF_WEIGHT = 0.4


def plane_costs(
    own: Float[Array, "h W"], others: Float[Array, "S H W 1"], homographies: Float[Array, "D S 3 3"], window: int
) -> UInt8[Array, "D h W"]:
    """One minus the correlation of standard grey images, merged over the sources; one plane and source at a time."""
    correlation = zncc_against(own[None], window, 1e-5)

    def source_cost(source: tuple[Float[Array, "H W 1"], Float[Array, "3 3"]]) -> Float[Array, "h W"]:
        warped, seen = warp_homography(*source, (own.shape[0], own.shape[1]), fill=None)
        return materialize(jnp.where(seen, 1 - correlation(materialize(warped)[None, ..., 0]), _UNSEEN_COST))

    def plane_cost(homographies: Float[Array, "S 3 3"]) -> UInt8[Array, "h W"]:
        # A source that cannot see the point matches badly, so at each pixel the worse half counts for less.
        costs = sort_elementwise(list(map_in_groups(source_cost, (others, homographies), 4)))
        weights = [1 if 2 * rank < len(costs) else _WORSE_HALF_WEIGHT for rank in range(len(costs))]
        return materialize(jnp.round(weighted_sum(weights, costs) * (CHANCE_COST / sum(weights))).astype(jnp.uint8))

    return map_in_groups(plane_cost, homographies, 4)

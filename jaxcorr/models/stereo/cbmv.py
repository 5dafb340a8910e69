"""CBMV: a random forest that judges each match by four classical costs and their confidences. It never sees an image.

References:
    Batsos, Cai and Mordohai, "CBMV: A Coalesced Bidirectional Matching Volume for Disparity Estimation", CVPR 2018.
"""

import functools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import classical, ops
from jaxcorr.classical.postprocessing import with_guards
from jaxcorr.models.stereo.network import StereoNetwork, as_prediction
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import correlate
from jaxcorr.ops.loops import map_in_groups
from jaxcorr.results import Prediction

FEATURES = 20

_SIGMAS = np.array([0.1, 8.0, 0.08, 0.08], np.float32)[:, None, None]  # Of each matcher's likelihood.
_UNSEEN = 1e3


def matcher_costs(
    left: Float[Array, "H W 1"], right: Float[Array, "H W 1"], min_disparity: int, max_disparity: int
) -> list[Array]:
    """The volumes of NCC over 3x3, census over 11x11, and the zero-mean SAD and the SAD of Sobel's filter over 5x5."""
    span = {"min_disparity": min_disparity, "max_disparity": max_disparity}
    slopes = (correlate(correlate(image, (1, 2, 1), 0), (-1, 0, 1), 1) for image in (left, right))
    return [
        ops.zncc_volume(left, right, window=3, epsilon=1e-5, **span),
        ops.census_volume(left, right, window=11, **span),
        ops.zsad_volume(left, right, **span),
        ops.sad_volume(*slopes, **span),
    ]


def row_features(row: list[Array], min_disparity: int) -> Float[Array, "20 D W"]:
    """For one row of `matcher_costs`: the four costs; their ratios and likelihoods among the matches of the left pixel;
    and those among the matches of the right one."""
    costs = materialize(jnp.stack([cost.T.astype(jnp.float32) for cost in row]))
    width, disparities = costs.shape[2], min_disparity + np.arange(costs.shape[1])[:, None]

    def along(values: Array, sign: int) -> Array:
        x = jnp.arange(width) + sign * disparities
        moved = jnp.take_along_axis(values, x[None], axis=2, mode="clip")
        return materialize(jnp.where((x >= 0) & (x < width), moved, _UNSEEN))

    def likelihood(costs: Array, best: Array) -> Array:
        return jnp.exp(-(jnp.minimum((costs - best) / _SIGMAS, 10) ** 2) / 2)

    def summary(costs: Array) -> list[Array]:
        best = materialize(costs.min(axis=1, keepdims=True))
        return [best, materialize(likelihood(costs, best)).sum(axis=1, keepdims=True)]

    x = jnp.arange(width) - disparities
    costs = materialize(jnp.where((x >= 0) & (x < width), costs, _UNSEEN))
    of_right = [along(jnp.broadcast_to(part, costs.shape), -1) for part in summary(along(costs, 1))]
    sides = [
        [(best + 1e-4) / (costs + 1e-4), likelihood(costs, best) / total] for best, total in (summary(costs), of_right)
    ]
    return jnp.concatenate([costs, *sides[0], *sides[1]])


@ops.batched
def _mismatch(
    left: Float[Array, "H W 1"],
    right: Float[Array, "H W 1"],
    tested: Float[Array, "T N"],
    thresholds: Float[Array, "T N"],
    leaves: Float[Array, "T L"],
    min_disparity: int,
    max_disparity: int,
) -> Float[Array, "H W D"]:
    def judge(row: list[Array]) -> Float[Array, "W D"]:
        return 1 - ops.forest_predict(row_features(row, min_disparity), tested, thresholds, leaves).T

    return map_in_groups(judge, matcher_costs(left, right, min_disparity, max_disparity), 8)


class CBMV(StereoNetwork):
    """Its weights are the arrays of `ops.forest_predict`, whose leaves are the chance of a true match.

    Attributes:
        trees: How many there are.
        depth: Of each.
        p1: See `classical.mc_cnn_pipeline`.
        p2: Likewise.
        aggregations: Likewise.
    """

    trees: int = 8
    depth: int = 10
    p1: float = 2.25
    p2: float = 14.0
    aggregations: int = 0

    run_options: ClassVar[tuple[str, ...]] = (*StereoNetwork.run_options, "p1", "p2", "aggregations")

    @nn.compact
    def match(
        self, left: Array, right: Array, min_disparity: int, max_disparity: int, keep_all: bool = False
    ) -> Prediction:
        inner = (self.trees, 2**self.depth - 1)
        forest = (
            self.param("tested", functools.partial(jax.random.uniform, maxval=FEATURES), inner),
            self.param("thresholds", jax.random.uniform, inner),
            self.param("leaves", jax.random.uniform, (self.trees, 2**self.depth)),
        )
        left, right = lax.stop_gradient((left, right))
        low, high = with_guards(min_disparity, max_disparity)
        cost = _mismatch(ops.standard_grey(left), ops.standard_grey(right), *forest, low, high)
        options = {"p1": self.p1, "p2": self.p2, "aggregations": self.aggregations, "outside": 0.5}
        result = classical.mc_cnn_pipeline(cost, left, right, min_disparity=low, **options)
        return as_prediction(result, cost if keep_all else None, min_disparity, max_disparity)

"""2D matches over a large range without a 4D volume: keep each point's best few, and let its neighbours choose."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import neighbours

_ROUNDS = 4
_NEARER = 0.05  # What a match at the end of the range loses. It decides between repeats, and where all is flat.


def top_matches(
    features1: Float[Array, "H W C"],
    features2: Float[Array, "H W C"],
    points: Float[Array, "h w 2"],
    *,
    radius: int,
    count: int,
) -> Float[Array, "h w 2"]:
    """The motion of a grid of points, in cells of the feature maps.

    Args:
        features1: Of length at most 1.
        features2: Those of the second image.
        points: Where in `features1` to match from. Those of one row have the same `y`.
        radius: How far to search along each axis.
        count: How many candidates each point keeps.

    References:
        Bai, Luo, Kundu and Urtasun, "Exploiting Semantic Information and Deep Matching for Optical Flow", ECCV 2016.
    """
    queries = ops.sample(features1, points, fill=None)
    targets, scores = _candidates(queries, features2, points, radius, count)
    best = aggregate_candidates(targets - points[:, :, None], scores).argmax(axis=-1)
    target = jnp.take_along_axis(targets, best[..., None, None], axis=2)[:, :, 0]

    steps = jnp.array([[0.0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]])[:, None, None]
    around = jnp.moveaxis((queries * ops.sample(features2, target + steps, fill=None)).sum(axis=-1), 0, -1)
    centre, before, after = around[..., :1], around[..., 1:3], around[..., 3:]
    peak = (after - before) / (2 * jnp.maximum(2 * centre - before - after, 1e-3))  # Of a parabola along each axis.
    return target + peak.clip(-1, 1) - points


def _candidates(
    queries: Float[Array, "h w C"], keys: Float[Array, "H W C"], points: Float[Array, "h w 2"], radius: int, count: int
) -> tuple[Float[Array, "h w K 2"], Float[Array, "h w K"]]:
    """The places with the highest products, and those products. Only one row's are ever all in memory."""
    height, width, channels = keys.shape
    rows = min(2 * radius + 1, height)

    def of_row(row: tuple[Array, Array]) -> tuple[Array, Array]:
        own, places = row
        top = jnp.clip(places[0, 1].astype(int) - radius, 0, height - rows)
        band = lax.dynamic_slice_in_dim(keys, top, rows).reshape(-1, channels)
        dx, dy = jnp.arange(width) - places[:, :1], top + jnp.arange(rows) - places[:, 1:]
        x_loss, y_loss = (materialize(jnp.where(abs(d) <= radius, _NEARER * abs(d) / radius, 4)) for d in (dx, dy))
        scores = materialize(own @ band.T).reshape(-1, rows, width) - x_loss[:, None] - y_loss[..., None]
        scores, index = lax.top_k(scores.reshape(len(own), -1), min(count, rows * width))
        return jnp.stack([index % width, top + index // width], axis=-1).astype(points.dtype), scores

    return lax.map(of_row, (queries, points))


def aggregate_candidates(motions: Float[Array, "h w K 2"], scores: Float[Array, "h w K"]) -> Float[Array, "h w K"]:
    """Repeats a 3x3 box filter on a sparse volume of scores, in which a motion that a point did not keep scores 0.

    Motions that differ by up to one cell along each axis count as the same, so that surfaces may stretch.
    """
    x, y = materialize(jnp.unstack(motions, axis=-1))
    others = [jnp.stack(neighbours(planes, 3)) for planes in (x, y)]

    def add(total: Array, neighbour: list[Array]) -> tuple[Array, None]:
        other_x, other_y, score = (planes[..., None] for planes in neighbour)
        same = jnp.maximum(abs(other_x - x[:, :, None]), abs(other_y - y[:, :, None])) < 1.5
        return total + jnp.where(same, score, 0).max(axis=2), None

    def blur(current: Array, _: None) -> tuple[Array, None]:
        return lax.scan(add, jnp.zeros_like(scores), [*others, jnp.stack(neighbours(current, 3))])[0] / 9, None

    # A point's own score decides between candidates that count as the same.
    return lax.scan(blur, scores, length=_ROUNDS)[0] + 0.1 * scores

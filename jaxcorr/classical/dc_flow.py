"""Matching every pixel with all those in a large window: the 4D cost volume, and the steps of DC Flow that follow it.

References:
    Xu, Ranftl and Koltun, "Accurate Optical Flow via Direct Cost Volume Processing", CVPR 2017.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Integer, UInt8

from jaxcorr import ops
from jaxcorr.classical.scanlines import min_by_halving
from jaxcorr.classical.sgm import edge_weights, flow_sgm
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize

_TILE = 32  # Pixels of a row that share one matrix product.


@ops.batched
def displacement_volume(
    features1: Float[Array, "H W C"],
    features2: Float[Array, "H W C"],
    radius: tuple[int, int],
    *,
    scale: Scalar = 32.0,
    outside: Scalar = 0.5,
) -> UInt8[Array, "H W V U"]:
    """`scale * (1 - dot product)` for every displacement, rounded and clipped to bytes.

    Args:
        features1: Of unit length.
        features2: Likewise.
        radius: The largest `(|dy|, |dx|)`. Label `(v, u)` is `dy = v - radius[0]`, `dx = u - radius[1]`.
        scale: The cost of features at a right angle.
        outside: What counts as `1 - dot product` where a displacement leaves the frame. If true matches cost more,
            smoothing sends whole regions there.

    Examples:
        >>> first, second = jnp.array([[[1.0, 0], [0, 1]]]), jnp.array([[[0.0, 1], [1, 0]]])
        >>> displacement_volume(first, second, (0, 1))[0, 0].tolist()
        [[16, 32, 0]]
    """
    if min(radius) < 0:
        raise ValueError(f"The radius must not be negative, got {radius}.")
    (height, width, channels), (down, across) = features1.shape, radius
    tiles, rows, columns = -(-width // _TILE), 2 * down + 1, 2 * across + 1
    tile = -(-width // tiles)
    seen = tile + columns - 1
    margins = (down, down), (across, across)
    second, inside = jnp.pad(features2, (*margins, (0, 0))), jnp.pad(jnp.ones((height, width), bool), margins)

    def fill(index: Array, volume: Array) -> Array:
        y, x = index % height, jnp.minimum(index // height * tile, width - tile)  # The last tile overlaps.
        own = lax.dynamic_slice(features1, (y, x, 0), (1, tile, channels))[0]
        others = lax.dynamic_slice(second, (y, x, 0), (rows, seen, channels)).reshape(-1, channels)
        exists = materialize(lax.dynamic_slice(inside, (y, x), (rows, seen)).ravel())
        distance = jnp.where(exists, 1 - own @ others.T, outside)
        cost = materialize(jnp.clip(scale * distance + 0.5, 0, 255).astype(jnp.uint8))
        # Each pixel's window starts one further right. Read in lines that are one longer, they all start together.
        sheared = materialize(jnp.pad(cost.ravel(), (0, tile))).reshape(tile, -1)[:, :-1]
        windows = materialize(sheared.reshape(1, tile, rows, seen)[..., :columns])
        return lax.dynamic_update_slice(volume, windows, (y, x, 0, 0))

    return lax.fori_loop(0, tiles * height, fill, jnp.zeros((height, width, rows, columns), jnp.uint8))


@ops.batched
def best_displacement(cost: Integer[Array, "H W V U"]) -> Float[Array, "H W 2"]:
    """The `(dx, dy)` of each pixel's lowest cost, refined along each axis. The middle label is zero, and wins ties.

    Examples:
        >>> best_displacement(jnp.array([[[[9, 9, 9], [9, 9, 9], [0, 9, 9]]]])).tolist()
        [[[-1.0, 1.0]]]
    """

    def best(line: Integer[Array, "W D"]) -> tuple[Integer[Array, " W"], Float[Array, " W"]]:
        middle = line.shape[1] // 2
        nudged = line + jnp.abs(jnp.arange(line.shape[1]) - middle) / (4 * line.shape[1])
        return nudged.argmin(axis=1), ops.winner_take_all(nudged, fit="equiangular") - middle

    def row(planes: Integer[Array, "W V U"]) -> Float[Array, "W 2"]:
        planes = materialize(planes)
        v, dy = best(materialize(min_by_halving(planes, (2,)))[..., 0])
        _, dx = best(jnp.take_along_axis(planes, v[:, None, None], axis=1)[:, 0])
        return jnp.stack([dx, dy], axis=-1)

    return lax.map(row, cost)


@ops.batched
def dc_flow_matches(
    features: Float[Array, "2 H W F"],
    images: Float[Array, "2 H W C"],
    radius: int,
    *,
    p1: Scalar = 6.0,
    p2: Scalar = 85.0,
    contrast: Scalar = 0.3,
    tolerance: Scalar = 1.0,
    similarity: Scalar = 0.65,
    speckle_size: int = 30,
) -> tuple[Float[Array, "H W 2"], Bool[Array, "H W"]]:
    """The flow from the first image to the second by `flow_sgm`, and where the flow back agrees with it.

    Args:
        features: Of both images, of unit length.
        images: In 0..1, on the same grid. Their edges make jumps in the flow cheaper.
        radius: The largest `|dx|` and `|dy|`. Memory is 3 bytes for each pixel and displacement.
        p1: The penalty for a change of one pixel, where features at a right angle cost 32.
        p2: The penalty for any other, up to 85.
        contrast: See `edge_weights`.
        tolerance: How far from its start the flow back may end, in pixels.
        similarity: The least dot product of a valid match. Points that only one image shows may else pair up.
        speckle_size: Regions of at most this many matches that differ from all around them are not valid.
    """
    height, width = features.shape[1:3]
    reach = min(radius, height - 1), min(radius, width - 1)

    def one_way(source: Array) -> Float[Array, "H W 2"]:
        cost = displacement_volume(features[source], features[1 - source], reach)
        jump = jnp.maximum(p2 * edge_weights(ops.to_grey(images[source]), contrast, paths=4), p1)
        return best_displacement(flow_sgm(cost, p1, jump))

    forward, backward = lax.map(one_way, jnp.arange(2))  # One volume at a time.
    valid = ops.forward_backward_check(forward, backward, relative=0.0, absolute=tolerance**2)
    valid &= (features[0] * ops.warp(features[1], jnp.round(forward))).sum(axis=-1) > similarity
    for component in jnp.unstack(forward, axis=-1):
        valid = ops.remove_speckles(component, valid, max_size=speckle_size)
    return forward, valid

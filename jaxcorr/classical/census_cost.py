"""The matching cost of `sgm_stereo`, which `LearnedSGM` adds to its own: census and horizontal slope, in bytes."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Integer, UInt8

from jaxcorr import ops
from jaxcorr.classical.surfaces import cell_means
from jaxcorr.ops import batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import disparity_sweep, hamming_distance
from jaxcorr.ops.filters import correlate

FULL_GAIN = 36
"""The `gain` at which costs lie in 0..72."""

_SLOPE_STEPS = 300  # Slopes are counted in this many steps for one standard deviation of the image.
_SLOPE_CAP = 8
_OUTSIDE_COST = 28  # Between a good and a chance match, so that a surface can continue past the right image's edge.


@batched
def census_and_slope_volume(
    left: Float[Array, "H W C"],
    right: Float[Array, "H W C"],
    searched: tuple[int, int],
    gain: int | Integer[Array, ""] = FULL_GAIN,
) -> UInt8[Array, "H W D"]:
    """The census distance plus the capped difference of the horizontal slopes, over a binomial 3x3 window.

    Costs are proportional to `gain`, which is at most `FULL_GAIN`. They have no gradient.
    """
    pair = jnp.stack([ops.standard_grey(image) for image in lax.stop_gradient((left, right))])
    gain = jnp.asarray(gain, jnp.uint16)
    slopes = jnp.clip(jnp.round(_SLOPE_STEPS * ops.derivatives(_denoise(pair), 3)[0]), -63, 63)
    described = jnp.concatenate([(slopes + 63).astype(jnp.uint8), ops.census(pair, 5)], axis=-1)
    own, theirs = materialize(list(jnp.moveaxis(described, -1, 1)))

    def compare(other: UInt8[Array, "4 H W"]) -> UInt8[Array, "H W"]:
        slope = jnp.maximum(own[0], other[0]) - jnp.minimum(own[0], other[0])
        cost = materialize(hamming_distance(own[1:], other[1:]) + jnp.minimum(slope, _SLOPE_CAP))
        cost = correlate(correlate(cost, (1, 2, 1), 0).astype(jnp.uint16), (1, 2, 1), 1)
        return (cost * gain >> 8).astype(jnp.uint8)

    return disparity_sweep(compare, theirs, *searched, _OUTSIDE_COST * gain // FULL_GAIN)


def _noise_level(image: Float[Array, "H W 1"]) -> Float[Array, ""]:
    """The standard deviation of the noise, from the plainest parts of the image.

    References:
        Immerkær, "Fast Noise Variance Estimation", CVIU 1996.
    """
    response = jnp.abs(correlate(correlate(image[..., 0], (1, -2, 1), 0), (1, -2, 1), 1))
    return jnp.quantile(cell_means(response[None])[:, ::2, ::2], 0.25) * (jnp.pi / 2) ** 0.5 / 6


def _denoise(pair: Float[Array, "2 H W 1"]) -> Float[Array, "2 H W 1"]:
    """Lee's filter, which blurs only where the contrast is near the noise. There it brings out faint shading."""
    floor = jnp.minimum(3 * _noise_level(pair[0]), 0.2) ** 2  # Fine texture can pass for noise.
    mean, square = ops.box_filter(jnp.stack([pair, pair**2]), 5)
    return pair + floor / (floor + jnp.maximum(square - mean**2, 0) + 1e-12) * (mean - pair)

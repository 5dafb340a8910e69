"""Semi-global matching with learned features and penalties, trained through the solver.

References:
    Seki and Pollefeys, "SGM-Nets: Semi-Global Matching with Neural Networks", CVPR 2017, for learned penalties.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import classical, layers, ops
from jaxcorr.models.stereo.network import StereoNetwork
from jaxcorr.results import Prediction

_PATHS = 8
_PEAK = 2  # The soft-argmin reads this many labels on each side of the best.


class Described(NamedTuple):
    """One image, what of it is matched, and what the penalties are read from."""

    image: Float[Array, "*B H W 3"]
    features: Float[Array, "*B H W F"]
    context: Float[Array, "*B H W C"]


def _factor(logits: Array) -> Array:
    """Positive, and within a factor of 55 of 1."""
    return jnp.exp(4 * jnp.tanh(logits.astype(jnp.float32) / 4))


class LearnedSGM(StereoNetwork):
    """With `keep_all`, its extras hold the `cost` after SGM, and the `raw_cost` before it.

    Attributes:
        width: Of the feature network.
    """

    width: int = 32

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> Described:
        # Only detail is shown to the network, at its own contrast and at the local one, so exposure hardly matters.
        detail = image - ops.gaussian_filter(image, 1.5)
        contrast = jnp.sqrt(ops.box_filter((detail**2).mean(axis=-1, keepdims=True), 7) + 0.003**2)
        x, hidden = jnp.concatenate([detail / contrast, jnp.arcsinh(detail / 0.02)], axis=-1).astype(self.dtype), []
        for layer, dilation in enumerate((1, 1, 2, 1)):
            hidden.append(x := nn.relu(layers.Conv(self.width, dilation=dilation, gain=2**0.5, name=f"conv{layer}")(x)))
        mixed = layers.Conv(self.width + 16, 1, name="projection")(jnp.concatenate(hidden, axis=-1))
        return Described(image, mixed[..., : self.width], mixed[..., self.width :])

    @nn.compact
    def match(
        self, left: Described, right: Described, min_disparity: int, max_disparity: int, keep_all: bool = False
    ) -> Prediction:
        outside, sharpness, own_share = _factor(self.param("scales", nn.initializers.zeros, (3,), jnp.float32))
        pair = (side.features.astype(jnp.float32) for side in (left, right))
        span = {"min_disparity": min_disparity, "max_disparity": max_disparity}
        distance = ops.feature_volume(*pair, metric="cosine", fill=0.6 * outside, **span)

        # How good the best matches around are tells a poor rig or a reflection, which need more smoothing.
        best = lax.stop_gradient(distance).min(axis=-1, keepdims=True)
        quality = jnp.concatenate([jnp.log(ops.box_filter(best, size) + 0.02) + 2 for size in (3, 11, 31)], axis=-1)
        hints = nn.Dense(32, use_bias=False, kernel_init=nn.initializers.zeros, name="quality")(quality).astype(
            self.dtype
        )
        hidden = nn.relu(layers.Conv(16, dilation=2, name="surroundings")(nn.relu(left.context)) + hints[..., :16])
        factors = _factor(
            layers.Conv(2 * _PATHS + 1, gain=0.1, name="penalties")(left.context + hidden + hints[..., 16:])
        )
        raw = 8 * factors[..., -1:] * distance
        smooth = layers.SemiGlobalMatching(p1=2.0, p2=8.0, name="sgm")(raw, *jnp.split(factors[..., :-1], 2, axis=-1))
        cost = 2 * sharpness * (smooth - 0.8 * own_share * raw)  # Every path counts the pixel's own cost again.

        label, confidence = ops.soft_argmin_near_peak(cost, radius=_PEAK)
        # The right image chooses among several pixels' costs, which compare only as probabilities.
        disparity, valid = classical.mend_disparity(
            -nn.log_softmax(-cost), label, left.image, min_disparity=min_disparity
        )
        volumes = {"cost": cost, "raw_cost": raw} if keep_all else {}
        return Prediction((disparity,), {"confidence": confidence * valid, "valid": valid, **volumes})

"""Semi-global matching with learned features and penalties, trained through the solver.

References:
    Seki and Pollefeys, "SGM-Nets: Semi-Global Matching with Neural Networks", CVPR 2017, for learned penalties.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import layers, ops
from jaxcorr.classical.census_cost import census_and_slope_volume
from jaxcorr.classical.postprocessing import check_disparity, refine_disparity, with_guards
from jaxcorr.classical.sgm import color_edge_weights
from jaxcorr.models.stereo.network import StereoNetwork, as_prediction
from jaxcorr.results import Prediction

_PATHS = 8
_CENSUS_WEIGHT = 0.15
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
    """With `keep_all`, its extras hold the `cost` after SGM, and the `raw_cost` of the learned features alone.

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

    def match(
        self, left: Described, right: Described, min_disparity: int, max_disparity: int, keep_all: bool = False
    ) -> Prediction:
        """Finds both images' disparities, one after the other, and averages them where they agree."""
        searched = with_guards(min_disparity, max_disparity)

        def read(model: LearnedSGM, _: None, pair: tuple[Described, Described]) -> tuple[None, tuple[Array, Array]]:
            return None, ops.soft_argmin_near_peak(model.volumes(*pair, *searched)["cost"], radius=_PEAK)

        # In a mirror, the right image is the left one.
        mirrored = self.encode_together(jnp.flip(right.image, -2), jnp.flip(left.image, -2))
        pairs = jax.tree.map(lambda *both: jnp.stack(both), (left, right), tuple(mirrored))
        in_turn = nn.scan(read, variable_broadcast="params", split_rngs={"params": False})
        labels, confidences = in_turn(self, None, pairs)[1]
        disparity, from_right = labels[0] + searched[0], jnp.flip(labels[1], -1) + searched[0]
        valid = check_disparity(disparity, from_right, searched)
        match = jnp.round(jnp.arange(disparity.shape[-1]) - disparity).astype(jnp.int32).clip(0)
        disparity = jnp.where(
            valid, (disparity + jnp.take_along_axis(from_right, match, -1, mode="clip")) / 2, disparity
        )
        result = refine_disparity(disparity, confidences[0], valid, left.image, right.image)
        estimates, extras = as_prediction(result, None, min_disparity, max_disparity)
        return Prediction(
            estimates, extras | (self.volumes(left, right, min_disparity, max_disparity) if keep_all else {})
        )

    @nn.compact
    def volumes(
        self, left: Described, right: Described, min_disparity: int, max_disparity: int
    ) -> dict[str, Float[Array, "*B H W D"]]:
        """The left image's `cost` after SGM, and the `raw_cost` of the learned features."""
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
        # Learned features are robust and wide. The census term and the image's edges keep thin objects sharp.
        census = _CENSUS_WEIGHT * census_and_slope_volume(left.image, right.image, (min_disparity, max_disparity))
        edges = jnp.sqrt(color_edge_weights(left.image, 0.1))
        steps, jumps = jnp.split(factors[..., :-1], 2, axis=-1)
        smooth = layers.SemiGlobalMatching(p1=2.0, p2=8.0, name="sgm")(
            raw + census, 2.5 * edges * steps, 1.6 * edges * jumps
        )
        # Every path counts the pixel's own cost again.
        return {"cost": 2 * sharpness * (smooth - 0.8 * own_share * raw - 0.5 * census), "raw_cost": raw}

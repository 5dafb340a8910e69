"""MC-CNN: a learned cost of matching two 11x11 patches, and classical steps after it.

References:
    Žbontar and LeCun, "Stereo Matching by Training a Convolutional Neural Network to Compare Image Patches", JMLR 2016.
"""

from typing import ClassVar, Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import classical, layers, ops
from jaxcorr.classical.postprocessing import with_guards
from jaxcorr.models.stereo.network import StereoNetwork, as_prediction
from jaxcorr.ops.cost_volumes import disparity_sweep
from jaxcorr.results import Prediction


class Described(NamedTuple):
    """One image."""

    image: Float[Array, "*B H W 3"]
    features: Float[Array, "*B H W C"]


@ops.batched
def _judge(
    left: Float[Array, "H W F"],
    right: Float[Array, "H W F"],
    kernels: Float[Array, "2 F F"],
    biases: Float[Array, "2 F"],
    last: Float[Array, " F"],
    span: tuple[int, int],
) -> Float[Array, "H W D"]:
    """The accurate network's layers after the first, which is a sum of one share from each image."""

    def compare(other: Float[Array, "F H W"]) -> Float[Array, "H W"]:
        x = nn.relu(left + jnp.moveaxis(other, 0, -1))
        for kernel, bias in zip(kernels, biases, strict=True):
            x = nn.relu(x @ kernel + bias)
        return x @ last

    return disparity_sweep(compare, jnp.moveaxis(right, -1, 0), *span)


class MCCNN(StereoNetwork):
    """Its disparity has no gradient. It learns from its `cost`, which is 0 for a sure match and 1 for a chance one.

    Attributes:
        architecture: `fast` compares features by their angle, and `accurate` by four more layers at every disparity.
        p1: See `classical.mc_cnn_pipeline`.
        p2: Likewise.
        aggregations: Likewise.
    """

    architecture: Literal["fast", "accurate"] = "fast"
    p1: float = 1.5
    p2: float = 18.0
    aggregations: int = 1

    run_options: ClassVar[tuple[str, ...]] = (*StereoNetwork.run_options, "p1", "p2", "aggregations")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> Described:
        grey, fast = ops.standard_grey(image), self.architecture == "fast"
        # The weights never saw zeros around a patch, and would match the two images' borders with each other.
        x = jnp.pad(grey, [(0, 0)] * (grey.ndim - 3) + [(5, 5), (5, 5), (0, 0)], mode="edge").astype(self.dtype)
        for layer in range(5):
            x = layers.Conv(64 if fast else 112, gain=2**0.5, name=f"conv{layer}")(x)
            x = x if fast and layer == 4 else nn.relu(x)
        return Described(image, x[..., 5:-5, 5:-5, :])

    @nn.compact
    def match(
        self, left: Described, right: Described, min_disparity: int, max_disparity: int, keep_all: bool = False
    ) -> Prediction:
        low, high = with_guards(min_disparity, max_disparity)
        if self.architecture == "fast":
            pair = (side.features.astype(jnp.float32) for side in (left, right))
            cost = ops.feature_volume(*pair, metric="cosine", min_disparity=low, max_disparity=high)
        else:
            sizes = ((224, 384), (384, 384), (384, 384), (384, 1))
            kernels, biases = zip(
                *(layers.Conv(out, (), name=f"dense{n}").weights(count) for n, (count, out) in enumerate(sizes)),
                strict=True,
            )
            shares = left.features @ kernels[0][:112] + biases[0], right.features @ kernels[0][112:]
            middle = jnp.stack(kernels[1:3]), jnp.stack(biases[1:3])
            cost = nn.sigmoid(-_judge(*shares, *middle, kernels[3][:, 0], (low, high)) - biases[3])
        options = {"p1": self.p1, "p2": self.p2, "aggregations": self.aggregations}
        result = classical.mc_cnn_pipeline(cost, left.image, right.image, min_disparity=low, **options)
        return as_prediction(result, cost if keep_all else None, min_disparity, max_disparity)

"""SPyNet: the classical image pyramid with warping, where a small network finds each level's correction.

References:
    Ranjan and Black, "Optical Flow Estimation using a Spatial Pyramid Network", CVPR 2017.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import FlowDecoder, rematerialised
from jaxcorr.models.flow.pyramid import PyramidNetwork, grid_of
from jaxcorr.results import Prediction

_LEVELS = 6
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's.


class SPyNet(PyramidNetwork):
    """The estimates are those of levels 5 to 0.

    Attributes:
        quirks: As sniklaus/pytorch-spynet does, stop halving at 32 px, and leave out the last networks in turn.
    """

    quirks: bool = False

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(2 ** (_LEVELS - 1), "stretch")

    @nn.nowrap
    def example(self) -> tuple[Array, ...]:
        return (jnp.zeros((32, 1024, 3)),) * 2  # Wide enough for all levels.

    def encode(self, image: Float[Array, "*B H W 3"]) -> list[Array]:
        pyramid = [(image - jnp.array(_MEAN)) / jnp.array(_SPREAD)]
        while len(pyramid) < _LEVELS and not (self.quirks and max(grid_of(pyramid[0])) <= 32):
            pyramid.insert(0, ops.halve(pyramid[0]))
        return pyramid

    @nn.compact
    def estimate(self, first: list[Array], second: list[Array], keep_all: bool) -> Prediction:
        flows, decoder = [jnp.zeros_like(first[0][..., :2])], rematerialised(FlowDecoder, self.remat)
        for number, (image1, image2) in enumerate(zip(first, second, strict=True)):
            flow = ops.resize_flow(flows[-1], grid_of(image1), align_corners=True)
            correct = decoder((32, 64, 32, 16), slope=0, sizes=(7, 7), name=f"step{number}")
            flows.append(flow + correct(self.join(image1, ops.warp(image2, flow, fill=None), flow))[0])
        return Prediction(tuple(flows[1:]), {})

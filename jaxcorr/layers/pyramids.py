"""The blocks of the networks that work from coarse to fine, as PWC-Net does. Their ReLUs leak by `slope`."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.layers.convolutions import Conv

_GAIN = math.sqrt(2)  # A ReLU halves the power, and these rows of them are long.


class FeaturePyramid(nn.Module):
    """Features by level, from 1. Level `l` has `1 / 2**l` of the image's size, and `depth` convolutions."""

    widths: tuple[int, ...]
    depth: int = 3
    slope: float = 0.1

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 3"]) -> dict[int, Float[Array, "*B _h _w _C"]]:
        levels = {}
        for level, width in enumerate(self.widths, start=1):
            for number in range(self.depth):
                conv = Conv(width, stride=1 if number else 2, gain=_GAIN, name=f"level{level}_conv{number}")
                x = nn.leaky_relu(conv(x), self.slope)
            levels[level] = x
        return levels


class FlowDecoder(nn.Module):
    """Convolutions that end in two channels. Returns those in float32, and the features that they were read from.

    Attributes:
        widths: Of the hidden layers.
        dense: Each layer reads all before it, and not only the last.
        dilations: Of the hidden layers; by default 1.
        first: The number in the first layer's name.
    """

    widths: tuple[int, ...]
    dense: bool = False
    dilations: tuple[int, ...] | None = None
    slope: float = 0.1
    first: int = 0

    @nn.compact
    def __call__(self, x: Float[Array, "*B h w C"]) -> tuple[Float[Array, "*B h w 2"], Float[Array, "*B h w D"]]:
        for number, width in enumerate(self.widths):
            dilation = self.dilations[number] if self.dilations else 1
            conv = Conv(width, dilation=dilation, gain=_GAIN, name=f"conv{self.first + number}")
            new = nn.leaky_relu(conv(x), self.slope)
            x = jnp.concatenate([new, x], axis=-1) if self.dense else new
        return Conv(2, gain=0.01, name="flow")(x).astype(jnp.float32), x  # Training starts from nearly no motion.

"""The blocks of the networks that work from coarse to fine, as PWC-Net does. Their ReLUs leak by `slope`."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers.convolutions import Conv, LeakyConv, Size, rectify
from jaxcorr.layers.norms import Norm, normalise

FLOW_UNIT = 20  # At every level, FlowNet and its heirs count flow in this many pixels of the input.


def flow_unit(level: int) -> float:
    """`FLOW_UNIT` in the pixels of a level."""
    return FLOW_UNIT / 2**level


class FeaturePyramid(nn.Module):
    """Features by level. Level `l` has `1 / 2**l` of the image's size.

    Attributes:
        widths: For each level, the channels of its `depth` convolutions, or of each of them.
        sizes: Of the first convolution of the first levels. All others are 3x3.
        first: The first level that it makes. Level 0 has the input's size, and every other halves it.
        finest: The first level that it returns.
    """

    widths: tuple[int | tuple[int, ...], ...]
    depth: int = 3
    slope: float = 0.1
    sizes: tuple[int, ...] = ()
    first: int = 1
    finest: int = 0

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> dict[int, Float[Array, "*B _h _w _C"]]:
        levels, sizes = {}, iter(self.sizes)
        for level, widths in enumerate(self.widths, start=self.first):
            for number, width in enumerate((widths,) * self.depth if isinstance(widths, int) else widths):
                size, stride = (3, 1) if number else (next(sizes, 3), 2 if level else 1)
                x = LeakyConv(width, size, stride, slope=self.slope, name=f"level{level}_conv{number}")(x)
            levels[level] = x
        return {level: x for level, x in levels.items() if level >= self.finest}


class FlowDecoder(nn.Module):
    """Convolutions that end in a flow. Returns that in float32, and the features that it was read from.

    Attributes:
        widths: Of the hidden layers.
        dense: Each layer reads all before it, and not only the last.
        dilations: Of the hidden layers; by default 1.
        first: The number in the first layer's name.
        outputs: The channels of the result, if it is something else than a flow.
        sizes: Of the hidden layers' kernels, and of the last one's.
        norm: Of the hidden layers.
        bias: Whether those have one.
    """

    widths: tuple[int, ...]
    dense: bool = False
    dilations: tuple[int, ...] | None = None
    slope: float = 0.1
    first: int = 0
    outputs: int = 2
    sizes: tuple[int, int] = (3, 3)
    norm: Norm = "none"
    bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*B h w C"]) -> tuple[Float[Array, "*B h w O"], Float[Array, "*B h w D"]]:
        dilations = self.dilations or (1,) * len(self.widths)
        for number, (width, dilation) in enumerate(zip(self.widths, dilations, strict=False), start=self.first):
            conv = Conv(width, self.sizes[0], 1, dilation, math.sqrt(2), self.bias, name=f"conv{number}")
            new = rectify(normalise(self, conv(x), self.norm, f"norm{number}"), self.slope)
            x = jnp.concatenate([new, x], axis=-1) if self.dense else new
        last = Conv(self.outputs, self.sizes[1], gain=0.01, name="flow")  # Training starts from nearly no motion.
        return last(x).astype(jnp.float32), x


PWC_DECODER = (128, 128, 96, 64, 32)
PWC_PYRAMID = (16, 32, 64, 96, 128, 196)


class ContextNetwork(FlowDecoder):
    """PWC-Net's `FlowDecoder` with dilated convolutions, which sees far around each pixel."""

    widths: tuple[int, ...] = (128, 128, 128, 96, 64, 32)
    dilations: tuple[int, ...] | None = (1, 2, 4, 8, 16, 1)
    first: int = 1


class GuidedSmoothing(nn.Module):
    """A feature-driven local convolution: it averages a field over the neighbours that a guide makes seem near.

    Convolutions read a distance to each neighbour from the guide, and the weights are `softmax(-distance**2)`.

    Attributes:
        window: The side of the neighbourhood.
        sizes: Of the last kernels, which have no ReLU between them.
        slope: Of a ReLU on the distances; 1 is none.
        repeat_edge: See `ops.local_convolution`.

    References:
        Hui, Tang and Loy, "LiteFlowNet: A Lightweight Convolutional Neural Network for Optical Flow Estimation",
        CVPR 2018, section 3.3.
    """

    window: int = 3
    widths: tuple[int, ...] = (128, 128, 64, 64, 32, 32)
    sizes: tuple[Size, ...] = (3,)
    slope: float = 1.0
    repeat_edge: bool = True

    @nn.compact
    def __call__(self, field: Float[Array, "*B H W C"], guide: Float[Array, "*B H W G"]) -> Float[Array, "*B H W C"]:
        for number, width in enumerate(self.widths):
            guide = LeakyConv(width, name=f"conv{number}")(guide)
        for number, size in enumerate(self.sizes):
            guide = Conv(self.window**2, size, name=f"distance{number}")(guide)
        weights = nn.softmax(-(rectify(guide.astype(field.dtype), self.slope) ** 2))
        return ops.local_convolution(field, weights, repeat_edge=self.repeat_edge)

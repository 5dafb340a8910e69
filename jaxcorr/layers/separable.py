"""Filters of 4D cost volumes, `(..., V, U, H, W, C)`: the rows and columns of the offsets, then those of the pixels.

References:
    Yang and Ramanan, "Volumetric Correspondence Networks for Optical Flow", NeurIPS 2019, section 3.2.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.layers.convolutions import Conv
from jaxcorr.layers.norms import Norm, normalise
from jaxcorr.ops.resizing import resample, resize_taps

Volume = Float[Array, "*B V U H W C"]


def _exchange(volume: Volume) -> Float[Array, "*B H W V U C"]:
    return jnp.moveaxis(volume, (-5, -4), (-3, -2))


def _enlarge(volume: Volume, shape: tuple[int, ...]) -> Float[Array, "*B v u h w C"]:
    for axis in range(-5, -1):
        if volume.shape[axis] != shape[axis]:
            volume = resample(volume, axis, resize_taps(volume.shape[axis], shape[axis]))
    return volume


class SeparableConv4D(nn.Module):
    """A convolution over the offsets, a ReLU, and one over the pixels: 18 taps where a full one would have 81.

    Attributes:
        strides: Over the offsets, and over the pixels.
        norm: After each of the two: `batch`, or `none` for a bias.
    """

    features: int
    size: int = 3
    strides: tuple[int, int] = (1, 1)
    norm: Norm = "none"

    @nn.compact
    def __call__(self, volume: Volume) -> Float[Array, "*B v u h w O"]:
        def convolve(x: Array, stride: int, name: str) -> Array:
            conv = Conv(self.features, self.size, stride, bias=self.norm == "none", name=name)
            return normalise(self, conv(x), self.norm, f"{name}_norm")

        volume = _exchange(nn.relu(convolve(_exchange(volume), self.strides[0], "offsets")))
        return convolve(volume, self.strides[1], "pixels")


class _Block(nn.Module):
    """Two separable convolutions beside a shortcut."""

    strides: tuple[int, int] = (1, 1)

    @nn.compact
    def __call__(self, x: Volume) -> Float[Array, "*B v u h w C"]:
        width, (offsets, pixels) = x.shape[-1], self.strides
        branch = nn.relu(SeparableConv4D(width, 3, self.strides, "batch", name="first")(x))
        if pixels > 1:
            x = SeparableConv4D(width, 1, self.strides, "batch", name="shortcut")(x)
        elif offsets > 1:
            kept = x[..., ::offsets, ::offsets, :, :, :]
            x = normalise(self, Conv(width, 1, bias=False, name="thinned")(kept), "batch")
        return nn.relu(x + SeparableConv4D(width, norm="batch", name="second")(branch))


class SeparableUNet4D(nn.Module):
    """A U-Net of residual `SeparableConv4D`s. It halves the offsets twice, and with `halve_pixels` the pixels too."""

    halve_pixels: bool = False

    @nn.compact
    def __call__(self, volume: Volume) -> Volume:
        levels = [volume]
        for level in (1, 2):
            levels.append(_Block((2, 1 + self.halve_pixels), name=f"down{level}")(levels[-1]))
        x = _Block(name="level2")(levels.pop())
        for level, skip in reversed(list(enumerate(levels))):
            x = _Block(name=f"level{level}")(skip + _enlarge(x, skip.shape))
        return x

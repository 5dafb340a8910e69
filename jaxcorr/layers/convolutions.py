"""Convolutions, with the padding that PyTorch weights expect. A `size` of three numbers makes one of a volume."""

import math
from typing import TypeAlias

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers.norms import Norm, normalise

Size: TypeAlias = int | tuple[int, ...]


def _taps(size: Size) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else size


def _bias(layer: "Conv | UpConv") -> Float[Array, " O"]:
    shape = (layer.features,)
    return layer.param("bias", nn.initializers.zeros, shape, jnp.float32) if layer.bias else jnp.zeros(shape)


def rectify(x: Float[Array, "*S"], slope: float) -> Float[Array, "*S"]:
    """A ReLU that leaks by `slope`."""
    return nn.leaky_relu(x, slope) if slope else nn.relu(x)


class Conv(nn.Module):
    """`ops.convolve` with a bias. The weights stay float32. Untrained, it scales its input's spread by about `gain`."""

    features: int
    size: Size = 3
    stride: int = 1
    dilation: int = 1
    gain: float = 1.0
    bias: bool = True

    @nn.compact
    def weights(self, channels: int) -> tuple[Float[Array, "*T C O"], Float[Array, " O"]]:
        """The kernel and the bias, for a caller that applies them in parts."""
        init = nn.initializers.variance_scaling(self.gain**2, "fan_in", "uniform")
        return self.param("kernel", init, (*_taps(self.size), channels, self.features), jnp.float32), _bias(self)

    def __call__(self, x: Float[Array, "*S C"]) -> Float[Array, "*s O"]:
        kernel, bias = self.weights(x.shape[-1])
        if kernel.ndim == 4:
            return ops.convolve(x, kernel, stride=self.stride, dilation=self.dilation) + bias.astype(x.dtype)
        if self.dilation != 1:
            raise ValueError("The convolution of a volume has no dilation.")
        return ops.convolve_volume(x, kernel, stride=self.stride) + bias.astype(x.dtype)


class LeakyConv(Conv):
    """A `Conv`, and a ReLU that leaks by `slope`."""

    gain: float = math.sqrt(2)  # A ReLU halves the power, and rows of these are long.
    slope: float = 0.1

    def __call__(self, x: Float[Array, "*S C"]) -> Float[Array, "*s O"]:
        return rectify(super().__call__(x), self.slope)


class ChannelUpConv(nn.Module):
    """An `UpConv` of each channel on its own, with no bias. Untrained, it enlarges bilinearly."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B h w C"]) -> Float[Array, "*B H W C"]:
        tent = jnp.array([0.25, 0.75, 0.75, 0.25], jnp.float32)
        bilinear = nn.initializers.constant(jnp.outer(tent, tent)[..., None, None])
        kernel = self.param("kernel", bilinear, (4, 4, 1, x.shape[-1]), jnp.float32)
        return ops.convolve_up(x, kernel * jnp.eye(x.shape[-1]))


class UpConv(nn.Module):
    """`ops.convolve_up` with a bias: a transposed convolution that doubles the size."""

    features: int
    size: Size = 4
    bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*S C"]) -> Float[Array, "*s O"]:
        taps = _taps(self.size)
        init = nn.initializers.variance_scaling(2.0 ** len(taps), "fan_out", "uniform")
        kernel = self.param("kernel", init, (*taps, self.features, x.shape[-1]), jnp.float32)
        return ops.convolve_up(x, kernel) + _bias(self).astype(x.dtype)


class ConvNorm(nn.Module):
    """A convolution, and a normalisation of each channel.

    `instance` standardises each image, and has no parameters. `group` is a `GroupNorm`. `batch` uses its stored
    statistics, unless `batch_stats` is mutable in the call: then it uses the batch's, and updates them.
    """

    features: int
    size: int
    norm: Norm
    stride: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B h w O"]:
        conv = Conv(self.features, self.size, self.stride, name="conv")
        if self.norm == "instance":  # It would only take the bias away again.
            return normalise(self, ops.convolve(x, conv.weights(x.shape[-1])[0], stride=self.stride), self.norm)
        return normalise(self, conv(x), self.norm)


class Unit(nn.Module):
    """A convolution, a normalisation as in `ConvNorm`, and a ReLU that leaks by `slope`; 1 is none."""

    features: int
    size: Size = 3
    stride: int = 1
    norm: Norm = "batch"
    slope: float = 0.0
    dilation: int = 1
    bias: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*S C"]) -> Float[Array, "*s O"]:
        conv = Conv(self.features, self.size, self.stride, self.dilation, bias=self.bias, name="conv")
        return rectify(normalise(self, conv(x), self.norm), self.slope)


class UpUnit(nn.Module):
    """A `Unit` that undoes a stride of 2. Its result is cut to `sides`, so that odd ones work too."""

    features: int
    sides: tuple[int, ...]
    norm: Norm = "batch"
    taps: int = 3
    bias: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*S C"]) -> Float[Array, "*s O"]:
        doubled = UpConv(self.features, (self.taps,) * len(self.sides), bias=self.bias, name="conv")(x)
        return nn.relu(normalise(self, doubled[..., *map(slice, self.sides), :], self.norm))


class Head(nn.Module):
    """Reads a quantity out of features: a 3x3 convolution to `width` channels, a ReLU, and one of `size`."""

    width: int
    features: int
    size: int = 3

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W O"]:
        hidden = nn.relu(Conv(self.width, name="hidden")(x))
        return Conv(self.features, self.size, gain=0.1, name="output")(hidden)  # Training starts from nearly zero.

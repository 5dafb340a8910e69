"""Convolutions whose taps move."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers.convolutions import Conv


class DeformableConv(nn.Module):
    """A 3x3 `ops.convolve_deformable` that reads its offsets and modulation from its input. Untrained, no tap moves.

    Attributes:
        joint: Store the convolutions for those two as one.
        gain: As for `Conv`.
    """

    features: int
    joint: bool = False
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W O"]:
        parts = {"guide": 27} if self.joint else {"offsets": 18, "modulation": 9}
        guide = jnp.concatenate([Conv(count, gain=0, name=name)(x) for name, count in parts.items()], axis=-1)
        offsets = guide[..., :18].reshape(*guide.shape[:-1], 9, 2).astype(jnp.float32)
        kernel, bias = Conv(self.features, gain=2 * self.gain, name="conv").weights(
            x.shape[-1]
        )  # The modulation starts at half.
        return ops.convolve_deformable(x, kernel, offsets, nn.sigmoid(guide[..., 18:])) + bias.astype(x.dtype)


class WarpedConv(Conv):
    """A deformable convolution whose taps all move by the flow at their centre: it convolves first, and warps after.

    A warp copies what hides a pixel into the pixel's place. Applied before the convolution, it would spread that error.

    References:
        Zhao, Sheng, Dong, Chang and Xu, "MaskFlownet: Asymmetric Feature Matching with Learnable Occlusion Mask",
        CVPR 2020, section 3.
    """

    def __call__(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, x: Float[Array, "*B H W C"], flow: Float[Array, "*B H W 2"]
    ) -> Float[Array, "*B H W O"]:
        kernel, bias = self.weights(x.shape[-1])
        margin = max(kernel.shape[:2]) // 2 * self.dilation  # So far outside the frame, some taps still reach it.
        padded = jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(margin, margin)] * 2 + [(0, 0)])
        points = (ops.pixel_grid(*x.shape[-3:-1]) + margin + flow)[..., :: self.stride, :: self.stride, :]
        return ops.sample(ops.convolve(padded, kernel, dilation=self.dilation), points) + bias.astype(x.dtype)

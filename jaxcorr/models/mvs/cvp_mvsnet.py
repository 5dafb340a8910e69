"""CVP-MVSNet: one network for every level of an image pyramid, so that it can be trained small and run large.

References:
    Yang, Mao, Alvarez and Liu, "Cost Volume Pyramid Based Depth Inference for Multi-View Stereo", CVPR 2020.
"""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import geometry, layers, ops
from jaxcorr.geometry import Camera
from jaxcorr.layers.norms import normalise
from jaxcorr.models.mvs.cascade import Cascade, Ruler, Stage
from jaxcorr.models.mvs.network import pick_views
from jaxcorr.ops.resizing import cubic_taps, resample

_CUBE, _COUNT = (3, 3, 3), 8


class _Regulariser(nn.Module):
    """A U-Net that halves the volume only once, since it has few depths."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W D C"]) -> Float[Array, "*B H W D"]:
        skips = []
        for level, widths in enumerate(((16,) * 2, (32,) * 3, (64,) * 3)):
            for number, width in enumerate(widths):
                x = layers.Unit(width, _CUBE, 2 if (level, number) == (1, 0) else 1, name=f"level{level}_{number}")(x)
            skips.append(x)
        mirrored = layers.Conv(64, _CUBE, bias=False, name="back").weights(32)[0]  # A transposed convolution's.
        x = ops.convolve_volume(x, jnp.flip(mirrored, (0, 1, 2)).swapaxes(3, 4))
        x = skips[1] + nn.relu(normalise(self, x, "batch", "back_norm"))
        x = skips[0] + layers.UpUnit(16, skips[0].shape[-4:-1], name="up")(x)
        return layers.Conv(1, _CUBE, name="score")(x)[..., 0]


class CVPMVSNet(Cascade):
    """Its estimates are those of the levels. Each later one tries 8 depths, a pixel apart in the first source.

    Attributes:
        levels: With 0, as many as bring the longer side down to 128 px, from 2 to 5.
        quirks: As the authors' code does, square the reference's features in the mean that the variance is taken from.
    """

    levels: Literal[0, 2, 3, 4, 5] = 0
    quirks: bool = False

    stride: ClassVar[int] = 16
    run_options: ClassVar[tuple[str, ...]] = (*Cascade.run_options, "levels")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        widths, pyramid = (64, 64, 64, 32, 32, 32, 16, 16, 16), [image]
        describe = layers.rematerialised(layers.FeaturePyramid, self.remat)((widths,), first=0, name="encoder")
        while len(pyramid) < (self.levels or min(max(1 + math.ceil(math.log2(max(image.shape[-3:-1]) / 128)), 2), 5)):
            pyramid.append(ops.halve(pyramid[-1]))
        return {level: describe(x.astype(self.dtype))[0] for level, x in enumerate(pyramid)}

    def regularisers(self, levels: Iterable[int]) -> dict[int, nn.Module]:
        return dict.fromkeys(levels, layers.rematerialised(_Regulariser, self.remat)(name="regulariser"))

    def merge(
        self, features: Float[Array, "*B V h w C"], cameras: Camera, depths: Array, kept: Any
    ) -> tuple[Array, Any]:
        variance = geometry.compare_views(features, cameras, depths)
        if not self.quirks:
            return variance, None
        mean, own = geometry.compare_views(features, cameras, depths, metric="mean"), features[..., 0, :, :, None, :]
        return variance + mean**2 - (mean + (own**2 - own) / features.shape[-4]) ** 2, None

    def narrow(self, level: int, last: Stage, ruler: Ruler, cameras: Camera) -> Float[Array, "*B H W D"]:
        centre = last.place
        for axis in (-2, -1):
            centre = resample(centre, axis, cubic_taps(centre.shape[axis], 2 * centre.shape[axis]))
        pair = (pick_views(cameras, centre.ndim - 2, view) for view in (0, 1))
        steps = jnp.abs(ruler.place(geometry.depth_a_pixel_away(ruler.depth(centre), *pair)) - centre)
        # Near an epipole, no change of depth moves a point by a pixel; and no search needs over the whole range.
        step = jnp.minimum(jnp.fmin(steps, 1).mean(axis=(-2, -1), keepdims=True), 1 / _COUNT)
        return ruler.between(centre - _COUNT // 2 * step, centre + (_COUNT // 2 - 1) * step, _COUNT)

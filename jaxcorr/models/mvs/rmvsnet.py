"""R-MVSNet: MVSNet's sweep, regularised one plane at a time by GRUs, so that no volume is ever stored.

References:
    Yao, Luo, Li, Shen, Fang and Quan, "Recurrent MVSNet for High-resolution Multi-view Stereo Depth Inference",
    CVPR 2019.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import classical, geometry, layers, ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.models.mvs.recurrent import RecurrentNetwork
from jaxcorr.results import Prediction

_STRIDE = 4
_GRU_WIDTHS = (16, 4, 2)


class FeatureUNet(nn.Module):
    """Five levels down and up again, with group normalisation. Its skips branch off before a level's own units."""

    remat: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 3"]) -> Float[Array, "*B H W 8"]:
        def pair(x: Array, level: int, name: str) -> Array:
            return layers.PlainEncoder(((8 << level,) * 2,), "group", self.remat, name=f"{name}{level}")(x)[0]

        skips = [pair(x, 0, "skip")]
        for level in range(1, 5):
            x = layers.Unit(8 << level, stride=2, norm="group", name=f"down{level}")(x)
            skips.append(pair(x, level, "skip"))
        x = skips.pop()
        for level, skip in reversed(list(enumerate(skips))):
            # As the published weights expect, the last row and column are zeros.
            height, width = (side - 1 for side in skip.shape[-3:-1])
            x = layers.UpUnit(8 << level, (height, width), "group", name=f"up{level}")(x)
            x = jnp.zeros_like(skip).at[..., :height, :width, :].set(x)
            x = pair(jnp.concatenate([x, skip], axis=-1), level, "merge")
        return x


class PlaneScorer(nn.Module):
    """Three GRUs, each on the output of the last."""

    @nn.compact
    def __call__(
        self, hidden: tuple[Array, ...], features: Float[Array, "*B V h w C"], cameras: Camera, depth: Array
    ) -> tuple[tuple[Array, ...], Float[Array, "*B h w"]]:
        x, states = -geometry.compare_views(features, cameras, depth[..., None])[..., 0, :], []
        for number, last in enumerate(hidden, start=1):
            states.append(x := layers.NormalisedGRU(name=f"gru{number}")(last, x))
        return tuple(states), layers.Conv(1, name="score")(x)[..., 0]


class RMVSNet(RecurrentNetwork):
    """Its estimates are the best plane at a quarter of the size, and that depth enlarged and refined.

    Attributes:
        refinements: The steps of `classical.refine_depth`.
        half_pixel: Read the intrinsics as if pixel centres sat at 0.5, as the published weights' code does.
    """

    refinements: int = 20
    half_pixel: bool = False

    stride: ClassVar[int] = 16
    run_options: ClassVar[tuple[str, ...]] = (*RecurrentNetwork.run_options, "refinements")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> Float[Array, "*B h w 32"]:
        x = FeatureUNet(self.remat, name="unet")(ops.standard_channels(image).astype(self.dtype))
        x = layers.PlainEncoder(((), (16, 16, 16), (32, 32)), "group", self.remat, name="encoder")(x)[-1]
        return layers.Conv(32, bias=False, name="projection")(x)

    @nn.compact
    def match(
        self,
        features: Float[Array, "*B V h w 32"],
        views: Views,
        key: PRNGKeyArray | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        cameras = geometry.subsample_camera(views.cameras, _STRIDE)
        cameras = geometry.crop_camera(cameras, jnp.full(2, 0.5 * self.half_pixel))
        hidden = tuple(jnp.zeros_like(features[..., 0, :, :, :width]) for width in _GRU_WIDTHS)
        first, sure, extras = self.sweep(PlaneScorer(name="regulariser"), hidden, features, cameras, views)

        depth, sure = 1 / ops.enlarge(1 / first, _STRIDE), {"confidence": ops.enlarge(sure, _STRIDE)}
        if self.refinements:
            options = {"planes": self.planes, "inverse": self.inverse, "iterations": self.refinements}
            depth = classical.refine_depth(*lax.stop_gradient((views, depth)), **options)
        return Prediction((first, depth), sure | extras) if keep_all else Prediction((depth,), sure)

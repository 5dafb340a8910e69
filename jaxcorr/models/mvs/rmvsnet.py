"""R-MVSNet: MVSNet's sweep, regularised one plane at a time by GRUs, so that no volume is ever stored.

References:
    Yao, Luo, Li, Shen, Fang and Quan, "Recurrent MVSNet for High-resolution Multi-view Stereo Depth Inference",
    CVPR 2019.
"""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import classical, geometry, layers, ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.models.mvs.network import DepthNetwork, range_ends
from jaxcorr.results import Prediction

_STRIDE = 4
_USUAL_PLANES = 192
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


class Sweep(NamedTuple):
    """All that is kept of the planes so far: the GRUs' states, the best plane, and the softmax's denominator."""

    hidden: tuple[Float[Array, "*B h w _F"], ...]
    best_logit: Float[Array, "*B h w"]
    best_depth: Float[Array, "*B h w"]
    log_total: Float[Array, "*B h w"]


class PlaneStep(nn.Module):
    """Scores one plane."""

    @nn.compact
    def __call__(
        self, state: Sweep, plane: Float[Array, "*B 1 1"], features: Float[Array, "*B V h w C"], cameras: Camera
    ) -> tuple[Sweep, Float[Array, "*B h w"]]:
        depth = jnp.broadcast_to(plane, state.best_depth.shape)
        x, hidden = -geometry.compare_views(features, cameras, depth[..., None])[..., 0, :], []
        for number, last in enumerate(state.hidden, start=1):
            hidden.append(x := layers.NormalisedGRU(name=f"gru{number}")(last, x))
        logit = layers.Conv(1, name="score")(x)[..., 0].astype(jnp.float32)
        best = jnp.maximum(logit, state.best_logit), jnp.where(logit > state.best_logit, depth, state.best_depth)
        return Sweep(tuple(hidden), *best, jnp.logaddexp(state.log_total, logit)), logit


class RMVSNet(DepthNetwork):
    """Its estimates are the best plane at a quarter of the size, and that depth enlarged and refined.

    Neither has a gradient. It learns from its `logits`, which with `keep_all` are in the extras beside the depths of
    the `planes`. The confidence is the best plane's probability. With over 192 planes, which share a peak among
    more of them, it is raised in proportion.

    Attributes:
        planes: How many depths to try.
        inverse: Space them evenly in inverse depth, instead of in depth.
        refinements: The steps of `classical.refine_depth`.
        half_pixel: Read the intrinsics as if pixel centres sat at 0.5, as the published weights' code does.
    """

    planes: int = _USUAL_PLANES
    inverse: bool = True
    refinements: int = 20
    half_pixel: bool = False
    min_confidence: float = 0.1

    stride: ClassVar[int] = 16
    run_options: ClassVar[tuple[str, ...]] = (*DepthNetwork.run_options, "refinements")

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
        planes = geometry.depth_planes(*range_ends(views), self.planes, inverse=self.inverse)
        cameras = geometry.subsample_camera(views.cameras, _STRIDE)
        cameras = geometry.crop_camera(cameras, jnp.full(2, 0.5 * self.half_pixel))
        lowest = jnp.full((*planes.shape[:-3], *features.shape[-3:-1]), -1e30, jnp.float32)
        hidden = tuple(jnp.zeros((*lowest.shape, width), self.dtype) for width in _GRU_WIDTHS)
        step = nn.remat(PlaneStep, prevent_cse=False) if self.remat else PlaneStep
        axes: Any = (0, nn.broadcast, nn.broadcast)
        sweep = nn.scan(step, variable_broadcast=True, split_rngs={"params": False}, in_axes=axes)(name="regulariser")
        last, logits = sweep(Sweep(hidden, lowest, lowest, lowest), jnp.moveaxis(planes, -1, 0), features, cameras)

        depth = 1 / ops.enlarge(1 / last.best_depth, _STRIDE)
        sure = jnp.exp(last.best_logit - last.log_total) * max(self.planes / _USUAL_PLANES, 1)
        sure = ops.enlarge(jnp.minimum(sure, 1), _STRIDE)
        if self.refinements:
            options = {"planes": self.planes, "inverse": self.inverse, "iterations": self.refinements}
            depth = classical.refine_depth(*lax.stop_gradient((views, depth)), **options)
        if keep_all:
            extras = {"confidence": sure, "logits": jnp.moveaxis(logits, 0, -1), "planes": planes[..., 0, 0, :]}
            return Prediction((last.best_depth, depth), extras)
        return Prediction((depth,), {"confidence": sure})

"""MVSNet: features, a plane sweep, a 3D U-Net with soft-argmin, and a residual refinement.

References:
    Yao, Luo, Li, Fang and Quan, "MVSNet: Depth Inference for Unstructured Multi-view Stereo", ECCV 2018.
"""

from typing import ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, layers, ops
from jaxcorr.geometry import Views
from jaxcorr.models.mvs.network import DepthNetwork, range_ends
from jaxcorr.results import Prediction

_STRIDE = 4


class Refiner(nn.Module):
    """From the image and the depth, both in 0..1, to a correction of the depth."""

    @nn.compact
    def __call__(self, image: Float[Array, "*B H W 3"], depth: Float[Array, "*B H W"]) -> Float[Array, "*B H W"]:
        x = jnp.concatenate([image, depth[..., None].astype(image.dtype)], axis=-1)
        (x,) = layers.PlainEncoder(((32, 32, 32),), name="encoder")(x)
        return layers.Conv(1, gain=0, name="residual")(x)[..., 0].astype(jnp.float32)


class MVSNet(DepthNetwork):
    """Its estimates are the first depth at a quarter of the size, and the refined one, enlarged.

    With `keep_all`, the extras also hold the `logits` and the depths of the `planes`.

    Attributes:
        planes: How many depths to try.
        inverse: Space them evenly in inverse depth, instead of in depth.
        metric: How the views are merged; see `geometry.compare_views`.
        refine: Whether it has the refinement network.
        confidence: The `probability` of the four planes around the depth, or one minus the share of the `entropy`.
    """

    planes: int = 192
    inverse: bool = False
    metric: geometry.Metric = "variance"
    refine: bool = True
    confidence: Literal["probability", "entropy"] = "probability"
    min_confidence: float = 0.3

    stride: ClassVar[int] = 32
    run_options: ClassVar[tuple[str, ...]] = (*DepthNetwork.run_options, "confidence")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> Float[Array, "*B h w 32"]:
        encoder = layers.PlainEncoder(((8, 8), (16, 16, 16), (32, 32)), remat=self.remat, name="encoder")
        return layers.Conv(32, name="projection")(encoder(image.astype(self.dtype))[-1])

    @nn.compact
    def match(
        self,
        features: Float[Array, "*B V h w 32"],
        views: Views,
        key: PRNGKeyArray | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        (near, far), image = range_ends(views), views.images[..., 0, :, :, :]
        planes = geometry.depth_planes(near, far, self.planes, inverse=self.inverse)
        depths = jnp.broadcast_to(planes, (*planes.shape[:-3], *features.shape[-3:-1], self.planes))
        volume = geometry.compare_views(
            features, geometry.subsample_camera(views.cameras, _STRIDE), depths, metric=self.metric
        )
        cost = -layers.VolumeUNet(remat=self.remat, name="regulariser")(volume).astype(jnp.float32)
        first = depth = ops.soft_argmin(cost, planes)
        if self.refine:
            guide = image[..., ::_STRIDE, ::_STRIDE, :].astype(self.dtype)
            depth += (far - near) * Refiner(name="refiner")(guide, (depth - near) / (far - near))
        sure = ops.probability_confidence(cost) if self.confidence == "probability" else ops.entropy_confidence(cost)
        # On a plane, it is the inverse of the depth that is linear in the image.
        depth, sure = 1 / ops.enlarge(1 / jnp.maximum(depth, near / 2), _STRIDE), ops.enlarge(sure, _STRIDE)
        if keep_all:
            return Prediction((first, depth), {"confidence": sure, "logits": -cost, "planes": planes[..., 0, 0, :]})
        return Prediction((depth,), {"confidence": sure})

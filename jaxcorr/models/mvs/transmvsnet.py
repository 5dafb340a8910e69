"""TransMVSNet: CasMVSNet whose coarsest features attend within and across the views, and which classifies its depths.

References:
    Ding et al., "TransMVSNet: Global Context-aware Multi-view Stereo Network with Transformers", CVPR 2022.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, layers, ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.layers.attention import sine_positions
from jaxcorr.layers.norms import normalise
from jaxcorr.models.mvs.casmvsnet import CasMVSNet
from jaxcorr.models.mvs.network import doubled
from jaxcorr.models.mvs.visibility import merge_sources
from jaxcorr.results import Prediction


class _Window(nn.Module):
    """The adaptive receptive field: deformable convolutions, between local features and global attention."""

    level: int

    @nn.compact
    def __call__(self, x: Float[Array, "*B h w 32"]) -> Float[Array, "*B h w C"]:
        x = layers.Unit(32, 1 if self.level == 2 else 3, name="stem")(x)
        for number in range(2):
            x = layers.DeformableConv(32, joint=True, name=f"deform{number}")(x)
            x = nn.relu(normalise(self, x, "batch", f"norm{number}"))
        gain = 4 if self.level == 2 else 1  # At first, the features must outweigh the positions that are added to them.
        return layers.DeformableConv(8 << self.level, joint=True, gain=gain, name="deform2")(x)


class _Transformer(nn.Module):
    """Four times, each view attends to itself, and then each source to the reference. Finer levels add the result."""

    @nn.compact
    def __call__(self, features: dict[int, Array]) -> dict[int, Array]:
        x = features[2] + sine_positions(*features[2].shape[-3:]).astype(features[2].dtype)
        for number in range(4):
            reference, sources = jnp.split(layers.AttentionBlock(name=f"within{number}")(x, x), [1], axis=-4)
            sources = layers.AttentionBlock(name=f"across{number}")(sources, reference)
            x = jnp.concatenate([reference, sources], axis=-4)
        levels = {2: x}
        for level in (1, 0):
            x = ops.resize(
                layers.Conv(8 << level, 1, bias=False, name=f"narrow{level}")(x), features[level].shape[-3:-1]
            )
            levels[level] = x = layers.Conv(8 << level, bias=False, name=f"smooth{level}")(x + features[level])
        return levels


class TransMVSNet(CasMVSNet):
    """Each stage takes its best depth, which has no gradient. It learns from its `stage_logits`."""

    min_confidence: float = 0.03

    windows: ClassVar[dict[int, tuple[int, float]]] = {1: (32, 1 / 6), 0: (8, 1 / 48)}

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        window = layers.rematerialised(_Window, self.remat)
        return {level: window(level, name=f"window{level}")(x) for level, x in self.pyramid(image).items()}

    @nn.compact
    def match(
        self, features: dict[int, Array], views: Views, key: PRNGKeyArray | None = None, keep_all: bool = False
    ) -> Prediction:
        attended = layers.rematerialised(_Transformer, self.remat)(name="transformer")(features)
        return super().match(attended, views, key, keep_all)

    def merge(
        self, features: Float[Array, "*B V h w C"], cameras: Camera, depths: Array, kept: Any
    ) -> tuple[Array, Any]:
        """The first stage weighs the sources for all."""
        volume, weights = merge_sources(geometry.correlate_views(features, cameras, depths, groups=1), kept)
        return volume, doubled(lax.stop_gradient(weights))

    def read_out(self, cost: Float[Array, "*B h w D"], places: Float[Array, "*B h w D"]) -> tuple[Array, Array]:
        best = jnp.take_along_axis(places, cost.argmin(axis=-1, keepdims=True), axis=-1)
        return best[..., 0], nn.softmax(-cost).max(axis=-1)

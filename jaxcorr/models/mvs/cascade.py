"""The cascade of the coarse-to-fine networks: each stage sweeps a few depths around the last, at twice its resolution.

Depths are counted as *places*: from 0 at the near end of the range to 1 at the far end, in depth or in its inverse.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, layers, ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.geometry.sweep import depth_fraction
from jaxcorr.models.mvs.network import DepthNetwork, range_ends
from jaxcorr.results import Prediction

ENCODER = ((8, 8), (16, 16, 16), (32, 32, 32))  # The way down, of most of them.


class Ruler(NamedTuple):
    """Converts between places and depths, in maps."""

    near: Float[Array, "*B 1 1"]
    far: Float[Array, "*B 1 1"]
    inverse: bool

    def depth(self, place: Float[Array, "... h w"]) -> Float[Array, "... h w"]:
        """The depth at a place."""
        return geometry.interpolate_depth(self.near, self.far, place, inverse=self.inverse)

    def place(self, depth: Float[Array, "... h w"]) -> Float[Array, "... h w"]:
        """The place of a depth."""
        return depth_fraction(self.near, self.far, depth, inverse=self.inverse)

    def between(self, low: Array, high: Array, count: int) -> Float[Array, "*B h w D"]:
        """Evenly spaced places. They may leave the range, but reach neither the camera nor infinity."""
        # Past the end that is the smaller number, depth or its inverse falls towards 0. Stop short of that.
        small, large = jnp.minimum(self.near, self.far), jnp.maximum(self.near, self.far)
        spare = jnp.maximum(0.999 * small / (large - small) - 1e-6, 0)
        after = (self.near < self.far) == self.inverse
        limits = jnp.where(after, -jnp.inf, -spare), jnp.where(after, 1 + spare, jnp.inf)
        low, high = (end.clip(*limits)[..., None] for end in (low, high))
        return low + (high - low) * jnp.linspace(0, 1, count)


class Stage(NamedTuple):
    """What a stage tried, what each of those places cost, and the one that it chose."""

    places: Float[Array, "*B h w D"]
    cost: Float[Array, "*B h w D"]
    place: Float[Array, "*B h w"]


def resize_map(values: Float[Array, "*B h w"], size: tuple[int, ...]) -> Float[Array, "*B H W"]:
    """Bilinearly."""
    return ops.resize(values[..., None], size, antialias=False)[..., 0]


class Cascade(DepthNetwork):
    """A subclass writes `encode`, which gives features by level down to 0, and `narrow`. It may replace the others.

    The estimates are the stages' depths, and the confidence is the product of theirs. With `keep_all`, the extras
    `stage_logits` and `stage_depths` have what each stage tried.

    Attributes:
        planes: How many depths the first stage tries, over the whole range.
        inverse: Space all depths evenly in their inverse, which suits deep scenes.
    """

    planes: int = 48
    inverse: bool = False
    min_confidence: float = 0.1

    stride: ClassVar[int] = 32

    def narrow(self, level: int, last: Stage, ruler: Ruler, cameras: Camera) -> Float[Array, "*B H W D"]:
        """The places that a level tries, from the stage before. The cameras are those of the level's grid."""
        raise NotImplementedError

    def merge(
        self, features: Float[Array, "*B V h w C"], cameras: Camera, depths: Array, kept: Any
    ) -> tuple[Array, Any]:
        """The volume, and what the next stage's `merge` gets as `kept`. The first gets None."""
        return geometry.compare_views(features, cameras, depths), None

    def regularisers(self, levels: Iterable[int]) -> dict[int, nn.Module]:
        """For each level, what turns its volume into logits."""
        return {level: layers.VolumeUNet(remat=self.remat, bias=False, name=f"regulariser{level}") for level in levels}

    def read_out(self, cost: Float[Array, "*B h w D"], places: Float[Array, "*B h w D"]) -> tuple[Array, Array]:
        """The chosen place, and the confidence in it."""
        return ops.soft_argmin(cost, places), ops.probability_confidence(cost)

    @nn.compact
    def match(
        self, features: dict[int, Array], views: Views, key: PRNGKeyArray | None = None, keep_all: bool = False
    ) -> Prediction:
        ruler, regularisers = Ruler(*range_ends(views), self.inverse), self.regularisers(features)
        stages, tried, kept, confidence = [], [], None, 1
        for level in sorted(features, reverse=True):
            cameras = geometry.subsample_camera(views.cameras, 2**level)
            if stages:
                places = self.narrow(level, lax.stop_gradient(stages[-1]), ruler, cameras)
            else:
                places = ruler.between(jnp.zeros(features[level][..., 0, :, :, 0].shape), jnp.ones(()), self.planes)
            tried.append(jnp.moveaxis(ruler.depth(jnp.moveaxis(places, -1, 0)), 0, -1))
            volume, kept = self.merge(features[level], cameras, tried[-1], kept)
            cost = -regularisers[level](volume).astype(jnp.float32)
            place, sure = self.read_out(cost, places)
            stages.append(Stage(places, cost, place))
            confidence *= resize_map(sure, views.images.shape[-3:-1])

        estimates = tuple(ruler.depth(stage.place) for stage in stages)
        if not keep_all:
            return Prediction(estimates[-1:], {"confidence": confidence})
        logits = tuple(-stage.cost for stage in stages)
        return Prediction(estimates, {"confidence": confidence, "stage_logits": logits, "stage_depths": tuple(tried)})

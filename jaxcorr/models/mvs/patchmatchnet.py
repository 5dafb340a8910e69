"""PatchmatchNet: a few depths for each pixel, drawn at random, passed between neighbours and scored, coarse to fine.

References:
    Wang, Galliani, Vogel, Speciale and Pollefeys, "PatchmatchNet: Learned Multi-View Patchmatch Stereo", CVPR 2021.
"""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, layers, ops
from jaxcorr.geometry import Views
from jaxcorr.models.mvs.network import DepthNetwork, doubled, range_ends
from jaxcorr.models.mvs.visibility import Judge, merge_sources
from jaxcorr.ops.vectors import short_sum
from jaxcorr.results import Prediction

_DRAWS = 48
_WINDOW = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
_RING = np.delete(_WINDOW, 4, axis=0)


class Plan(NamedTuple):
    """One stage's sizes.

    Attributes:
        stride: Of its grid.
        iterations: How often it searches.
        samples: How many depths it tries around the last one.
        interval: Their distance, as a share of the range of inverse depth.
        rings: How many rings of 8 neighbours pass their depth on.
        reach: The distance of the first ring, in pixels.
        groups: Of the correlation.
    """

    stride: int
    iterations: int
    samples: int
    interval: float
    rings: int
    reach: int
    groups: int


_PLANS = {3: Plan(8, 2, 16, 0.025, 2, 2, 8), 2: Plan(4, 2, 8, 0.0125, 1, 4, 8), 1: Plan(2, 1, 8, 0.005, 0, 6, 4)}


class Neighbours(nn.Module):
    """Where each pixel looks: a fixed `pattern`, moved by offsets that are read from the features."""

    reach: int

    @nn.compact
    def __call__(self, features: Float[Array, "*B H W C"], pattern: np.ndarray) -> Float[Array, "*B H W N 2"]:
        offsets = layers.Conv(pattern.size, dilation=self.reach, gain=0, name="offsets")(features)
        height, width = features.shape[-3:-1]
        points = ops.pixel_grid(height, width)[:, :, None] + pattern + offsets.reshape(*offsets.shape[:-1], -1, 2)
        # The published weights learned with this slight stretch, a mix of two conventions for pixel centres.
        return points * np.array([width / max(width - 1, 1), height / max(height - 1, 1)], np.float32) - 0.5


def _gather(image: Float[Array, "*B H W C"], points: Float[Array, "*B H W N 2"]) -> Float[Array, "*B H W N C"]:
    values = ops.sample(image, points.reshape(*points.shape[:-3], -1, 2), fill=None)
    return values.reshape(*points.shape[:-1], -1)


class Stage(nn.Module):
    """The search on one grid. Depths are counted as `nearness`: inverse depth, from 0 at far to 1 at near."""

    plan: Plan

    @nn.compact
    def __call__(
        self, features: Float[Array, "*B V H W C"], views: Views, start: Array, weights: Float[Array, "*B S H W"] | None
    ) -> tuple[list[Float[Array, "*B H W"]], Float[Array, "*B H W D"], Float[Array, "*B S H W"]]:
        """Each iteration's depth, the last costs, and the sources' weights.

        Without `weights`, this is the first stage, and `start` holds several depths for each pixel instead of one.
        """
        plan, own, (near, far) = self.plan, features[..., 0, :, :, :], (end[..., None] for end in range_ends(views))
        cameras = geometry.subsample_camera(views.cameras, plan.stride)
        window = Neighbours(plan.reach, name="window")(own, (plan.reach - 1) * _WINDOW)
        fixed = lax.stop_gradient(own)
        alike = ops.group_correlation(fixed[..., None, :], _gather(fixed, window), plan.groups)
        alike, judge = nn.sigmoid(Judge(name="likeness")(alike)), Judge(name="match")
        rings = np.array([ring * plan.reach * _RING for ring in range(1, plan.rings + 1)]).reshape(-1, 2)
        donors = Neighbours(plan.reach, name="donors")(own, rings) if plan.rings else None

        def nearness(depths: Array) -> Array:
            return (far / lax.stop_gradient(depths) - 1) / (far / near - 1)

        found: list[Array] = []
        depths = cost = start
        for _ in range(plan.iterations):
            if weights is not None:
                steps = plan.interval * (jnp.arange(plan.samples) - plan.samples // 2)
                around = nearness((found[-1] if found else start)[..., None]) + steps
                depths = geometry.interpolate_depth(far, near, around.clip(0, 1))
            if donors is not None:
                middle = depths[..., depths.shape[-1] // 2, None]
                depths = jnp.sort(jnp.concatenate([depths, _gather(middle, donors)[..., 0]], axis=-1))

            similarity = geometry.correlate_views(features, cameras, lax.stop_gradient(depths), groups=plan.groups)
            merged, weights = merge_sources(similarity, weights)
            score, weights = judge(merged), lax.stop_gradient(weights)

            # Scores are averaged over the neighbours that look alike, and whose depth of the same rank is close.
            gaps = jnp.abs(_gather(nearness(depths), lax.stop_gradient(window)) - nearness(depths)[..., None, :])
            trust = alike[..., None] * nn.sigmoid(4 - 2 * jnp.minimum(gaps / plan.interval, 4))
            cost = -short_sum(trust * _gather(score, window), axis=-2) / short_sum(trust, axis=-2)
            if donors is not None:
                found.append(ops.soft_argmin(cost, depths))
            else:  # With nothing passed on, the depths are evenly spaced in their inverse.
                place = ops.soft_argmin(cost) / (plan.samples - 1)
                found.append(geometry.interpolate_depth(depths[..., 0], depths[..., -1], place))
        assert weights is not None
        return found, cost, weights


class Refiner(nn.Module):
    """Doubles the size of a depth in 0..1, guided by the image."""

    @nn.compact
    def __call__(self, image: Float[Array, "*B H W 3"], depth: Float[Array, "*B h w"]) -> Float[Array, "*B H W"]:
        size = image.shape[-3:-1]
        (shape,) = layers.PlainEncoder(((8, 8),), name="depth")(depth[..., None].astype(image.dtype))
        both = [layers.UpUnit(8, size, name="up")(shape), layers.Unit(8, name="image")(image)]
        joint = layers.Unit(8, name="joint")(jnp.concatenate(both, axis=-1))
        return doubled(depth) + layers.Conv(1, gain=0.1, bias=False, name="residual")(joint)[..., 0]


class PatchmatchNet(DepthNetwork):
    """Its estimates are two at an eighth of the size, two at a quarter, one at half, and the refined one.

    The confidence is the probability of the four depths around the result, of the last eight.
    """

    min_confidence: float = 0.6

    stride: ClassVar[int] = 8

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Float[Array, "*B _h _w _C"]]:
        """A feature pyramid, by stage."""
        levels = ((8, 8), (16, 16, 16), (32, 32, 32), (64, 64, 64))
        ends = layers.PlainEncoder(levels, remat=self.remat, name="encoder")(image.astype(self.dtype))
        pyramid = layers.top_down({stage: ends[stage] for stage in _PLANS})
        return {n: layers.Conv(8 << n, 1, bias=False, name=f"projection{n}")(x) for n, x in pyramid.items()}

    def match(
        self, features: dict[int, Array], views: Views, key: PRNGKeyArray | None = None, keep_all: bool = False
    ) -> Prediction:
        shape = (*features[3].shape[-3:-1], _DRAWS)
        return self.search(
            features, views, jax.random.uniform(jax.random.key(0) if key is None else key, shape), keep_all
        )

    @nn.compact
    def search(
        self, features: dict[int, Array], views: Views, draws: Float[Array, "h w 48"], keep_all: bool = False
    ) -> Prediction:
        """`match` with its random numbers, in 0..1: where the first depths lie in each of 48 slices of the range."""
        (near, far), image = range_ends(views), views.images[..., 0, :, :, :]
        depth = cost = geometry.interpolate_depth(
            far[..., None], near[..., None], (draws + jnp.arange(_DRAWS)) / _DRAWS
        )
        estimates, weights = [], None
        for number, plan in _PLANS.items():
            if weights is not None:
                depth, weights = doubled(depth), doubled(weights)
            stage = layers.rematerialised(Stage, self.remat)(plan, name=f"stage{number}")
            found, cost, weights = stage(features[number], views, depth, weights)
            estimates, depth = [*estimates, *found], lax.stop_gradient(found[-1])
        depth = near + (far - near) * Refiner(name="refiner")(image.astype(self.dtype), (depth - near) / (far - near))
        sure = doubled(ops.probability_confidence(cost))
        return Prediction((*estimates, depth) if keep_all else (depth,), {"confidence": sure})

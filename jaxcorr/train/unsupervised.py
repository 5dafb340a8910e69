"""The losses of recipes that learn flow from footage alone. They combine the parts in `jaxcorr.losses`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxcorr import losses, ops
from jaxcorr.losses.occlusion import Occlusion
from jaxcorr.losses.photometric import Distance
from jaxcorr.losses.supervised import LEVEL_WEIGHTS
from jaxcorr.train.alarms import Alarm
from jaxcorr.train.footage import Frames
from jaxcorr.train.recipe import Scalars
from jaxcorr.train.teaching import Anchor, Teaching, both_ways, both_ways_of_two

_COLLAPSE = Alarm(
    "visible",
    0.1,
    "The occlusion mask has collapsed, so hardly a pixel is learnt from. Start a new folder with a lower learning "
    "rate, with weights that have trained for longer, or with footage that moves less (a smaller stride or max_size).",
)


def _smoothness(image: Array, flow: Array, weights: Sequence[float], edge: float) -> Float[Array, ""]:
    orders = [(order, weight) for order, weight in enumerate(weights, start=1) if weight]
    return sum((w * losses.smoothness_loss(image, flow, order=order, edge=edge) for order, w in orders), jnp.zeros(()))


def _coarse_loss(frames: Float[Array, "B 2 H W 3"], flows: Float[Array, "B 2 h w 2"]) -> Float[Array, ""]:
    frames = ops.resize(frames, flows.shape[2:4])
    return losses.photometric_loss(frames, frames[:, ::-1], flows, distance=losses.ssim_distance)


@dataclasses.dataclass(frozen=True)
class Unsupervised:
    """A `Loss` of any flow network on pairs from `footage.crops`, in both directions and for every update.

    If the crops have a margin, the second frame is warped from there too, which is SMURF's full-image warping. It logs
    its terms, and the share of the pixels that are `visible`. The run stops if that collapses.

    Attributes:
        distance: Of the photometric loss.
        smoothness: The weights of the first and the second order.
        edge: See `losses.smoothness_loss`.
        occlusion: See `losses.visibility`. The last update's mask serves all.
        occlusion_start: The step from which it applies.
        coarse: The weight of each coarser level of a pyramid, for `ssim_distance` on frames of its size. Fine texture
            guides a flow only over its last pixel or two, so this finds large motion much sooner.
        gamma: See `losses.over_updates`.
        teaching: Self-supervision, if any.
        anchor: For weights that have learnt from truth, a hold on what they know.
    """

    distance: Distance = losses.census_distance
    smoothness: tuple[float, float] = (2.5, 0.0)
    edge: float = 150.0
    occlusion: Occlusion = "range-map"
    occlusion_start: int = 0
    coarse: float = 0.0
    gamma: float = 0.8
    teaching: Teaching | None = None
    anchor: Anchor | None = None

    alarms: ClassVar = (_COLLAPSE,)

    def __call__(
        self, model: Any, batch: Frames, key: PRNGKeyArray, step: Int[Array, ""]
    ) -> tuple[Float[Array, ""], Scalars]:
        terms = {}
        if self.teaching:
            (flows, own, coarse), student = both_ways_of_two(model, batch.disturbed, self.teaching.view(key, batch))
            terms["teaching"] = self.teaching(model, batch, student.flows, step, self.gamma)
        else:
            flows, own, coarse = both_ways(model, batch.disturbed)
        last, size = flows[-1], batch.frames.shape[2:4]
        margin = (batch.surroundings.shape[2] - size[0]) // 2
        active = step >= self.occlusion_start
        visible = losses.visibility(last, last[:, ::-1], self.occlusion, active=active, beyond=True)
        lowest, highest = (batch.bounds[:, ::-1, side, None, None] for side in range(2))
        ends = ops.pixel_grid(*size) + last
        visible *= ((ends >= lowest) & (ends <= highest)).all(axis=-1)
        visible *= ops.inside(ends + margin, *batch.surroundings.shape[2:4])
        if self.anchor:
            terms["anchor"], free = self.anchor(batch, flows, self.gamma)
            visible *= free

        # The census is of grey values, and a third of the channels is much less to warp.
        convert = ops.to_grey if self.distance is losses.census_distance else jnp.asarray
        first, second = convert(batch.frames), convert(batch.surroundings)[:, ::-1]
        options = {"visible": visible, "distance": self.distance, "origin": jnp.full(2, float(margin))}
        photometric = functools.partial(losses.photometric_loss, first, second, **options)
        smoothness = functools.partial(_smoothness, batch.frames, weights=self.smoothness, edge=self.edge)
        terms |= {
            "photometric": losses.over_updates(photometric, flows, gamma=self.gamma),
            "smoothness": losses.over_updates(smoothness, own, gamma=self.gamma),
        }
        if self.coarse and coarse:
            terms["coarse"] = self.coarse * jnp.array([_coarse_loss(batch.frames, flow) for flow in coarse]).sum()
        return sum(terms.values(), jnp.zeros(())), terms | {"visible": visible.mean()}


@dataclasses.dataclass(frozen=True)
class ThreeFrames:
    """The `Loss` of `back2future`, on triples from `footage.crops`.

    Each level is enlarged four times, and compared with frames of that size. It logs the finest level's terms, and the
    share of the pixels that stay `visible` in the frame. The weights are relative to the photometric term.

    Attributes:
        distance: See `losses.three_frame_loss`.
        smoothness: The weights of the first and the second order, for both flows.
        edge: See `losses.smoothness_loss`.
        occlusion_smoothness: The weight of the occlusion map's squared slopes.
        prior: That of `losses.occlusion_prior`.
        velocity: That of `losses.constant_velocity_loss`, which is 0 for the hard network.
    """

    distance: Distance = losses.charbonnier_distance
    smoothness: tuple[float, float] = (0.03, 0.0)
    edge: float = 90.0
    occlusion_smoothness: float = 0.03
    prior: float = 0.0075
    velocity: float = 0.0

    alarms: ClassVar = (_COLLAPSE,)

    def __call__(
        self, model: Any, batch: Frames, key: PRNGKeyArray, step: Int[Array, ""]
    ) -> tuple[Float[Array, ""], Scalars]:
        if batch.frames.shape[1] != 3:
            raise ValueError("This loss needs footage that was opened with frames=3.")
        previous, first, second = jnp.unstack(batch.disturbed, axis=1)
        (*futures, full), extras = model(first, second, previous=previous, keep_all=True)
        total, terms = jnp.zeros(()), {}
        for weight, *fields in zip(LEVEL_WEIGHTS, extras["past"], futures, extras["shares"], strict=False):
            terms = self._terms(batch.frames, *fields)
            pixels = fields[0][0, ..., 0].size / futures[-1][0, ..., 0].size  # The paper's weights are for sums.
            total += weight / LEVEL_WEIGHTS[-1] * pixels * sum(terms.values())
        size = full.shape[1:3]
        return total, terms | {"visible": ops.inside(ops.pixel_grid(*size) + full, *size).mean()}

    def _terms(self, frames: Float[Array, "B 3 H W 3"], past: Array, future: Array, shares: Array) -> dict[str, Array]:
        size = 4 * past.shape[1], 4 * past.shape[2]
        past, future = (ops.resize_flow(flow, size) for flow in (past, future))
        frames, shares = ops.resize(frames, size), ops.resize(shares, size)
        roughness = losses.smoothness_loss(frames[:, 1], shares, edge=self.edge, penalty=ops.quadratic)
        both = jnp.concatenate([past, future], axis=-1)
        return {
            "photometric": losses.three_frame_loss(frames, past, future, shares, distance=self.distance),
            "smoothness": _smoothness(frames[:, 1], both, self.smoothness, self.edge),
            "occlusion": self.occlusion_smoothness * roughness + self.prior * losses.occlusion_prior(shares),
            "velocity": self.velocity * losses.constant_velocity_loss(past, future),
        }

"""DICL: one 2D network scores every offset on its own, in place of a correlation or of a 4D filter.

References:
    Wang, Zhong, Dai, Zhang, Ji and Li, "Displacement-Invariant Matching Cost Learning for Accurate Optical Flow
    Estimation", NeurIPS 2020.
"""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import Conv, FlowDecoder, Unit, UpUnit, rematerialised
from jaxcorr.models.flow.pyramid import PyramidNetwork, enlarged, grid_of
from jaxcorr.results import Prediction

_RADIUS = 3
_WIDTHS = dict(enumerate((32, 48, 64, 96, 128, 160, 192), start=1))
_WIDEST = (64, 128, 128, 96, 64, 32)
_CONTEXTS = {6: (64, 64, 32), 5: (64, 128, 64, 32), 4: (64, 128, 128, 64, 32), 3: _WIDEST, 2: _WIDEST}
_Levels = dict[int, dict[str, Array]]


class _Merge(nn.Module):
    """Brings features to the level above or below, and mixes them with what that level had."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B h w C"], before: Float[Array, "*B H W O"]) -> Float[Array, "*B H W O"]:
        width, size = before.shape[-1], grid_of(before)
        if size > grid_of(x):
            x = UpUnit(width, size, "none", taps=4, name="move")(x)
        else:
            x = Unit(width, stride=2, norm="none", name="move")(x)
        return Unit(width, name="mix")(jnp.concatenate([x, before], axis=-1))


class _Encoder(nn.Module):
    """GA-Net's: down to level 7, up, down, and up again."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        for number, stride in enumerate((1, 2, 1)):
            x = Unit(_WIDTHS[1], stride=stride, name=f"stem{number}")(x)
        levels = {1: x}
        for level in range(2, 8):
            levels[level] = x = Unit(_WIDTHS[level], stride=2, name=f"down{level}")(x)
        for name, route in (("up", range(6, 0, -1)), ("down_again", range(2, 8)), ("up_again", range(6, 1, -1))):
            for level in route:
                levels[level] = x = _Merge(name=f"{name}{level}")(x, levels[level])
        return {level: Unit(32, name=f"output{level}")(levels[level]) for level in _CONTEXTS}


class _Scorer(nn.Module):
    """How well two maps match where they lie."""

    @nn.compact
    def __call__(self, first: Float[Array, "*B h w C"], second: Float[Array, "*B h w C"]) -> Float[Array, "*B h w"]:
        present = second.any(axis=-1, keepdims=True)  # A warp or a shift leaves holes.
        x = jnp.concatenate([jnp.where(present, first, 0), second], axis=-1)
        for number, (width, stride) in enumerate(((96, 1), (128, 2), (128, 1), (64, 1))):
            x = Unit(width, stride=stride, name=f"unit{number}")(x)
        return Conv(1, name="score")(UpUnit(32, grid_of(first), taps=4, name="unit4")(x))[..., 0]


class _Projection(nn.Module):
    """The displacement-aware projection, by which the offsets weigh on each other. It starts as the identity."""

    @nn.compact
    def __call__(self, scores: Float[Array, "*S K"]) -> Float[Array, "*S K"]:
        return scores @ self.param("kernel", lambda _: jnp.eye(scores.shape[-1], dtype=jnp.float32)[None, None])[0, 0]


class DICL(PyramidNetwork):
    """The estimates are those of levels 6 to 2, and the last at full size.

    `extras["drafts"]` has the levels' flows before their context networks.
    """

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(128, "bottom")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> _Levels:
        image = 2 * image - 1
        return {
            level: {"features": x, "image": ops.resize(image, grid_of(x), align_corners=True, antialias=False)}
            for level, x in rematerialised(_Encoder, self.remat)(name="encoder")(image.astype(self.dtype)).items()
        }

    @nn.compact
    def estimate(self, first: _Levels, second: _Levels, keep_all: bool) -> Prediction:
        flows, drafts = [jnp.zeros_like(first[6]["image"][..., :2])], []
        for level, widths in _CONTEXTS.items():
            own, image = first[level]["features"], first[level]["image"]
            flow = lax.stop_gradient(ops.resize_flow(flows[-1], grid_of(own), align_corners=True))
            cost = self._costs(level, own, ops.warp_within(second[level]["features"], flow))
            drafts.append(flow + ops.soft_argmin_2d(cost))

            dilations = (*(2**number for number in range(len(widths) - 1)), 1)
            context = rematerialised(FlowDecoder, self.remat)(
                widths, dilations=dilations, slope=0, norm="batch", bias=False, name=f"context{level}"
            )
            found = lax.stop_gradient((drafts[-1], 1 - ops.entropy_confidence(cost)[..., None]))
            flows.append(drafts[-1] + context(self.join(*found, own, image))[0] * 2 / 2**level)
        return Prediction(enlarged(flows[1:], 4, align_corners=True), {"drafts": (tuple(drafts),)})

    def _costs(self, level: int, first: Array, second: Array) -> Float[Array, "*B h w K"]:
        scorer = rematerialised(_Scorer, self.remat)(name=f"scorer{level}")
        if self.is_mutable_collection("batch_stats"):  # They are those of all offsets together.
            moved = jnp.moveaxis(ops.over_window(lambda moved: moved, second, _RADIUS), 0, -4)
            scores = jnp.moveaxis(scorer(first[..., None, :, :, :], moved), -3, -1)
        else:
            pure, variables = scorer.unbind()
            score: Any = functools.partial(pure.apply, variables, first)
            scores = jnp.moveaxis(ops.over_window(score, second, _RADIUS), 0, -1)
        return -_Projection(name=f"projection{level}")(scores.astype(jnp.float32))

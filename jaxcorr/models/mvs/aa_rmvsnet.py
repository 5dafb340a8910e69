"""AA-RMVSNet: a sweep at full resolution, with a weight for each source and a U-Net of LSTMs along the depth.

It is D2HC-RMVSNet with deformable convolutions in place of dilated ones.

References:
    Wei, Zhu, Min, Chen and Wang, "AA-RMVSNet: Adaptive Aggregation Recurrent Multi-view Stereo Network", ICCV 2021.
    Yan et al., "Dense Hybrid Recurrent Multi-view Stereo Net with Dynamic Consistency Checking", ECCV 2020.
"""

import functools
from typing import ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, layers, ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.models.mvs.network import pick_views
from jaxcorr.models.mvs.recurrent import RecurrentNetwork
from jaxcorr.ops.vectors import short_sum
from jaxcorr.results import Prediction

_CELLS = ((1, 16), (2, 16), (4, 16), (2, 16), (1, 8))  # The stride and the width of each LSTM.
_States = tuple[tuple[Array, Array], ...]
_unit = functools.partial(layers.Unit, norm="group", bias=True)


class _DeformableEncoder(nn.Module):
    """Three levels, each with a window that fits itself to the texture, side by side at full size."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 3"]) -> Float[Array, "*B H W 32"]:
        size, parts, x = x.shape[-3:-1], [], _unit(16, name="stem1")(_unit(8, name="stem0")(x))
        for level, width in enumerate((16, 8, 8)):
            x = _unit(32, stride=2 if level else 1, name=f"level{level}")(x)
            fitted = nn.relu(layers.GroupNorm(name=f"norm{level}")(layers.DeformableConv(32, name=f"deform{level}")(x)))
            parts.append(ops.resize(_unit(width, 1, name=f"narrow{level}")(fitted), size, align_corners=True))
        return jnp.concatenate(parts, axis=-1)


class _DilatedEncoder(nn.Module):
    """Three branches, each with a wider window."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 3"]) -> Float[Array, "*B H W 32"]:
        for number, (width, dilation) in enumerate(((16, 1), (32, 1), (32, 2))):
            x = _unit(width, dilation=dilation, name=f"stem{number}")(x)
        branches = [x, *(_unit(32, dilation=2 + number, name=f"wide{number}")(x) for number in (1, 2))]
        branches = [_unit(32, name=f"branch{number}")(branch) for number, branch in enumerate(branches)]
        return layers.Conv(32, name="merge")(jnp.concatenate(branches, axis=-1))


class _Gate(nn.Module):
    """From a source's squared differences to its weight at each pixel, between 1 and 2."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W 1"]:
        x = _unit(4, name="stem")(x)
        x = nn.relu(x + _unit(4, 1, slope=1, name="second")(_unit(4, 1, name="first")(x)))
        return 1 + nn.sigmoid(layers.Conv(1, 1, name="score")(x))


class _PlaneScorer(nn.Module):
    """Merges the views at one depth, and takes one step of the U-Net."""

    @nn.compact
    def __call__(
        self, hidden: _States, features: Float[Array, "*B V H W C"], cameras: Camera, depth: Float[Array, "*B H W"]
    ) -> tuple[_States, Float[Array, "*B H W"]]:
        own, camera = pick_views((features, cameras), depth.ndim - 2, slice(1))
        others, sources = pick_views((features, cameras), depth.ndim - 2, slice(1, None))
        warped = geometry.warp_by_depth(others, camera, sources, depth[..., None, :, :, None])[0][..., 0, :]
        squares = (warped - own) ** 2
        x, states = -short_sum(_Gate(name="gate")(squares) * squares, axis=-4) / others.shape[-4], []
        for number, state in enumerate(hidden):
            if number in (1, 2):
                x = nn.max_pool(x, (2, 2), (2, 2))
            elif number:
                skip = states[4 - number][0]
                x = layers.UpUnit(16, skip.shape[-3:-1], "group", bias=True, name=f"up{number}")(x)
                x = jnp.concatenate([x, skip], axis=-1)
            states.append(layers.ConvLSTM(name=f"cell{number}")(state, x))
            x = states[-1][0]
        return tuple(states), layers.Conv(1, name="score")(x)[..., 0]


class AARMVSNet(RecurrentNetwork):
    """Its one estimate is the best plane.

    Attributes:
        encoder: `deformable`, or `dilated` for D2HC-RMVSNet.
    """

    encoder: Literal["deformable", "dilated"] = "deformable"

    stride: ClassVar[int] = 4

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> Float[Array, "*B H W 32"]:
        encoder = layers.rematerialised(
            _DeformableEncoder if self.encoder == "deformable" else _DilatedEncoder, self.remat
        )
        return encoder(name="features")(ops.standard_channels(image).astype(self.dtype))

    @nn.compact
    def match(
        self,
        features: Float[Array, "*B V H W 32"],
        views: Views,
        key: PRNGKeyArray | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        hidden = tuple((jnp.zeros_like(features[..., 0, ::step, ::step, :width]),) * 2 for step, width in _CELLS)
        depth, sure, extras = self.sweep(_PlaneScorer(name="regulariser"), hidden, features, views.cameras, views)
        return Prediction((depth,), {"confidence": sure} | (extras if keep_all else {}))

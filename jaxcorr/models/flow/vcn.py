"""VCN: each level filters a 4D volume of costs into several hypotheses, and a network picks among all so far.

References:
    Yang and Ramanan, "Volumetric Correspondence Networks for Optical Flow", NeurIPS 2019.
"""

import functools
import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import ContextNetwork, Conv, SeparableConv4D, SeparableUNet4D, Unit, rematerialised
from jaxcorr.layers.norms import normalise
from jaxcorr.models.flow.pyramid import PyramidNetwork, enlarged, grid_of
from jaxcorr.results import Prediction

RADIUS = 4
_SIDE, _NEAR = 2 * RADIUS + 1, 3
_HYPOTHESES = {6: 16, 5: 16, 4: 16, 3: 16, 2: 12}  # By level.
_unit = functools.partial(Unit, slope=0.1)


class _Encoder(nn.Module):
    """A residual network down to level 6, averages over ever larger regions there, and a way back up to level 2."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        for number, width in enumerate((16, 16, 32)):
            x = _unit(width, stride=1 if number else 2, name=f"stem{number}")(x)
        x = jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(1, 0), (1, 0), (0, 0)], mode="edge")
        levels = {2: (x := nn.max_pool(x, (3, 3), (2, 2)))}
        for level, width in zip(range(3, 7), (64, 128, 128, 128), strict=True):
            branch = Unit(width, slope=1, name=f"second{level}")(_unit(width, stride=2, name=f"first{level}")(x))
            levels[level] = x = nn.leaky_relu(branch + Unit(width, 1, 2, slope=1, name=f"shortcut{level}")(x), 0.1)

        size, pooled = grid_of(x), []
        for number, regions in enumerate(np.linspace(1, max(min(size) // 2, 1), 3, dtype=int)[::-1]):
            region = tuple(int(side // regions) for side in size)
            pooled.append(ops.resize(_unit(128, 1, name=f"pooled{number}")(nn.avg_pool(x, region, region)), size))
        levels[6] = x = nn.leaky_relu((x + sum(pooled) / 3) / 2, 0.1)

        for level, width in zip(range(5, 1, -1), (128, 128, 64, 64), strict=True):
            hint = _unit(x.shape[-1] // 2, name=f"up{level}")(ops.resize(x, grid_of(levels[level])))
            levels[level] = x = _unit(width, name=f"merge{level}")(jnp.concatenate([levels[level], hint], axis=-1))
        return levels


class _Matching(nn.Module):
    """From two aligned maps to `count` offsets at each pixel, and for each its entropy near the peak and overall."""

    count: int
    halve_pixels: bool

    @nn.compact
    def __call__(
        self, first: Float[Array, "*B h w C"], second: Float[Array, "*B h w C"]
    ) -> tuple[Float[Array, "*B h w K 2"], Float[Array, "*B h w K 2"]]:
        # The products keep their channels, which are at once mixed into fewer.
        mix = Conv(self.count, 1, bias=False, name="mix").weights(first.shape[-1])[0][0, 0].astype(first.dtype)
        planes = ops.over_window(lambda moved: nn.leaky_relu(first * moved, 0.1) @ mix, second, RADIUS)
        volume = jnp.moveaxis(planes.reshape(_SIDE, _SIDE, *planes.shape[1:]), (0, 1), (-5, -4))
        volume = SeparableUNet4D(self.halve_pixels, name="unet")(nn.relu(normalise(self, volume, "batch")))
        scores = jnp.moveaxis(SeparableConv4D(self.count, name="score")(volume), (-5, -4), (-2, -1))
        cost = -scores.reshape(*scores.shape[:-2], -1).astype(jnp.float32)
        near = ops.truncate_window(cost, _NEAR)
        local = (1 - ops.entropy_confidence(near)) * math.log(_SIDE, 2 * _NEAR + 1)
        return ops.soft_argmin_2d(near), jnp.stack([local, 1 - ops.entropy_confidence(cost)], axis=-1)


def _flat(pairs: Float[Array, "*S K 2"]) -> Float[Array, "*S D"]:
    return pairs.reshape(*pairs.shape[:-2], -1)


class VCN(PyramidNetwork):
    """The estimates are those of levels 6 to 2, and the last at full size.

    With `keep_all`, `extras["out_of_range"]` has each level's logits that a pixel's match is not in its window.
    """

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(64, "stretch-corners")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        mean = self.variable("batch_stats", "colour", jnp.full, 3, 0.33, jnp.float32).value
        return rematerialised(_Encoder, self.remat)(name="encoder")((image - mean).astype(self.dtype))

    @nn.compact
    def estimate(self, first: dict[int, Array], second: dict[int, Array], keep_all: bool) -> Prediction:
        flows, lost, coarser, context = [], [], None, rematerialised(ContextNetwork, self.remat)
        for level, count in _HYPOTHESES.items():
            own, other, size = ops.unit_vectors(first[level]), ops.unit_vectors(second[level]), grid_of(first[level])
            flow = ops.resize_flow(flows[-1], size) if flows else jnp.zeros((*own.shape[:-1], 2))
            matching = rematerialised(_Matching, self.remat)(count, level == 2, name=f"matching{level}")
            offsets, doubts = matching(own, ops.warp_within(other, flow))
            hypotheses, doubts = _flat(flow[..., None, :] + offsets), _flat(doubts)
            if coarser is not None:
                hypotheses = jnp.concatenate([hypotheses, 2 * ops.resize(coarser[0], size)], axis=-1)
                doubts = jnp.concatenate([doubts, ops.resize(coarser[1], size)], axis=-1)
            coarser = lax.stop_gradient((hypotheses, doubts))

            evidence, pairs = self.join(*coarser[::-1], first[level]), (*own.shape[:-1], -1, 2)
            votes = context(outputs=hypotheses.shape[-1], norm="batch", name=f"fusion{level}")(evidence)[0]
            flows.append((hypotheses.reshape(pairs) * nn.softmax(votes.reshape(pairs), axis=-2)).sum(axis=-2))
            if keep_all:
                lost.append(context(outputs=1, norm="batch", name=f"range{level}")(evidence)[0])
        return Prediction(enlarged(flows, 4), {"out_of_range": tuple(lost)} if keep_all else {})

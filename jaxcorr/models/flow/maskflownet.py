"""MaskFlownet: PWC-Net that learns to mask what its warp cannot have brought into place, and a second pass over that.

References:
    Zhao, Sheng, Dong, Chang and Xu, "MaskFlownet: Asymmetric Feature Matching with Learnable Occlusion Mask",
    CVPR 2020.
"""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import ContextNetwork, Conv, FeaturePyramid, FlowDecoder, UpConv, WarpedConv, rematerialised
from jaxcorr.layers.pyramids import PWC_DECODER, PWC_PYRAMID, flow_unit
from jaxcorr.models.flow.pyramid import PyramidNetwork, enlarged, grid_of
from jaxcorr.models.network import together
from jaxcorr.results import Prediction

_Levels = dict[int, Array]


def _in_pixels(motion: Float[Array, "*B h w 2"], level: int) -> Float[Array, "*B h w 2"]:
    """The network's motions are `(dy, dx)`."""
    return motion[..., ::-1] * flow_unit(level)


def _costs(first: Float[Array, "*B h w C"], second: Float[Array, "*B h w C"], radius: int) -> Float[Array, "*B h w K"]:
    return nn.leaky_relu(ops.local_correlation(first, second, radius=radius), 0.1)


class MaskFlownet(PyramidNetwork):
    """The estimates are those of levels 6 to 2, and the last at full size.

    `extras["occlusion"]` is one minus the finest mask, at full size. No truth teaches it. `extras["drafts"]` has the
    first stage's estimates, if there is a second.

    Attributes:
        stages: With 1 it is MaskFlownet-S.
        quirks: As the authors' code and ptlflow do, match the first image with itself at levels 2 and 3 of stage 2.
    """

    stages: Literal[1, 2] = 2
    quirks: bool = False

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(64, "stretch")

    @nn.compact
    def estimate(self, first: Array, second: Array, keep_all: bool) -> Prediction:
        mean = (first + second).mean(axis=(-3, -2), keepdims=True) / 2
        image1, image2 = first - mean, second - mean
        own, other = self._describe("pyramid", image1, image2)
        motions, mask = self._first_stage(own, other)
        flows = enlarged([_in_pixels(motion, level) for level, motion in motions.items()], 4, align_corners=True)
        extras = {"occlusion": ops.resize(nn.sigmoid(-mask), grid_of(image1), align_corners=True)[..., 0]}
        if self.stages == 1:
            return Prediction(flows, extras)

        warped = ops.warp_within(image2, _in_pixels(ops.enlarge_channels(motions[2], 4), 0))
        mask = nn.sigmoid(ops.enlarge_channels(mask, 4)) - 0.5
        aligned = self._describe("aligned", self.join(image1, jnp.zeros_like(mask)), self.join(warped, mask))
        motions = self._second_stage(own, other | ({2: own[2], 3: own[3]} if self.quirks else {}), aligned, motions)
        estimates = enlarged([_in_pixels(motion, level) for level, motion in motions.items()], 4)
        return Prediction(estimates, extras | {"drafts": (flows,)})

    def _describe(self, name: str, *images: Array) -> list[_Levels]:
        pyramid = rematerialised(FeaturePyramid, self.remat)(PWC_PYRAMID, finest=2, name=name)
        return together(pyramid, *(image.astype(self.dtype) for image in images))

    def _decode(self, stage: str, level: int, *evidence: Array) -> tuple[Array, Array]:
        """A level's correction of the motion, and its features."""
        decoder = rematerialised(FlowDecoder, self.remat)(PWC_DECODER, dense=True, name=f"{stage}_decoder{level}")
        step, x = decoder(self.join(*evidence))
        if level == 2:
            step += rematerialised(ContextNetwork, self.remat)(name=f"{stage}_context")(x)[0]
        return step, x

    def _first_stage(self, own: _Levels, other: _Levels) -> tuple[_Levels, Array]:
        """The motions, and the logits of the finest mask."""
        motions, mask = {}, jnp.zeros(())
        motions[6], x = self._decode("first", 6, _costs(own[6], other[6], 4))
        for level in range(5, 1, -1):
            motion, width = ops.enlarge_channels(motions[level + 1], 2), own[level].shape[-1]
            mask = ops.enlarge_channels(Conv(1, gain=0.1, name=f"mask{level + 1}")(x), 2)
            hint = nn.leaky_relu(UpConv(16, name=f"first_hint{level}")(x), 0.1)
            warped = WarpedConv(width, name=f"first_warp{level}")(other[level], _in_pixels(motion, level))
            filled = nn.leaky_relu(warped * nn.sigmoid(mask) + Conv(width, name=f"fill{level}")(hint), 0.1)
            step, x = self._decode("first", level, _costs(own[level], filled, 4), own[level], hint, motion)
            motions[level] = motion + step
        return motions, mask.astype(jnp.float32)

    def _second_stage(self, own: _Levels, other: _Levels, aligned: list[_Levels], drafts: _Levels) -> _Levels:
        """It also compares the first image with the second as the first stage has warped it."""
        motions, x = {}, None
        for level, draft in drafts.items():
            motion = draft if x is None else ops.enlarge_channels(motions[level + 1], 2)
            warp = WarpedConv(own[level].shape[-1], name=f"second_warp{level}")
            warped = nn.leaky_relu(warp(other[level], _in_pixels(motion, level)), 0.1)
            evidence = [_costs(own[level], warped, 2), _costs(aligned[0][level], aligned[1][level], 2), motion]
            if x is not None:
                evidence = [own[level], nn.leaky_relu(UpConv(16, name=f"second_hint{level}")(x), 0.1), *evidence, draft]
            step, x = self._decode("second", level, *evidence)
            motions[level] = motion + step
        return motions

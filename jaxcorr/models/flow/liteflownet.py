"""LiteFlowNet: each level matches descriptors, refines the match below a pixel, and smooths it within objects.

References:
    Hui, Tang and Loy, "LiteFlowNet: A Lightweight Convolutional Neural Network for Optical Flow Estimation", CVPR 2018.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import ChannelUpConv, FeaturePyramid, FlowDecoder, GuidedSmoothing, LeakyConv, rematerialised
from jaxcorr.layers.pyramids import flow_unit
from jaxcorr.models.flow.pyramid import PyramidNetwork, enlarged, grid_of, mismatch
from jaxcorr.results import Prediction

_PYRAMID = ((32,), (32, 32, 32), (64, 64), (96, 96), (128,), (192,))
_WINDOWS = {5: 3, 4: 3, 3: 5, 2: 5, 1: 7}  # By level: the side of the last kernels, and of the smoothing.
_MEAN = (0.411618, 0.434631, 0.454253)  # FlyingChairs', blue first.
_Level = dict[str, Array]


class LiteFlowNet(PyramidNetwork):
    """The estimates are those of levels 5 to 1, and the last at full size.

    `extras["drafts"]` has the levels' flows after matching, and after refinement.

    Attributes:
        caffe: Run as the authors' Caffe code did when it trained the pretrained weights: read blue first, antialias
            the image pyramid and align its corners, and let warps fade to zero over a pixel outside the frame.
        quirks: Run as ptlflow does, whatever `caffe` is: compare all colours of the first image with the green of the
            second.
    """

    caffe: bool = False
    quirks: bool = False

    @property
    def _as_caffe(self) -> bool:
        return self.caffe and not self.quirks

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(32, "stretch")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, _Level]:
        image = (image[..., ::-1] if self._as_caffe else image) - jnp.array(_MEAN)
        pyramid = rematerialised(FeaturePyramid, self.remat)(_PYRAMID, sizes=(7,), first=0, finest=1, name="pyramid")
        return {
            level: {
                "image": ops.resize(image, grid_of(x), align_corners=self._as_caffe, antialias=self._as_caffe),
                "features": x,
                "descriptors": LeakyConv(64, 1, name="widen")(x) if level == 1 else x,
            }
            for level, x in pyramid(image.astype(self.dtype)).items()
        }

    @nn.compact
    def estimate(self, first: dict[int, _Level], second: dict[int, _Level], keep_all: bool) -> Prediction:
        flow, levels = None, []
        for level in _WINDOWS:
            own, other, unit = first[level]["descriptors"], second[level]["descriptors"], flow_unit(level)
            matched = self._match(level, own, other, flow)
            evidence = self.join(own, self._warp(other, matched * unit), matched)
            refined = matched + self._decode(f"subpixel{level}", level, evidence)
            flow = self._smooth(level, first[level], second[level]["image"], refined)
            levels.append((matched * unit, refined * unit, flow * unit))
        *drafts, flows = zip(*levels, strict=True)
        return Prediction(enlarged(flows, 2), {"drafts": tuple(drafts)})

    def _warp(self, x: Float[Array, "*B h w C"], flow: Float[Array, "*B h w 2"]) -> Float[Array, "*B h w C"]:
        return ops.warp(x, flow) if self._as_caffe else ops.warp_within(x, flow)

    def _decode(self, name: str, level: int, evidence: Array) -> Array:
        decoder = rematerialised(FlowDecoder, self.remat)((128, 64, 32), sizes=(3, _WINDOWS[level]), name=name)
        return decoder(evidence)[0]

    def _match(self, level: int, own: Array, other: Array, coarser: Array | None) -> Array:
        """The two finest levels correlate only every second pixel and offset, and learn to fill in the rest."""
        flow, step = None if coarser is None else ChannelUpConv(name=f"up_flow{level}")(coarser), 1 + (level <= 2)
        other = other if flow is None else self._warp(other, flow * flow_unit(level))
        costs = nn.leaky_relu(ops.local_correlation(own, other, radius=3, stride=step, dilation=step), 0.1)
        costs = ChannelUpConv(name=f"up_costs{level}")(costs) if step > 1 else costs
        return self._decode(f"matching{level}", level, costs) + (0 if flow is None else flow)

    def _smooth(self, level: int, first: _Level, image2: Array, flow: Array) -> Array:
        warped, features, window = self._warp(image2, flow * flow_unit(level)), first["features"], _WINDOWS[level]
        error = mismatch(first["image"], warped[..., 1:2] if self.quirks else warped)
        if level <= 3:
            features = LeakyConv(128, 1, name=f"guide{level}")(features)
        sizes = ((window, 1), (1, window)) if level <= 3 else (window,)
        smooth = rematerialised(GuidedSmoothing, self.remat)(
            window, sizes=sizes, repeat_edge=False, name=f"smoothing{level}"
        )
        return smooth(flow, self.join(error, flow - flow.mean(axis=(-3, -2), keepdims=True), features))

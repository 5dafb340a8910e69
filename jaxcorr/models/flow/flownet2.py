"""FlowNet 2: a stack of three FlowNets for large motion, a fourth for small motion, and a fifth that fuses the two.

References:
    Ilg, Mayer, Saikia, Keuper, Dosovitskiy and Brox, "FlowNet 2.0: Evolution of Optical Flow Estimation with Deep
    Networks", CVPR 2017.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import FeaturePyramid, rematerialised
from jaxcorr.layers.pyramids import FLOW_UNIT
from jaxcorr.models.flow.flownet import DEEP_LEVELS, Expansion, FlowNetC, Levels, in_pixels, simple
from jaxcorr.models.flow.pyramid import grid_of, mismatch
from jaxcorr.ops.upsampling import double
from jaxcorr.results import Prediction

_SHALLOW_LEVELS = ((64,), (64, 128), (128, 128))  # Levels 0 to 2.


class FlowNet2(FlowNetC):
    """The estimates are the fusion's, at levels 2 to 0. `extras["drafts"]` has those of the other four networks.

    Attributes:
        caffe: Resample as the authors' Caffe code did when it trained the pretrained weights: enlarge the stack's flows
            with aligned corners and the fusion's by nearest neighbours, and warp up to a pixel past the last one.
        quirks: Run as ptlflow does, whatever `caffe` is: shrink the small motion another 400 times before the fusion.
    """

    caffe: bool = False
    quirks: bool = False

    @property
    def _as_caffe(self) -> bool:
        return self.caffe and not self.quirks

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(64, "stretch") if self._as_caffe else super().framing

    @nn.compact
    def estimate(self, first: Levels, second: Levels, keep_all: bool) -> Prediction:
        image1, image2, drafts = first[0], second[0], [super().estimate(first, second, keep_all).estimates]
        for number in (1, 2):
            flow = ops.resize_flow(drafts[-1][-2], grid_of(image1), align_corners=self._as_caffe)
            warped = self._warp(image2, flow)
            stack = self.join(image1, image2, warped, flow / FLOW_UNIT, mismatch(image1, warped))
            drafts.append(simple(stack, f"stacked{number}", self.remat))

        small = self._hourglass("small", self.join(image1, image2), ((256, 256), *DEEP_LEVELS), (512, 256, 128, 64))
        drafts.append(in_pixels(small, FLOW_UNIT**-2))  # It counts in twentieths of a pixel.

        slow, fast = (4 * double(double(draft[-2])) if self._as_caffe else draft[-1] for draft in drafts[:-3:-1])
        rivals = slow / (FLOW_UNIT**2 if self.quirks else 1), fast
        lengths = (ops.length(flow)[..., None] for flow in rivals)
        errors = (mismatch(image1, self._warp(image2, flow)) for flow in rivals)
        fused = self._hourglass("fusion", self.join(image1, *rivals, *lengths, *errors), (), (32, 16))
        return Prediction(tuple(fused[level] / 2**level for level in (2, 1, 0)), {"drafts": tuple(drafts)})

    def _warp(self, image: Float[Array, "*B H W 3"], flow: Float[Array, "*B H W 2"]) -> Float[Array, "*B H W 3"]:
        if not self._as_caffe:
            return ops.warp_within(image, flow)
        points = ops.pixel_grid(*grid_of(image)) + flow
        inside = ((points >= 0) & (points < jnp.array(grid_of(image)[::-1]))).all(axis=-1, keepdims=True)
        return jnp.where(inside, ops.warp(image, flow, fill=None), 0)

    def _hourglass(self, name: str, stack: Array, deeper: tuple[tuple[int, ...], ...], up: tuple[int, ...]) -> Levels:
        """For small motion it starts at full resolution, with small kernels."""
        down = rematerialised(FeaturePyramid, self.remat)((*_SHALLOW_LEVELS, *deeper), first=0, name=f"{name}_down")
        return rematerialised(Expansion, self.remat)(up, smooth=True, name=f"{name}_up")(down(stack))

"""FlowNet: a plain hourglass from two images to their flow. FlowNetC first describes each, and correlates them.

References:
    Dosovitskiy et al., "FlowNet: Learning Optical Flow with Convolutional Networks", ICCV 2015.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import Conv, FeaturePyramid, LeakyConv, UpConv, rematerialised
from jaxcorr.layers.pyramids import flow_unit
from jaxcorr.models.flow.pyramid import PyramidNetwork, enlarged
from jaxcorr.results import Prediction

_STEM, _STEM_SIZES = ((64,), (128,), (256,)), (7, 5, 5)
DEEP_LEVELS = ((512, 512), (512, 512), (1024, 1024))  # Levels 4 to 6.
Levels = dict[int, Array]


class Expansion(nn.Module):
    """The way up. Each level reads a flow from its own features, and from those and the flow of the level before.

    Attributes:
        widths: How many channels each level hands to the next.
        smooth: Put one more convolution before each flow, against noise.
        bias: Whether the enlarged flows get one.
    """

    widths: tuple[int, ...] = (512, 256, 128, 64)
    smooth: bool = False
    bias: bool = True

    @nn.compact
    def __call__(self, features: Levels) -> Levels:
        def read(x: Array, level: int) -> Array:
            return Conv(2, gain=0.01, name=f"flow{level}")(x).astype(jnp.float32)

        coarsest = max(features)
        x, flows = features[coarsest], {coarsest: read(features[coarsest], coarsest)}
        for level, width in zip(range(coarsest - 1, -1, -1), self.widths, strict=False):
            hint = nn.leaky_relu(UpConv(width, name=f"up_features{level}")(x), 0.1)
            so_far = UpConv(2, bias=self.bias, name=f"up_flow{level}")(flows[level + 1])
            x = jnp.concatenate([features[level], hint, so_far], axis=-1, dtype=x.dtype)
            flows[level] = read(Conv(width, name=f"smooth{level}")(x) if self.smooth else x, level)
        return flows


def in_pixels(flows: Levels, scale: float = 1.0) -> tuple[Array, ...]:
    """The estimates, from flows down to level 2 that count in `scale` times the usual unit."""
    return enlarged([flows[level] * scale * flow_unit(level) for level in sorted(flows, reverse=True)], 4)


def simple(stack: Float[Array, "*B H W C"], name: str, remat: bool) -> tuple[Array, ...]:
    """FlowNetS's layers, on any stack of channels."""
    widths = (*_STEM[:2], (256, 256), *DEEP_LEVELS)
    features = rematerialised(FeaturePyramid, remat)(widths, sizes=_STEM_SIZES, finest=2, name=f"{name}_down")(stack)
    return in_pixels(rematerialised(Expansion, remat)(bias=False, name=f"{name}_up")(features))


class FlowNetS(PyramidNetwork):
    """The two images are the channels of one. The estimates are those of levels 6 to 2, and the last at full size."""

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(64, "stretch-corners")

    def encode(self, image: Float[Array, "*B H W 3"]) -> Levels:
        return self.encode_any_size(image)

    def encode_any_size(self, image: Float[Array, "*B H W 3"]) -> Levels:
        return {0: self.framing.fit(image - image.mean(axis=(-3, -2), keepdims=True))}

    @nn.compact
    def estimate(self, first: Levels, second: Levels, keep_all: bool) -> Prediction:
        return Prediction(simple(self.join(first[0], second[0]), "simple", self.remat), {})


class FlowNetC(FlowNetS):
    """The images meet at level 3, in a correlation at every second offset up to 160 px."""

    @nn.compact
    def encode_any_size(self, image: Float[Array, "*B H W 3"]) -> Levels:
        centred = super().encode_any_size(image)
        stem = rematerialised(FeaturePyramid, self.remat)(_STEM, sizes=_STEM_SIZES, finest=2, name="stem")
        return centred | stem(centred[0].astype(self.dtype))

    @nn.compact
    def estimate(self, first: Levels, second: Levels, keep_all: bool) -> Prediction:
        costs = nn.leaky_relu(ops.local_correlation(first[3], second[3], radius=10, dilation=2), 0.1)
        joint = LeakyConv(256, name="joint")(self.join(LeakyConv(32, 1, name="redirect")(first[3]), costs))
        deep = rematerialised(FeaturePyramid, self.remat)(DEEP_LEVELS, first=4, name="down")(joint)
        flows = rematerialised(Expansion, self.remat)(name="up")({2: first[2], 3: joint} | deep)
        return Prediction(in_pixels(flows), {})

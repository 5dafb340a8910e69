"""Encoders of images."""

import itertools
from collections.abc import Mapping

import flax.linen as nn
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers.convolutions import Conv, ConvNorm, Unit
from jaxcorr.layers.memory import rematerialised
from jaxcorr.layers.norms import Norm
from jaxcorr.ops.upsampling import double


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions beside a shortcut; or, as a bottleneck, one at a quarter of the width between two 1x1.

    References:
        He et al., "Deep Residual Learning for Image Recognition", CVPR 2016. As in RAFT, the branch ends in a ReLU.
    """

    features: int
    norm: Norm
    stride: int = 1
    bottleneck: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B h w O"]:
        wide, narrow = self.features, self.features // 4
        plain, bottleneck = (
            [(wide, 3, self.stride), (wide, 3, 1)],
            [(narrow, 1, 1), (narrow, 3, self.stride), (wide, 1, 1)],
        )
        branch = x
        for number, (features, size, stride) in enumerate(bottleneck if self.bottleneck else plain, start=1):
            branch = nn.relu(ConvNorm(features, size, self.norm, stride, name=f"unit{number}")(branch))
        if branch.shape != x.shape:
            x = ConvNorm(wide, 1, self.norm, self.stride, name="shortcut")(x)
        return nn.relu(x + branch)


class ResidualEncoder(nn.Module):
    """A 7x7 stem, two blocks for each of the `widths`, and a 1x1 projection. Each width halves the resolution."""

    widths: tuple[int, ...]
    features: int
    norm: Norm = "instance"
    bottleneck: bool = False
    remat: bool = False

    @nn.compact
    def __call__(self, image: Float[Array, "*B H W C"]) -> Float[Array, "*B h w O"]:
        x = nn.relu(ConvNorm(self.widths[0], 7, self.norm, stride=2, name="stem")(image))
        unit = rematerialised(ResidualBlock, self.remat)
        for stage, width in enumerate(self.widths, start=1):
            for block, stride in enumerate((1 if stage == 1 else 2, 1)):
                x = unit(width, self.norm, stride, self.bottleneck, name=f"stage{stage}_block{block}")(x)
        return Conv(self.features, 1, name="projection")(x)


class PlainEncoder(nn.Module):
    """Rows of `Unit`s, one for each level. All but the first begin with a 5x5 that halves the resolution.

    Attributes:
        levels: The widths of each level's units.
    """

    levels: tuple[tuple[int, ...], ...]
    norm: Norm = "batch"
    remat: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> list[Float[Array, "*B _h _w _O"]]:
        """The end of each level, finest first. Pixel `i` of level `n` is centred on pixel `i * 2**n` of the image."""
        unit, ends, numbers = rematerialised(Unit, self.remat), [], itertools.count()
        for widths in self.levels:
            for place, width in enumerate(widths):
                size, stride = (5, 2) if ends and not place else (3, 1)
                x = unit(width, size, stride, self.norm, name=f"unit{next(numbers)}")(x)
            ends.append(x)
        return ends


def top_down(ends: Mapping[int, Array], *, nearest: bool = False) -> dict[int, Array]:
    """A feature pyramid network's way back: each level adds a 1x1 convolution of its own to the level before, doubled.

    Call it inside a compact module, which gets the layers `lateral{level}`.

    References:
        Lin et al., "Feature Pyramid Networks for Object Detection", CVPR 2017.
    """
    levels = {max(ends): (x := ends[max(ends)])}
    for level in sorted(ends, reverse=True)[1:]:
        x = double(x) if nearest else ops.resize(x, ends[level].shape[-3:-1])
        levels[level] = x = x + Conv(x.shape[-1], 1, name=f"lateral{level}")(ends[level])
    return levels

"""The U-Net that regularises a cost volume."""

import flax.linen as nn
from jaxtyping import Array, Float

from jaxcorr.layers.convolutions import Conv, Unit, UpUnit
from jaxcorr.layers.memory import rematerialised

_CUBE = (3, 3, 3)


class VolumeUNet(nn.Module):
    """From features at every pixel and depth to one score each. Each further width halves all three sides.

    References:
        Yao et al., "MVSNet: Depth Inference for Unstructured Multi-view Stereo", ECCV 2018, section 3.2.
    """

    widths: tuple[int, ...] = (8, 16, 32, 64)
    remat: bool = False
    bias: bool = True

    @nn.compact
    def __call__(self, volume: Float[Array, "*B H W D C"]) -> Float[Array, "*B H W D"]:
        unit, up = rematerialised(Unit, self.remat), rematerialised(UpUnit, self.remat)
        levels = [unit(self.widths[0], _CUBE, name="level0")(volume)]
        for level, width in enumerate(self.widths[1:], start=1):
            halved = unit(width, _CUBE, stride=2, name=f"down{level}")(levels[-1])
            levels.append(unit(width, _CUBE, name=f"level{level}")(halved))
        x = levels.pop()
        for level, skip in reversed(list(enumerate(levels))):
            x = skip + up(skip.shape[-1], skip.shape[-4:-1], name=f"up{level}")(x)
        return Conv(1, _CUBE, bias=self.bias, name="score")(x)[..., 0]

"""UCS-Net: a cascade in which each pixel's next range is as wide as the last stage was unsure.

References:
    Cheng et al., "Deep Stereo using Adaptive Thin Volume Representation with Uncertainty Awareness", CVPR 2020.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import layers, ops
from jaxcorr.geometry import Camera
from jaxcorr.models.mvs.cascade import ENCODER, Cascade, Ruler, Stage, resize_map

_COUNTS = {1: 32, 0: 8}  # By level.


class UCSNet(Cascade):
    """Its estimates have a quarter, half and all of the image's size.

    Attributes:
        deviations: How many of the last stage's standard deviations a range reaches to each side.
    """

    planes: int = 64
    deviations: float = 1.5

    run_options: ClassVar[tuple[str, ...]] = (*Cascade.run_options, "deviations")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        """A U-Net."""
        levels = layers.PlainEncoder(ENCODER, remat=self.remat, name="encoder")(image.astype(self.dtype))
        for level in (1, 0):
            up = layers.UpUnit(8 << level, levels[level].shape[-3:-1], name=f"up{level}")(levels[level + 1])
            levels[level] = layers.Unit(8 << level, name=f"merge{level}")(jnp.concatenate([up, levels[level]], axis=-1))
        return {n: layers.Conv(8 << n, 1, bias=False, name=f"projection{n}")(x) for n, x in enumerate(levels)}

    def narrow(self, level: int, last: Stage, ruler: Ruler, cameras: Camera) -> Float[Array, "*B H W D"]:
        variance = ops.soft_argmin(last.cost, (last.places - last.place[..., None]) ** 2)
        size = tuple(2 * side for side in variance.shape[-2:])
        centre, reach = resize_map(last.place, size), self.deviations * resize_map(jnp.sqrt(variance), size)
        return ruler.between(centre - reach, centre + reach, _COUNTS[level])

"""CasMVSNet: MVSNet on a feature pyramid, in three stages whose ranges narrow by fixed shares.

References:
    Gu, Fan, Zhu, Dai, Tan and Tan, "Cascade Cost Volume for High-Resolution Multi-View Stereo and Stereo Matching",
    CVPR 2020.
"""

from typing import ClassVar

import flax.linen as nn
from jaxtyping import Array, Float

from jaxcorr import layers
from jaxcorr.geometry import Camera
from jaxcorr.models.mvs.cascade import ENCODER, Cascade, Ruler, Stage, resize_map


class CasMVSNet(Cascade):
    """Its estimates have a quarter, half and all of the image's size.

    Attributes:
        windows: For each later level, how many depths it tries, and the share of the range that they span.
    """

    windows: ClassVar[dict[int, tuple[int, float]]] = {1: (32, 1 / 3), 0: (8, 1 / 24)}

    def pyramid(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        """32 channels at each level."""
        ends = layers.PlainEncoder(ENCODER, remat=self.remat, name="encoder")(image.astype(self.dtype))
        return layers.top_down(dict(enumerate(ends)), nearest=True)

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        return {
            level: layers.Conv(8 << level, 1 if level == 2 else 3, bias=False, name=f"projection{level}")(x)
            for level, x in self.pyramid(image).items()
        }

    def narrow(self, level: int, last: Stage, ruler: Ruler, cameras: Camera) -> Float[Array, "*B H W D"]:
        (count, span), (height, width) = self.windows[level], last.place.shape[-2:]
        full = resize_map(last.place, (2 * height << level, 2 * width << level))  # The weights expect this detour.
        centre = resize_map(full, (2 * height, 2 * width))
        return ruler.between(centre - span / 2, centre + span / 2, count)

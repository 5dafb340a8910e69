"""DC Flow: learned features, a full search of a large window, Flow-SGM, and interpolation of the matches that hold.

References:
    Xu, Ranftl and Koltun, "Accurate Optical Flow via Direct Cost Volume Processing", CVPR 2017.
"""

import math
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import classical, layers, ops
from jaxcorr.classical.interpolation import Fit
from jaxcorr.classical.matched_flow import matched_flow
from jaxcorr.classical.sgm import BYTE_LIMIT
from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.ops.resizing import scaled_size
from jaxcorr.results import Prediction

_DILATIONS = (1, 1, 2, 1)
_BYTES = 3  # For each entry of the volume: its cost, and the sum of the paths.


class Described(NamedTuple):
    """One image, and its features on the grid that is matched."""

    image: Float[Array, "*B H W 3"]
    features: Float[Array, "*B h w F"]


class DCFlow(FlowNetwork):
    """Its flow has no gradient; what learns is `describe`. Its matches are used as those of `classical.epic_flow` are.

    With `keep_all`, its estimates are the matches, their interpolation, and the final flow; and its extras hold the
    mask `matched` of the valid matches.

    Attributes:
        width: Of the feature network, and of its features.
        max_motion: The largest `|dx|` and `|dy|` that is searched, in pixels of the image.
        megabytes: The most that the volumes may take. Images are matched at a third of their size if that fits,
            and else at a quarter, a fifth, and so on.
        p1: See `classical.dc_flow_matches`.
        p2: Likewise.
        fit: See `classical.interpolate_matches`.
    """

    width: int = 32
    max_motion: int = 150
    megabytes: int = 1600
    p1: int = 6
    p2: int = 85
    fit: Fit = "affine"

    run_options: ClassVar[tuple[str, ...]] = (*FlowNetwork.run_options, "max_motion", "megabytes", "p1", "p2", "fit")

    @nn.nowrap
    def search(self, size: tuple[int, ...]) -> tuple[tuple[int, int], int]:
        """For images of this `(height, width)`, the size of the grid that is matched, and the radius searched on it.

        Examples:
            >>> DCFlow().search((436, 1024)), DCFlow().search((1080, 1920))
            (((146, 342), 50), ((216, 384), 30))
        """
        stride = 3
        while True:
            grid, radius = scaled_size(size, 1 / stride), math.ceil(self.max_motion / stride)
            entries = math.prod(side * (2 * min(radius, side - 1) + 1) for side in grid)
            if _BYTES * entries <= 10**6 * self.megabytes or entries == 1:
                return grid, radius
            stride += 1

    @nn.compact
    def describe(self, image: Float[Array, "*B H W 3"]) -> Float[Array, "*B H W F"]:
        """A feature of unit length for every pixel of an RGB image in 0..1. A high dot product is a good match."""
        detail = image - ops.gaussian_filter(image, 1.5)
        contrast = jnp.sqrt(ops.box_filter((detail**2).mean(axis=-1, keepdims=True), 5) + 0.003**2)
        x = jnp.concatenate([detail / contrast, jnp.arcsinh(detail / 0.02), 2 * image - 1], axis=-1)
        # With zeros around them, the two images' borders would match each other.
        rim, hidden = sum(_DILATIONS), []
        x = jnp.pad(x.astype(self.dtype), [(0, 0)] * (x.ndim - 3) + [(rim, rim), (rim, rim), (0, 0)], mode="edge")
        for layer, dilation in enumerate(_DILATIONS):
            x = nn.relu(layers.Conv(self.width, dilation=dilation, gain=2**0.5, name=f"conv{layer}")(x))
            hidden.append(x[..., rim:-rim, rim:-rim, :])
        features = layers.Conv(self.width, 1, name="projection")(jnp.concatenate(hidden, axis=-1)).astype(jnp.float32)
        return ops.unit_vectors(features)

    def encode(self, image: Float[Array, "*B H W 3"]) -> Described:
        grid, _ = self.search(image.shape[-3:-1])
        return Described(image, self.describe(ops.resize(image, grid)))

    def match(
        self, first: Described, second: Described, initial_flow: Array | None = None, keep_all: bool = False
    ) -> Prediction:
        if self.p2 > BYTE_LIMIT or self.p1 > self.p2:
            raise ValueError(f"dc-flow needs p1 <= p2 <= {BYTE_LIMIT}, got {self.p1} and {self.p2}.")
        first, second, initial_flow = lax.stop_gradient((first, second, initial_flow))
        size = first.image.shape[-3:-1]
        grid, radius = self.search(size)
        features = jnp.stack([first.features, second.features], axis=-4)
        images = ops.resize(jnp.stack([first.image, second.image], axis=-4), grid)
        matches, matched = classical.dc_flow_matches(features, images, radius, p1=float(self.p1), p2=float(self.p2))
        pitch = jnp.array([size[1] / grid[1], size[0] / grid[0]])
        found = pitch * matches, matched
        flow = matched_flow(first.image, second.image, *found, fit=self.fit, neighbours=64, initial_flow=initial_flow)
        if not keep_all:
            return Prediction((flow,), {})
        dense = classical.interpolate_matches(first.image, *found, fit=self.fit, neighbours=64)
        return Prediction((matches, dense, flow), {"matched": matched})

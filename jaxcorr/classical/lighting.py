"""Undoing a smooth change of light between two frames."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.classical.cells import around, enlarge
from jaxcorr.classical.coarse_to_fine import HALO
from jaxcorr.classical.constancy import squared_norm
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize


class Lighting(NamedTuple):
    """For each cell, the map that takes the first frame's values to the second's."""

    gain: Float[Array, "h w"]
    offset: Float[Array, "C h w"]

    @classmethod
    def between(
        cls, first: Float[Array, "C h w"], second: Float[Array, "C h w"], trust: Float[Array, "h w"], black: Scalar
    ) -> "Lighting":
        """From the cells of two aligned frames, whose value for no light is `black`."""

        def mean(cells: Float[Array, "*K h w"]) -> Float[Array, "*K h w"]:
            return around(trust * cells) / total

        total = around(trust) + 1e-12
        own, change = mean(first), mean(second - first)
        change += mean(second - first - change)  # One mean flattens the crests of flicker bands.
        # Light changes a whole window alike. An occlusion or a false match does not.
        size, scatter = squared_norm(change), mean(squared_norm(second - first - change))
        belief = size / (size + scatter + 1e-12)
        gain = 1 + belief * (change[0] / (jnp.abs(own[0] - black) + 0.3)).clip(-0.5, 1)
        return cls(gain, belief * change + (1 - gain) * own)

    def apply(self, first: Float[Array, "C H W"], side: int) -> Float[Array, "C H W"]:
        """The first frame, with its halo, in the second's light. A cell has this side in it."""
        canvas = first.shape[1] - 2 * HALO, first.shape[2] - 2 * HALO
        fields = enlarge(jnp.concatenate([self.gain[None], self.offset]), canvas, side, HALO)
        return materialize(fields[0] * first + fields[1:])

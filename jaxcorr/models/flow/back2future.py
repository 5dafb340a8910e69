"""Back2Future: PWC-Net on three frames, which also learns in which of its neighbours each pixel is visible.

References:
    Janai, Güney, Ranjan, Black and Geiger, "Unsupervised Learning of Multi-Frame Optical Flow with Occlusions",
    ECCV 2018. The sizes are those of the authors' code.
"""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import FeaturePyramid, FlowDecoder, rematerialised
from jaxcorr.layers.pyramids import PWC_DECODER, flow_unit
from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.results import Prediction

_PYRAMID, _SLOPE = (16, 32, 64, 96, 128, 192), 0.2
_COARSEST, _FINEST = len(_PYRAMID), 2


def _costs(middle: Float[Array, "*B h w C"], other: Float[Array, "*B h w C"], flow: Array | None) -> Array:
    return ops.local_correlation(middle, other if flow is None else ops.warp(other, flow), radius=4)


class Back2Future(FlowNetwork):
    """The estimates are the flows to the next frame, as in `PWCNet`.

    For each of them, `extras["past"]` has the flow to the previous frame, and `extras["shares"]` the occlusion map: how
    far each pixel trusts the previous and the next frame.

    Without a `previous` frame, the future's costs stand in for the past's.

    Attributes:
        velocity: If `hard`, the flow to the past is that to the future, reversed. If `soft`, it has decoders of its
            own, and only a loss ties the two.
    """

    velocity: Literal["hard", "soft"] = "soft"

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(2**_COARSEST, "stretch")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        pyramid = rematerialised(FeaturePyramid, self.remat)(_PYRAMID, 2, _SLOPE, finest=_FINEST, name="pyramid")
        return pyramid((2 * image - 1).astype(self.dtype))

    @nn.compact
    def match(
        self,
        first: dict[int, Array],
        second: dict[int, Array],
        initial_flow: Array | None = None,
        keep_all: bool = False,
        previous: dict[int, Array] | None = None,
    ) -> Prediction:
        # Motions run forward in time, also the past's. So the soft network can start from copies of the hard one.
        levels, ahead, behind = [], initial_flow, initial_flow
        for level in range(_COARSEST, _FINEST - 1, -1):
            middle = first[level]
            if ahead is not None and behind is not None:
                ahead, behind = (ops.resize_flow(motion, middle.shape[-3:-1]) for motion in (ahead, behind))
            future = past = _costs(middle, second[level], ahead)
            if previous is not None:  # Reversed, a channel means the same velocity in both volumes.
                past = _costs(middle, previous[level], None if behind is None else -behind)[..., ::-1]
            costs = jnp.concatenate([future, past], axis=-1)

            so_far = [] if level == _COARSEST or ahead is None else [ahead / flow_unit(level)]
            shares = nn.softmax(self._decode(f"occlusion{level}", costs, middle, *so_far))
            ahead = self._motion("future", level, costs, middle, ahead)
            behind = self._motion("past", level, costs, middle, behind) if self.velocity == "soft" else ahead
            levels.append((ahead, -behind, shares))

        *flows, shares = levels[-1]
        size = tuple(side * 2**_FINEST for side in shares.shape[-3:-1])
        levels.append((*(ops.resize_flow(flow, size) for flow in flows), ops.resize(shares, size)))
        estimates, pasts, all_shares = zip(*(levels if keep_all else levels[-1:]), strict=True)
        return Prediction(estimates, {"past": pasts, "shares": all_shares, "own_flows": flows[0][None]})

    def _decode(self, name: str, *evidence: Array) -> Float[Array, "*B h w 2"]:
        decoder = rematerialised(FlowDecoder, self.remat)(PWC_DECODER, slope=_SLOPE, name=name)
        return decoder(jnp.concatenate(evidence, axis=-1, dtype=self.dtype))[0]

    def _motion(self, name: str, level: int, costs: Array, features: Array, so_far: Array | None) -> Array:
        if level < _COARSEST and so_far is not None:
            return flow_unit(level) * self._decode(f"{name}{level}", costs, features, so_far / flow_unit(level))
        return flow_unit(level) * self._decode(f"{name}{level}", costs) + (0 if so_far is None else so_far)

    def __call__(
        self,
        image1: Float[Array, "*B H W 3"],
        image2: Float[Array, "*B H W 3"],
        *,
        previous: Float[Array, "*B H W 3"] | None = None,
        initial_flow: Float[Array, "*B H W 2"] | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        """As `FlowNetwork`'s, with the frame before `image1` as `previous`."""
        if previous is None:
            return super().__call__(image1, image2, initial_flow=initial_flow, keep_all=keep_all)
        self.check_images(image1, image2, previous)
        first, second, before = self.encode_together(image1, image2, previous)
        return self.match(first, second, initial_flow, keep_all, before)

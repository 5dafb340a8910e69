"""PWC-Net: at each level of a feature pyramid, warp by the flow so far, correlate nearby, and estimate it anew.

References:
    Sun, Yang, Liu and Kautz, "PWC-Net: CNNs for Optical Flow Using Pyramid, Warping, and Cost Volume", CVPR 2018.
    Jonschkowski et al., "What Matters in Unsupervised Optical Flow", ECCV 2020, for UFlow's changes.
"""

import dataclasses
from typing import ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import ContextNetwork, FeaturePyramid, FlowDecoder, UpConv, rematerialised
from jaxcorr.layers.norms import standardise
from jaxcorr.layers.pyramids import PWC_DECODER, PWC_PYRAMID, flow_unit
from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.models.flow.pyramid import enlarged
from jaxcorr.results import Prediction

_FINEST = 2


@dataclasses.dataclass(frozen=True)
class PWCDesign:
    """The form of a PWC-Net. The defaults are those of the authors' released model.

    Attributes:
        pyramid: The channels of each level, from the finest.
        decoder: Those of each level's hidden layers.
        hint: How many a level hands to the next, beside its flow.
        radius: Of the correlation.
        normalise: Standardise the two images' features before they are correlated: each `map` as a whole, or each
            `channel`. Untrained features are faint and alike, and without truth a network would learn to ignore them.
        residual: Each level corrects the enlarged flow of the last, and so can be left out.
    """

    pyramid: tuple[int, ...] = PWC_PYRAMID
    decoder: tuple[int, ...] = PWC_DECODER
    hint: int = 2
    radius: int = 4
    normalise: Literal["none", "map", "channel"] = "none"
    residual: bool = False

    def __post_init__(self) -> None:
        """A design may come from a weight file."""
        counts = [*self.pyramid, *self.decoder, self.hint, self.radius]
        sized = all(isinstance(count, int) and 0 < count <= 2**16 for count in counts) and len(counts) <= 64
        if not (sized and _FINEST <= len(self.pyramid) <= 10 and self.normalise in ("none", "map", "channel")):
            raise ValueError(f"A PWC-Net needs positive sizes, 2 to 10 levels and a known normalisation; got {self}.")


PWC_ORIGINAL = PWCDesign()
PWC_UFLOW = PWCDesign(pyramid=(32,) * 5, hint=32, normalise="map", residual=True)


def _costs(design: PWCDesign, first: Float[Array, "*B h w C"], second: Array, flow: Array | None) -> Array:
    if design.normalise != "none":
        group = first.shape[-1] if design.normalise == "map" else 1
        first, second = jnp.split(standardise(jnp.concatenate([first, second], axis=-3), group), 2, axis=-3)
    second = second if flow is None else ops.warp_within(second, flow)
    return nn.leaky_relu(ops.local_correlation(first, second, radius=design.radius), 0.1)


class PWCNet(FlowNetwork):
    """The estimates are those of the levels down to 2, and the last of them at the input's size.

    An initial flow, which the paper does not have, warps the coarsest level and is added to its estimate.

    Attributes:
        design: `PWC_ORIGINAL`, `PWC_UFLOW` or your own.
        context: Whether a network of dilated convolutions corrects the finest flow.
        align_corners: Where `ops.resize` aligns corners, as some published weights expect: `upsampling` of the finest
            flow, or `always`, which includes stretching the images to a multiple of 64 and the flow back.
        level_dropout: The chance that a `residual` level is left out, in a call that has the random stream `dropout`.
    """

    design: PWCDesign = PWC_ORIGINAL
    context: bool = True
    align_corners: Literal["never", "upsampling", "always"] = "never"
    level_dropout: float = 0.1

    run_options: ClassVar = (*FlowNetwork.run_options, "level_dropout")

    @property
    def framing(self) -> ops.Framing:
        mode = "stretch-corners" if self.align_corners == "always" else "stretch"
        return ops.Framing(2 ** len(self.design.pyramid), mode)

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> dict[int, Array]:
        pyramid = rematerialised(FeaturePyramid, self.remat)(self.design.pyramid, finest=_FINEST, name="pyramid")
        return pyramid(image.astype(self.dtype))

    @nn.compact
    def match(
        self,
        first: dict[int, Array],
        second: dict[int, Array],
        initial_flow: Array | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        design, coarsest, decoder = self.design, max(first), rematerialised(FlowDecoder, self.remat)

        def unit(level: int) -> float:
            """Of the network's flow, in pixels of the level."""
            return 1 if design.residual else flow_unit(level)

        *_, height, width, _ = first[coarsest].shape
        start = None if initial_flow is None else ops.resize_flow(initial_flow, (height, width))
        costs = _costs(design, first[coarsest], second[coarsest], start)
        flow, features = self._drop(decoder(design.decoder, dense=True, name=f"decoder{coarsest}")(costs))
        if start is not None:
            flow += start / unit(coarsest)

        estimates = []
        for level in range(coarsest - 1, _FINEST - 1, -1):
            estimates.append(flow * unit(level + 1))
            if design.residual:
                flow = ops.resize_flow(flow, first[level].shape[-3:-1])
            else:
                flow = UpConv(2, name=f"up_flow{level + 1}")(flow)
            hint = UpConv(design.hint, name=f"up_features{level + 1}")(features)
            evidence = [_costs(design, first[level], second[level], flow * unit(level)), first[level], flow, hint]
            evidence = jnp.concatenate(evidence, axis=-1, dtype=self.dtype)
            found, features = self._drop(decoder(design.decoder, dense=True, name=f"decoder{level}")(evidence))
            flow = flow + found if design.residual else found
        if self.context:
            flow += self._drop(rematerialised(ContextNetwork, self.remat)(name="context_network")(features))[0]

        finest = flow * unit(_FINEST)
        flows = enlarged([*estimates, finest], 2**_FINEST, align_corners=self.align_corners != "never")
        return Prediction(flows if keep_all else flows[-1:], {"own_flows": finest[None]})

    def _drop(self, outputs: tuple[Array, Array]) -> tuple[Array, Array]:
        """UFlow's level dropout, for each sample on its own."""
        if not (self.design.residual and self.has_rng("dropout")):
            return outputs
        dropped = jax.random.bernoulli(self.make_rng("dropout"), self.level_dropout, (*outputs[0].shape[:-3], 1, 1, 1))
        return jnp.where(dropped, 0, outputs[0]), jnp.where(dropped, 0, outputs[1])

"""RAFT: correlate all pairs of pixels once, then let a recurrent unit walk the flow towards the best match.

References:
    Teed and Deng, "RAFT: Recurrent All-Pairs Field Transforms for Optical Flow", ECCV 2020.
"""

import dataclasses
from typing import ClassVar, Literal, NamedTuple, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import Conv, ConvGRU, Head, Norm, ResidualEncoder, refine
from jaxcorr.layers.recurrent import Cell
from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.results import Prediction

_STRIDE = 8


@dataclasses.dataclass(frozen=True)
class RAFTDesign:
    """The sizes of a RAFT; numbers are channels unless said otherwise. The defaults are the paper's full model."""

    encoder: tuple[int, int, int] = (64, 96, 128)
    bottleneck: bool = False
    features: int = 256
    context: int = 128
    context_norm: Norm = "batch"
    levels: int = 4  # Of the correlation pyramid.
    radius: int = 4  # Of the lookup, in pixels of each level.
    correlation_branch: tuple[int, ...] = (256, 192)
    flow_branch: tuple[int, ...] = (128, 64)
    motion: int = 128
    hidden: int = 128
    separable: bool = True
    flow_head: int = 256
    mask_head: int | None = 256  # Without one, the flow is upsampled bilinearly.

    def __post_init__(self) -> None:
        """A design may come from a weight file."""
        counts = [self.features, self.context, self.radius, self.motion - 2, self.hidden, self.flow_head]
        counts += [*self.encoder, *self.correlation_branch, *self.flow_branch, self.levels, self.mask_head or 1]
        sized = all(isinstance(count, int) and 0 < count <= 2**16 for count in counts) and len(counts) <= 64
        if not (sized and len(self.encoder) == 3 and self.levels <= 16 and self.context_norm in get_args(Norm)):
            raise ValueError(f"A RAFT needs positive sizes, 3 encoder widths and a known norm; got {self}.")


RAFT_LARGE = RAFTDesign()
RAFT_SMURF = RAFTDesign(context_norm="instance")  # Stone et al., CVPR 2021: it trains with one pair on each device.
RAFT_SMALL = RAFTDesign(
    encoder=(32, 64, 96),
    bottleneck=True,
    features=128,
    context=64,
    context_norm="none",
    radius=3,
    correlation_branch=(96,),
    flow_branch=(64, 32),
    motion=82,
    hidden=96,
    separable=False,
    flow_head=128,
    mask_head=None,
)


class Encoded(NamedTuple):
    """The features of an image, and the image itself, from which the context is made if it is the first of its pair."""

    image: Float[Array, "*B H W 3"]
    features: Float[Array, "*B h w C"]


class MotionEncoder(nn.Module):
    """Describes the current flow, and the correlations around where it points."""

    design: RAFTDesign

    @nn.compact
    def __call__(
        self, correlation: Float[Array, "*B h w K"], flow: Float[Array, "*B h w 2"]
    ) -> Float[Array, "*B h w M"]:
        def branch(name: str, x: Array, widths: tuple[int, ...], first_size: int) -> Array:
            for number, width in enumerate(widths, start=1):
                x = nn.relu(Conv(width, first_size if number == 1 else 3, name=f"{name}{number}")(x))
            return x

        matches = branch("correlation", correlation, self.design.correlation_branch, first_size=1)
        motion = branch("flow", flow, self.design.flow_branch, first_size=7)
        joint = nn.relu(Conv(self.design.motion - 2, name="joint")(jnp.concatenate([matches, motion], axis=-1)))
        return jnp.concatenate([joint, flow], axis=-1)


class UpdateBlock(nn.Module):
    """One update of the hidden state and the flow."""

    design: RAFTDesign

    @nn.compact
    def __call__(
        self, cell: Cell, hidden: Float[Array, "*B h w F"], flow: Float[Array, "*B h w 2"], correlation: Array
    ) -> tuple[Float[Array, "*B h w F"], Float[Array, "*B h w 2"]]:
        hidden = cell(hidden, MotionEncoder(self.design, name="motion_encoder")(correlation, flow.astype(hidden.dtype)))
        return hidden, flow + Head(self.design.flow_head, 2, name="flow_head")(hidden)


class RAFT(FlowNetwork):
    """Every estimate has the input's size. `extras["coarse_flow"]` is the last one before upsampling.

    Where the upsampling is not learned, `extras["own_flows"]` stacks all of them before it.

    Attributes:
        design: `RAFT_LARGE`, `RAFT_SMALL` or your own.
        iterations: The number of updates. The paper trains with 12, and scores with 32 on Sintel and 24 on KITTI.
        correlation: See `ops.correlation_lookup`.
        padding: Where an estimator adds rows. `auto` is `centre`, but `bottom` when scoring KITTI, as in the paper.
    """

    design: RAFTDesign = RAFT_LARGE
    iterations: int = 12
    correlation: ops.CorrelationMode = "auto"
    padding: Literal["auto", "centre", "bottom"] = "auto"

    run_options: ClassVar = (*FlowNetwork.run_options, "iterations", "correlation", "padding")

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(_STRIDE, "centre" if self.padding == "auto" else self.padding)

    def setup(self) -> None:
        design = self.design
        self.feature_encoder = ResidualEncoder(
            design.encoder, design.features, "instance", design.bottleneck, self.remat
        )
        self.context_encoder = ResidualEncoder(
            design.encoder, design.hidden + design.context, design.context_norm, design.bottleneck, self.remat
        )
        self.gru = ConvGRU(design.hidden, design.separable)
        self.update_block = UpdateBlock(design)
        self.mask_head = Head(design.mask_head, 9 * _STRIDE**2, size=1) if design.mask_head else None

    def encode(self, image: Float[Array, "*B H W 3"]) -> Encoded:
        image = (2 * image - 1).astype(self.dtype)
        return Encoded(image, self.feature_encoder(image))

    def match(
        self, first: Encoded, second: Encoded, initial_flow: Array | None = None, keep_all: bool = False
    ) -> Prediction:
        design, (*batch, height, width, _) = self.design, first.features.shape
        lookup = ops.correlation_lookup(
            first.features, second.features, levels=design.levels, radius=design.radius, mode=self.correlation
        )
        hidden, context = jnp.split(self.context_encoder(first.image), [design.hidden], axis=-1)
        cell = self.gru.with_context(nn.relu(context), design.motion)

        def update(block: UpdateBlock, state: tuple[Array, Array]) -> tuple[Array, Array]:
            # As in the paper, no gradient passes through the position that an update starts from.
            hidden, flow = state[0], jax.lax.stop_gradient(state[1])
            return block(cell, hidden, flow, lookup(ops.pixel_grid(height, width) + flow))

        if initial_flow is None:
            flow = jnp.zeros((*batch, height, width, 2), jnp.float32)
        else:
            flow = ops.resize_flow(initial_flow, (height, width))
        start = nn.tanh(hidden), flow
        hiddens, flows = refine(self.update_block, update, start, self.iterations, keep_all=keep_all, remat=self.remat)
        upsample = nn.remat(RAFT._upsample) if self.remat else RAFT._upsample
        # The batch stays outermost; see `FlowNetwork.__call__`.
        estimates = upsample(self, jnp.moveaxis(flows, 0, -4), jnp.moveaxis(hiddens, 0, -4))
        extras = {"coarse_flow": flows[-1]} | ({} if design.mask_head else {"own_flows": flows})
        return Prediction(jnp.unstack(estimates, axis=-4), extras)

    def _upsample(self, flow: Float[Array, "*B h w 2"], hidden: Float[Array, "*B h w F"]) -> Float[Array, "*B H W 2"]:
        if self.mask_head is None:
            return ops.resize_flow(flow, (_STRIDE * flow.shape[-3], _STRIDE * flow.shape[-2]), align_corners=True)
        return ops.convex_upsample(_STRIDE * flow, self.mask_head(hidden) / 4)  # The published weights expect the 4.

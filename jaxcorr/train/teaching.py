"""Self-supervision: a teacher sees the clean crop, and a student must find the same flow from a harder view.

References:
    Liu, King, Lyu and Xu, "DDFlow: Learning Optical Flow with Unlabeled Data Distillation", AAAI 2019.
    Liu, Lyu, King and Xu, "SelFlow: Self-Supervised Learning of Optical Flow", CVPR 2019.
    Jonschkowski et al., "What Matters in Unsupervised Optical Flow", ECCV 2020.
    Stone et al., "SMURF: Self-Teaching Multi-Frame Unsupervised RAFT with Full-Image Warping", CVPR 2021.
"""

import dataclasses
import functools
import math
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxcorr import losses
from jaxcorr.data import augment
from jaxcorr.losses.photometric import Distance
from jaxcorr.models import FlowNetwork
from jaxcorr.train.flow import check_stride
from jaxcorr.train.footage import Frames
from jaxcorr.train.recipe import Trainable


class BothWays(NamedTuple):
    """A network's flows from the first frame to the second, and back, along the axis after the batch's.

    Attributes:
        flows: Those of its estimates that have the frames' size, from the first update to the last.
        own: The same before they were interpolated to that size.
        coarse: Its other estimates, each in pixels of its own grid.
    """

    flows: Float[Array, "K B 2 H W 2"]
    own: Float[Array, "K B 2 h w 2"]
    coarse: list[Float[Array, "B 2 _h _w 2"]]


def both_ways(model: Any, frames: Float[Array, "B 2 H W 3"], keep_all: bool = True) -> BothWays:
    """Runs a bound module that is called like a `FlowNetwork`. One of those encodes each frame only once."""
    if frames.shape[1] != 2:
        raise ValueError(f"This loss needs pairs, but the footage was opened with frames={frames.shape[1]}.")
    if isinstance(model, FlowNetwork):
        check_stride(model, frames.shape[2:4])
        encoded = model.encode(frames)
        prediction = model.match(encoded, jax.tree.map(lambda leaf: leaf[:, ::-1], encoded), None, keep_all)
    else:
        prediction = model(frames, frames[:, ::-1], keep_all=keep_all)
    flows = jnp.stack([flow for flow in prediction.estimates if flow.shape[:-1] == frames.shape[:-1]])
    coarse = [flow for flow in prediction.estimates if flow.shape != flows.shape[1:]]
    return BothWays(flows, prediction.extras.get("own_flows", flows), coarse)


def both_ways_of_two(model: Any, first: Float[Array, "B 2 H W 3"], second: Float[Array, "B 2 h w 3"]) -> list[BothWays]:
    """`both_ways` of two batches, in one pass if they have one size, so that the network compiles only once."""
    if first.shape != second.shape:
        return [both_ways(model, first), both_ways(model, second)]
    # They take turns along the batch, so that no sample changes its device.
    joint = both_ways(model, jnp.stack([first, second], axis=1).reshape(-1, *first.shape[1:]))

    def part(index: int, flows: Array) -> Array:
        return flows.reshape(*flows.shape[:-5], len(first), 2, *flows.shape[-4:])[..., index, :, :, :, :]

    return [jax.tree.map(functools.partial(part, index), joint) for index in range(2)]


def _teachers_flows(module: Any, variables: Any, batch: Frames, keep_all: bool) -> Float[Array, "K B 2 H W 2"]:
    """On the clean frames, with no dropout, and with no gradient."""
    return nn.apply(both_ways, module)(lax.stop_gradient(variables), batch.frames, keep_all).flows


@dataclasses.dataclass(frozen=True)
class Teaching:
    """A term of `Unsupervised`.

    Attributes:
        weight: Its final one.
        start: The step at which the weight starts to rise from 0.
        ramp: For how many steps it rises.
        margins: The student's view lacks this many `(rows, columns)` on each side; see `losses.inner_crop`.
        enlarge: That view is resized to the teacher's.
        superpixels: The share of the student's second frame that is hidden by `augment.hide_superpixels`.
        where: Which pixels are taught: `all`; the `confident` ones, where the teacher passes the forward-backward
            check; the `lost` ones, where it passes and the student fails; or those by UFlow's `soft` form of that.
        distance: Between the two flows.
        teacher: A network that stays as it is. By default the one in training teaches itself.
    """

    weight: float = 0.3
    start: int = 0
    ramp: int = 1
    margins: tuple[int, int] = (64, 64)
    enlarge: bool = True
    superpixels: float = 0.0
    where: Literal["all", "confident", "lost", "soft"] = "soft"
    distance: Distance = losses.charbonnier_distance
    teacher: Trainable | None = None

    def __post_init__(self) -> None:
        if self.where not in ("all", "confident", "lost", "soft"):
            raise ValueError(f"where must be 'all', 'confident', 'lost' or 'soft', got {self.where!r}.")

    @classmethod
    def margins_for(cls, crop: tuple[int, int], usual: tuple[int, int]) -> tuple[int, int]:
        """The default margins, which suit a paper's `usual` crop, scaled to another."""
        return cls.margins[0] * crop[0] // usual[0], cls.margins[1] * crop[1] // usual[1]

    def view(self, key: PRNGKeyArray, batch: Frames) -> Float[Array, "B 2 h w 3"]:
        """What the student sees."""
        frames = losses.inner_crop(batch.disturbed, self.margins, enlarge=self.enlarge)
        if not self.superpixels:
            return frames
        hide = jax.vmap(functools.partial(augment.hide_superpixels, share=self.superpixels))
        return frames.at[:, 1].set(hide(jax.random.split(key, len(frames)), frames[:, 1]))

    def __call__(
        self,
        model: nn.Module,
        batch: Frames,
        found: Float[Array, "K B 2 h w 2"],
        step: Int[Array, ""],
        gamma: float = 0.8,
    ) -> Float[Array, ""]:
        """The weighted loss of the flows that the bound `model` has `found` in the `view`."""
        module, variables = (self.teacher.model, self.teacher.variables) if self.teacher else model.unbind()
        taught = _teachers_flows(module, variables, batch, keep_all=False)[-1]
        view = functools.partial(losses.inner_crop, margins=self.margins, enlarge=self.enlarge)
        weights = None if self.where == "all" else view(self._trust(taught, 0.003)[..., None])[..., 0]
        if weights is not None and self.where != "confident":
            weights *= 1 - self._trust(found[-1], 0.03)
        loss = functools.partial(losses.distillation_loss, weights=weights, distance=self.distance)
        total = losses.over_updates(lambda flows: loss(flows, view(taught, is_flow=True)), found, gamma=gamma)
        return self.weight * jnp.clip((step + 1 - self.start) / max(self.ramp, 1), 0, 1) * total

    def _trust(self, flows: Float[Array, "B 2 H W 2"], tolerance: float) -> Float[Array, "B 2 H W"]:
        """The soft check's `tolerance` is a share of the frame's diagonal."""
        if self.where == "soft":
            return losses.consistency(flows, flows[:, ::-1], tolerance * math.hypot(*flows.shape[2:4]))
        return losses.visibility(flows, flows[:, ::-1], "forward-backward")


@dataclasses.dataclass(frozen=True)
class Anchor:
    """A term of `Unsupervised` for weights that have learnt from truth, which no paper above has.

    Footage says nothing of occluded pixels, and misleads where a flow is far off, so a network would forget what it
    knew. With an anchor, it learns from the footage only where its starting weights pass the forward-backward check.
    Elsewhere, each update is held to theirs.

    Attributes:
        start: The network before training, with as many updates.
        weight: That of `losses.distillation_loss`.
    """

    start: Trainable
    weight: float = 1.0

    def __call__(
        self, batch: Frames, flows: Float[Array, "K B 2 H W 2"], gamma: float = 0.8
    ) -> tuple[Float[Array, ""], Float[Array, "B 2 H W"]]:
        """The weighted loss of the flows of `both_ways`, and the pixels that are free to learn."""
        known = _teachers_flows(self.start.model, self.start.variables, batch, keep_all=True)
        free = losses.visibility(known[-1], known[-1, :, ::-1], "forward-backward")

        def held(change: Array) -> Array:
            return losses.distillation_loss(change, jnp.zeros_like(change), 1 - free)

        return self.weight * losses.over_updates(held, flows - known, gamma=gamma), free

"""The sweep of the networks that regularise one plane at a time, so that no volume is ever stored."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import geometry
from jaxcorr.geometry import Camera, Views
from jaxcorr.models.mvs.network import DepthNetwork, range_ends

_USUAL_PLANES = 192


class _Sweep(NamedTuple):
    """All that is kept of the planes so far: the recurrent state, the best plane, and the softmax's denominator."""

    hidden: Any
    best_logit: Float[Array, "*B h w"]
    best_depth: Float[Array, "*B h w"]
    log_total: Float[Array, "*B h w"]


class RecurrentNetwork(DepthNetwork):
    """Its depth is the best plane's, which has no gradient. It learns from its `logits`.

    With `keep_all`, those are in the extras beside the depths of the `planes`. The confidence is the best plane's
    probability. With over 192 planes, which share a peak among more of them, it is raised in proportion.

    Attributes:
        planes: How many depths to try.
        inverse: Space them evenly in inverse depth, instead of in depth.
    """

    planes: int = _USUAL_PLANES
    inverse: bool = True
    min_confidence: float = 0.1

    def sweep(
        self, scorer: nn.Module, hidden: Any, features: Float[Array, "*B V h w C"], cameras: Camera, views: Views
    ) -> tuple[Float[Array, "*B h w"], Float[Array, "*B h w"], dict[str, Array]]:
        """The depth, its confidence, and the extras for training.

        `scorer(hidden, features, cameras, depth)` gives the next hidden state, and the logits of that depth.
        """

        def step(scorer: nn.Module, state: _Sweep, plane: Float[Array, "*B 1 1"]) -> tuple[_Sweep, Array]:
            depth = jnp.broadcast_to(plane, state.best_depth.shape)
            hidden, logit = scorer(state.hidden, features, cameras, depth)
            logit = logit.astype(jnp.float32)
            best = jnp.maximum(logit, state.best_logit), jnp.where(logit > state.best_logit, depth, state.best_depth)
            return _Sweep(hidden, *best, jnp.logaddexp(state.log_total, logit)), logit

        planes = geometry.depth_planes(*range_ends(views), self.planes, inverse=self.inverse)
        lowest = jnp.full((*planes.shape[:-3], *features.shape[-3:-1]), -1e30, jnp.float32)
        each = nn.remat(step, prevent_cse=False) if self.remat else step
        scan = nn.scan(each, variable_broadcast=True, split_rngs={"params": False})
        last, logits = scan(scorer, _Sweep(hidden, lowest, lowest, lowest), jnp.moveaxis(planes, -1, 0))
        sure = jnp.minimum(jnp.exp(last.best_logit - last.log_total) * max(self.planes / _USUAL_PLANES, 1), 1)
        return last.best_depth, sure, {"logits": jnp.moveaxis(logits, 0, -1), "planes": planes[..., 0, 0, :]}

"""How far to trust a flow, whichever method found it."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcorr import ops
from jaxcorr.classical.cells import CELL, box_mean, enlarge, pool
from jaxcorr.classical.mismatch import HalfSize
from jaxcorr.ops import Image, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import shifts

_NEAREST, _FARTHEST = 2, 12  # At half the size, how far from a match its rivals lie.


@batched
def flow_confidence(
    image1: Image, image2: Image, forward: Float[Array, "H W 2"], backward: Float[Array, "H W 2"]
) -> Float[Array, "H W"]:
    """`1 / (1 + the sum of four doubts)`, each of which is 1 where it alone makes a pixel not valid.

    - The backward flow does not lead back, as in `ops.forward_backward_confidence`. That finds occlusions.
    - The residual is large beside the local contrast. That finds lost objects, which are lost both ways.
    - The match is ambiguous: a shift of 4 to 24 pixels fits the 40x40 pixels around it as well. That finds blank
      regions, straight edges and repeating patterns.
    - The flow changes steeply nearby, as at a motion boundary.

    Args:
        image1: The first frame.
        image2: The second.
        forward: The flow from the first to the second.
        backward: The flow back.

    Returns:
        In 0..1, and 0 where the flow leaves the frame. From 0.5 on, a pixel counts as valid. It has no gradient.
    """
    forward, backward = lax.stop_gradient((forward, backward))
    frames, size = HalfSize(image1, image2), forward.shape[:2]
    (second, _), _ = frames.warp(ops.resize(forward, frames.size))
    difference, energy = frames.compare(second)
    residual = enlarge((difference / (0.6 * (energy + frames.floor))) ** 2, size, 2)
    ambiguity = enlarge((0.02 / jnp.maximum(_margin(frames, second, energy), 1e-3)) ** 2, size, 2 * CELL)
    slopes = jnp.linalg.norm(jnp.concatenate(ops.derivatives(forward, 3), axis=-1), axis=-1)
    steepness = box_mean(box_mean(slopes, 7), 7)
    returns = ops.forward_backward_confidence(forward, backward)
    # Its allowance grows with the speed, and a near miss hardly lowers it, so the miss also counts as it is.
    miss = jnp.linalg.norm(forward + ops.warp(backward, forward, fill=None), axis=-1)
    return returns / (1 + returns * (miss / 2 + residual + ambiguity + steepness))


def _margin(frames: HalfSize, second: Float[Array, "H W"], energy: Float[Array, "H W"]) -> Float[Array, "h w"]:
    """For each cell, how much worse than the aligned `second` frame the best of its shifted copies fits."""
    scale, padded = materialize((energy + 0.02 * frames.floor, jnp.pad(second, _FARTHEST, mode="reflect")))
    far = np.abs(np.arange(-_FARTHEST, _FARTHEST + 1)) >= _NEAREST

    def cost(candidates: Float[Array, "*N H W"]) -> Float[Array, "*N h w"]:
        squared = (candidates - frames.first) ** 2
        return box_mean(pool(squared / (squared + scale)), 5)  # Bounded, so that an occlusion nearby cannot decide.

    def try_row(best: Float[Array, "h w"], dy: Int[Array, ""]) -> tuple[Float[Array, "h w"], None]:
        band = materialize(lax.dynamic_slice_in_dim(padded, _FARTHEST + dy, len(second)))
        costs = cost(jnp.stack(shifts(band, _FARTHEST, 1, pad=False)))
        return jnp.minimum(best, jnp.where((far | (dy >= _NEAREST))[:, None, None], costs, 1).min(axis=0)), None

    own = cost(second)
    # What repeats in one direction repeats in the opposite one, so half of the shifts are enough.
    return lax.scan(try_row, jnp.ones_like(own), jnp.arange(_FARTHEST + 1))[0] - own

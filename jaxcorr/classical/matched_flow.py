"""Variational flow that takes matches where they know better: for large motion, and for small, fast objects."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.classical.cells import spread
from jaxcorr.classical.cpm import coherent
from jaxcorr.classical.interpolation import Fit, interpolate_matches
from jaxcorr.classical.mismatch import HalfSize
from jaxcorr.classical.robust_energy import RobustEnergy
from jaxcorr.classical.vetting import credible, departs
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.filters import shifts
from jaxcorr.ops.resizing import resize_nearest

_FAST = 8.0  # In pixels. Slower motion is found more exactly by the pyramid.


@batched
def matched_flow(
    image1: Image,
    image2: Image,
    matches: Float[Array, "h w 2"],
    valid: Bool[Array, "h w"],
    smoothness: Scalar = 1.0,
    *,
    fit: Fit = "affine",
    neighbours: int = 32,
    initial_flow: Float[Array, "H W 2"] | None = None,
) -> Float[Array, "H W 2"]:
    """`variational_flow`, whose level of half the size starts from the matches where the pyramid has failed.

    Where all motion is small, the matches change nothing. They are given as for `interpolate_matches`.
    """

    def revise(flow: Float[Array, "r c 2"]) -> Float[Array, "r c 2"]:
        frames, kept = HalfSize(image1, image2), credible(image1, image2, flow, matches, coherent(matches, valid))
        dense = interpolate_matches(image1, matches, kept, fit=fit, neighbours=neighbours, edge=700.0)
        dense = ops.resize(dense, frames.size)
        own, theirs = frames.mismatch(flow), frames.mismatch(dense)

        telling = kept & (departs(matches, flow) | (jnp.linalg.norm(matches, axis=-1) > _FAST))
        some, every = spread(jnp.stack([telling, kept]).astype(flow.dtype), 0.03 * max(kept.shape))
        # Among such matches their interpolation also wins a tie, as in occluded and blank places.
        take = resize_nearest(some > 0.03 * every + 2e-3, frames.size) & (jnp.linalg.norm(dense - flow, axis=-1) > 0.7)
        take &= ~((own.relative < 0.5 * theirs.relative - 0.1) & (theirs.inside | (own.relative < 0.15)))
        flow = jnp.where(take[..., None], dense, flow)
        own = jax.tree.map(functools.partial(jnp.where, take), theirs, own)

        # The few matches of a small object are outvoted in the interpolation, so they are also tried as they are.
        lone, tried = functools.reduce(_grow, (0, 1, 0, 1), (matches, valid & departs(matches, flow)))
        take = resize_nearest(tried, frames.size) & frames.mismatch(lone).beats(own)
        return jnp.where(take[..., None], resize_nearest(lone, frames.size), flow)

    return RobustEnergy(smoothness).minimise(image1, image2, initial_flow, revise=revise)


def _grow(
    known: tuple[Float[Array, "h w 2"], Bool[Array, "h w"]], axis: int
) -> tuple[Float[Array, "h w 2"], Bool[Array, "h w"]]:
    """Hands each match to the cells beside it along one axis that have none."""
    flow, valid = known
    for theirs, has in zip(shifts(flow, 1, axis)[::2], shifts(valid, 1, axis)[::2], strict=True):
        flow, valid = jnp.where((has & ~valid)[..., None], theirs, flow), valid | has
    return flow, valid

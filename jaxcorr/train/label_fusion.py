"""From the depth maps of a scene's views to labels that they agree on. A depth of 0 is unknown, as in their files.

Each function takes the other views one at a time, so that memory does not grow with their number.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxcorr import classical, geometry, ops
from jaxcorr.geometry import Camera
from jaxcorr.geometry.rendering import render_depth

Map: TypeAlias = tuple[Any, Camera]
"""A depth and its camera."""

_CELL = 4  # The side of the cells in which holes are closed.
_SUPPORT = 96  # The cells that a plane is fitted to. Few would lie in a line along a hole's rim, and give no slope.
_SCALE = 100  # The mean inverse depth is given this value, so that the robust fit's 3 pixels are about 3% of it.


def confirm(own: Map, others: Iterable[Map], *, agreeing: int = 2, tolerance: float = 0.02) -> Float[np.ndarray, "H W"]:
    """The mean depth of the views that agree, where at least `agreeing` others do, or all if there are fewer.

    Two points agree if their depths differ by less than the share `tolerance`, and their places by less than a pixel
    for each percent of it; see `geometry.compare_depths`.
    """
    (depth, camera), count = own, 0
    total, support = np.array(depth), np.zeros(depth.shape, np.float32)
    for theirs, their_camera in others:
        limits = {"pixels": 100 * tolerance, "tolerance": tolerance}
        votes = geometry.compare_depths(depth, depth > 0, camera, theirs, theirs > 0, their_camera, **limits)
        total, support, count = total + np.asarray(votes.depth), support + np.asarray(votes.agrees), count + 1
    return np.where(support >= min(agreeing, count), total / (1 + support), 0)


def borrow(own: Map, others: Iterable[Map]) -> Float[np.ndarray, "H W"]:
    """Where the depth is unknown, the nearest of the other views' points on that pixel's ray."""
    (depth, camera), front = own, np.full(own[0].shape, np.inf, np.float32)
    for theirs, their_camera in others:
        rendered, hit = render_depth(theirs, theirs > 0, their_camera, camera, depth.shape)
        front = np.where(hit, np.minimum(front, rendered), front)
    return np.where((depth == 0) & (front < np.inf), front, depth)


@jax.jit
def close_holes(image: Float[Array, "H W C"], depth: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """Continues the surfaces around each hole into it, roughly as planes, and as far as the image's edges.

    On a plane, inverse depth is affine in the image. So this is the interpolation that makes matches a dense flow.
    """
    known = depth > 0
    inverse = jnp.where(known, 1 / jnp.where(known, depth, 1), 0)
    unit = jnp.where(known.any(), inverse.sum() / jnp.maximum(known.sum(), 1), 1) / _SCALE
    grid = max(depth.shape[0] // _CELL, 1), max(depth.shape[1] // _CELL, 1)
    sums, shares = jnp.unstack(ops.resize(jnp.stack([inverse / unit, known], axis=-1), grid), axis=-1)
    cells = (sums / jnp.maximum(shares, 0.5))[..., None] * jnp.array([1.0, 0.0])
    filled = (
        unit * classical.interpolate_matches(image, cells, shares > 0.75, fit="robust", neighbours=_SUPPORT)[..., 0]
    )
    return jnp.where(known, depth, jnp.where(filled > 0, 1 / filled, 0))

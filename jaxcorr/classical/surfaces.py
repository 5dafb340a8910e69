"""Slanted planes fitted to the reliable pixels of a disparity map, which stand in for the others."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import map_in_groups
from jaxcorr.ops.median import median_filter

_CELL = 8  # One plane is fitted for each square of this side.
_SAMPLES, _REACH = 64, 28  # It is fitted to about so many cells, up to so many away.
_CONTRAST = 0.15  # The difference in the guide that halves a sample's weight.
_NEARER = 0.6  # The weight of samples before the plane. What a hole shows is more often the background.
_SCHEDULE = np.array([[1e3, 3e5], [3.0, 6e3], [1.8, 200], [1.4, 25], [1.0, 1]], np.float32)
"""For each round, the residual that halves a sample's weight, and the ridge that holds the slopes at 0."""


def fit_surfaces(
    disparity: Float[Array, "H W"],
    weight: Float[Array, "H W"],
    evidence: Float[Array, "H W"],
    guide: Float[Array, "C H W"],
) -> tuple[Float[Array, "H W"], Float[Array, "H W"]]:
    """Each pixel's disparity on a robust plane through its surroundings, and the weighted share of those that fit it.

    Args:
        disparity: What the planes are fitted to.
        weight: How far each pixel is trusted, in 0..1.
        evidence: How well the images agree there, in 0..1. Blank cells, which have none, do not count.
        guide: The image, in standard deviations. Surroundings of another colour count less.
    """
    sums = cell_means(jnp.stack([weight, weight * disparity, weight * disparity**2, evidence, *guide]))
    (mean, square), colours = sums[1:3] / (sums[0] + 1e-9), sums[4:]
    trust = jnp.sqrt(jnp.sqrt(sums[0])) * jnp.minimum(sums[3] / 0.15, 1)
    trust /= 1 + jnp.maximum(square - mean**2, 0) / 2  # A cell that spans an edge lies on neither surface.
    planes = _fit_planes(*_gather_samples(mean, trust, colours)).reshape(-1, *mean.shape)
    # A plane with no support of its own may hang on a few far cells, so its neighbours outvote it.
    planes = jnp.where(trust > 0.5, planes, median_filter(planes[..., None], 3)[..., 0])
    return _choose_planes(planes, colours, disparity, guide)


def cell_means(planes: Float[Array, "C H W"]) -> Float[Array, "C h w"]:
    """The mean of each cell. The last ones repeat the image's edge."""
    padded = materialize(jnp.pad(planes, [(0, 0), *((0, -side % _CELL) for side in planes.shape[1:])], mode="edge"))
    rows = materialize(sum(jnp.unstack(padded.reshape(len(planes), -1, _CELL, padded.shape[2]), axis=2)))
    return materialize(jnp.reshape(rows, (*jnp.shape(rows)[:2], -1, _CELL)).mean(axis=-1) / _CELL)


def _spiral() -> Int[np.ndarray, "K 2"]:
    """The `(dy, dx)` of the samples, in cells: all of the nearest, and ever fewer farther out."""
    count = np.arange(_SAMPLES)
    radius = np.maximum(np.sqrt(count / np.pi), _REACH ** ((count + 1) / _SAMPLES) * (count > 0))
    angle = np.pi * (3 - np.sqrt(5)) * count
    return np.unique(np.rint(radius * np.stack([np.sin(angle), np.cos(angle)])).astype(np.int32).T, axis=0)


def _gather_samples(
    disparity: Float[Array, "h w"], trust: Float[Array, "h w"], colours: Float[Array, "C h w"]
) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
    """For each of the `N` cells, the disparities and the weights of the cells on its spiral."""
    cells, offsets = jnp.concatenate([jnp.stack([disparity, trust]), colours]), _spiral()
    padded = materialize(jnp.pad(cells, ((0, 0), (_REACH, _REACH), (_REACH, _REACH))))

    def sample(job: tuple[Int[Array, " 3"], Float[Array, ""]]) -> tuple[Array, Array]:
        start, nearness = job
        other = materialize(lax.dynamic_slice(padded, start, cells.shape, allow_negative_indices=False))
        gap = sum(jnp.abs(other[2:] - colours)) / len(colours)
        return other[0].ravel(), (nearness * other[1] / (1 + (gap / _CONTRAST) ** 2) + 1e-12).ravel()

    starts, nearness = np.pad(offsets + _REACH, ((0, 0), (1, 0))), (1 + (offsets**2).sum(axis=1)) ** -0.25
    return map_in_groups(sample, (starts, nearness.astype(np.float32)), len(offsets))


def _fit_planes(samples: Float[Array, "K N"], weights: Float[Array, "K N"]) -> Float[Array, "4 N"]:
    """Each cell's disparity, slopes along x and y, and share of inliers, by iteratively reweighted least squares."""
    dy, dx = _CELL * _spiral().T.astype(np.float32)
    powers = np.stack([np.ones_like(dx), dx, dy, dx * dx, dx * dy, dy * dy])

    def moments(count: int, values: Float[Array, "K N"]) -> Float[Array, "M N"]:
        return jnp.matmul(powers[:count], materialize(values), precision=lax.Precision.HIGHEST)

    def refit(plane: Float[Array, "4 N"], setting: Float[Array, " 2"]) -> tuple[Float[Array, "4 N"], None]:
        residual = samples - (plane[0] + plane[1] * dx[:, None] + plane[2] * dy[:, None])
        robust = materialize(weights * jnp.where(residual > 0, _NEARER, 1) / (1 + (residual / setting[0]) ** 2))
        sums = moments(6, robust)
        (_, x, y, xx, xy, yy), (d, xd, yd) = sums / sums[0], moments(3, robust * samples) / sums[0]
        xx, xy, yy, xd, yd = xx - x * x + setting[1], xy - x * y, yy - y * y + setting[1], xd - x * d, yd - y * d
        across, down = jnp.stack([yy * xd - xy * yd, xx * yd - xy * xd]) / (xx * yy - xy * xy)
        return jnp.stack([d - across * x - down * y, across, down, sums[0]]), None

    plane = lax.scan(refit, jnp.zeros((4, samples.shape[1]), samples.dtype), jnp.asarray(_SCHEDULE))[0]
    return plane.at[3].divide(moments(1, weights)[0])


def _choose_planes(
    planes: Float[Array, "4 h w"], colours: Float[Array, "C h w"], disparity: Float[Array, "H W"], guide: Array
) -> tuple[Float[Array, "H W"], Float[Array, "H W"]]:
    """Of the four cells around a pixel, it takes the one most like it, so that planes end at the image's edges."""
    (height, width), (y, x) = disparity.shape, jnp.indices(disparity.shape, disparity.dtype, sparse=True)
    middle_y, middle_x = _CELL * jnp.indices(planes.shape[1:], disparity.dtype) + (_CELL - 1) / 2
    cells = jnp.concatenate([planes.at[0].add(-planes[1] * middle_x - planes[2] * middle_y), colours])
    cells = materialize(jnp.pad(cells, ((0, 0), (1, 1), (1, 1)), mode="edge"))
    enlarged = materialize(materialize(cells.repeat(_CELL, axis=2)).repeat(_CELL, axis=1))
    best = jnp.inf, disparity, disparity
    for top, left in _CELL // 2 + _CELL * np.array(list(np.ndindex(2, 2))):
        offset, across, down, inliers, *colour = enlarged[:, top : top + height, left : left + width]
        value = offset + across * x + down * y
        gap = sum(jnp.abs(one - other) for one, other in zip(colour, guide, strict=True)) / len(guide)
        gap += (
            0.02 * jnp.minimum(jnp.abs(value - disparity), 3) + 0.002 * value
        )  # Ties go to the match, or the farther.
        best = tuple(jnp.where(gap < best[0], new, old) for new, old in zip((gap, value, inliers), best, strict=True))
    return materialize((best[1], best[2]))

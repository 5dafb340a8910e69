"""Statistics on a grid of 4x4 cells, where wide windows cost little. Arrays have their channels first."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import correlate
from jaxcorr.ops.resizing import resample, resize_taps

CELL = 4


def pool(planes: Float[Array, "*C H W"]) -> Float[Array, "*C h w"]:
    """The mean of each cell. Pixels that the last cells lack count as zero."""
    ends = [(0, -side % CELL) for side in planes.shape[-2:]]
    planes = jnp.pad(materialize(planes), [(0, 0)] * (planes.ndim - 2) + ends)
    rows = materialize(functools.reduce(jnp.add, [planes[..., i::CELL, :] for i in range(CELL)]))
    return rows.reshape(*rows.shape[:-1], -1, CELL).mean(axis=-1) / CELL


def enlarge(
    cells: Float[Array, "*C h w"], size: tuple[int, ...], side: int = CELL, halo: int = 0
) -> Float[Array, "*C H W"]:
    """Interpolates cells of this side onto the image that they cover, and continues them over a halo around it."""
    for axis in (-1, -2):
        count = cells.shape[axis]
        cells = resample(cells, axis, resize_taps(count, side * count, np.arange(-halo, size[axis] + halo)))
    return cells


def box_mean(planes: Float[Array, "*C H W"], size: int = 3) -> Float[Array, "*C H W"]:
    """The mean over a square window."""
    return correlate(correlate(planes, [1 / size] * size, -2), [1 / size] * size, -1)


def around(cells: Float[Array, "*C h w"], size: int = 3) -> Float[Array, "*C h w"]:
    """`box_mean` with zeros outside. It is one operation, which compiles sooner and suits small arrays."""
    window = (*[1] * (cells.ndim - 2), size, size)
    return lax.reduce_window(cells, 0.0, lax.add, window, (1,) * cells.ndim, "SAME") / size**2


def spread(planes: Float[Array, "*C h w"], reach: Scalar) -> Float[Array, "*C h w"]:
    """Blurs with weights that fall by a factor of e every `reach` cells, and sum to about 1.

    They never fall to zero, so the ratio of two such blurs carries the nearest values across a hole of any size.
    """
    rows, columns = (jnp.exp(-jnp.abs(jnp.arange(n) - jnp.arange(n)[:, None]) / reach) for n in planes.shape[-2:])
    product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    return product(product(rows.astype(planes.dtype), planes), columns.astype(planes.dtype)) / (2 * reach) ** 2

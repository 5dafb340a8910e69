"""Dividing an image into small regions of one colour."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.sampling import pixel_grid


@batched
def superpixels(
    image: Float[Array, "H W C"], cell: int = 32, *, compactness: Scalar = 0.1, iterations: int = 5
) -> Int[Array, "H W"]:
    """SLIC: k-means on colour and position, from the middles of a grid of squares. A region may be in pieces.

    Args:
        image: In 0..1.
        cell: The side of the squares, in pixels. A pixel can join the region of its own square or of one beside it.
        compactness: The difference in colour that counts as much as a distance of one cell.
        iterations: Of k-means.

    Returns:
        Each pixel's region, numbered like the squares, row by row.

    References:
        Achanta et al., "SLIC Superpixels Compared to State-of-the-Art Superpixel Methods", TPAMI 2012.

    Examples:
        >>> superpixels(jnp.array([0.0, 0, 0, 0, 1, 1]).reshape(1, 6, 1), 3).tolist()
        [[0, 0, 0, 0, 1, 1]]
    """
    if cell < 1:
        raise ValueError(f"A cell must be at least 1 pixel wide, got {cell}.")
    height, width = image.shape[:2]
    (y, x), rows, columns = jnp.indices((height, width)) // cell, -(-height // cell), -(-width // cell)
    points = jnp.concatenate([image, pixel_grid(height, width) * (compactness / cell)], axis=-1)
    nearby = [(y + i - 1).clip(0, rows - 1) * columns + (x + j - 1).clip(0, columns - 1) for i, j in np.ndindex(3, 3)]
    candidates = jnp.stack(nearby)

    def assign(centres: Float[Array, "N K"]) -> Int[Array, "H W"]:
        distances = ((points - centres[candidates]) ** 2).sum(axis=-1)
        return jnp.take_along_axis(candidates, distances.argmin(axis=0)[None], axis=0)[0]

    def move(_: Array, centres: Float[Array, "N K"]) -> Float[Array, "N K"]:
        labels = assign(centres)
        counts = jnp.zeros((len(centres), 1)).at[labels].add(1)
        return jnp.where(counts > 0, jnp.zeros_like(centres).at[labels].add(points) / counts.clip(1), centres)

    middles = (np.minimum(np.arange(0, side, cell) + cell // 2, side - 1) for side in (height, width))
    return assign(lax.fori_loop(0, iterations, move, points[np.ix_(*middles)].reshape(rows * columns, -1)))

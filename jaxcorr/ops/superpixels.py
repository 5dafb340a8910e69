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
    """SLIC: k-means on colour and position, from a grid of squares. A region need not be connected.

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

    def reassign(_: Array, labels: Int[Array, "H W"]) -> Int[Array, "H W"]:
        counts = jnp.zeros(rows * columns).at[labels].add(1)
        centres = jnp.zeros((rows * columns, points.shape[-1])).at[labels].add(points) / counts.clip(1)[:, None]
        distances = jnp.where(counts[candidates] > 0, ((points - centres[candidates]) ** 2).sum(axis=-1), jnp.inf)
        return jnp.take_along_axis(candidates, distances.argmin(axis=0)[None], axis=0)[0]

    return lax.fori_loop(0, iterations, reassign, y * columns + x)

"""Descriptions of a pixel's neighbourhood that survive changes of exposure."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, UInt8, UInt32

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.filters import correlate, derivatives, gaussian_filter, neighbours
from jaxcorr.ops.intensity import Image, to_grey
from jaxcorr.ops.sampling import pixel_grid, sample
from jaxcorr.ops.vectors import unit_vectors

SOFTNESS = 0.9 / 255


@batched
def census(image: Image, size: int = 5) -> UInt8[Array, "H W B"]:
    """For each pixel, one bit for each neighbour in a square window: whether it is darker than the centre.

    Args:
        image: Colour is turned to grey first.
        size: The window's side: odd, and 3 to 15.

    Returns:
        The `size**2 - 1` bits, row by row, packed eight to a byte with the lowest bit first.

    References:
        Zabih and Woodfill, "Non-parametric Local Transforms for Computing Visual Correspondence", ECCV 1994.

    Examples:
        >>> int(census(jnp.arange(9.0).reshape(3, 3), 3)[1, 1, 0])
        15
    """
    if not 3 <= size <= 15:
        raise ValueError(f"The census window must be 3 to 15 pixels wide, got {size}.")
    others = neighbours(to_grey(image)[..., 0], size)
    centre = others.pop(len(others) // 2)
    bits = [(other < centre).astype(jnp.uint8) << (i % 8) for i, other in enumerate(others)]
    return jnp.stack(materialize([sum(bits[i + 1 : i + 8], bits[i]) for i in range(0, len(bits), 8)]), axis=-1)


def census_word(image: Image) -> UInt32[Array, "H W"]:
    """The 24 bits of the 5x5 `census` in the low end of one word, which a search reads with a single look-up."""
    low, middle, high = jnp.unstack(census(image, 5).astype(jnp.uint32), axis=-1)
    return low | middle << 8 | high << 16


def soft_sign(values: Float[Array, "*S"], softness: Scalar = SOFTNESS) -> Float[Array, "*S"]:
    """The sign of values far from zero, and a smooth step of about this width in between."""
    return values * lax.rsqrt(values**2 + softness**2)


@batched
def soft_census(image: Image, size: int = 5, *, softness: Scalar = SOFTNESS) -> Float[Array, "H W N"]:
    """`census` with gradients: `d / sqrt(d² + softness²)` of the centre less each neighbour, in -1..1.

    References:
        Meister, Hur and Roth, "UnFlow", AAAI 2018.
    """
    others = neighbours(to_grey(image)[..., 0], size)
    centre = others.pop(len(others) // 2)
    return soft_sign(centre[..., None] - jnp.stack(others, axis=-1), softness)


def _oriented_slopes(image: Image, bins: int) -> tuple[Float[Array, "H W N"], Float[Array, "H W 1"]]:
    """The slope along each of `bins` directions, from x towards y; and the steepest."""
    (dx, dy), angles = derivatives(to_grey(image), 3), 2 * np.pi * np.arange(bins) / bins
    return dx * np.cos(angles).astype(dx.dtype) + dy * np.sin(angles).astype(dx.dtype), jnp.sqrt(dx**2 + dy**2 + 1e-12)


def _unit(vectors: Float[Array, "*S N"]) -> Float[Array, "*S N"]:
    return unit_vectors(vectors, 1e-8)


def _shifted(maps: Float[Array, "H W N"], offsets: ArrayLike) -> Float[Array, "H W K N"]:
    points = pixel_grid(*maps.shape[:2]) + jnp.asarray(offsets, maps.dtype)[:, None, None]
    return jnp.moveaxis(sample(maps, points, fill=None), 0, 2)


@batched
def dense_sift(image: Image, cell: int = 4) -> Float[Array, "H W 128"]:
    """An upright SIFT descriptor of every pixel: 4x4 cells, row by row, with 8 directions each.

    A gradient is shared linearly between the nearest cells, and by a power of the cosine between directions. The
    vector has length 1 before and after it is clipped at 0.2; where the image is flat, it is 0.

    Args:
        image: Colour is turned to grey first.
        cell: The distance between cells, in pixels.

    References:
        Lowe, "Distinctive Image Features from Scale-Invariant Keypoints", IJCV 2004.
        Liu, Yuen and Torralba, "SIFT Flow", TPAMI 2011.
    """
    if not 1 <= cell <= 32:
        raise ValueError(f"A cell must be 1 to 32 pixels wide, got {cell}.")
    slopes, steepest = _oriented_slopes(image, 8)
    tent = (1 - np.abs(np.arange(1 - cell, cell)) / cell).tolist()
    pooled = correlate(correlate(steepest * jnp.maximum(slopes / steepest, 0) ** 9, tent, 0), tent, 1)
    cells = _shifted(pooled, cell * (np.array([(x, y) for y, x in np.ndindex(4, 4)]) - 1.5))
    return _unit(jnp.minimum(_unit(cells.reshape(*pooled.shape[:2], -1)), 0.2))


@batched
def daisy(
    image: Image, radius: float = 15.0, *, rings: int = 3, petals: int = 8, bins: int = 8
) -> Float[Array, "H W N"]:
    """The DAISY descriptor of every pixel: histograms of slopes at its centre and on rings around it.

    Farther rings are blurred more. Each histogram has length 1, or 0 where the image is flat.

    Args:
        image: Colour is turned to grey first.
        radius: Of the last ring, in pixels.
        rings: How many there are.
        petals: The histograms on each, from x towards y.
        bins: The directions in each histogram, likewise.

    Returns:
        `(1 + rings * petals) * bins` values, from the centre outwards.

    References:
        Tola, Lepetit and Fua, "DAISY: An Efficient Dense Descriptor Applied to Wide-Baseline Stereo", TPAMI 2010.
    """
    if not 0 < radius <= 64 or min(rings, petals, bins) < 1:
        raise ValueError(f"Need a radius up to 64 and counts from 1, got {radius}, {rings}, {petals} and {bins}.")
    slopes, angles = jnp.maximum(_oriented_slopes(image, bins)[0], 0), 2 * np.pi * np.arange(petals) / petals
    histograms = []
    for ring in range(1, rings + 1):
        distance = radius * ring / rings
        blurred = gaussian_filter(slopes, distance / 2)
        histograms += [blurred[:, :, None]] if ring == 1 else []
        histograms.append(_shifted(blurred, distance * np.column_stack([np.cos(angles), np.sin(angles)])))
    return _unit(jnp.concatenate(histograms, axis=2)).reshape(*slopes.shape[:2], -1)

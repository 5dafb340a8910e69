"""Median filters, as networks of minima and maxima: unlike a sort, these run on whole vectors of pixels."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.filters import neighbours, shifts, window_radius


def _comparators(count: int) -> Iterator[tuple[int, int]]:
    """The index pairs of Batcher's odd-even merge sort."""
    run = 1
    while run < count:
        gap = run
        while gap:
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
            gap //= 2
        run *= 2


def sort_elementwise(arrays: list[Real[Array, "*S"]]) -> list[Real[Array, "*S"]]:
    """Sorts a short list of arrays at every position. Under `jit`, only the ranks that are used are computed."""
    arrays = list(arrays)
    for i, j in _comparators(len(arrays)):
        arrays[i], arrays[j] = jnp.minimum(arrays[i], arrays[j]), jnp.maximum(arrays[i], arrays[j])
    return arrays


@jax.custom_jvp
def median_of(arrays: list[Real[Array, "*S"]]) -> Real[Array, "*S"]:
    """The median of a short list of arrays, at every position."""
    return sort_elementwise(arrays)[len(arrays) // 2]


@median_of.defjvp
def _median_jvp(primals: tuple[list[Array]], tangents: tuple[list[Array]]) -> tuple[Array, Array]:
    """The median moves with the inputs that equal it, so the network itself need not be differentiated."""
    median = median_of(primals[0])
    chosen = jnp.stack(primals[0]) == median
    share = (chosen / jnp.maximum(chosen.sum(axis=0), 1)).astype(median.dtype)
    return median, (share * jnp.stack(tangents[0])).sum(axis=0)


def weighted_median_of(arrays: list[Float[Array, "*S"]], weights: list[Float[Array, "..."]]) -> Float[Array, "*S"]:
    """At every position, the lowest of the values that reaches, with those below it, half of the total weight."""
    half, median = sum(weights) / 2, jnp.asarray(jnp.inf)
    for value in arrays:
        reached = sum(jnp.where(other <= value, weight, 0) for other, weight in zip(arrays, weights, strict=True))
        median = jnp.minimum(median, jnp.where(reached >= half, value, jnp.inf))
    return median


@batched
def median_filter(image: Real[Array, "H W C"], size: int = 3, *, separable: bool = False) -> Real[Array, "H W C"]:
    """The median of each channel over a square window, with the image's edge repeated.

    Args:
        image: Any values.
        size: The window's side, which is odd.
        separable: Take the median along columns and then along rows. That is not the window's exact median, but it
            removes outliers about as well, and is much faster from size 5 up.
    """
    if separable:
        for axis in (0, 1):
            image = materialize(median_of(shifts(image, window_radius(size), axis)))
        return image
    if size > 5:  # The network would take too long to compile.
        return jnp.sort(jnp.stack(neighbours(image, size), axis=-1))[..., size**2 // 2]
    return materialize(median_of(neighbours(image, size)))


@batched
def guided_median(
    values: Float[Array, "H W"],
    guide: Float[Array, "H W C"],
    trust: float | Float[Array, ""] | Float[Array, "H W"] = 1.0,
    *,
    size: int = 11,
    contrast: Scalar = 0.15,
) -> Float[Array, "H W"]:
    """A weighted median along columns and then along rows, which moves the edges of `values` onto those of `guide`.

    Args:
        values: Such as a disparity.
        guide: An image.
        trust: How much each pixel counts; above 0.
        size: The window's side, which is odd.
        contrast: A neighbour's weight falls by a factor of e with each such mean difference in the guide, to 0.01.

    Examples:
        >>> guide = jnp.array([[0.0, 0, 0, 0, 0, 1, 1, 1]])
        >>> guided_median(jnp.array([[2.0, 2, 2, 2, 7, 7, 7, 7]]), guide[..., None]).tolist()
        [[2.0, 2.0, 2.0, 2.0, 2.0, 7.0, 7.0, 7.0]]
    """
    radius, planes, trust = window_radius(size), jnp.moveaxis(guide, -1, 0), jnp.broadcast_to(trust, values.shape)
    for axis in (0, 1):
        gaps = (sum(jnp.abs(other - planes)) / len(planes) for other in shifts(planes, radius, axis + 1))
        weights = [
            (jnp.exp(-gap / contrast) + 0.01) * own for gap, own in zip(gaps, shifts(trust, radius, axis), strict=True)
        ]
        values = materialize(weighted_median_of(shifts(values, radius, axis), materialize(weights)))
    return values

"""Linear filters. All repeat the image's edge."""

import functools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Shaped

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched


def window_radius(size: int) -> int:
    """The radius of a square window whose side is `size`, which must be odd."""
    if size < 1 or size % 2 == 0:
        raise ValueError(f"The side of a window or a median must be odd and positive, got {size}.")
    return size // 2


def shifts(array: Shaped[Array, "..."], radius: int, axis: int, *, pad: bool = True) -> list[Shaped[Array, "..."]]:
    """For each offset in `-radius..radius`, every element's neighbour that far along `axis`.

    Without `pad`, the elements within `radius` of either end are left out.
    """
    if pad:
        widths = [(0, 0)] * array.ndim
        widths[axis] = (radius, radius)
        array = materialize(jnp.pad(array, widths, mode="edge"))
    length = array.shape[axis] - 2 * radius
    return [lax.slice_in_dim(array, i, i + length, axis=axis) for i in range(2 * radius + 1)]


def neighbours(image: Shaped[Array, "H W *C"], size: int, padding: str = "edge") -> list[Shaped[Array, "H W *C"]]:
    """For each place in a square window, row by row, every pixel's neighbour there."""
    radius, (height, width) = window_radius(size), image.shape[:2]
    padded = materialize(jnp.pad(image, [(radius, radius)] * 2 + [(0, 0)] * (image.ndim - 2), mode=padding))
    return [padded[y : y + height, x : x + width] for y, x in np.ndindex(size, size)]


def weighted_sum(weights: Sequence[float], arrays: Sequence[Shaped[Array, "*S"]]) -> Shaped[Array, "*S"]:
    """The sum of the products, without those whose weight is zero."""
    return functools.reduce(operator.add, (w * array for w, array in zip(weights, arrays, strict=True) if w))


def correlate(array: Shaped[Array, "*S"], kernel: Sequence[float], axis: int) -> Shaped[Array, "*S"]:
    """Weights the neighbours along one axis by `kernel`, whose length is odd, and sums them."""
    return materialize(weighted_sum(kernel, shifts(array, window_radius(len(kernel)), axis)))


def box_sum(image: Shaped[Array, "H W *C"], size: int) -> Shaped[Array, "H W *C"]:
    """The sum over a square window, in the type of `image`."""
    window_radius(size)
    return correlate(correlate(image, [1] * size, 0), [1] * size, 1)


@batched
def box_filter(image: Float[Array, "H W C"], size: int = 3) -> Float[Array, "H W C"]:
    """The mean over a square window whose side, `size`, is odd."""
    return box_sum(image, size) / size**2


@batched
def gaussian_filter(image: Float[Array, "H W C"], sigma: float = 1.0) -> Float[Array, "H W C"]:
    """Blurs with a Gaussian of standard deviation `sigma` pixels, cut off at three times that."""
    if sigma < 0:
        raise ValueError(f"sigma must not be negative, got {sigma}.")
    if sigma == 0:
        return image
    radius = math.ceil(3 * sigma)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    kernel = (bell / bell.sum()).tolist()
    return correlate(correlate(image, kernel, 0), kernel, 1)


DIFFERENCES = {3: (-1 / 2, 0, 1 / 2), 5: (1 / 12, -8 / 12, 0, 8 / 12, -1 / 12)}


@batched
def derivatives(image: Float[Array, "H W C"], size: int = 5) -> tuple[Float[Array, "H W C"], Float[Array, "H W C"]]:
    """The derivatives along x and y, by central differences over 3 or 5 pixels.

    Examples:
        >>> dx, dy = derivatives(jnp.array([[[0.0], [2.0], [4.0]]]), size=3)
        >>> dx[0, :, 0].tolist()
        [1.0, 2.0, 1.0]
    """
    if size not in DIFFERENCES:
        raise ValueError(f"Derivatives use 3 or 5 pixels, got size {size}.")
    return correlate(image, DIFFERENCES[size], 1), correlate(image, DIFFERENCES[size], 0)

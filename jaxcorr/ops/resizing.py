"""Changing resolution. The outer edges of the image stay in place, so `x` moves to `(x + 0.5) * scale - 0.5`."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched
from jaxcorr.ops.sampling import pixel_grid


class Taps(NamedTuple):
    """For each of `N` new elements along an axis, the `K` old ones that it is made of."""

    indices: Int[Any, "K N"]
    weights: Float[Any, "K N"]


def resize_taps(
    old: int,
    new: int,
    positions: Int[np.ndarray, " N"] | None = None,
    *,
    align_corners: bool = False,
    antialias: bool = True,
) -> Taps:
    """The triangle filter that stretches `old` elements to `new`.

    Args:
        old: How many elements there are.
        new: How many they become.
        positions: Which of the new elements to make; by default all. Those past an end repeat it.
        align_corners: See `resize`.
        antialias: See `resize`.
    """
    positions = np.arange(new) if positions is None else np.clip(positions, 0, new - 1)
    centres = positions * (old - 1) / max(new - 1, 1) if align_corners else (positions + 0.5) * old / new - 0.5
    spacing = (old - 1) / (new - 1) if align_corners and new > 1 else old / new
    support = max(spacing, 1) if antialias else 1
    indices = np.floor(centres - support) + 1 + np.arange(math.ceil(2 * support))[:, None]
    weights = np.maximum(1 - np.abs(indices - centres) / support, 0) * ((indices >= 0) & (indices < old))
    return Taps(np.clip(indices, 0, old - 1).astype(np.int32), weights / weights.sum(axis=0))


def cubic_taps(old: int, new: int) -> Taps:
    """Keys' cubic filter with `a = -0.75`, as in PyTorch and OpenCV. It repeats the ends, and suits only enlarging."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    indices = np.floor(centres) + np.arange(-1, 3)[:, None]
    x = np.abs(indices - centres)
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x**2 + 1, -0.75 * (x - 1) * (x - 2) ** 2)
    return Taps(np.clip(indices, 0, old - 1).astype(np.int32), weights)


def resample(array: Float[Array, "..."], axis: int, taps: Taps) -> Float[Array, "..."]:
    """Applies taps along one axis. On a TPU, where gathers are slow, that is a matrix product."""
    weights = jnp.asarray(taps.weights, jnp.promote_types(array.dtype, jnp.float32))

    def by_gather() -> Array:
        shape = [-1 if i == axis % array.ndim else 1 for i in range(array.ndim)]
        terms = [
            weight.reshape(shape) * jnp.take(array, index, axis=axis, mode="clip")
            for index, weight in zip(taps.indices, weights, strict=True)
        ]
        return functools.reduce(jnp.add, terms)

    def by_product() -> Array:
        matrix = (weights[..., None] * (taps.indices[..., None] == jnp.arange(array.shape[axis]))).sum(axis=0)
        return jnp.moveaxis(jnp.tensordot(matrix, array, (1, axis), precision=lax.Precision.HIGHEST), 0, axis)

    return materialize(lax.platform_dependent(tpu=by_product, default=by_gather).astype(array.dtype))


@batched
def resize(
    image: Float[Array, "H W C"], size: tuple[int, ...], *, align_corners: bool = False, antialias: bool = True
) -> Float[Array, "h w C"]:
    """Resizes bilinearly.

    Args:
        image: The values.
        size: The new `(height, width)`.
        align_corners: Keep the outer pixel centres in place, instead of the outer edges. Some published weights were
            trained so; it shifts the image by up to half a coarse pixel.
        antialias: Widen the filter when shrinking, so that every pixel counts.

    Examples:
        >>> resize(jnp.array([[[0.0], [4.0]]]), (1, 4))[0, :, 0].tolist()
        [0.0, 1.0, 3.0, 4.0]
    """
    if min(size) < 1:
        raise ValueError(f"Cannot resize to {size}: height and width must be positive.")
    for axis, (old, new) in enumerate(zip(image.shape[:2], size, strict=True)):
        if old != new:
            image = resample(image, axis, resize_taps(old, new, align_corners=align_corners, antialias=antialias))
    return image


@batched
def resize_flow(
    flow: Float[Array, "H W 2"], size: tuple[int, ...], *, align_corners: bool = False, antialias: bool = True
) -> Float[Array, "h w 2"]:
    """Resizes a flow field, and scales `dx` and `dy` each by the ratio of its own axis."""
    ratios = jnp.array([size[1] / flow.shape[1], size[0] / flow.shape[0]], flow.dtype)
    return resize(flow, size, align_corners=align_corners, antialias=antialias) * ratios


@batched
def resize_disparity(disparity: Float[Array, "H W"], size: tuple[int, int]) -> Float[Array, "h w"]:
    """Resizes a disparity map, and scales its values by the ratio of the widths."""
    return resize(disparity[..., None], size)[..., 0] * (size[1] / disparity.shape[1])


@batched
def halve(image: Float[Array, "H W C"]) -> Float[Array, "h w C"]:
    """Averages blocks of 2x2 pixels. A last odd row or column is dropped, unless it is the only one.

    Examples:
        >>> halve(jnp.arange(5.0).reshape(1, 5, 1))[0, :, 0].tolist()
        [0.5, 2.5]
    """
    down, across = (min(side, 2) for side in image.shape[:2])
    height, width = image.shape[0] // down, image.shape[1] // across
    return image[: height * down, : width * across].reshape(height, down, width, across, -1).mean(axis=(1, 3))


def resize_nearest(values: Shaped[Array, "H W *C"], size: tuple[int, ...]) -> Shaped[Array, "h w *C"]:
    """Resizes without blending, as masks and labels need."""
    return jax.image.resize(values, (*size, *values.shape[2:]), "nearest")


def cell_centres(grid: tuple[int, ...], size: tuple[int, ...]) -> Float[Array, "h w 2"]:
    """The `(x, y)`, on an image of this size, of the cells of a grid that covers it."""
    return (pixel_grid(*grid) + 0.5) * jnp.array([size[1] / grid[1], size[0] / grid[0]]) - 0.5


def scaled_size(size: tuple[int, ...], scale: float) -> tuple[int, int]:
    """`(height, width)` times `scale`, rounded up."""
    return math.ceil(size[0] * scale - 1e-9), math.ceil(size[1] * scale - 1e-9)


@batched
def pyramid(image: Float[Array, "H W C"], levels: int, *, scale: float = 0.5) -> list[Float[Array, "_h _w C"]]:
    """The image and `levels - 1` reductions, each `scale` times the last in size, rounded up. Finest first.

    Examples:
        >>> [level.shape[:2] for level in pyramid(jnp.zeros((3, 10, 1)), 4)]
        [(3, 10), (2, 5), (1, 3), (1, 2)]
    """
    if levels < 1 or not 0 < scale < 1:
        raise ValueError(f"A pyramid needs at least 1 level and a scale between 0 and 1, got {levels} and {scale}.")
    images = [image]
    for _ in range(levels - 1):
        images.append(resize(images[-1], scaled_size(images[-1].shape, scale)))
    return images

"""Matching costs of a rectified pair: label `i` compares left pixel `x` with right pixel `x - (min_disparity + i)`.

All take the range `min_disparity <= d < max_disparity`, which may be negative, and `fill`, the cost where the match
falls outside the right image. With `fill=None` the right image's edge is repeated instead.
"""

import functools
from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Real, Shaped, UInt8

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.descriptors import census
from jaxcorr.ops.filters import box_filter, neighbours, shifts, weighted_sum, window_radius
from jaxcorr.ops.intensity import Image, to_float, to_grey
from jaxcorr.ops.loops import map_in_groups
from jaxcorr.ops.vectors import unit_vectors

_TILE = 32


def _disparities(low: int, high: int) -> np.ndarray:
    if high <= low:
        raise ValueError(f"max_disparity ({high}) must be greater than min_disparity ({low}).")
    return np.arange(low, high, dtype=np.int32)


def disparity_sweep(
    compare: Callable[[Shaped[Array, "C H W"]], Real[Array, "H W"]],
    right: Shaped[Array, "C H W"],
    min_disparity: int,
    max_disparity: int,
    fill: Real[Array, ""] | float | int | None = None,
) -> Real[Array, "H W D"]:
    """Builds a cost volume one disparity at a time, so that nothing but the result is as large as the volume.

    Args:
        compare: Gives the costs of `right` once it has been shifted onto the left image.
        right: The right image or its descriptors, with channels first, so that a row is contiguous in memory.
        min_disparity: The first disparity.
        max_disparity: One past the last.
        fill: The cost where the match is outside the right image, or None to keep what `compare` gives.
    """
    width, disparities = right.shape[-1], _disparities(min_disparity, max_disparity)
    before, after = max(max_disparity - 1, 0), max(-min_disparity, 0)
    padded = materialize(jnp.pad(right, ((0, 0), (0, 0), (before, after)), mode="edge"))

    def plane(disparity: Array) -> Array:
        cost = compare(
            materialize(
                lax.dynamic_slice_in_dim(padded, before - disparity, width, axis=2, allow_negative_indices=False)
            )
        )
        if fill is None:
            return cost
        x = jnp.arange(width) - disparity
        return materialize(jnp.where(materialize((x >= 0) & (x < width)), cost, jnp.asarray(fill, cost.dtype)))

    return jnp.moveaxis(map_in_groups(plane, jnp.asarray(disparities), 8), 0, -1)


def channels_first(image: Shaped[Array, "H W C"]) -> Shaped[Array, "C H W"]:
    """One plane for each channel."""
    return materialize(jnp.moveaxis(image, -1, 0))


def _window_mean(plane: Float[Array, "H W"], window: int) -> Float[Array, "H W"]:
    return box_filter(plane[..., None], window)[..., 0]


def _difference_volume(
    distance: Callable[[Array], Array],
    left: Array,
    right: Array,
    span: tuple[int, int],
    window: int,
    fill: Scalar | None,
) -> Float[Array, "H W D"]:
    left, right = channels_first(to_float(left)), channels_first(to_float(right))
    return disparity_sweep(lambda other: _window_mean(distance(left - other).mean(axis=0), window), right, *span, fill)


@batched
def sad_volume(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    window: int = 5,
    fill: Scalar | None = None,
) -> Float[Array, "H W D"]:
    """The absolute difference, averaged over the channels and a square window."""
    return _difference_volume(jnp.abs, left, right, (min_disparity, max_disparity), window, fill)


@batched
def ssd_volume(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    window: int = 5,
    fill: Scalar | None = None,
) -> Float[Array, "H W D"]:
    """The squared difference, averaged over the channels and a square window."""
    return _difference_volume(jnp.square, left, right, (min_disparity, max_disparity), window, fill)


@batched
def zsad_volume(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    window: int = 5,
    fill: Scalar | None = None,
) -> Float[Array, "H W D"]:
    """`sad_volume` of grey patches that have each had their mean taken away."""
    own = channels_first(to_grey(left))

    def compare(other: Float[Array, "1 H W"]) -> Float[Array, "H W"]:
        difference = materialize((own - other)[0])
        mean = _window_mean(difference, window)
        return weighted_sum([window**-2] * window**2, [jnp.abs(each - mean) for each in neighbours(difference, window)])

    return disparity_sweep(compare, channels_first(to_grey(right)), min_disparity, max_disparity, fill)


def zncc_against(
    reference: Float[Array, "C H W"], window: int, epsilon: Scalar
) -> Callable[[Float[Array, "C H W"]], Float[Array, "H W"]]:
    """A function that gives the zero-mean normalised cross-correlation, in -1..1, of an image with `reference`.

    A patch is a square window across all channels. `epsilon` is added to each patch's variance, so patches that are
    flatter than that correlate with nothing.
    """

    radius, offset = window_radius(window), reference.mean()  # Centring keeps variances from cancelling in float32.

    def padded(image: Array) -> Array:
        """Once for all three means."""
        return materialize(jnp.pad(image - offset, ((0, 0), (radius, radius), (radius, radius)), mode="edge"))

    def mean(image: Array) -> Array:
        columns = materialize(functools.reduce(jnp.add, shifts(image.mean(axis=0), radius, 0, pad=False)))
        return functools.reduce(jnp.add, shifts(columns, radius, 1, pad=False)) / window**2

    def moments(image: Array) -> tuple[Array, Array]:
        average = mean(image)
        return average, jnp.maximum(mean(image**2) - average**2, 0) + epsilon

    reference = padded(reference)
    reference_mean, reference_variance = materialize(moments(reference))

    def correlation(image: Array) -> Array:
        image = padded(image)
        image_mean, image_variance = moments(image)
        covariance = mean(reference * image) - reference_mean * image_mean
        return jnp.clip(covariance * lax.rsqrt(reference_variance * image_variance), -1, 1)

    return correlation


@batched
def zncc_volume(
    left: Image,
    right: Image,
    *,
    max_disparity: int,
    min_disparity: int = 0,
    window: int = 5,
    epsilon: Scalar = 1e-6,
    fill: Scalar | None = None,
) -> Float[Array, "H W D"]:
    """One minus the zero-mean normalised cross-correlation: 0 for equal patches, 1 for unrelated or flat ones.

    `epsilon` is added to the variance of each patch.
    """
    correlation = zncc_against(channels_first(to_float(left)), window, epsilon)
    right = channels_first(to_float(right))
    return disparity_sweep(lambda other: 1 - correlation(other), right, min_disparity, max_disparity, fill)


def hamming_distance(first: UInt8[Array, "B H W"], second: UInt8[Array, "B H W"]) -> UInt8[Array, "H W"]:
    """The number of bits that differ between two packed descriptors."""
    counts = [lax.population_count(a ^ b) for a, b in zip(first, second, strict=True)]
    return materialize(sum(counts[1:], counts[0]))


@batched
def census_volume(
    left: Image, right: Image, *, max_disparity: int, min_disparity: int = 0, window: int = 5, fill: int | None = None
) -> UInt8[Array, "H W D"]:
    """The Hamming distance between `census` descriptors. It has no gradient.

    Examples:
        >>> left = jnp.array([[0.0, 0.0, 0.0, 1.0, 0.0]])
        >>> census_volume(left, jnp.roll(left, -2), max_disparity=3, window=3)[0, 3].tolist()
        [6, 6, 0]
    """
    left, right = channels_first(census(left, window)), channels_first(census(right, window))
    return disparity_sweep(lambda other: hamming_distance(left, other), right, min_disparity, max_disparity, fill)


@batched
def feature_volume(
    left: Float[Array, "H W C"],
    right: Float[Array, "H W C"],
    *,
    max_disparity: int,
    min_disparity: int = 0,
    metric: Literal["dot", "cosine"] = "dot",
    fill: Scalar | None = None,
) -> Float[Array, "H W D"]:
    """Compares learned features: minus their mean product (`dot`), or one minus the cosine of their angle."""
    if metric not in ("dot", "cosine"):
        raise ValueError(f"The metric must be 'dot' or 'cosine', got {metric!r}.")
    disparities = _disparities(min_disparity, max_disparity)
    if metric == "dot":
        cost = _products(left, right, disparities) / -left.shape[-1]
    else:
        cost = 1 - _products(unit_vectors(left), unit_vectors(right), disparities)
    x = np.arange(left.shape[1])[:, None] - disparities
    return cost if fill is None else jnp.where((x >= 0) & (x < left.shape[1]), cost, jnp.asarray(fill, cost.dtype))


def _products(
    left: Float[Array, "H W C"], right: Float[Array, "H W C"], disparities: np.ndarray
) -> Float[Array, "H W D"]:
    """One matrix product for each tile of a row, with all that it can match. Those that are needed lie on a band."""
    (_, width, channels), count = left.shape, len(disparities)
    tiles, steps = -(-width // _TILE), 1 + -(-(count - 1) // _TILE)  # A tile's matches span this many.
    span, last = steps * _TILE, int(disparities[-1])
    before, end = max(last, 0), (tiles + steps - 1) * _TILE - last
    right = jnp.pad(right, ((0, 0), (before, max(end - width, 0)), (0, 0)), mode="edge")[
        :, before - last : before + end
    ]

    def row(pair: tuple[Array, Array]) -> Float[Array, "W D"]:
        own, other = (features.reshape(-1, _TILE, channels) for features in pair)
        windows = jnp.concatenate([other[step : step + tiles] for step in range(steps)], axis=1)
        square = materialize(jnp.matmul(own, windows.swapaxes(1, 2), precision=lax.Precision.HIGHEST)).reshape(
            tiles, -1
        )
        # Read with rows that are one longer, the band stands upright.
        return jnp.pad(square, ((0, 0), (0, _TILE))).reshape(-1, span + 1)[:width, count - 1 :: -1]

    left = jnp.pad(left, ((0, 0), (0, -width % _TILE), (0, 0)))
    return map_in_groups(row, (left, right), 64)

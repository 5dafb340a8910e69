"""Averaging that stops at edges."""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, UInt8

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import Scalar, batched
from jaxcorr.ops.filters import shifts
from jaxcorr.ops.loops import map_in_groups


def _arms(image: Float[Array, "H W C"], threshold: Scalar, length: int) -> UInt8[Array, "4 H W"]:
    """How many pixels in a row to the left, to the right, up and down are like each pixel."""
    arms = []
    for axis in (1, 0):
        line, place = shifts(image, length, axis), jnp.indices(image.shape[:2])[axis]
        for sign, room in ((-1, place), (1, image.shape[axis] - 1 - place)):
            arm = jnp.full(image.shape[:2], length)
            for step in range(length, 0, -1):
                arm = jnp.where((jnp.abs(line[length + sign * step] - image) < threshold).all(axis=-1), arm, step - 1)
            arms.append(jnp.minimum(arm, room))
    return materialize(jnp.stack(arms).astype(jnp.uint8))


def _sum_over_arms(values: Float[Array, "H W"], arms: UInt8[Array, "2 H W"], length: int, axis: int) -> Array:
    line = shifts(values, length, axis)
    terms = (
        jnp.where(arm >= step, line[length + sign * step], 0)
        for sign, arm in zip((-1, 1), arms, strict=True)
        for step in range(1, length + 1)
    )
    return materialize(sum(terms, values))


@batched
def cross_aggregate(
    cost: Float[Array, "H W D"],
    left: Float[Array, "H W C"],
    right: Float[Array, "H W C"] | None = None,
    *,
    min_disparity: int = 0,
    threshold: Scalar = 0.05,
    length: int = 5,
    iterations: int = 1,
) -> Float[Array, "H W D"]:
    """Averages costs over a region of like colour: the horizontal arms of all pixels on a pixel's vertical arm.

    Args:
        cost: Any volume. Gradients reach it, but not the images.
        left: The image whose pixels the costs belong to.
        right: With it, a region holds only what the match's region in the right image holds too.
        min_disparity: That of the first label.
        threshold: An arm ends before a pixel that differs from its start by this much in any channel.
        length: The most pixels in an arm, up to 64.
        iterations: How often to average.

    References:
        Zhang, Lu and Lafruit, "Cross-Based Local Stereo Matching Using Orthogonal Integral Images", TCSVT 2009.
    """
    if not 0 <= length <= 64:
        raise ValueError(f"An arm's length must be from 0 to 64, got {length}.")
    own, width = _arms(left, threshold, length), cost.shape[1]
    theirs = None if right is None else _arms(right, threshold, length)

    def average(job: tuple[Float[Array, "H W"], Array]) -> Float[Array, "H W"]:
        (plane, disparity), arms = job, own
        if theirs is not None:
            x = jnp.arange(width) - disparity
            shifted = materialize(jnp.roll(theirs, disparity % width, axis=2))
            arms = materialize(jnp.where((x >= 0) & (x < width), jnp.minimum(own, shifted), own))
        area = _sum_over_arms((1 + arms[0] + arms[1]).astype(plane.dtype), arms[2:], length, 0)

        def once(_: Array, plane: Array) -> Array:
            return _sum_over_arms(_sum_over_arms(plane, arms[:2], length, 1), arms[2:], length, 0) / area

        return lax.fori_loop(0, iterations, once, plane)

    return jnp.moveaxis(
        map_in_groups(average, (jnp.moveaxis(cost, -1, 0), min_disparity + jnp.arange(cost.shape[-1])), 8), 0, -1
    )


@batched
def bilateral_filter(
    values: Float[Array, "H W"], guide: Float[Array, "H W"], *, sigma: float = 2.0, threshold: Scalar = 1.0
) -> Float[Array, "H W"]:
    """A Gaussian mean, out to twice `sigma`, of the pixels whose `guide` differs by less than `threshold`.

    Examples:
        >>> step = jnp.array([[1.0, 1.0, 9.0, 9.0]])
        >>> bilateral_filter(step, step).round(3).tolist()
        [[1.0, 1.0, 9.0, 9.0]]
    """
    if not 0 < sigma <= 32:
        raise ValueError(f"sigma must be above 0 and at most 32, got {sigma}.")
    radius = math.ceil(2 * sigma)
    padded = jnp.pad(jnp.stack([values, guide]), ((0, 0), (radius, radius), (0, 0)), mode="edge")

    def add_row(y: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        total, weight = sums
        for x, (value, other) in enumerate(shifts(lax.dynamic_slice_in_dim(padded, y, len(values), 1), radius, 2)):
            bell = jnp.exp(-((x - radius) ** 2 + (y - radius) ** 2) / (2 * sigma**2)).astype(values.dtype)
            share = jnp.where(jnp.abs(other - guide) < threshold, bell, 0)
            total, weight = total + share * value, weight + share
        return total, weight

    total, weight = lax.fori_loop(0, 2 * radius + 1, add_row, (1e-9 * values, jnp.full_like(values, 1e-9)))
    return total / weight

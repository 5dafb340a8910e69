"""Corners: the places where a window's motion can be told in both directions."""

import functools
from typing import Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jaxcorr import ops
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import shifts

Detector: TypeAlias = Literal["shi-tomasi", "harris"]

_HARRIS_K = 0.04
_FAINTEST = 2e-3  # A slope, as a share of the brightest value. Rounding to 8 bits makes weaker ones.
_MARGIN = 4  # In pixels. Nearer the frame's edge, much of a corner's window is missing.


class Points(NamedTuple):
    """A fixed number of `(x, y)`, of which only the `valid` ones mean anything. All are finite."""

    positions: Float[Array, "N 2"]
    valid: Bool[Array, " N"]


@batched
def corner_strength(image: Image, *, detector: Detector = "shi-tomasi", sigma: float = 1.5) -> Float[Array, "H W"]:
    """How much of a corner each pixel is, from the mean outer product of the slopes around it.

    Args:
        image: Grey or RGB.
        detector: "shi-tomasi" is that matrix's smaller eigenvalue. "harris" is its determinant less 0.04 times its
            squared trace, which is negative on an edge.
        sigma: Of the Gaussian window, in pixels.

    References:
        Harris and Stephens, "A Combined Corner and Edge Detector", Alvey Vision Conference 1988.
        Shi and Tomasi, "Good Features to Track", CVPR 1994.
    """
    dx, dy = ops.derivatives(ops.to_grey(image), size=3)
    xx, xy, yy = (ops.gaussian_filter(product, sigma)[..., 0] for product in (dx * dx, dx * dy, dy * dy))
    if detector == "harris":
        return xx * yy - xy**2 - _HARRIS_K * (xx + yy) ** 2
    if detector == "shi-tomasi":
        return (xx + yy) / 2 - jnp.hypot((xx - yy) / 2, xy)
    raise ValueError(f"The detector must be 'shi-tomasi' or 'harris', got {detector!r}.")


def _highest_nearby(values: Real[Array, "H W"], radius: int) -> Bool[Array, "H W"]:
    """Whether no value in the square around a pixel exceeds its own."""
    highest = values
    for axis in (0, 1):
        highest = materialize(functools.reduce(jnp.maximum, shifts(highest, min(radius, values.shape[axis]), axis)))
    return values >= highest


@batched
def find_corners(
    image: Image,
    count: int = 500,
    *,
    detector: Detector = "shi-tomasi",
    spacing: int = 7,
    quality: Scalar = 0.01,
    avoid: Float[Array, "M 2"] | None = None,
) -> Points:
    """The strongest corners, in order, on whole pixels. If there are fewer than `count`, the last are not valid.

    Args:
        image: Grey or RGB.
        count: How many to return.
        detector: See `corner_strength`.
        spacing: Any two corners are at least this many pixels apart, along x or along y.
        quality: The least strength, as a share of the image's highest. Harris's grows with the square of the other
            one, so it is held to the square of this.
        avoid: `(x, y)` that the corners keep the same distance from. Those outside the frame count for nothing.

    Examples:
        >>> corners = find_corners(jnp.zeros((32, 32)).at[10:, 20:].set(1), 3)
        >>> corners.valid.tolist(), corners.positions[0].tolist()
        ([True, False, False], [20.0, 10.0])
    """
    if count < 1 or spacing < 1:
        raise ValueError(f"The number of corners and their spacing must be at least 1, got {count} and {spacing}.")
    grey = materialize(ops.to_grey(image))
    height, width = grey.shape[:2]
    strength = corner_strength(grey / jnp.maximum(jnp.abs(grey).max(), 1e-12), detector=detector)
    power = 2 if detector == "harris" else 1
    strong = strength > jnp.maximum(quality**power * strength.max(), _FAINTEST ** (2 * power))
    strong &= ops.inside(ops.pixel_grid(height, width) - _MARGIN, height - 2 * _MARGIN, width - 2 * _MARGIN)

    rivals = strength
    if avoid is not None:
        x, y = jnp.round(avoid).astype(jnp.int32).T
        rivals = strength.at[y, x].set(jnp.inf, mode="drop", wrap_negative_indices=False)
    peaks = strong & jnp.isfinite(rivals) & _highest_nearby(rivals, spacing - 1)
    # A drawn pattern has peaks of equal height side by side, of which the last one stays.
    peaks &= _highest_nearby(jnp.where(peaks, jnp.arange(peaks.size).reshape(peaks.shape), -1), spacing - 1)

    scores = jnp.pad(jnp.where(peaks, strength, 0).ravel(), (0, max(count - peaks.size, 0)))
    best, index = lax.top_k(scores, count)
    index = jnp.where(best > 0, index, 0)
    return Points(jnp.stack([index % width, index // width], axis=-1).astype(jnp.float32), best > 0)

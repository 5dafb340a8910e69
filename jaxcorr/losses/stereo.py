"""Losses of a cost volume against true disparity, counted in labels: less the range's `min_disparity`.

Truth that is masked, NaN or outside the labels adds nothing to them. Each sample counts the same.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr.losses.depth import mean_of_samples
from jaxcorr.ops import Scalar

_NEAR_MISSES = (1.5, 6.0)  # How far a wrong example lies from the truth, as for MC-CNN on Middlebury.


def _offsets(
    cost: Float[Array, "*B H W D"], truth: Float[Array, "*B H W"], valid: Bool[Array, "*B H W"] | None
) -> tuple[Float[Array, "*B H W D"], Bool[Array, "*B H W"]]:
    """Each label's distance from the truth, and the pixels that count."""
    if cost.shape[:-1] != truth.shape or truth.ndim < 2 or (valid is not None and valid.shape != truth.shape):
        got = None if valid is None else valid.shape
        raise ValueError(
            f"Need costs (..., H, W, D), and truth and a mask (..., H, W); got {cost.shape}, {truth.shape} and {got}."
        )
    known = (truth >= 0) & (truth <= cost.shape[-1] - 1) & (True if valid is None else valid.astype(bool))
    return jnp.abs(jnp.arange(cost.shape[-1]) - jnp.where(known, truth, 0)[..., None]), known


def _mean_where(values: Float[Array, "*S D"], chosen: Bool[Array, "*S D"]) -> Float[Array, "*S"]:
    return jnp.where(chosen, values, 0).sum(axis=-1) / jnp.maximum(chosen.sum(axis=-1), 1)


def _examples(offsets: Float[Array, "*S D"]) -> tuple[Bool[Array, "*S D"], Bool[Array, "*S D"]]:
    return offsets <= 0.5, (offsets >= _NEAR_MISSES[0]) & (offsets <= _NEAR_MISSES[1])


def label_loss(
    cost: Float[Array, "*B H W D"], truth: Float[Array, "*B H W"], valid: Bool[Array, "*B H W"] | None = None
) -> Float[Array, ""]:
    """The cross-entropy of `softmax(-cost)` with the two labels around the truth, weighted so that their mean is it.

    Examples:
        >>> round(float(label_loss(jnp.array([[[0.0, 0.0, 99.0]]]), jnp.array([[0.5]]))), 3)
        0.693
    """
    offsets, known = _offsets(cost, truth, valid)
    return mean_of_samples(-(jnp.maximum(1 - offsets, 0) * jax.nn.log_softmax(-cost)).sum(axis=-1), known)


def hinge_loss(
    cost: Float[Array, "*B H W D"],
    truth: Float[Array, "*B H W"],
    valid: Bool[Array, "*B H W"] | None = None,
    *,
    margin: Scalar = 0.2,
) -> Float[Array, ""]:
    """The fast MC-CNN's: how far the true label falls short of beating those 1.5 to 6 away by the `margin`.

    The paper draws one of those for each pixel, and this is the mean over all.
    """
    offsets, known = _offsets(cost, truth, valid)
    right, wrong = _examples(offsets)
    return mean_of_samples(_mean_where(jax.nn.relu(margin + _mean_where(cost, right)[..., None] - cost), wrong), known)


def binary_loss(
    cost: Float[Array, "*B H W D"], truth: Float[Array, "*B H W"], valid: Bool[Array, "*B H W"] | None = None
) -> Float[Array, ""]:
    """The accurate MC-CNN's: cross-entropy on the examples of `hinge_loss`. Costs are chances of a mismatch."""
    offsets, known = _offsets(cost, truth, valid)
    (right, wrong), chance = _examples(offsets), cost.clip(1e-6, 1 - 1e-6)
    return mean_of_samples(-(_mean_where(jnp.log1p(-chance), right) + _mean_where(jnp.log(chance), wrong)) / 2, known)

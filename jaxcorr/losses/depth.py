"""Losses against true depth. Truth that is masked, NaN, infinite or outside the range adds nothing to them.

A coarse estimate with a stride of `s` is compared with every `s`-th pixel of the truth. Each sample counts the same,
so the loss of a batch does not depend on how it is split.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def _on_grid(
    grid: tuple[int, ...], truth: Float[Array, "*B H W"], valid: Bool[Array, "*B H W"] | None, depths: Array
) -> tuple[Float[Array, "*B h w"], Bool[Array, "*B h w"]]:
    """The truth on a grid, with zeros where it is unknown or outside the span of the `depths`; and the mask."""
    stride = truth.shape[-1] // grid[-1]
    fits = truth.shape == (*grid[:-2], stride * grid[-2], stride * grid[-1]) and depths.shape[:-1] == grid[:-2]
    if not fits or (valid is not None and valid.shape != truth.shape):
        raise ValueError(
            "Need truth and a mask (..., H, W), a range or planes (..., N), and estimates whose sides divide the "
            f"truth's; got {truth.shape}, {valid if valid is None else valid.shape}, {depths.shape} and {grid}."
        )
    known = (truth >= depths.min(axis=-1)[..., None, None]) & (truth <= depths.max(axis=-1)[..., None, None])
    known = known if valid is None else known & valid.astype(bool)
    return jnp.where(known, truth, 0)[..., ::stride, ::stride], known[..., ::stride, ::stride]


def mean_of_samples(values: Float[Array, "*B H W"], known: Bool[Array, "*B H W"]) -> Float[Array, ""]:
    """The mean of each sample's mean over its known pixels, which is 0 if it has none."""
    return (jnp.where(known, values, 0).sum(axis=(-2, -1)) / jnp.maximum(known.sum(axis=(-2, -1)), 1)).mean()


def depth_loss(
    estimates: Sequence[Float[Array, "*B _h _w"]],
    truth: Float[Array, "*B H W"],
    valid: Bool[Array, "*B H W"] | None,
    depth_range: Float[Array, "*B 2"],
    *,
    weights: Sequence[float] | None = None,
) -> Float[Array, ""]:
    """The sum of the estimates' mean absolute errors, in percent of the range, so that the units do not matter.

    On MVSNet's first and refined depth, that is the paper's two-term loss.

    Args:
        estimates: From coarse to fine.
        truth: In the estimates' unit.
        valid: Where it is known.
        depth_range: The nearest and the farthest depth that was searched.
        weights: One for each estimate; by default 1.

    Examples:
        >>> truth = jnp.full((4, 8), 3.0)
        >>> float(depth_loss([truth[::4, ::4] + 1, truth + 0.5], truth, None, jnp.array([1.0, 5.0])))
        37.5
    """
    weights = [1.0] * len(estimates) if weights is None else weights
    if len(estimates) != len(weights):
        raise ValueError(f"There are {len(weights)} weights but {len(estimates)} estimates; ask for all with keep_all.")
    span, total = jnp.ptp(depth_range, axis=-1)[..., None, None], jnp.zeros(())
    for estimate, weight in zip(estimates, weights, strict=True):
        wanted, known = _on_grid(estimate.shape, truth, valid, depth_range)
        total += weight * mean_of_samples(100 * jnp.abs(estimate - wanted) / span, known)
    return total


def plane_loss(
    logits: Float[Array, "*B h w D"],
    truth: Float[Array, "*B H W"],
    valid: Bool[Array, "*B H W"] | None,
    planes: Float[Array, "*B D"],
) -> Float[Array, ""]:
    """R-MVSNet's classification loss: the mean cross-entropy of the plane that is nearest to the truth.

    Examples:
        >>> round(float(plane_loss(jnp.zeros((1, 1, 2)), jnp.array([[1.2]]), None, jnp.array([1.0, 2.0]))), 3)
        0.693
    """
    return focal_loss(logits, truth, valid, jnp.broadcast_to(planes[..., None, None, :], logits.shape), planes, gamma=0)


def focal_loss(
    logits: Float[Array, "*B h w D"],
    truth: Float[Array, "*B H W"],
    valid: Bool[Array, "*B H W"] | None,
    depths: Float[Array, "*B h w D"],
    depth_range: Float[Array, "*B N"],
    *,
    gamma: float = 2.0,
) -> Float[Array, ""]:
    """The mean of `-(1 - p)**gamma * log(p)`, for the chance `p` of the nearest to the truth of each pixel's `depths`.

    The higher `gamma`, the less the easy pixels count.

    References:
        Ding et al., "TransMVSNet: Global Context-aware Multi-view Stereo Network with Transformers", CVPR 2022.

    Examples:
        >>> tried = jnp.array([1.0, 2.0])
        >>> round(float(focal_loss(jnp.zeros((1, 1, 2)), jnp.array([[1.2]]), None, tried[None, None], tried)), 3)
        0.173
    """
    wanted, known = _on_grid(logits.shape[:-1], truth, valid, depth_range)
    nearest = jnp.abs(wanted[..., None] - depths).argmin(axis=-1)
    log_chance = (jax.nn.log_softmax(logits) * jax.nn.one_hot(nearest, depths.shape[-1])).sum(axis=-1)
    return mean_of_samples(-(jnp.maximum(-jnp.expm1(log_chance), 1e-12) ** gamma) * log_chance, known)

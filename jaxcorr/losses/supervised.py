"""Losses against true flow. Truth that is masked, NaN or infinite adds nothing to them or to their gradients."""

from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.losses.depth import mean_of_samples
from jaxcorr.metrics import endpoint_error
from jaxcorr.ops import Scalar

LEVEL_WEIGHTS = (0.32, 0.08, 0.02, 0.01, 0.005)  # PWC-Net's, from the coarsest level.


def _known_truth(
    truth: Float[Array, "*B H W 2"], valid: Bool[Array, "*B H W"] | None, max_flow: Scalar = jnp.inf
) -> tuple[Float[Array, "*B H W 2"], Bool[Array, "*B H W"]]:
    """The truth with zeros where it is unknown, since NaN times a zero mask is still NaN; and the mask."""
    if truth.shape[-1:] != (2,) or truth.ndim < 3 or (valid is not None and valid.shape != truth.shape[:-1]):
        got = None if valid is None else valid.shape
        raise ValueError(f"Need truth (..., H, W, 2) and a mask (..., H, W), got {truth.shape} and {got}.")
    known = jnp.linalg.norm(truth, axis=-1) < max_flow
    known = known if valid is None else known & valid.astype(bool)
    return jnp.where(known[..., None], truth, 0), known


def sequence_loss(
    estimates: Sequence[Float[Array, "*B H W 2"]],
    truth: Float[Array, "*B H W 2"],
    valid: Bool[Array, "*B H W"] | None = None,
    *,
    gamma: Scalar = 0.8,
    max_flow: Scalar = 400.0,
) -> Float[Array, ""]:
    """The absolute error of every update, with later ones counting for more.

    As in RAFT, each is a mean over all pixels and both components, in which unknown pixels count as 0. So the loss
    of a batch is the mean of its samples' losses, however it is split.

    Args:
        estimates: From the first update to the last.
        truth: In pixels.
        valid: Where it is known.
        gamma: The weight of each update, relative to the next. The last has weight 1.
        max_flow: Pixels that move this far or more are left out.

    References:
        Teed and Deng, "RAFT: Recurrent All-Pairs Field Transforms for Optical Flow", ECCV 2020, section 3.4.

    Examples:
        >>> truth = jnp.ones((4, 6, 2))
        >>> float(sequence_loss([0 * truth, truth / 2], truth, gamma=0.5))
        1.0
    """
    truth, known = _known_truth(truth, valid, max_flow)
    total = jnp.zeros(())
    for estimate in estimates:
        if estimate.shape != truth.shape:
            raise ValueError(f"sequence_loss needs estimates of the truth's shape {truth.shape}, got {estimate.shape}.")
        total = gamma * total + jnp.where(known[..., None], jnp.abs(estimate - truth), 0).mean()
    return total


def _penalty(found: Float[Array, "*B H W 2"], wanted: Float[Array, "*B H W 2"], robust: bool) -> Float[Array, "*B H W"]:
    return (jnp.abs(found - wanted).sum(axis=-1) + 0.01) ** 0.4 if robust else endpoint_error(found, wanted)


def _weighted(estimates: Sequence[Array], weights: Sequence[float]) -> Iterator[tuple[Array, float]]:
    if len(estimates) < len(weights):
        raise ValueError(f"There are {len(weights)} weights but {len(estimates)} estimates; ask for all with keep_all.")
    return zip(estimates, weights, strict=False)


def pool_known(
    truth: Float[Array, "*B H W C"], known: Bool[Array, "*B H W"], shape: tuple[int, ...]
) -> tuple[Float[Array, "*B h w C"], Bool[Array, "*B h w"]]:
    """The mean of the known pixels in each block, in an estimate's `shape`; and which blocks have any."""
    (*batch, height, width, channels), (rows, columns) = truth.shape, shape[-3:-1]
    if shape != (*batch, rows, columns, channels) or height % rows or width % columns:
        raise ValueError(f"An estimate's grid must divide the truth's, got {shape} and {truth.shape}.")
    blocks = (*batch, rows, height // rows, columns, width // columns, -1)
    count = known.reshape(blocks).sum(axis=(-4, -2))
    total = jnp.where(known[..., None], truth, 0).reshape(blocks).sum(axis=(-4, -2))
    return total / jnp.maximum(count, 1), count[..., 0] > 0


def multiscale_loss(
    estimates: Sequence[Float[Array, "*B _h _w 2"]],
    truth: Float[Array, "*B H W 2"],
    valid: Bool[Array, "*B H W"] | None = None,
    *,
    weights: Sequence[float] = LEVEL_WEIGHTS,
    unit: Scalar = 20.0,
    robust: bool = False,
) -> Float[Array, ""]:
    """The end-point error at every level of a pyramid, summed over its pixels, and averaged over the batch.

    A coarse pixel's truth is the mean of the known pixels that it covers; with none, it is left out.

    Args:
        estimates: From coarse to fine, each in pixels of its own grid, whose sides must divide the truth's.
        truth: In pixels.
        valid: Where it is known.
        weights: One for each level, from the coarsest. Estimates beyond them are not used.
        unit: Errors are counted in this many pixels of the truth.
        robust: Use the paper's penalty for fine-tuning, `(|dx| + |dy| + 0.01) ** 0.4`.

    References:
        Sun, Yang, Liu and Kautz, "PWC-Net: CNNs for Optical Flow Using Pyramid, Warping, and Cost Volume", CVPR 2018.
    """
    truth, known = _known_truth(truth, valid)
    total = jnp.zeros(())
    for estimate, weight in _weighted(estimates, weights):
        pooled, covered = pool_known(truth, known, estimate.shape)
        found = estimate * jnp.array([truth.shape[-2] / estimate.shape[-2], truth.shape[-3] / estimate.shape[-3]])
        total += weight * jnp.where(covered, _penalty(found / unit, pooled / unit, robust), 0).sum(axis=(-2, -1)).mean()
    return total


def upsampled_loss(
    estimates: Sequence[Float[Array, "*B _h _w 2"]],
    truth: Float[Array, "*B H W 2"],
    valid: Bool[Array, "*B H W"] | None = None,
    *,
    weights: Sequence[float],
    upsample: Callable[..., Array] = ops.resize_flow,
    robust: bool = False,
) -> Float[Array, ""]:
    """The mean end-point error of every level of a pyramid, after it is enlarged to the truth's size.

    That is the loss of MaskFlownet, VCN and DICL. The arguments are those of `multiscale_loss`, and `upsample` takes a
    flow and a size.

    Examples:
        >>> float(upsampled_loss([jnp.zeros((1, 1, 2))], jnp.tile(jnp.array([3.0, 4.0]), (2, 2, 1)), weights=[0.5]))
        2.5
    """
    truth, known = _known_truth(truth, valid)
    total = jnp.zeros(())
    for estimate, weight in _weighted(estimates, weights):
        total += weight * mean_of_samples(_penalty(upsample(estimate, truth.shape[-3:-1]), truth, robust), known)
    return total

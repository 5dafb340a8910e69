"""Losses for networks that also say which pixels have no match, a class that is much rarer than the other."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.ops import Scalar


@ops.batched
def unmatched(
    image1: Float[Array, "H W C"], image2: Float[Array, "H W C"], flow: Float[Array, "H W 2"], *, limit: Scalar = 0.3
) -> Bool[Array, "H W"]:
    """Labels of occlusion from true flow: where it leaves the frame, or leads to a colour over `limit` away.

    References:
        Yang and Ramanan, "Volumetric Correspondence Networks for Optical Flow", NeurIPS 2019, and its code.
    """
    stays = ops.inside(ops.pixel_grid(*flow.shape[:2]) + flow, *flow.shape[:2])
    return ~stays | (ops.length(image1 - ops.warp(image2, flow, fill=None)) > limit)


def balanced_loss(
    logits: Float[Array, "*B H W"],
    truth: Float[Array, "*B H W"] | Bool[Array, "*B H W"],
    valid: Bool[Array, "*B H W"] | None = None,
    *,
    with_predictions: bool = False,
) -> Float[Array, ""]:
    """Binary cross-entropy in which the two classes of each sample count about the same, however rare one is.

    Args:
        logits: Of the class 1.
        truth: In 0..1.
        valid: Where it is known.
        with_predictions: IRR's form, in which a class's sum is divided by its true and its predicted size together.
            In VCN's, each class is weighted by the share of the other.

    References:
        Hur and Roth, "Iterative Residual Refinement for Joint Optical Flow and Occlusion Estimation", CVPR 2019.

    Examples:
        >>> round(float(balanced_loss(jnp.zeros((1, 2)), jnp.array([[0.0, 1.0]]))), 3)
        0.347
    """
    known = jnp.isfinite(truth) & (True if valid is None else valid.astype(bool))

    def total(values: Array) -> Array:
        return jnp.where(known, values, 0).sum(axis=(-2, -1))

    truth = jnp.where(known, truth, 0.0)
    loss, pixels = jnp.zeros(()), jnp.maximum(known.sum(axis=(-2, -1)), 1)
    for own, score in ((truth, logits), (1 - truth, -logits)):
        if with_predictions:
            weight = 0.5 / (total(own + jax.nn.sigmoid(score)) + 1e-8)
        else:
            weight = total(1 - own) / pixels / pixels
        loss -= (weight * total(own * jax.nn.log_sigmoid(score))).mean()
    return loss

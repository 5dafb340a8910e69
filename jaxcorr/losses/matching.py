"""A loss that teaches features to find their own point again in another image."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.losses.depth import mean_of_samples
from jaxcorr.ops import Scalar


@ops.batched
def _surprise(
    features1: Float[Array, "H W C"],
    features2: Float[Array, "H W C"],
    flow: Float[Array, "H W 2"],
    valid: Bool[Array, "H W"],
    temperature: Scalar,
    spacing: int,
) -> tuple[Float[Array, "h w"], Bool[Array, "h w"]]:
    """The cross-entropy at the pixels that ask, and which of those count."""
    (height, width), asking = valid.shape, jnp.s_[::spacing, ::spacing]
    target = (ops.pixel_grid(height, width) + flow)[asking]
    known = valid[asking].astype(bool) & ((target >= 0) & (target <= jnp.array([width - 1, height - 1]))).all(axis=-1)
    target, queries = jnp.where(known[..., None], target, 0), features1[asking] / temperature
    scores = queries @ features2.reshape(height * width, -1).T
    # A score is linear in the features, so the mean score of four pixels is the score of their mean.
    return jax.nn.logsumexp(scores, axis=-1) - (queries * ops.sample(features2, target)).sum(axis=-1), known


def matching_loss(
    features1: Float[Array, "*B H W C"],
    features2: Float[Array, "*B H W C"],
    flow: Float[Array, "*B H W 2"],
    valid: Bool[Array, "*B H W"],
    *,
    temperature: Scalar = 0.07,
    spacing: int = 4,
) -> Float[Array, ""]:
    """The cross-entropy of a softmax over the whole second image with the four pixels around the true match.

    Args:
        features1: Of unit length.
        features2: Likewise.
        flow: The truth, in pixels of the features. Where it is NaN or leaves the frame, it adds nothing.
        valid: Where the second image shows the point.
        temperature: What the dot products are divided by.
        spacing: Only every so many rows and columns of the first image look for their match.

    References:
        van den Oord, Li and Vinyals, "Representation Learning with Contrastive Predictive Coding", 2018.

    Examples:
        >>> alike = jnp.ones((1, 2, 1))
        >>> round(float(matching_loss(alike, alike, jnp.zeros((1, 2, 2)), jnp.ones((1, 2), bool))), 3)
        0.693
    """
    if spacing < 1:
        raise ValueError(f"spacing must be at least 1, got {spacing}.")
    return mean_of_samples(*_surprise(features1, features2, flow, valid, temperature, spacing))

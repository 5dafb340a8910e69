"""How unlike the first frame the second one is, once a flow has pulled it back.

References:
    Jonschkowski et al., "What Matters in Unsupervised Optical Flow", ECCV 2020, which compares the distances.
"""

from collections.abc import Callable
from typing import TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.ops import Scalar, batched

Distance: TypeAlias = Callable[[Float[Array, "*B H W C"], Float[Array, "*B H W C"]], Float[Array, "*B H W"]]
"""From two aligned images in 0..1 to how unlike they are at each pixel."""

Weights: TypeAlias = Float[Array, "*B H W"] | Bool[Array, "*B H W"]


@batched
def charbonnier_distance(
    image1: Float[Array, "H W C"], image2: Float[Array, "H W C"], *, epsilon: Scalar = 1e-3, exponent: float = 0.5
) -> Float[Array, "H W"]:
    """The generalised `ops.charbonnier` of the differences, averaged over the channels."""
    return ops.charbonnier((image1 - image2) ** 2, epsilon=epsilon, exponent=exponent).mean(axis=-1)


@batched
def gradient_distance(image1: Float[Array, "H W C"], image2: Float[Array, "H W C"]) -> Float[Array, "H W"]:
    """`charbonnier_distance` of the slopes along x, plus that along y. A change of brightness costs nothing."""
    dx, dy = ops.derivatives(image1 - image2, 3)
    return (ops.charbonnier(dx**2) + ops.charbonnier(dy**2)).mean(axis=-1)


@batched
def ssim_distance(image1: Float[Array, "H W C"], image2: Float[Array, "H W C"], size: int = 3) -> Float[Array, "H W"]:
    """`(1 - SSIM) / 2` in a square window, averaged over the channels. It lies in 0..1.

    References:
        Wang, Bovik, Sheikh and Simoncelli, "Image Quality Assessment: From Error Visibility to Structural Similarity",
        TIP 2004.
    """
    moments = jnp.stack([image1, image2, image1 * image2, image1**2 + image2**2])
    mean1, mean2, product, squares = ops.box_filter(moments, size)
    brightness = (2 * mean1 * mean2 + 0.01**2) / (mean1**2 + mean2**2 + 0.01**2)
    structure = (2 * (product - mean1 * mean2) + 0.03**2) / (squares - mean1**2 - mean2**2 + 0.03**2)
    return ((1 - brightness * structure) / 2).mean(axis=-1)


@batched
def census_distance(image1: Float[Array, "H W C"], image2: Float[Array, "H W C"], size: int = 7) -> Float[Array, "H W"]:
    """`(h + 0.01) ** 0.4` of `ops.soft_hamming`. It hardly notices a change of lighting.

    References:
        Liu, King, Lyu and Xu, "DDFlow: Learning Optical Flow with Unlabeled Data Distillation", AAAI 2019.
    """
    return (ops.soft_hamming(image1, image2, size) + 0.01) ** 0.4


def weighted_mean(values: Float[Array, "*B H W"], weights: Weights) -> Float[Array, ""]:
    """Of each sample, and then over the batch. No gradient reaches the weights, and a sample with none counts as 0."""
    weights = lax.stop_gradient(weights.astype(values.dtype))
    return ((values * weights).sum(axis=(-2, -1)) / jnp.maximum(weights.sum(axis=(-2, -1)), 1)).mean()


@batched
def pull_back(
    image: Float[Array, "H2 W2 C"], flow: Float[Array, "H W 2"], origin: Float[Array, "2"] | None = None
) -> tuple[Float[Array, "H W C"], Bool[Array, "H W"]]:
    """`ops.warp` from an image in which the flow's first pixel lies at `origin`; and where the flow ends inside it."""
    points = ops.pixel_grid(*flow.shape[:2]) + flow + (0 if origin is None else origin)
    return ops.sample(image, points, fill=None), ops.inside(points, *image.shape[:2])


def photometric_loss(
    image1: Float[Array, "*B H W C"],
    image2: Float[Array, "*B H2 W2 C"],
    flow: Float[Array, "*B H W 2"],
    visible: Weights | None = None,
    *,
    distance: Distance = census_distance,
    origin: Float[Array, "*#B 2"] | None = None,
) -> Float[Array, ""]:
    """The mean distance between `image1` and the warped `image2`, over the visible pixels whose flow ends in it.

    Args:
        image1: In 0..1.
        image2: Likewise. For SMURF's full-image warping it is not cropped like `image1`, so that the pixels which
            leave the crop are compared too.
        flow: From `image1` to `image2`.
        visible: Weights in 0..1, such as those of `visibility`. No gradient reaches them.
        distance: Such as `census_distance`, `ssim_distance` or `charbonnier_distance`.
        origin: The `(x, y)` in an uncropped `image2` at which the crop starts.

    References:
        Stone et al., "SMURF: Self-Teaching Multi-Frame Unsupervised RAFT with Full-Image Warping", CVPR 2021.

    Examples:
        >>> row = jnp.array([0.0, 0.25, 1.0, 0.5]).reshape(1, 4, 1)
        >>> right = jnp.tile(jnp.array([1.0, 0.0]), (1, 4, 1))
        >>> round(float(photometric_loss(row, jnp.roll(row, 1, axis=1), right, distance=charbonnier_distance)), 6)
        0.0
    """
    if origin is None and image1.shape != image2.shape:
        raise ValueError(f"The images have shapes {image1.shape} and {image2.shape}; give the crop's origin.")
    if visible is not None and visible.shape != flow.shape[:-1]:
        raise ValueError(f"A flow of shape {flow.shape} needs a mask of {flow.shape[:-1]}, got {visible.shape}.")
    warped, inside = pull_back(image2, flow, origin)
    return weighted_mean(distance(image1, warped), inside if visible is None else inside * visible)

"""Flow that keeps small, fast objects, which a pyramid alone loses: match first, and then solve."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.classical.cpm import cpm_matches
from jaxcorr.classical.interpolation import Fit, interpolate_matches
from jaxcorr.classical.robust_energy import RobustEnergy
from jaxcorr.classical.variational import polish_flow
from jaxcorr.ops import Image, Scalar, batched


@batched
def epic_flow(
    image1: Image,
    image2: Image,
    smoothness: Scalar = 1.0,
    *,
    step: int = 4,
    fit: Fit = "affine",
    key: PRNGKeyArray | None = None,
) -> Float[Array, "H W 2"]:
    """`cpm_matches`, then `interpolate_matches`, then `polish_flow`. Gradients pass through the last alone.

    Args:
        image1: Grey or RGB.
        image2: The next frame.
        smoothness: That of `polish_flow`.
        step: The distance between matches, in pixels.
        fit: `affine` as in EpicFlow, or `robust` as in RICFlow.
        key: For the matches; by default a fixed one.

    References:
        Revaud et al., "EpicFlow: Edge-Preserving Interpolation of Correspondences for Optical Flow", CVPR 2015.
    """
    flow = interpolate_matches(image1, *cpm_matches(image1, image2, step=step, key=key), fit=fit)
    return polish_flow(image1, image2, flow, smoothness)


@batched
def deep_flow(
    image1: Image,
    image2: Image,
    smoothness: Scalar = 1.0,
    *,
    matching: Scalar = 3.0,
    step: int = 4,
    initial_flow: Float[Array, "H W 2"] | None = None,
    key: PRNGKeyArray | None = None,
) -> Float[Array, "H W 2"]:
    """`variational_flow` with a term that draws the flow towards `cpm_matches`, in place of the paper's DeepMatching.

    Args:
        image1: Grey or RGB.
        image2: The next frame.
        smoothness: The weight of the smoothness term.
        matching: That of the matches on the small levels. It fades to zero at the full size.
        step: The distance between matches, in pixels.
        initial_flow: A guess that the coarsest level starts from.
        key: For the matches; by default a fixed one.

    References:
        Weinzaepfel et al., "DeepFlow: Large Displacement Optical Flow with Deep Matching", ICCV 2013.
        Brox and Malik, "Large Displacement Optical Flow", TPAMI 2011.
    """
    flow, valid = cpm_matches(image1, image2, step=step, key=key)
    matches = ops.resize(jnp.dstack([flow, jnp.ones(valid.shape)]) * valid[..., None], image1.shape[:2])
    return RobustEnergy(smoothness, matching=matching).minimise(image1, image2, initial_flow, matches=matches)

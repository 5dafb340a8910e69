"""Flow that keeps small, fast objects, which a pyramid alone loses: match first, and then solve."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.classical.cpm import cpm_matches
from jaxcorr.classical.interpolation import Fit
from jaxcorr.classical.matched_flow import matched_flow
from jaxcorr.classical.robust_energy import RobustEnergy
from jaxcorr.ops import Image, Scalar, batched


@batched
def epic_flow(
    image1: Image,
    image2: Image,
    smoothness: Scalar = 1.0,
    *,
    step: int = 4,
    fit: Fit = "affine",
    initial_flow: Float[Array, "H W 2"] | None = None,
    key: PRNGKeyArray | None = None,
) -> Float[Array, "H W 2"]:
    """`cpm_matches`, then `interpolate_matches`, then the two finest levels of `variational_flow`.

    The matches have to beat the flow of that method's smaller levels, which stands where motion is small. Gradients
    pass through the variational solver alone.

    Args:
        image1: Grey or RGB.
        image2: The next frame.
        smoothness: That of `variational_flow`.
        step: The distance between matches, in pixels.
        fit: `affine` as in EpicFlow, or `robust` as in RICFlow.
        initial_flow: A guess that the coarsest level starts from.
        key: For the matches; by default a fixed one.

    References:
        Revaud et al., "EpicFlow: Edge-Preserving Interpolation of Correspondences for Optical Flow", CVPR 2015.
    """
    matches = cpm_matches(image1, image2, step=step, speckle_size=4, key=key)
    return matched_flow(image1, image2, *matches, smoothness, fit=fit, initial_flow=initial_flow)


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

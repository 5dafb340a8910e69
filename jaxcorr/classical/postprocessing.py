"""What all stereo methods do with their winners: check them, and replace the unreliable ones by surfaces."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jaxcorr import ops
from jaxcorr.classical.surfaces import fit_surfaces
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import channels_first
from jaxcorr.results import StereoResult


def with_guards(min_disparity: int, max_disparity: int) -> tuple[int, int]:
    """The range to search for this one: one more disparity at each end.

    A winner on the edge of the search is not valid, since the cost may fall further beyond it. With the guards, a true
    disparity at either end of the user's range, such as 0, is still a minimum with two sides.
    """
    if max_disparity <= min_disparity:
        raise ValueError(f"max_disparity ({max_disparity}) must be greater than min_disparity ({min_disparity}).")
    return min_disparity - 1, max_disparity + 1


def without_guards(result: StereoResult, min_disparity: int, max_disparity: int) -> StereoResult:
    """Clips the result of a search `with_guards` to the range that was asked for."""
    return result._replace(disparity=result.disparity.clip(min_disparity, max_disparity - 1))


@batched
def check_disparity(
    disparity: Float[Array, "H W"],
    from_right: Float[Array, "H W"],
    searched: tuple[int, int],
    *,
    tolerance: Scalar = 1.0,
    speckle_size: int = 40,
) -> Bool[Array, "H W"]:
    """The winners that are not on the edge of the `searched` range, pass the left-right check, and are no speckles."""
    inner = (disparity >= searched[0] + 0.5) & (disparity <= searched[1] - 1.5)
    valid = inner & ops.left_right_check(disparity, from_right, tolerance=tolerance)
    return ops.remove_speckles(disparity, valid, max_size=speckle_size, reach=(speckle_size + 3) // 4)


@batched
def refine_disparity(
    disparity: Float[Array, "H W"],
    confidence: Float[Array, "H W"],
    valid: Bool[Array, "H W"],
    left: Float[Array, "H W C"] | None,
    right: Float[Array, "H W C"] | None,
) -> StereoResult:
    """Makes checked winners dense, by `fit_surfaces`, filling from the background and a median guided by the image.

    A pixel takes the plane of its surroundings if that is better supported than its own match. So a plain wall is
    replaced, while clutter keeps its weak matches and has its small holes filled from the background. No gradient
    passes through the planes.

    Args:
        disparity: The winners.
        confidence: How clearly they won, in 0..1.
        valid: Those that passed `check_disparity`.
        left: Without it, planes and the median do not stop at the image's edges.
        right: Without it, a winner in a blank or noisy region is believed.
    """
    own, confidence, left, right = lax.stop_gradient((disparity, confidence * valid, left, right))
    guide = jnp.zeros((1, *own.shape), own.dtype) if left is None else channels_first(ops.standard_channels(left))
    evidence = jnp.ones_like(own) if left is None or right is None else _slope_correlation(left, right, own)
    quality = materialize(confidence * evidence)
    support = ops.box_filter(quality[..., None], 9)[..., 0]
    surface, inliers = fit_surfaces(own, jnp.minimum(20 * confidence, 1) ** 2, evidence, guide)
    planar = (0.35 * quality + 0.6 * support < 0.7 * inliers**3 + 0.015) & valid.any()
    filled = jnp.where(planar, surface, ops.fill_holes(disparity, valid))
    refined = ops.guided_median(filled, jnp.moveaxis(guide, 0, -1), 0.5 + quality, size=7, contrast=0.5)
    valid &= (jnp.abs(refined - own) <= 1) & (evidence > 0.1) & (support > 0.04)
    # Beside a jump, and where the map is rough, even clear winners are often wrong.
    roughness = lax.stop_gradient(jnp.abs(refined - ops.box_filter(refined[..., None], 15)[..., 0]))
    return StereoResult(refined, valid * (quality + support) / 2 / (1 + 3 * roughness), valid)


def _slope_correlation(
    left: Float[Array, "H W C"], right: Float[Array, "H W C"], disparity: Float[Array, "H W"]
) -> Float[Array, "H W"]:
    """The evidence for a match, in 0..1: how well the horizontal slopes around it agree.

    Where the image is blank or shows only noise, the penalties alone pick a clear winner, and this is near 0.
    """
    own, other = ops.derivatives(jnp.stack([ops.standard_grey(left), ops.standard_grey(right)]), 3)[0][..., 0]
    x = (jnp.arange(disparity.shape[1], dtype=disparity.dtype) - disparity).clip(0, disparity.shape[1] - 1)
    below, above = (jnp.take_along_axis(other, x.astype(jnp.int32) + step, axis=1, mode="clip") for step in (0, 1))
    other = materialize(below + (x - jnp.floor(x)) * (above - below))
    product, energy = ops.box_filter(jnp.stack([own * other, own**2 + other**2])[..., None], 7)[..., 0]
    return materialize((2 * product / (energy + 0.005**2)).clip(0, 1))


@batched
def read_disparity(
    cost: Real[Array, "H W D"],
    left: Float[Array, "H W C"] | None = None,
    right: Float[Array, "H W C"] | None = None,
    *,
    min_disparity: int = 0,
    speckle_size: int = 100,
) -> StereoResult:
    """Turns any volume of non-negative costs into a dense disparity map.

    The steps are winner-take-all with a sub-pixel fit, a left-right check, speckle removal, filling with planes, and a
    median. A winner on the first or the last label is not valid, so make the volume one label wider at each end than
    the scene.

    Args:
        cost: Lower is better.
        left: With the left image, the planes and the median stop at its edges.
        right: With both, matches in blank or noisy regions are doubted and replaced.
        min_disparity: That of the first label.
        speckle_size: Isolated regions of at most this many pixels are mismatches.
    """
    return read_labels(cost, ops.winner_take_all(cost, fit="equiangular"), left, right, min_disparity, speckle_size)


@batched
def mend_disparity(
    cost: Real[Array, "H W D"], label: Float[Array, "H W"], left: Float[Array, "H W C"], *, min_disparity: int = 0
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    """The post-processing of `read_disparity`, for labels that were read out otherwise: the disparity, and `valid`."""
    disparity, _, valid = read_labels(cost, label, left, None, min_disparity)
    return disparity, valid


def read_labels(
    cost: Real[Array, "H W D"],
    label: Float[Array, "H W"],
    left: Float[Array, "H W C"] | None,
    right: Float[Array, "H W C"] | None,
    min_disparity: int,
    speckle_size: int = 40,
) -> StereoResult:
    """`check_disparity` against the right image's winners in the same volume, then `refine_disparity`."""
    disparity, from_right = label + min_disparity, ops.right_disparity(cost, min_disparity=min_disparity)
    searched = min_disparity, min_disparity + cost.shape[-1]
    valid = check_disparity(disparity, from_right, searched, speckle_size=speckle_size)
    return refine_disparity(disparity, ops.margin_confidence(cost, label), valid, left, right)

"""Depth from calibrated views: a plane sweep with ZNCC, smoothed by semi-global matching."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, UInt8

from jaxcorr import geometry, ops
from jaxcorr.classical.cells import box_mean
from jaxcorr.classical.sgm import SHORT_LIMIT, edge_weights, semi_global_matching
from jaxcorr.geometry import Camera, Views
from jaxcorr.geometry.photo_consistency import CHANCE_COST, plane_costs
from jaxcorr.geometry.sweep import PEAK_WIDTH, count_seeing
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import window_radius
from jaxcorr.ops.loops import at_once
from jaxcorr.results import DepthResult

_BAND = 350_000  # At most about this many pixels are compared at a time, so that they stay in the cache.
_MIN_MARGIN, _MIN_CORRELATION = 0.1, 0.34
_MATCH, _SUPPORT = 9, 21  # The sides of the windows in which the match, and the depths around it, are judged.
_PRECISION = 0.2  # Of a clean match, in planes.
_OUTLIER = 0.1  # A larger relative error counts as this one.
_HALF_CONFIDENCE = 0.01  # The relative error at which the confidence is one half.


@batched
def plane_sweep(
    views: Views,
    *,
    planes: int = 128,
    inverse: bool = True,
    window: int = 5,
    p1: Scalar = 12.0,
    p2: Scalar = 400.0,
    contrast: Scalar = 0.2,
) -> DepthResult:
    """Tries planes parallel to the reference image, and keeps for each pixel the one at which the views agree.

    Costs are integers, in which a chance match is 64. They have no gradient.

    A pixel is valid if a source sees it, its plane is a clear winner and not at an end of the range, and the images
    correlate there. The confidence also falls with the relative error that the depths around it suggest.

    Args:
        views: The reference view and at least one source. Their exposures may differ.
        planes: How many depths to try. The result lies between them, by a parabola.
        inverse: Space them evenly in inverse depth, which is evenly in the source images, instead of in depth.
        window: The side of the square that is correlated.
        p1: The penalty of `semi_global_matching` for a step of one plane.
        p2: The penalty for a larger jump, where the image is flat. Across edges it falls towards `p1`.
        contrast: The step in intensity that halves `p2`, in standard deviations of the image.

    References:
        Collins, "A Space-Sweep Approach to True Multi-Image Matching", CVPR 1996.
        Kang, Szeliski and Chai, "Handling Occlusions in Dense Multi-view Stereo", CVPR 2001.
    """
    images, (near, far) = ops.standard_grey(views.images), views.depth_range
    reference, sources = views.cameras.select(0), views.cameras.select(slice(1, None))
    cost = _sweep(images, reference, sources, geometry.depth_planes(near, far, planes, inverse=inverse), window)
    label, margin, winner = choose_planes(cost, images[0], p1, p2, contrast)
    depth, raw = (geometry.interpolate_depth(near, far, at / (planes - 1), inverse=inverse) for at in (label, winner))
    residual = jnp.take_along_axis(jnp.moveaxis(cost, -1, 0), jnp.round(label).astype(int)[None], 0, mode="clip")[0]
    correlation, seeing = 1 - box_mean(residual / CHANCE_COST, _MATCH), count_seeing(depth, views.cameras)
    measured = (seeing > 0) & geometry.inside_range(depth, views.depth_range, planes=planes, inverse=inverse)
    step = (depth * (1 / near - 1 / far) if inverse else (far - near) / depth) / (planes - 1)
    error = (_scatter(depth, raw) + _PRECISION * step) / jnp.sqrt(jnp.maximum(seeing, 1))
    evidence = jnp.minimum(box_mean(margin, _MATCH) / _MIN_MARGIN, correlation / _MIN_CORRELATION).clip(0, 1)
    confidence = jnp.where(measured, evidence / (1 + error / _HALF_CONFIDENCE), 0)
    return DepthResult(depth, confidence, measured & (margin > _MIN_MARGIN) & (correlation > _MIN_CORRELATION))


def _scatter(depth: Float[Array, "H W"], raw: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """How far the depths around lie from the `raw` winners, as in noise, and from a plane, as at edges; relatively."""
    noise = jnp.abs(depth / raw - 1).clip(max=_OUTLIER)
    bend = jnp.abs(depth * box_mean(1 / depth, _SUPPORT) - 1).clip(max=_OUTLIER)  # On a plane, inverse depth is linear.
    return box_mean(noise + bend / 2, _SUPPORT)


@batched
def choose_planes(
    cost: UInt8[Array, "H W D"], grey: Float[Array, "H W 1"], p1: Scalar, p2: Scalar, contrast: Scalar, median: int = 9
) -> tuple[Float[Array, "H W"], Float[Array, "H W"], Float[Array, "H W"]]:
    """The end of a sweep: SGM, the best plane and a `median`.

    Returns:
        Fractional planes, their margins, and the planes before the median.
    """
    jumps = jnp.maximum(p2 * edge_weights(grey, contrast), p1)
    total = semi_global_matching(cost, p1, jumps, limit=SHORT_LIMIT)
    winner = ops.winner_take_all(total)
    label = ops.median_filter(winner[..., None], median, separable=True)[..., 0]
    return label, ops.margin_confidence(total, label, radius=max(round(PEAK_WIDTH * cost.shape[-1]), 1)), winner


def _sweep(
    images: Float[Array, "V H W 1"], reference: Camera, sources: Camera, depths: Float[Array, " D"], window: int
) -> UInt8[Array, "H W D"]:
    """The cost volume. A large image is swept in bands of rows, each with a margin for its windows."""
    (_, height, width, _), margin = images.shape, window_radius(window)
    rows, others = -(-height // -(-height * width // (_BAND * at_once(16)))), materialize(images[1:])
    span = min(rows + 2 * margin, height)

    def add_band(band: Array, volume: UInt8[Array, "D H W"]) -> UInt8[Array, "D H W"]:
        first = jnp.minimum(band * rows, height - rows)
        top = jnp.clip(first - margin, 0, height - span)
        camera = geometry.crop_camera(reference, jnp.array([0.0, 1.0]) * top)
        homographies = geometry.plane_homography(camera, sources, depths[:, None])
        costs = plane_costs(lax.dynamic_slice_in_dim(images[0, ..., 0], top, span), others, homographies, window)
        return lax.dynamic_update_slice_in_dim(volume, lax.dynamic_slice_in_dim(costs, first - top, rows, 1), first, 1)

    volume = jnp.zeros((len(depths), height, width), jnp.uint8)
    return jnp.moveaxis(lax.fori_loop(0, -(-height // rows), add_band, volume), 0, -1)

"""Depth from calibrated views: a plane sweep with ZNCC, smoothed by semi-global matching."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, UInt8

from jaxcorr import geometry, ops
from jaxcorr.classical.sgm import SHORT_LIMIT, edge_weights, semi_global_matching
from jaxcorr.geometry import Camera, Views
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import zncc_against
from jaxcorr.ops.filters import weighted_sum, window_radius
from jaxcorr.ops.loops import at_once, map_in_groups
from jaxcorr.ops.median import sort_elementwise
from jaxcorr.results import DepthResult

_BAND = 350_000  # At most about this many pixels are compared at a time, so that they stay in the cache.
_COST_STEPS = 64  # One minus the correlation is counted in this many steps.
_UNSEEN_COST = 0.7  # Between a good and a chance match, so that leaving a source's frame neither wins nor loses.
_WORSE_HALF_WEIGHT = 0.4
_MIN_MARGIN = 0.1
_PEAK_WIDTH = 1 / 64  # Planes within this share of the range are part of the winner's minimum, and not its rivals.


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
    label, margin = choose_planes(cost, images[0], p1, p2, contrast)
    depth = geometry.interpolate_depth(near, far, label / (planes - 1), inverse=inverse)
    confidence = jnp.where(geometry.seen_by_any(depth, views.cameras), margin, 0)
    return DepthResult(depth, confidence, confidence > _MIN_MARGIN)


@batched
def choose_planes(
    cost: UInt8[Array, "H W D"], grey: Float[Array, "H W 1"], p1: Scalar, p2: Scalar, contrast: Scalar, median: int = 9
) -> tuple[Float[Array, "H W"], Float[Array, "H W"]]:
    """The end of a sweep: SGM, the best plane and a `median`. It returns fractional planes, and their margins."""
    jumps = jnp.maximum(p2 * edge_weights(grey, contrast), p1)
    total = semi_global_matching(cost, p1, jumps, limit=SHORT_LIMIT)
    label = ops.median_filter(ops.winner_take_all(total)[..., None], median, separable=True)[..., 0]
    return label, ops.margin_confidence(total, label, radius=max(round(_PEAK_WIDTH * cost.shape[-1]), 1))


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
        costs = _costs(lax.dynamic_slice_in_dim(images[0, ..., 0], top, span), others, homographies, window)
        return lax.dynamic_update_slice_in_dim(volume, lax.dynamic_slice_in_dim(costs, first - top, rows, 1), first, 1)

    volume = jnp.zeros((len(depths), height, width), jnp.uint8)
    return jnp.moveaxis(lax.fori_loop(0, -(-height // rows), add_band, volume), 0, -1)


def _costs(
    own: Float[Array, "h W"], others: Float[Array, "S H W 1"], homographies: Float[Array, "D S 3 3"], window: int
) -> UInt8[Array, "D h W"]:
    """One plane and one source at a time."""
    correlation = zncc_against(own[None], window, 1e-5)

    def source_cost(source: tuple[Float[Array, "H W 1"], Float[Array, "3 3"]]) -> Float[Array, "h W"]:
        warped, seen = geometry.warp_homography(*source, (own.shape[0], own.shape[1]), fill=None)
        return materialize(jnp.where(seen, 1 - correlation(materialize(warped)[None, ..., 0]), _UNSEEN_COST))

    def plane_cost(homographies: Float[Array, "S 3 3"]) -> UInt8[Array, "h W"]:
        # A source that cannot see the point matches badly, so at each pixel the worse half counts for less.
        costs = sort_elementwise(list(map_in_groups(source_cost, (others, homographies), 4)))
        weights = [1 if 2 * rank < len(costs) else _WORSE_HALF_WEIGHT for rank in range(len(costs))]
        return materialize(jnp.round(weighted_sum(weights, costs) * (_COST_STEPS / sum(weights))).astype(jnp.uint8))

    return map_in_groups(plane_cost, homographies, 4)

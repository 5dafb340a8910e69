"""Matching small calibrated images when nothing is known of the depth."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.geometry.cameras import Camera, relative_pose, subsample_camera
from jaxcorr.geometry.fusion import compare_depths
from jaxcorr.geometry.photo_consistency import CHANCE_COST, plane_costs
from jaxcorr.geometry.sweep import PEAK_WIDTH, Views, depth_fraction, depth_planes, plane_homography, warp_by_depth
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import zncc_against

_NEAREST = 0.5  # In baselines. Nearer, the two would see a surface from sides too different to match.
_WINDOW, _LEAST_CORRELATION = 7, 0.7
_CROWD = 0.6
_GOOD_COST, _CLEAR_LEAD = 0.4 * CHANCE_COST, 0.12 * CHANCE_COST
_PATCH = 7


def _shared_range(first: Camera, second: Camera, size: tuple[int, ...]) -> tuple[Array, Array]:
    """The depths at which the second camera sees a fair part of the first one's frame, with a pixel of parallax."""
    baseline = jnp.linalg.norm(relative_pose(first, second)[1])
    depths = baseline * jnp.geomspace(_NEAREST, first.intrinsics[0, 0], 512)
    tried = jnp.broadcast_to(depths, (-(-size[0] // 16), -(-size[1] // 16), len(depths)))
    overlap = warp_by_depth(jnp.zeros((*size, 1)), subsample_camera(first, 16), second, tried)[1].mean(axis=(0, 1))
    shared = overlap >= overlap.max() / 4
    return jnp.where(shared, depths, jnp.inf).min(), jnp.where(shared, depths, 0).max()


def _best_planes(
    images: Float[Array, "2 H W 1"], first: Camera, second: Camera, planes: int
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    size, correlation = images.shape[1:3], zncc_against(images[:1, ..., 0], _WINDOW, 1e-3)
    near, far = _shared_range(first, second, size)

    def try_plane(best: tuple[Array, Array], depth: Array) -> tuple[tuple[Array, Array], None]:
        warped, seen = warp_by_depth(images[1], first, second, jnp.full((*size, 1), depth), fill=None)
        score = jnp.where(seen[..., 0], correlation(materialize(warped)[None, ..., 0, 0]), -1)
        return (jnp.maximum(score, best[0]), jnp.where(score > best[0], depth, best[1])), None

    depths = depth_planes(near, far, planes)
    (_, depth), _ = lax.scan(try_plane, (jnp.full(size, _LEAST_CORRELATION), jnp.full(size, depths[-1])), depths)
    return depth, (depth > depths[0]) & (depth < depths[-1])


@ops.batched
def probe_depth(
    image1: Float[Array, "H W C"], image2: Float[Array, "H W C"], camera1: Camera, camera2: Camera, *, planes: int = 192
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    """A rough depth of the first image, from a sweep over all that both cameras see; and the few pixels to trust.

    Those correlate well, are found again from the second image, and lie among others that are. The sweep suits images
    about as many pixels wide as there are `planes`. The cameras must be at different places.
    """
    images = ops.standard_grey(jnp.stack([image1, image2]))
    forward, backward = (
        _best_planes(images, camera1, camera2, planes),
        _best_planes(images[::-1], camera2, camera1, planes),
    )
    agrees = compare_depths(*forward, camera1, *backward, camera2, pixels=1.5, tolerance=0.1).agrees
    return forward[0], agrees & (ops.box_filter(agrees[..., None].astype(jnp.float32), 9)[..., 0] > _CROWD)


@ops.batched
def probe_range(
    views: Views, *, planes: int = 192
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"], Bool[Array, "H W"]]:
    """Tests the range of small views against a sweep over all that their cameras see, up to the horizon.

    Returns:
        A rough depth; where it belongs to a patch that matches well; and where, moreover, no depth within the range
        matches nearly as well. So plain or repeating texture never speaks against the range.
    """
    images, (near, far) = ops.standard_grey(views.images), views.depth_range
    reference, sources = views.cameras.select(0), views.cameras.select(slice(1, None))
    nearest, farthest = jax.vmap(lambda source: _shared_range(reference, source, images.shape[1:3]))(sources)
    depths = depth_planes(jnp.median(nearest), 4 * farthest.max(), planes)
    cost = plane_costs(images[0, ..., 0], images[1:], plane_homography(reference, sources, depths[:, None]), _WINDOW)

    fractions = depth_fraction(near, far, depths)
    inside = jnp.minimum(fractions, 1 - fractions) > PEAK_WIDTH - jnp.abs(fractions[1] - fractions[0]) / 2
    best, best_inside = (
        ops.box_filter(volume.min(axis=0)[..., None].astype(jnp.float32), 3)[..., 0]
        for volume in (cost, jnp.where(inside[:, None, None], cost, CHANCE_COST))
    )
    label = ops.winner_take_all(jnp.moveaxis(cost, 0, -1), fit=None)
    surface = ops.median_filter(label[..., None], _PATCH, separable=True)[..., 0]
    matched = (best < _GOOD_COST) & (jnp.abs(label - surface) <= 1) & (label > 0)
    masks = jnp.stack([matched, matched & (best < best_inside - _CLEAR_LEAD)], axis=-1)
    masks &= ops.box_filter(masks.astype(jnp.float32), _PATCH) > 0.8
    return depths[label.astype(int)], masks[..., 0], masks[..., 1]

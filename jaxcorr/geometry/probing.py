"""Matching two small calibrated images when nothing is known of the depth."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.geometry.cameras import Camera, relative_pose, subsample_camera
from jaxcorr.geometry.fusion import compare_depths
from jaxcorr.geometry.sweep import depth_planes, warp_by_depth
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import zncc_against

_NEAREST = 0.5  # In baselines. Nearer, the two would see a surface from sides too different to match.
_WINDOW, _LEAST_CORRELATION = 7, 0.7
_CROWD = 0.6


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

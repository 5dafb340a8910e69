"""Scene flow: the motion in space of every pixel, split into that of the camera and that of the things it sees."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Real

from jaxcorr import geometry, ops
from jaxcorr.classical.interpolation import interpolate_matches
from jaxcorr.classical.large_motion import epic_flow
from jaxcorr.classical.stereo import sgm_stereo
from jaxcorr.geometry import Camera
from jaxcorr.geometry.cameras import transform
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.batching import is_concrete
from jaxcorr.ops.filters import box_sum, neighbours
from jaxcorr.ops.resizing import resize_nearest, scaled_size

_FARTHEST = 0.1  # The disparity that stands for infinity.
_STRIDE = 4  # Between the pixels that the camera's motion and the filling are fitted to.


class SceneFlow(NamedTuple):
    """Maps are at the pixels of the first image, and finite everywhere.

    The point `X` of the first camera's coordinates is at `rotation @ (X + independent) + translation` in the second's,
    which is `X + motion`.

    Attributes:
        flow: `(dx, dy)` in pixels.
        depth1: Of each point at the first moment.
        depth2: Of the same point at the second.
        motion: The scene flow: how the point moves as seen from the camera.
        rotation: With `translation`, the camera's share of that.
        translation: In the unit of the depths, as all motions are.
        independent: The point's own share. It is zero where it is not `moving`.
        moving: Where the camera's motion does not explain what was measured.
        valid: False where the point is hidden or has no depth at either moment, and was filled in. A point that moves
            in the image, but is too far or lacks a depth, keeps its `flow`, and is not valid either.
    """

    flow: Float[Array, "*B H W 2"]
    depth1: Float[Array, "*B H W"]
    depth2: Float[Array, "*B H W"]
    motion: Float[Array, "*B H W 3"]
    rotation: Float[Array, "*B 3 3"]
    translation: Float[Array, "*B 3"]
    independent: Float[Array, "*B H W 3"]
    moving: Bool[Array, "*B H W"]
    valid: Bool[Array, "*B H W"]


def scene_flow(
    image1: Real[ArrayLike, "..."],
    image2: Real[ArrayLike, "..."],
    intrinsics: Real[ArrayLike, "..."],
    *,
    right1: Real[ArrayLike, "..."] | None = None,
    right2: Real[ArrayLike, "..."] | None = None,
    depth1: Real[ArrayLike, "..."] | None = None,
    depth2: Real[ArrayLike, "..."] | None = None,
    baseline: Real[ArrayLike, "..."] | None = None,
    max_disparity: int = 128,
    forward: Float[ArrayLike, "..."] | None = None,
    backward: Float[ArrayLike, "..."] | None = None,
    threshold: Scalar = 1.5,
    key: PRNGKeyArray | None = None,
) -> SceneFlow:
    """Lifts optical flow into space with the depth of both moments, and takes the commonest motion for the camera's.

    What that motion explains gets its flow and second depth from it, also where it is hidden or leaves the frame. Other
    hidden points move as the nearest ones of their surface do.

    Args:
        image1: The first frame; of a stereo rig, the left image.
        image2: The next.
        intrinsics: Of the camera, or of both rectified ones.
        right1: With `right2` and `baseline`, the right images of two rectified pairs.
        right2: See `right1`.
        depth1: With `depth2`, instead of right images, two depth maps. What is not positive and finite is unknown.
        depth2: See `depth1`. Each is at the pixels of its own image.
        baseline: The distance between the cameras. Depth maps count as exact as those of such a rig; by default, one
            whose baseline is a tenth of the typical depth.
        max_disparity: One past the last that `sgm_stereo` searches.
        forward: The flow from `image1` to `image2`, of any method. By default it is `epic_flow`.
        backward: That from `image2` to `image1`. Give both or neither.
        threshold: A point is moving if the camera's motion misses its flow and disparity by more pixels than this.
        key: For RANSAC. By default it is always the same.

    References:
        Vedula et al., "Three-Dimensional Scene Flow", ICCV 1999.
        Taniai, Sinha and Sato, "Fast Multi-frame Stereo Scene Flow with Motion Segmentation", CVPR 2017.
    """
    rights, depths, flows = (
        [jnp.asarray(one) for one in pair if one is not None]
        for pair in ((right1, right2), (depth1, depth2), (forward, backward))
    )
    if sorted([len(rights), len(depths)]) != [0, 2] or (rights and baseline is None):
        raise ValueError("Scene flow needs either right1, right2 and baseline, or depth1 and depth2.")
    if len(flows) == 1:
        raise ValueError("Give both the forward and the backward flow, or neither.")
    first, second, camera = jnp.asarray(image1), jnp.asarray(image2), jnp.asarray(intrinsics)
    if camera.shape[-2:] != (3, 3):
        raise ValueError(f"Need intrinsics of shape (..., 3, 3), got {camera.shape}.")
    scales = camera[..., 0, 0], camera[..., 1, 1], 1 if baseline is None else baseline, threshold
    if not all(np.all(np.isfinite(scale) & (np.asarray(scale) > 0)) for scale in scales if is_concrete(scale)):
        raise ValueError("The focal lengths, the baseline and the threshold must be positive.")

    focal, rig = camera[..., 0, 0], None if baseline is None else jnp.asarray(baseline)
    if rights and rig is not None:
        disparities, known = _match_pairs(first, second, rights[0], rights[1], max_disparity)
    else:
        disparities, known, rig = _imagine_rig(depths[0], depths[1], focal, rig)
    ahead, back = flows or (epic_flow(first, second), epic_flow(second, first))
    return _split(first, second, ahead, back, disparities, known, camera, rig, threshold, key)


@batched
def _match_pairs(
    image1: Image, image2: Image, right1: Image, right2: Image, max_disparity: int
) -> tuple[Float[Array, "2 H W"], Bool[Array, "2 H W"]]:
    """Both disparities, which are positive, and where they were matched."""
    pairs = [jnp.stack([ops.to_float(one), ops.to_float(two)]) for one, two in ((image1, image2), (right1, right2))]
    disparities, _, known = lax.map(lambda pair: sgm_stereo(*pair, max_disparity=max_disparity), pairs)
    # In space, a false zero is an error without bound. The left edge, where little else can match, breeds them.
    doubtful = (disparities < 1) & (~known | (jnp.arange(known.shape[-1]) < max_disparity))
    known &= ~doubtful
    return jnp.maximum(jnp.where(doubtful, ops.fill_holes(disparities, known), disparities), _FARTHEST), known


@batched
def _imagine_rig(
    depth1: Float[Array, "H W"], depth2: Float[Array, "H W"], focal: Scalar, baseline: Scalar | None
) -> tuple[Float[Array, "2 H W"], Bool[Array, "2 H W"], Float[Array, ""]]:
    """What `_match_pairs` would find, and the baseline."""
    inverse, known = geometry.depth_to_disparity(jnp.stack([depth1, depth2]), 1.0, 1.0)
    typical = jnp.nan_to_num(jnp.nanmedian(_sparse(jnp.where(known[0], inverse[0], jnp.nan))), nan=1)
    rig = jnp.asarray(0.1 / typical if baseline is None else baseline)
    return focal * rig * ops.fill_holes(jnp.where(known, inverse, typical), known), known, rig


@batched
def _split(
    image1: Image,
    image2: Image,
    forward: Float[Array, "H W 2"],
    backward: Float[Array, "H W 2"],
    disparities: Float[Array, "2 H W"],
    known: Bool[Array, "2 H W"],
    intrinsics: Float[Array, "3 3"],
    baseline: Scalar,
    threshold: Scalar,
    key: PRNGKeyArray | None,
) -> SceneFlow:
    """It works on columns, rows and disparities, in which errors are alike for near and far points."""
    focal, camera, pixels = intrinsics[0, 0], Camera.at_origin(intrinsics), ops.pixel_grid(*forward.shape[:2])
    images, product = jnp.stack([ops.to_float(image1), ops.to_float(image2)]), focal * baseline

    def lift(state: Float[Array, "H W 3"]) -> Float[Array, "H W 3"]:
        """The point in space of a column, a row and a disparity."""
        return geometry.unproject(camera, state[..., :2], product / state[..., 2])

    first = jnp.dstack([pixels, disparities[0]])
    # At a step in depth, the flow and the two disparities seldom agree on which surface a pixel shows.
    sure = known & ~jax.vmap(_near_step)(disparities)
    arrival, sure_there = jnp.unstack(ops.warp(jnp.dstack([disparities[1], sure[1]]), forward, fill=None), axis=-1)
    second = jnp.dstack([pixels + forward, arrival])
    tracked = ops.forward_backward_check(forward, backward)
    valid = sure[0] & (sure_there > 0.99) & tracked

    points = lift(first)
    rotation, translation, _ = geometry.rigid_motion(
        _sparse(points).reshape(-1, 3),
        _sparse(lift(second)).reshape(-1, 3),
        _sparse(valid).ravel(),
        focal=focal,
        baseline=baseline,
        threshold=threshold / 2,
        key=key,
    )
    places, depth = geometry.project(Camera(intrinsics, rotation, translation), points)
    ahead = depth > 0.1 * points[..., 2]  # A point that the camera passes has no place in the second image.
    at_rest = jnp.dstack(
        [jnp.where(ahead[..., None], places, pixels), product / jnp.maximum(depth, points[..., 2] / 10)]
    )

    # Flow spills from moving things onto plain ones at rest, where it then matches no better than the camera's.
    surplus = second - at_rest
    own_flow = _mismatch(images, forward) < _mismatch(images, at_rest[..., :2] - pixels)
    head_on = jnp.linalg.norm(surplus[..., :2], axis=-1) < threshold  # Then only the disparity can tell.
    surplus *= (own_flow | head_on)[..., None]
    surplus = jnp.where(valid[..., None], surplus, _fill(surplus, valid, images[0], disparities[0]))
    moving = ops.median_filter(jnp.linalg.norm(surplus, axis=-1, keepdims=True), 5, separable=True)[..., 0] > threshold
    near = disparities[0] > threshold / 2  # Farther away, there is no depth to give a motion its size.
    moving &= near
    second = at_rest + moving[..., None] * surplus
    ends = lift(second.at[..., 2].max(at_rest[..., 2] / 4))
    independent = moving[..., None] * (transform(rotation.T, ends - translation) - points)
    flow, depths = second[..., :2] - pixels, (points[..., 2], ends[..., 2])
    measured = near & known[0] & (ops.warp(known[1, ..., None], forward, fill=None)[..., 0] > 0.99)
    only_flow = tracked & own_flow & ~head_on & ~moving & ~measured
    flow, valid = jnp.where(only_flow[..., None], forward, flow), valid & ahead & ~only_flow
    return SceneFlow(flow, *depths, ends - points, rotation, translation, independent, moving, valid)


def _sparse(values: Array) -> Array:
    """The middle pixel of each block."""
    return resize_nearest(values, scaled_size(values.shape, 1 / _STRIDE))


def _near_step(disparity: Float[Array, "H W"]) -> Bool[Array, "H W"]:
    """Within two pixels of neighbours that differ by more than 1."""
    around = neighbours(disparity, 3)
    steps = jnp.maximum(abs(around[1] - disparity), abs(around[3] - disparity))
    return box_sum((steps > 1).astype(jnp.uint8), 5) > 0


def _mismatch(images: Float[Array, "2 H W C"], flow: Float[Array, "H W 2"]) -> Float[Array, "H W"]:
    """How much each pixel's surroundings differ from those that the flow leads to."""
    return ops.box_filter(abs(ops.warp(images[1], flow, fill=None) - images[0]), 7).mean(axis=-1)


def _fill(
    values: Float[Array, "H W 3"],
    valid: Bool[Array, "H W"],
    image: Float[Array, "H W C"],
    disparity: Float[Array, "H W"],
) -> Float[Array, "H W 3"]:
    """Interpolates without crossing edges of the image or of the disparity."""
    guide = jnp.dstack([ops.standard_grey(image), disparity])
    pairs = jnp.stack([_sparse(values)[..., :2], _sparse(values)[..., 1:]])
    flow, rest = lax.map(lambda pair: interpolate_matches(guide, pair, _sparse(valid)), pairs)
    return jnp.dstack([flow, rest[..., 1]])

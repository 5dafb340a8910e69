"""Conversions between disparity, depth, points and flow."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr.geometry.cameras import Camera, divide, project, relative_pose, transform, unproject
from jaxcorr.ops import Scalar, batched, length, pixel_grid


def _reciprocal(scale: Scalar, values: Float[Array, "H W"]) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    positive = (values > 0) & jnp.isfinite(values)
    return jnp.where(positive, scale / jnp.where(positive, values, 1), 0), positive


@batched
def disparity_to_depth(
    disparity: Float[Array, "H W"], focal: Scalar, baseline: Scalar, offset: Scalar = 0.0
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    """`focal * baseline / (disparity + offset)`.

    Args:
        disparity: In pixels.
        focal: The focal length in pixels.
        baseline: The distance between the cameras, in the unit that the depth shall have.
        offset: The right camera's `cx` less the left one's; Middlebury's `doffs`.

    Returns:
        The depth, and a mask that is false, with depth 0, where the point is at or beyond infinity.

    Examples:
        >>> disparity_to_depth(jnp.array([[10.0, 0.0]]), 500.0, 0.1)[0].tolist()
        [[5.0, 0.0]]
    """
    return _reciprocal(focal * baseline, disparity + offset)


@batched
def depth_to_disparity(
    depth: Float[Array, "H W"], focal: Scalar, baseline: Scalar, offset: Scalar = 0.0
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    """The inverse of `disparity_to_depth`. The mask is false where the depth is not positive and finite."""
    shifted, valid = _reciprocal(focal * baseline, depth)
    return shifted - offset, valid


@batched
def depth_to_points(depth: Float[Array, "H W"], camera: Camera) -> Float[Array, "H W 3"]:
    """The world point of every pixel."""
    return unproject(camera, pixel_grid(*depth.shape), depth)


@batched
def motion_field(
    depth: Float[Array, "H W"], first: Camera, second: Camera
) -> tuple[Float[Array, "H W 2"], Bool[Array, "H W"]]:
    """The flow of a static scene, whose depth the camera `first` sees, to the image of `second`.

    Returns:
        The flow, and a mask that is false, with zero flow, where the point is not in front of both cameras.
    """
    known = (depth > 0) & jnp.isfinite(depth)
    points = depth_to_points(jnp.where(known, depth, 1), Camera.at_origin(first.intrinsics))
    pixels, second_depth = project(Camera(second.intrinsics, *relative_pose(first, second)), points)
    valid = known & (second_depth > 0)
    return jnp.where(valid[..., None], pixels - pixel_grid(*depth.shape), 0), valid


@batched
def depth_a_pixel_away(depth: Float[Array, "H W"], first: Camera, second: Camera) -> Float[Array, "H W"]:
    """The depth at which `second` would see each point of `first` one pixel further right along its epipolar line.

    It is negative or huge where the line ends before that.

    References:
        Yang, Mao, Alvarez and Liu, "Cost Volume Pyramid Based Depth Inference for Multi-View Stereo", CVPR 2020.
    """
    moved = Camera(second.intrinsics, *relative_pose(first, second))
    pixels, there = project(moved, depth_to_points(depth, Camera.at_origin(first.intrinsics)))
    epipole = transform(moved.intrinsics, moved.translation)
    along = epipole[:2] - pixels * epipole[2]  # The pixel's direction as the inverse depth grows.
    speed = jnp.where(along[..., 0] < 0, -1, 1) * length(along) - epipole[2]
    return divide(depth * speed, speed + there)

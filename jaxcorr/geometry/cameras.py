"""Pinhole cameras. They map world to camera; axes are x right, y down, z forward; pixel centres sit at integers."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcorr.ops import batched

matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
"""The matrix product in full float32. By default GPUs and TPUs round its inputs, which moves points by pixels."""


class Camera(NamedTuple):
    """Sees the world point `X` at `intrinsics @ (rotation @ X + translation)`. Leading axes make a stack of cameras.

    Attributes:
        intrinsics: `[[fx, skew, cx], [0, fy, cy], [0, 0, 1]]`, in pixels.
        rotation: From world axes to camera axes.
        translation: The world's origin in camera coordinates.
    """

    intrinsics: Float[Array, "3 3"]
    rotation: Float[Array, "3 3"]
    translation: Float[Array, "3"]

    @classmethod
    def at_origin(cls, intrinsics: Float[Array, "3 3"]) -> "Camera":
        """A camera whose coordinates are the world's."""
        return cls(intrinsics, jnp.eye(3), jnp.zeros(3))

    def select(self, index: int | slice | Int[np.ndarray, " N"]) -> "Camera":
        """One camera, or several, of a stack."""
        return Camera(*(field[index] for field in self))


def transform(matrix: Float[Array, "N 3"], vectors: Float[Array, "*S 3"]) -> Float[Array, "*S N"]:
    """`matrix @ v` for every vector."""
    return matmul(vectors, matrix.T)


def homogeneous(pixels: Float[Array, "*S 2"]) -> Float[Array, "*S 3"]:
    """Appends a 1 to every `(x, y)`."""
    return jnp.concatenate([pixels, jnp.ones_like(pixels[..., :1])], axis=-1)


def divide(numerator: Float[Array, "..."], depth: Float[Array, "..."]) -> Float[Array, "..."]:
    """The perspective division, kept finite at a depth of zero."""
    return numerator / jnp.where(jnp.abs(depth) < 1e-12, 1e-12, depth)


def invert_intrinsics(intrinsics: Float[Array, "3 3"]) -> Float[Array, "3 3"]:
    """The matrix that turns homogeneous pixels into rays of depth 1."""
    (fx, skew, cx), (_, fy, cy), _ = intrinsics
    return jnp.array([[1 / fx, -skew / (fx * fy), (skew * cy / fy - cx) / fx], [0, 1 / fy, -cy / fy], [0, 0, 1]])


@batched
def camera_centre(camera: Camera) -> Float[Array, "3"]:
    """The camera's position in the world."""
    return -transform(camera.rotation.T, camera.translation)


@batched
def resize_camera(camera: Camera, old: tuple[float, ...], new: tuple[float, ...]) -> Camera:
    """The camera of an image that was resized from `old` to `new`, both `(height, width)`.

    Examples:
        >>> camera = Camera.at_origin(jnp.array([[100.0, 0, 49.5], [0, 100, 49.5], [0, 0, 1]]))
        >>> resize_camera(camera, (100, 100), (25, 50)).intrinsics.tolist()
        [[50.0, 0.0, 24.5], [0.0, 25.0, 12.0], [0.0, 0.0, 1.0]]
    """
    sy, sx = new[0] / old[0], new[1] / old[1]
    scaling = jnp.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]])
    return camera._replace(intrinsics=matmul(scaling, camera.intrinsics))


@batched
def subsample_camera(camera: Camera, stride: int) -> Camera:
    """The camera of every `stride`-th pixel from the first, which is the grid of a strided convolution."""
    return camera._replace(intrinsics=camera.intrinsics / jnp.array([[stride], [stride], [1]]))


@batched
def crop_camera(camera: Camera, corner: Float[Array, "2"]) -> Camera:
    """The camera of a crop whose first pixel was at `corner`, which is `(x, y)`."""
    return camera._replace(intrinsics=camera.intrinsics - jnp.pad(corner[:, None], ((0, 1), (2, 0))))


@batched
def relative_pose(reference: Camera, source: Camera) -> tuple[Float[Array, "3 3"], Float[Array, "3"]]:
    """The rotation and translation that take a point from the coordinates of `reference` to those of `source`."""
    # Files round their rotations, so the transpose is not quite the inverse. One step of Newton's method makes it so.
    back = reference.rotation.T
    rotation = matmul(source.rotation, 2 * back - matmul(matmul(back, reference.rotation), back))
    return rotation, source.translation - transform(rotation, reference.translation)


@batched
def project(
    camera: Camera, points: Float[Array, "H W 3"] | Float[Array, "N 3"]
) -> tuple[Float[Array, "*S 2"], Float[Array, "*S"]]:
    """Where a camera sees a grid or a list of world points.

    Returns:
        The pixels `(x, y)`, and the depths. A point whose depth is not positive is behind the camera.

    Examples:
        >>> camera = Camera.at_origin(jnp.array([[100.0, 0, 50], [0, 100, 40], [0, 0, 1]]))
        >>> project(camera, jnp.array([[1.0, 0.0, 4.0]]))[0].tolist()
        [[75.0, 40.0]]
    """
    seen = transform(camera.intrinsics, transform(camera.rotation, points) + camera.translation)
    return divide(seen[..., :2], seen[..., 2:]), seen[..., 2]


@batched
def unproject(
    camera: Camera,
    pixels: Float[Array, "H W 2"] | Float[Array, "N 2"],
    depth: Float[Array, "H W"] | Float[Array, " N"],
) -> Float[Array, "*S 3"]:
    """The world points that a camera sees at these pixels and depths: the inverse of `project`."""
    rays = transform(invert_intrinsics(camera.intrinsics), homogeneous(pixels))
    return transform(camera.rotation.T, rays * depth[..., None] - camera.translation)

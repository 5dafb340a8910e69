"""Plane sweeps: seeing a source image from the reference camera, as if the scene were a plane at a given depth."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxcorr.geometry.cameras import Camera, divide, invert_intrinsics, matmul, relative_pose, transform
from jaxcorr.ops import Scalar, batched, inside, sample_at
from jaxcorr.ops.barrier import materialize

PEAK_WIDTH = 1 / 64
"""Depths within this share of the range belong to one minimum of the matching cost."""


class Views(NamedTuple):
    """The input of multi-view stereo.

    Attributes:
        images: The reference view first, then its source views, best first.
        cameras: A stack with one camera for each image.
        depth_range: The nearest and the farthest depth to search, in the reference view.
    """

    images: Real[Array, "V H W C"]
    cameras: Annotated[Camera, "V"]
    depth_range: Float[Array, "2"]


def interpolate_depth(
    near: float | Float[Array, "..."],
    far: float | Float[Array, "..."],
    fraction: Float[Array, "..."],
    *,
    inverse: bool = True,
) -> Float[Array, "..."]:
    """The depth at a `fraction` of the way from `near` (0) to `far` (1), measured in inverse depth or in depth."""
    return 1 / ((1 - fraction) / near + fraction / far) if inverse else (1 - fraction) * near + fraction * far


def depth_fraction(
    near: float | Float[Array, "..."],
    far: float | Float[Array, "..."],
    depth: Float[Array, "..."],
    *,
    inverse: bool = True,
) -> Float[Array, "..."]:
    """How far along from `near` (0) to `far` (1) a depth lies: the inverse of `interpolate_depth`."""
    return (depth - near) / (far - near) * (far / depth if inverse else 1)


@batched
def inside_range(
    depth: Float[Array, "H W"], depth_range: Float[Array, "2"], *, planes: int | None = None, inverse: bool = True
) -> Bool[Array, "H W"]:
    """False on the end planes of a search, where the cost may go on falling, and the surface lie anywhere beyond.

    Noise scatters the depths of such a surface, so each end takes up a 64th of the range, and at least half a plane.

    Args:
        depth: What the search found.
        depth_range: The nearest and the farthest depth that it tried.
        planes: How many it tried, unless it was continuous.
        inverse: Whether they were spaced evenly in inverse depth.

    Examples:
        >>> inside_range(jnp.array([[1.0, 2.0, 3.99, 9.0]]), jnp.array([1.0, 4.0])).tolist()
        [[False, True, False, False]]
    """
    fraction = depth_fraction(depth_range[0], depth_range[1], depth, inverse=inverse)
    return jnp.minimum(fraction, 1 - fraction) > max(PEAK_WIDTH, 0.5 / max(planes - 1, 1) if planes else 0)


@batched
def depth_planes(near: Scalar, far: Scalar, count: int, *, inverse: bool = True) -> Float[Array, " D"]:
    """`count` depths from `near` to `far`, both included. Even steps in inverse depth are even steps in the image.

    Examples:
        >>> depth_planes(1.0, 4.0, 4).round(3).tolist()[2]
        2.0
    """
    return interpolate_depth(near, far, jnp.linspace(0, 1, count), inverse=inverse)


@batched
def plane_homography(
    reference: Camera, source: Camera, distance: Scalar, normal: Float[Array, "3"] | None = None
) -> Float[Array, "3 3"]:
    """The map from reference pixels to source pixels, for points on a plane.

    Args:
        reference: The camera in whose coordinates the plane is `normal · X = distance`.
        source: The other camera.
        distance: With the default normal, the plane's depth.
        normal: By default `(0, 0, 1)`, a plane parallel to the reference image.

    References:
        Hartley and Zisserman, "Multiple View Geometry in Computer Vision", 2nd edition, section 13.1.
    """
    rotation, translation = relative_pose(reference, source)
    normal = jnp.array([0.0, 0.0, 1.0]) if normal is None else normal
    motion = rotation + translation[:, None] * normal / distance
    return matmul(matmul(source.intrinsics, motion), invert_intrinsics(reference.intrinsics))


@batched
def warp_homography(
    image: Float[Array, "H W C"],
    homography: Float[Array, "3 3"],
    size: tuple[int, int] | None = None,
    *,
    fill: Scalar | None = 0.0,
) -> tuple[Float[Array, "h w C"], Bool[Array, "h w"]]:
    """Samples `image` at `homography @ (x, y, 1)` for every pixel of the result.

    Args:
        image: The source image.
        homography: From the result's pixels to those of `image`. Its sign counts: a point whose third coordinate is
            not positive is behind the source camera.
        size: The result's `(height, width)`; by default that of `image`.
        fill: The value of every pixel outside the frame, or None to repeat the edge.

    Returns:
        The warped image, and where the source sees it.
    """
    y, x = jnp.indices(size or image.shape[:2], dtype=jnp.float32)
    return _sample_rays(image, [row[0] * x + row[1] * y + row[2] for row in homography], fill)


def pixels_of(rays: list[Float[Array, "h w"]]) -> list[Float[Array, "h w"]]:
    """The x and y of homogeneous pixels, given as their three coordinates. Those behind the camera land outside."""
    return [jnp.where(rays[2] > 0, divide(coordinate, rays[2]), -2) for coordinate in rays[:2]]


def _sample_rays(
    image: Float[Array, "H W C"], rays: list[Float[Array, "h w"]], fill: Scalar | None
) -> tuple[Float[Array, "h w C"], Bool[Array, "h w"]]:
    x, y = materialize(pixels_of(rays))
    return sample_at(image, x, y, fill=fill), inside(jnp.stack([x, y], axis=-1), *image.shape[:2])


@batched
def warp_by_depth(
    image: Float[Array, "H W C"],
    reference: Camera,
    source: Camera,
    depths: Float[Array, "h w D"],
    *,
    fill: Scalar | None = 0.0,
) -> tuple[Float[Array, "h w D C"], Bool[Array, "h w D"]]:
    """`plane_sweep_volume` in which every pixel of the reference view has depths of its own.

    `fill` is the value of every pixel outside the source's frame, or None to repeat the edge.
    """
    at_infinity = plane_homography(reference, source, jnp.inf)
    epipole = transform(source.intrinsics, relative_pose(reference, source)[1])
    y, x = jnp.indices((*depths.shape[:2], 1), dtype=jnp.float32)[:2]
    rays = [row[0] * x + row[1] * y + row[2] + shift / depths for row, shift in zip(at_infinity, epipole, strict=True)]
    warped, seen = _sample_rays(image, [ray.reshape(len(depths), -1) for ray in rays], fill)
    return warped.reshape(*depths.shape, -1), seen.reshape(depths.shape)


@batched
def plane_sweep_volume(
    image: Float[Array, "H W C"],
    reference: Camera,
    source: Camera,
    depths: Float[Array, " D"],
    size: tuple[int, int] | None = None,
) -> tuple[Float[Array, "h w D C"], Bool[Array, "h w D"]]:
    """Warps a source image, or its features, onto the reference view once for each depth.

    Args:
        image: What `source` sees.
        reference: The camera of the result.
        source: The camera of `image`.
        depths: Of planes parallel to the reference image; see `depth_planes`.
        size: The reference view's `(height, width)`; by default that of `image`.

    Returns:
        The warped values, zero outside the source image, and where the source sees them.

    References:
        Collins, "A Space-Sweep Approach to True Multi-Image Matching", CVPR 1996.
    """
    return warp_by_depth(image, reference, source, jnp.broadcast_to(depths, (*(size or image.shape[:2]), len(depths))))


@batched
def seen_by_any(depth: Float[Array, "H W"], cameras: Annotated[Camera, "V"]) -> Bool[Array, "H W"]:
    """Whether the point of each pixel of the first camera is in the frame of another. Occlusion is not looked at."""
    return count_seeing(depth, cameras) > 0


@batched
def count_seeing(depth: Float[Array, "H W"], cameras: Annotated[Camera, "V"]) -> Int[Array, "H W"]:
    """How many other cameras have the point of each pixel of the first in their frame."""

    def seen_by(source: Camera) -> Bool[Array, "H W"]:
        return warp_by_depth(depth[..., None], cameras.select(0), source, depth[..., None])[1][..., 0]

    return jax.lax.map(seen_by, cameras.select(slice(1, None))).sum(axis=0)

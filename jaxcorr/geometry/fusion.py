"""Checking a depth map against that of another view, and the normals of its surface."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr.geometry.cameras import Camera, divide, project, transform, unproject
from jaxcorr.geometry.rendering import render_depth
from jaxcorr.ops import Scalar, batched, inside, length, pixel_grid


class Votes(NamedTuple):
    """What another view says of each pixel's point.

    Attributes:
        agrees: It has a point at the same place.
        depth: That point's depth in this view, or 0.
        sees_through: It sees a surface behind the point, which thus violates its free space.
        occludes: It has a point in front of this one, which would hide it.
    """

    agrees: Bool[Array, "*B H W"]
    depth: Float[Array, "*B H W"]
    sees_through: Bool[Array, "*B H W"]
    occludes: Bool[Array, "*B H W"]


def _land(
    depth: Float[Array, "H W"], known: Bool[Array, "H W"], own: Camera, other: Camera, size: tuple[int, ...]
) -> tuple[Array, ...]:
    """Where the points land in the other view: nearest row and column, exact place, depth, and whether in sight."""
    pixels, there = project(other, unproject(own, pixel_grid(*depth.shape), depth))
    column, row = jnp.unstack(jnp.round(jnp.clip(pixels, 0, jnp.array(size[::-1]) - 1)).astype(int), axis=-1)
    return row, column, pixels, there, known & (there > 0) & inside(pixels, *size)


def _round_trip(own: tuple[Array, Array, Camera], other: tuple[Array, Array, Camera]) -> tuple[Array, ...]:
    """Follows each point to the other view's surface and back. A view is a depth, its mask and a camera.

    Returns:
        The depth in the other view of the point and of that surface; the surface's depth here, and by how many pixels
        it misses; and whether the other view has a depth there.
    """
    (depth, _, camera), (other_depth, other_known, other_camera) = own, other
    row, column, spots, there, in_sight = _land(*own, other_camera, other_depth.shape)
    found = other_depth[row, column]
    back, here = project(camera, unproject(other_camera, spots, found))
    return there, found, here, length(back - pixel_grid(*depth.shape)), in_sight & other_known[row, column]


@batched
def compare_depths(
    depth: Float[Array, "H W"],
    known: Bool[Array, "H W"],
    camera: Camera,
    other_depth: Float[Array, "h w"],
    other_known: Bool[Array, "h w"],
    other_camera: Camera,
    *,
    pixels: Scalar = 1.0,
    tolerance: Scalar = 0.01,
) -> Votes:
    """The vote of another view on each known pixel.

    Two points are the same if the other's, seen from here, is within `pixels` of this one, and their depths differ by
    less than the share `tolerance`. Beyond that share, one is in front of the other.

    References:
        Merrell et al., "Real-Time Visibility-Based Fusion of Depth Maps", ICCV 2007.
    """
    there, found, here, miss, in_sight = _round_trip((depth, known, camera), (other_depth, other_known, other_camera))
    agrees = in_sight & (miss < pixels) & (jnp.abs(here - depth) < tolerance * depth)

    front, arrives = render_depth(other_depth, other_known, other_camera, camera, depth.shape)
    sees_through = in_sight & (there < (1 - tolerance) * found)
    occludes = known & arrives & (front < (1 - tolerance) * depth)
    return Votes(agrees, jnp.where(agrees, here, 0), sees_through & ~agrees, occludes & ~agrees)


@batched
def depth_consistency(
    depth: Float[Array, "H W"],
    known: Bool[Array, "H W"],
    camera: Camera,
    other_depth: Float[Array, "h w"],
    other_known: Bool[Array, "h w"],
    other_camera: Camera,
) -> Float[Array, "H W"]:
    """A graded vote: `exp(-(miss + 200 * gap))`, of the two errors that `compare_depths` limits; 0 out of sight.

    In its sum over the views, a few close matches count as much as many rough ones.

    References:
        Yan et al., "Dense Hybrid Recurrent Multi-view Stereo Net with Dynamic Consistency Checking", ECCV 2020.
    """
    *_, here, miss, in_sight = _round_trip((depth, known, camera), (other_depth, other_known, other_camera))
    return jnp.where(in_sight, jnp.exp(-miss - 200 * jnp.abs(divide(here, depth) - 1)), 0)


@batched
def surface_normals(
    depth: Float[Array, "H W"], known: Bool[Array, "H W"], camera: Camera, *, reach: int = 3
) -> Float[Array, "H W 3"]:
    """Unit normals in the world's axes, towards the camera, from the points `reach` pixels away.

    Along each axis it takes the side closer in depth, so as not to cross an edge. A lone point faces the camera.
    """
    height, width = depth.shape
    local = Camera.at_origin(camera.intrinsics)
    points = unproject(local, pixel_grid(height, width), depth)
    around = jnp.pad(jnp.concatenate([points, known[..., None]], axis=-1), ((reach, reach), (reach, reach), (0, 0)))

    def tangent(dx: int, dy: int) -> Float[Array, "H W 3"]:
        sides = [around[reach + s * dy :, reach + s * dx :][:height, :width] for s in (reach, -reach)]
        steps = [sign * (side[..., :3] - points) * side[..., 3:] for sign, side in zip((1, -1), sides, strict=True)]
        jumps = [
            jnp.where(side[..., 3:] > 0, jnp.abs(step[..., 2:]), jnp.inf)
            for side, step in zip(sides, steps, strict=True)
        ]
        return jnp.where(jumps[0] <= jumps[1], *steps) / jnp.where(known, depth, 1)[..., None]

    normals = jnp.cross(tangent(0, 1), tangent(1, 0))
    rays = unproject(local, pixel_grid(height, width), jnp.ones_like(depth))
    normals = jnp.where((normals == 0).all(axis=-1, keepdims=True), -rays, normals)
    return transform(camera.rotation.T, normals / jnp.linalg.norm(normals, axis=-1, keepdims=True))

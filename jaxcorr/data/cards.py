"""Random multi-view scenes for training: tilted, textured cards before a backdrop, ray-cast, so that depth is exact."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, ops
from jaxcorr.data.surfaces import cover, paint, random_centres
from jaxcorr.geometry import Camera, Views
from jaxcorr.geometry.cameras import transform
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize


class DepthScene(NamedTuple):
    """Views in 0..1, and the depth of each. That of the first lies within their range."""

    views: Views
    depths: Float[Array, "V H W"]


def _look_at(intrinsics: Array, centre: Float[Array, "3"], target: Float[Array, "3"], roll: Array) -> Camera:
    forward = (target - centre) / jnp.linalg.norm(target - centre)
    right = jnp.cross(jnp.stack([roll, 1.0, 0.0]), forward)
    right /= jnp.linalg.norm(right)
    rotation = jnp.stack([right, jnp.cross(forward, right), forward])
    return Camera(intrinsics, rotation, -transform(rotation, centre))


@functools.partial(jax.jit, static_argnames=("size", "sources", "shapes"))
def depth_scene(
    key: PRNGKeyArray, size: tuple[int, int], *, sources: int = 2, shapes: int = 8, parallax: Scalar = 0.25
) -> DepthScene:
    """A reference view at the origin, and sources around it that turn towards the scene. For a batch, use `jax.vmap`.

    Args:
        key: It decides everything.
        size: `(height, width)`.
        sources: At least 1.
        shapes: How many cards there are. They may cut through each other.
        parallax: From the near to the far end of the range, a point moves in each source by half of this share of
            the longer side, up to all of it.

    Examples:
        >>> depth_scene(jax.random.key(0), (12, 16)).views.images.shape
        (3, 12, 16, 3)
    """
    if sources < 1:
        raise ValueError(f"Depth needs at least 1 source view, got {sources}.")
    keys, grid, side = jax.random.split(key, 7), ops.pixel_grid(*size), max(size)
    anchors, middle = random_centres(keys[0], size, shapes), (jnp.array(size[::-1]) - 1) / 2
    zoom, span = jax.random.uniform(keys[1], (2,))
    focal, far = side * 2**zoom, 1.8 + span  # The near end is at 1.
    intrinsics = jnp.diag(jnp.stack([focal, focal, 1.0])).at[:2, 2].set(middle)

    # On a plane, inverse depth is linear in the reference image. It must stay in range wherever the layer can be.
    levels = jax.random.uniform(keys[2], (1 + shapes,), minval=0.02, maxval=0.98)
    levels = 0.75 * levels[0] + (1 - 0.75 * levels[0]) * levels.at[0].set(0)  # Cards lie before the backdrop.
    reach = jnp.full(1 + shapes, side / 2).at[0].set(sum(size))
    slopes = (jnp.minimum(levels, 1 - levels) / reach)[:, None] * jax.random.uniform(
        keys[3], (1 + shapes, 2), minval=-1
    )
    at_middle = levels + (slopes * (middle - anchors)).sum(axis=1)
    normals = (1 - 1 / far) * jnp.column_stack([focal * slopes, at_middle]) + jnp.array([0, 0, 1 / far])

    turn, length, rise, roll = jax.random.uniform(keys[4], (4, sources))
    angle = 2 * jnp.pi * (turn[0] + (jnp.arange(sources) + turn / 2) / sources)
    baseline = (1 + length) / 2 * parallax * side / (focal * (1 - 1 / far))
    centres = baseline[:, None] * jnp.column_stack([jnp.cos(angle), jnp.sin(angle), (rise - 0.5) / 2])
    target = jnp.array([0, 0, 2 / (1 + 1 / far)])
    cameras = jax.vmap(_look_at, (None, 0, None, 0))(
        intrinsics, jnp.pad(centres, ((1, 0), (0, 0))), target, jnp.pad((roll - 0.5) / 4, (1, 0))
    )

    def render(camera: Camera) -> tuple[Float[Array, "H W 3"], Float[Array, "H W"]]:
        centre = geometry.camera_centre(camera)
        rays = materialize(geometry.unproject(camera, grid, jnp.ones(size)) - centre)
        facing = jnp.moveaxis(transform(normals, rays), -1, 0)
        depths = (1 - transform(normals, centre))[:, None, None] / jnp.maximum(facing, 1e-3)
        points = centre + depths[..., None] * rays
        origins = materialize(focal * points[..., :2] / points[..., 2:] + middle - anchors[:, None, None])
        solid = cover(keys[5], origins) & (points[..., 2] >= 1) & (points[..., 2] <= far) & (depths > 0)
        layer = jnp.where(solid.at[0].set(True), depths, jnp.inf).argmin(axis=0)
        image = paint(keys[6], len(anchors), layer, jnp.take_along_axis(origins, layer[None, ..., None], axis=0)[0])
        return ops.gaussian_filter(image, 0.5), jnp.take_along_axis(depths, layer[None], axis=0)[0]

    images, depths = jax.vmap(render)(cameras)
    return DepthScene(Views(images, cameras, jnp.stack([1.0, far])), depths)

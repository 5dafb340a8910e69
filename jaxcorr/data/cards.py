"""Random multi-view scenes for training: tilted, textured cards before a backdrop, ray-cast, so that depth is exact."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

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


class MovingScene(NamedTuple):
    """Two moments of a stereo rig, and the truth at the pixels of the first left image.

    Attributes:
        left: The two images, in 0..1.
        right: Those of the camera that is `baseline` to the right.
        depths: What the two left images see.
        intrinsics: Of all four.
        baseline: In the unit of the depths.
        flow: From the first left image to the second.
        next_depth: Of each point at the second moment.
        rotation: With `translation`, it takes a point at rest from the first left camera's coordinates to the second's.
        translation: See `rotation`.
        independent: Each point's own motion, in the first left camera's coordinates.
    """

    left: Float[Array, "2 H W 3"]
    right: Float[Array, "2 H W 3"]
    depths: Float[Array, "2 H W"]
    intrinsics: Float[Array, "3 3"]
    baseline: Float[Array, ""]
    flow: Float[Array, "H W 2"]
    next_depth: Float[Array, "H W"]
    rotation: Float[Array, "3 3"]
    translation: Float[Array, "3"]
    independent: Float[Array, "H W 3"]


class _Cards(NamedTuple):
    """Layer `i` is the plane `normals[i] @ X = 1`, and lies between the depths 1 and `far`. Layer 0 is the backdrop."""

    intrinsics: Float[Array, "3 3"]
    far: Float[Array, ""]
    anchors: Float[Array, "L 2"]
    normals: Float[Array, "L 3"]
    outlines: PRNGKeyArray
    textures: PRNGKeyArray

    def render(
        self, camera: Camera, size: tuple[int, int], shifts: Float[Array, "L 3"] | None = None
    ) -> tuple[Float[Array, "H W 3"], Float[Array, "H W"], Int[Array, "H W"]]:
        """The image, its depth and each pixel's layer, after the layers have moved by `shifts`."""
        centre, focal, middle = geometry.camera_centre(camera), self.intrinsics[0, 0], self.intrinsics[:2, 2]
        rays = materialize(geometry.unproject(camera, ops.pixel_grid(*size), jnp.ones(size)) - centre)
        facing, gaps = jnp.moveaxis(transform(self.normals, rays), -1, 0), 1 - transform(self.normals, centre)
        if shifts is not None:  # To each layer, it is the camera that has moved the other way.
            centre, gaps = centre - shifts[:, None, None], gaps + (self.normals * shifts).sum(axis=1)
        depths = gaps[:, None, None] / jnp.maximum(facing, 1e-3)
        points = centre + depths[..., None] * rays
        origins = materialize(focal * points[..., :2] / points[..., 2:] + middle - self.anchors[:, None, None])
        solid = cover(self.outlines, origins) & (points[..., 2] >= 1) & (points[..., 2] <= self.far) & (depths > 0)
        layer = jnp.where(solid.at[0].set(True), depths, jnp.inf).argmin(axis=0)
        origin = jnp.take_along_axis(origins, layer[None, ..., None], axis=0)[0]
        image = ops.gaussian_filter(paint(self.textures, len(self.anchors), layer, origin), 0.5)
        return image, jnp.take_along_axis(depths, layer[None], axis=0)[0], layer


def _random_cards(keys: PRNGKeyArray, size: tuple[int, int], shapes: int) -> _Cards:
    """Takes seven keys, and leaves the fifth to the cameras."""
    side = max(size)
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
    return _Cards(intrinsics, far, anchors, normals, keys[5], keys[6])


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
    keys, side = jax.random.split(key, 7), max(size)
    cards = _random_cards(keys, size, shapes)
    intrinsics, focal, far = cards.intrinsics, cards.intrinsics[0, 0], cards.far

    turn, length, rise, roll = jax.random.uniform(keys[4], (4, sources))
    angle = 2 * jnp.pi * (turn[0] + (jnp.arange(sources) + turn / 2) / sources)
    baseline = (1 + length) / 2 * parallax * side / (focal * (1 - 1 / far))
    centres = baseline[:, None] * jnp.column_stack([jnp.cos(angle), jnp.sin(angle), (rise - 0.5) / 2])
    target = jnp.array([0, 0, 2 / (1 + 1 / far)])
    cameras = jax.vmap(_look_at, (None, 0, None, 0))(
        intrinsics, jnp.pad(centres, ((1, 0), (0, 0))), target, jnp.pad((roll - 0.5) / 4, (1, 0))
    )

    images, depths, _ = jax.vmap(lambda camera: cards.render(camera, size))(cameras)
    return DepthScene(Views(images, cameras, jnp.stack([1.0, far])), depths)


@functools.partial(jax.jit, static_argnames=("size", "shapes", "movers"))
def moving_scene(
    key: PRNGKeyArray,
    size: tuple[int, int],
    *,
    shapes: int = 8,
    movers: int = 3,
    speed: Scalar = 8.0,
    disparity: Scalar = 24.0,
) -> MovingScene:
    """The cards of `depth_scene`, of which some move, before a stereo rig that moves and turns.

    Args:
        key: It decides everything.
        size: `(height, width)`.
        shapes: How many cards there are.
        movers: How many of them move.
        speed: The typical flow, in pixels, that each of the motions gives the nearest points along each axis.
        disparity: That of the nearest points at the first moment.

    Examples:
        >>> moving_scene(jax.random.key(0), (12, 16)).independent.shape
        (12, 16, 3)
    """
    keys = jax.random.split(key, 7)
    cards = _random_cards(keys, size, shapes)
    intrinsics, focal = cards.intrinsics, cards.intrinsics[0, 0]
    steps = speed / focal * jax.random.normal(keys[4], (2 + shapes, 3)) * jnp.array([1, 1, 2])
    centre, turn, baseline = steps[0], steps[-1] / 2, disparity / focal
    shifts = steps[:-1].at[0].set(0) * (jnp.arange(1 + shapes) <= movers)[:, None]
    first, second = Camera.at_origin(intrinsics), _look_at(intrinsics, centre, centre + turn.at[2].set(1), turn[2])

    rights = [camera._replace(translation=camera.translation.at[0].add(-baseline)) for camera in (first, second)]
    cameras = jax.tree.map(lambda *fields: jnp.stack(fields), first, second, *rights)
    images, depths, layers = jax.vmap(lambda camera, time: cards.render(camera, size, time * shifts))(
        cameras, jnp.array([0, 1, 0, 1])
    )
    own = shifts[layers[0]]
    pixels, next_depth = geometry.project(second, geometry.depth_to_points(depths[0], first) + own)
    flow = pixels - ops.pixel_grid(*size)
    return MovingScene(images[:2], images[2:], depths[:2], intrinsics, baseline, flow, next_depth, *second[1:], own)

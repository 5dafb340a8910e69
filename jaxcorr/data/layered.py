"""Random scenes for training: textured shapes in layers before a backdrop, each under an affine motion of its own.

Everything is a function of a point's position in the first frame, so flow and occlusion are exact.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.data.surfaces import apply, cover, paint, random_centres
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize


class FlowScene(NamedTuple):
    """Frames in 0..1, the flow from each to the next, and the pixels that the next one still shows."""

    frames: Float[Array, "T H W 3"]
    flow: Float[Array, "T-1 H W 2"]
    visible: Bool[Array, "T-1 H W"]


class StereoScene(NamedTuple):
    """A rectified pair in 0..1, the left image's disparity, and its pixels that the right one also shows."""

    left: Float[Array, "H W 3"]
    right: Float[Array, "H W 3"]
    disparity: Float[Array, "H W"]
    visible: Bool[Array, "H W"]


class _Motion(NamedTuple):
    """Each layer's point `centre + p` moves by `velocity + gradient @ p` in a step. Layer 0 is the backdrop."""

    centre: Float[Array, "L 2"]
    velocity: Float[Array, "L 2"]
    gradient: Float[Array, "L 2 2"]

    def select(self, layer: Int[Array, "H W"]) -> "_Motion":
        return _Motion(*(field[layer] for field in self))

    def origin(self, points: Float[Array, "... 2"], time: Array) -> Float[Array, "... 2"]:
        """The `p` of what is at these points at this time."""
        (a, b), (c, d) = jnp.moveaxis(jnp.eye(2) + time * self.gradient, (-2, -1), (0, 1))
        x, y = jnp.moveaxis(points - self.centre - time * self.velocity, -1, 0)
        return jnp.stack([d * x - b * y, a * y - c * x], axis=-1) / (a * d - b * c)[..., None]


def _front_layer(key: PRNGKeyArray, motion: _Motion, points: Float[Array, "H W 2"], time: Array) -> Int[Array, "H W"]:
    """The last layer that covers each point."""
    covered = cover(key, jax.vmap(lambda own: own.origin(points, time))(materialize(motion)))
    return (covered * jnp.arange(len(covered))[:, None, None]).max(axis=0)


def _render(key: PRNGKeyArray, motion: _Motion, size: tuple[int, int], frames: int) -> FlowScene:
    (shapes, textures), grid = jax.random.split(key), ops.pixel_grid(*size)

    def frame(time: Array) -> tuple[Array, Array, Array]:
        layer = _front_layer(shapes, motion, grid, time)
        own = motion.select(layer)
        origin = materialize(own.origin(grid, time))
        flow = materialize(own.velocity + apply(own.gradient, origin))
        covered = _front_layer(shapes, motion, grid + flow, time + 1) > layer
        image = paint(textures, len(motion.centre), layer, origin)
        return ops.gaussian_filter(image, 0.5), flow, ops.inside(grid + flow, *size) & ~covered

    images, flow, visible = jax.vmap(frame)(jnp.arange(frames, dtype=float))
    return FlowScene(images, flow[:-1], visible[:-1])


@functools.partial(jax.jit, static_argnames=("size", "frames", "shapes"))
def flow_scene(
    key: PRNGKeyArray, size: tuple[int, int], *, frames: int = 2, shapes: int = 8, speed: Scalar = 16.0
) -> FlowScene:
    """A clip in which every point keeps its velocity. For a batch, use `jax.vmap` over keys.

    Args:
        key: It decides everything.
        size: `(height, width)`.
        frames: At least 2.
        shapes: How many there are before the backdrop.
        speed: Each scene draws its typical speed, in pixels a frame, between a sixteenth of this and this.

    Examples:
        >>> flow_scene(jax.random.key(0), (12, 16), frames=3).flow.shape
        (2, 12, 16, 2)
    """
    if frames < 2:
        raise ValueError(f"Flow needs at least 2 frames, got {frames}.")
    keys = jax.random.split(key, 5)
    centres = random_centres(keys[0], size, shapes)
    typical = speed * 16 ** -(jax.random.uniform(keys[1]) ** 2)
    steps = typical / 2 * jax.random.normal(keys[2], (1 + shapes, 2))
    velocity = steps.at[1:].add(steps[0])  # The camera moves them all.
    zoom, turn, shear, stretch = jax.random.normal(keys[3], (4, 1 + shapes)) * jnp.array([[1], [1], [0.3], [0.3]])
    gradient = jnp.stack([zoom + stretch, shear - turn, shear + turn, zoom - stretch], axis=-1).reshape(-1, 2, 2)
    limit = 0.3 / frames  # No layer may fold over within the clip.
    gradient = jnp.clip(gradient * typical / (2 * max(size)), -limit, limit)
    return _render(keys[4], _Motion(centres, velocity, gradient), size, frames)


@functools.partial(jax.jit, static_argnames=("size", "shapes"))
def stereo_scene(
    key: PRNGKeyArray, size: tuple[int, int], *, shapes: int = 8, max_disparity: Scalar = 32.0
) -> StereoScene:
    """Slanted planes, nearer ones in front, with disparities in `0..max_disparity - 1`. See `flow_scene`."""
    keys = jax.random.split(key, 4)
    centres = random_centres(keys[0], size, shapes)
    middle = (max_disparity - 1) * jnp.sort(jax.random.uniform(keys[1], (1 + shapes,)))
    steepest = jnp.minimum(jnp.minimum(middle, max_disparity - 1 - middle) / sum(size), 0.3)
    slopes = steepest[:, None] * jax.random.uniform(keys[2], (1 + shapes, 2), minval=-1)
    motion = _Motion(centres, jnp.stack([-middle, 0 * middle], axis=1), jnp.stack([slopes, 0 * slopes], axis=1))
    (left, right), (flow,), (visible,) = _render(keys[3], motion, size, 2)
    return StereoScene(left, right, -flow[..., 0], visible)

"""Seeing a depth map from another camera."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcorr.geometry.cameras import Camera, project, unproject
from jaxcorr.ops import batched, inside, pixel_grid


@batched
def render_depth(
    depth: Float[Array, "H W"],
    known: Bool[Array, "H W"],
    camera: Camera,
    target: Camera,
    size: tuple[int, ...] | None = None,
) -> tuple[Float[Array, "h w"], Bool[Array, "h w"]]:
    """A z-buffer: each known point goes to the nearest pixel of `target`, which keeps the one in front.

    Args:
        depth: What `camera` sees.
        known: Which of its pixels have a point.
        camera: That of `depth`.
        target: That of the result.
        size: The result's `(height, width)`; by default that of `depth`.

    Returns:
        The depth, and a mask that is false, with depth 0, where no point lands.

    Examples:
        >>> camera, depth = Camera.at_origin(jnp.eye(3)), jnp.array([[1.0, 8.0, 8.0]])
        >>> render_depth(depth, depth > 0, camera, camera._replace(translation=jnp.array([1.0, 0, 0])))[0].tolist()
        [[0.0, 1.0, 8.0]]
    """
    height, width = size or depth.shape
    pixels, there = project(target, unproject(camera, pixel_grid(*depth.shape), depth))
    pixels = jnp.round(pixels)
    arrives = known & (there > 0) & inside(pixels, height, width)
    column, row = jnp.unstack(jnp.where(arrives[..., None], pixels, 0).astype(int), axis=-1)
    front = jnp.full((height, width), jnp.inf, there.dtype).at[row, column].min(jnp.where(arrives, there, jnp.inf))
    return jnp.where(front < jnp.inf, front, 0), front < jnp.inf

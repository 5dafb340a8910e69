"""Generated multi-view scenes with the faults of real photos, for networks that must learn from them alone."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxcorr import geometry, ops
from jaxcorr.data import augment, cards
from jaxcorr.data.surfaces import apply
from jaxcorr.geometry import Views
from jaxcorr.ops import Scalar
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import shifts

_MARKS = 8
_BLUR_RADIUS = 3


@functools.partial(jax.jit, static_argnames=("size", "sources", "shapes"))
def photo_scene(
    key: PRNGKeyArray,
    size: tuple[int, int],
    *,
    sources: int = 3,
    shapes: int = 5,
    parallax: Scalar = 0.25,
    pose_error: Scalar = 2.0,
) -> cards.DepthScene:
    """A `cards.depth_scene` with fainter texture, straight edges, gloss, blur, changing exposure, noise and 8 bits.

    How strong each fault is differs widely between scenes.

    Args:
        key: It decides everything.
        size: `(height, width)`.
        sources: At least 1.
        shapes: How many cards there are.
        parallax: As in `cards.depth_scene`.
        pose_error: The sources' cameras are wrong by up to this many pixels along each axis, mostly by far less.

    Examples:
        >>> photo_scene(jax.random.key(0), (12, 16), sources=1, shapes=1).views.images.shape
        (2, 12, 16, 3)
    """
    keys = jax.random.split(key, 6)
    views, depths = cards.depth_scene(keys[0], size, sources=sources, shapes=shapes, parallax=parallax)
    faintness, blur, noise, gloss, error, colour = jax.random.uniform(keys[1], (6,))

    mean = views.images.mean()
    images = mean + (views.images - mean) * 5 ** -(faintness**2)
    images = jnp.where(colour < 0.1, images.mean(axis=-1, keepdims=True), images)
    points = geometry.depth_to_points(depths, views.cameras) * views.cameras.intrinsics[0, 0, 0] / depths[0].mean()
    images = materialize(images * _marks(keys[2], materialize(points), max(size))[..., None])
    images = augment.jitter_colours(keys[3], images, strength=0.25, hue=0.01, separately=0.4)
    develop = functools.partial(_develop, blur=2.5 * blur**2, noise=0.001 * 25**noise, gloss=0.08 * gloss**2)
    images = jax.vmap(develop)(jax.random.split(keys[4], 1 + sources), images)

    offsets = pose_error * error**2 * jax.random.uniform(keys[5], (1 + sources, 2), minval=-1).at[0].set(0)
    return cards.DepthScene(Views(images, geometry.crop_camera(views.cameras, offsets), views.depth_range), depths)


def _marks(key: PRNGKeyArray, points: Float[Array, "V H W 3"], side: int) -> Float[Array, "V H W"]:
    """Factors that draw shadows, seams and stripes where random slabs cut the `points`, whose unit is about a pixel."""
    normals, (place, width, softness, strength, period) = (
        draw(part, shape)
        for draw, part, shape in zip(
            (jax.random.normal, jax.random.uniform), jax.random.split(key), ((_MARKS, 3), (5, _MARKS)), strict=True
        )
    )
    normals *= jnp.array([1, 1, 0.5]) / jnp.linalg.norm(normals[:, :2], axis=-1, keepdims=True)
    across = apply(normals, points - points[0].mean(axis=(0, 1))) + side * (place - 0.5)
    spacing = 8 * 6 ** period[0]  # The first slab repeats.
    across = across.at[..., 0].set(jnp.where(jnp.abs(across[..., 0]) < side / 5, across[..., 0] % spacing, side))
    inside = (side**width - jnp.abs(across)) / (0.7 * 30 ** (softness**3))
    return jnp.exp((0.5 * (2 * strength - 1) ** 3 * (1 + inside.clip(-1, 1)) / 2).sum(axis=-1))


def _develop(
    key: PRNGKeyArray, image: Float[Array, "H W 3"], blur: Scalar, noise: Scalar, gloss: Scalar
) -> Float[Array, "H W 3"]:
    """What one camera makes of the light."""
    keys, (height, width) = jax.random.split(key, 4), image.shape[:2]
    image += gloss * ops.resize(jax.random.normal(keys[0], (height // 40 + 2, width // 40 + 2, 1)), (height, width))
    offsets = jnp.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1)
    for axis, spread in enumerate(0.2 + blur * jax.random.uniform(keys[1], (2,))):
        taps = jax.nn.softmax(-((offsets / spread) ** 2) / 2)
        terms = list(map(jnp.multiply, materialize(taps), shifts(image, _BLUR_RADIUS, axis)))
        image = materialize(sum(terms[1:], terms[0]))
    # Demosaicing and compression leave blotches as well as grain.
    grain = jax.random.uniform(keys[2], (height, width, 1), minval=-1)
    blotches = jax.random.uniform(keys[3], (height // 3 + 1, width // 3 + 1, 3), minval=-1)
    image += noise * (1.5 * grain + ops.resize(blotches, (height, width)))
    return jnp.round(255 * image.clip(0, 1)) / 255

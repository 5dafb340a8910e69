"""The random shapes and textures of generated scenes, as functions of a point's offset from its layer's centre."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.ops.barrier import materialize

_SIDES = 7
_NOISE_SIZE = 32
_WAVELENGTHS = (2.0, 5.0, 12.0, 30.0)


def apply(matrix: Float[Array, "... I J"], vectors: Float[Array, "... J"]) -> Float[Array, "... I"]:
    """Written out, the product keeps full precision on every device."""
    return functools.reduce(jnp.add, (matrix[..., j] * vectors[..., j, None] for j in range(matrix.shape[-1])))


def _random_maps(key: PRNGKeyArray, count: int, stretch: float) -> Float[Array, "L 2 2"]:
    """A turn, and then a stretch that keeps areas."""
    turn, length = jax.random.uniform(key, (2, count), minval=-1)
    cos, sin, factor = jnp.cos(jnp.pi * turn), jnp.sin(jnp.pi * turn), stretch**length
    return jnp.stack([jnp.stack([cos, sin], -1) * factor[:, None], jnp.stack([-sin, cos], -1) / factor[:, None]], 1)


def random_centres(key: PRNGKeyArray, size: tuple[int, int], shapes: int) -> Float[Array, "L 2"]:
    """The backdrop's, and then the shapes'."""
    if shapes < 0 or min(size) < 1:
        raise ValueError(f"Need a positive size and 0 or more shapes, got {size} and {shapes}.")
    return jax.random.uniform(key, (1 + shapes, 2)) * (jnp.array(size[::-1]) - 1)


def cover(key: PRNGKeyArray, origins: Float[Array, "L H W 2"]) -> Bool[Array, "L H W"]:
    """Whether each layer has its shape there. A shape is a stretched polygon with wavy sides, and perhaps a hole."""
    count, keys = len(origins), jax.random.split(key, 3)
    size, waviness, hole = jax.random.uniform(keys[0], (3, count))
    maps = _random_maps(keys[1], count, 3.0) / (min(origins.shape[1:3]) * 0.04 * 8**size)[:, None, None]
    angles = 2 * jnp.pi * (jnp.arange(_SIDES) + 2 * jax.random.uniform(keys[2], (count, _SIDES))) / _SIDES
    normals = jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=-1)

    def covers(origin: Array, map: Array, normals: Array, waviness: Array, hole: Array) -> Bool[Array, "H W"]:
        local = apply(map, origin)
        local = materialize(local + 0.4 * waviness**2 * jnp.sin(3 * local[..., ::-1]))
        reach = functools.reduce(jnp.maximum, jnp.unstack(apply(normals, local), axis=-1))
        return (reach < 1) & (reach > 3 * hole - 2.2)

    return materialize(jax.vmap(covers)(origins, *materialize((maps, normals, waviness, hole))))


def paint(key: PRNGKeyArray, count: int, layer: Int[Array, "H W"], origin: Float[Array, "H W 2"]) -> Array:
    """Noise at several scales, from smooth to patches with edges.

    As in photos, contrast differs widely between surfaces and within them. A network that has never seen a flat region
    takes one for fast motion.
    """
    keys = jax.random.split(key, 7)
    noise = jnp.pad(jax.random.normal(keys[0], (_NOISE_SIZE, _NOISE_SIZE, 3)), ((0, 1), (0, 1), (0, 0)), mode="wrap")
    strengths = 0.2 * jax.random.uniform(keys[1], (len(_WAVELENGTHS), count, 1)) ** 2 + 0.01
    zoom, hardness, colourfulness = jax.random.uniform(keys[2], (3, count, 1))
    maps = _random_maps(keys[3], count, 2.0) / 2 ** zoom[..., None]
    shifts = _NOISE_SIZE * jax.random.uniform(keys[4], (len(_WAVELENGTHS), count, 2))
    base = jax.random.normal(keys[5], (count, 3))
    faintness, patchiness = jax.random.uniform(keys[6], (2, count, 1))

    def tint(values: Array, share: Array) -> Array:
        return (1 - share) * values[..., :1] + share * values

    local, texture = apply(maps[layer], origin), jnp.zeros((*layer.shape, 3))
    for wavelength, strength, shift in zip(_WAVELENGTHS, strengths, shifts, strict=True):
        values = materialize(ops.sample(noise, materialize((local / wavelength + shift[layer]) % _NOISE_SIZE)))
        if wavelength == _WAVELENGTHS[-1]:  # The coarsest noise also says where the finer ones fade out.
            texture *= 2 * jax.nn.sigmoid(12 * patchiness[layer] * values[..., 2:])
        values = jnp.tanh(values * (wavelength / 2) ** hardness[layer])  # Edges stay about a pixel wide.
        texture += strength[layer] * tint(values, colourfulness[layer] / 2)
    return jnp.clip((0.45 + 0.25 * tint(base, colourfulness))[layer] + (32 ** -(faintness**2))[layer] * texture, 0, 1)

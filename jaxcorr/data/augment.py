"""Random changes to one training sample. They are pure functions of a key; for a batch, use `jax.vmap`.

The defaults are RAFT's.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.ops import Scalar


@jax.jit
def jitter_colours(
    key: PRNGKeyArray,
    frames: Float[Array, "T H W 3"],
    *,
    strength: Scalar = 0.4,
    hue: Scalar = 0.16,
    separately: Scalar = 0.2,
) -> Float[Array, "T H W 3"]:
    """Changes the brightness, contrast, saturation and hue of RGB frames in 0..1.

    Args:
        key: It decides everything.
        frames: Those of one sample.
        strength: The first three are each scaled by a factor within this of 1.
        hue: Colours turn about the grey axis by up to this share of a circle.
        separately: The chance that each frame gets changes of its own, and not all the same.
    """
    choice, amounts = jax.random.split(key)
    draws = jax.random.uniform(amounts, (4, len(frames), 1, 1, 1), minval=-1)
    *factors, turn = jnp.where(jax.random.uniform(choice) < separately, draws, draws[:, :1])
    brightness, contrast, saturation = (1 + strength * factor for factor in factors)
    grey, angle = frames.mean(axis=-1, keepdims=True), 2 * jnp.pi * hue * turn
    across = (jnp.roll(frames, 1, axis=-1) - jnp.roll(frames, -1, axis=-1)) / math.sqrt(3)
    frames = grey + saturation * (jnp.cos(angle) * (frames - grey) + jnp.sin(angle) * across)
    return jnp.clip(brightness * (grey.mean() + contrast * (frames - grey.mean())), 0, 1)


@jax.jit
def add_noise(key: PRNGKeyArray, frames: Float[Array, "*S"], *, deviation: Scalar = 0.01) -> Float[Array, "*S"]:
    """Adds a sensor's noise to frames in 0..1. Its standard deviation is drawn from 0 to `deviation`."""
    level, values = jax.random.split(key)
    noise = math.sqrt(3) * jax.random.uniform(values, frames.shape, minval=-1)
    return jnp.clip(frames + deviation * jax.random.uniform(level) * noise, 0, 1)


@jax.jit
def erase(
    key: PRNGKeyArray,
    image: Float[Array, "H W C"],
    *,
    chance: Scalar = 0.5,
    sides: tuple[Scalar, Scalar] = (50.0, 100.0),
) -> Float[Array, "H W C"]:
    """By this `chance`, covers one or two boxes with the mean colour. In a second frame, that imitates occlusion."""
    keys, size = jax.random.split(key, 3), jnp.array(image.shape[1::-1])
    corners = jax.random.uniform(keys[0], (2, 1, 1, 2)) * size
    extents = jax.random.uniform(keys[1], (2, 1, 1, 2), minval=sides[0], maxval=sides[1])
    used = jax.random.uniform(keys[2]) < chance * jnp.array([1, 0.5])
    offsets = ops.pixel_grid(*image.shape[:2]) + 1 - corners
    covered = ((offsets >= 0) & (offsets < extents)).all(axis=-1) & used[:, None, None]
    return jnp.where(covered.any(axis=0)[..., None], image.mean(axis=(0, 1)), image)


@functools.partial(jax.jit, static_argnames=("colour", "erasing"))
def disturb(
    key: PRNGKeyArray, frames: Float[Array, "T H W 3"], *, colour: float = 0.4, erasing: float = 0.0
) -> Float[Array, "T H W 3"]:
    """`jitter_colours` with the strength `colour`, and then `erase` in the last frame with the chance `erasing`."""
    (colour_key, erase_key), side = jax.random.split(key), min(min(frames.shape[1:3]) / 3, 100.0)
    frames = jitter_colours(colour_key, frames, strength=colour, hue=0.4 * colour)
    if not erasing:
        return frames
    return frames.at[-1].set(erase(erase_key, frames[-1], chance=erasing, sides=(side / 2, side)))


@functools.partial(jax.jit, static_argnames="cell")
def hide_superpixels(
    key: PRNGKeyArray, image: Float[Array, "H W C"], *, share: Scalar = 0.05, cell: int = 32
) -> Float[Array, "H W C"]:
    """Fills about this `share` of the `ops.superpixels` with noise. Unlike boxes, they end where objects do.

    References:
        Liu, Lyu, King and Xu, "SelFlow: Self-Supervised Learning of Optical Flow", CVPR 2019.
    """
    (choice, values), regions = jax.random.split(key), ops.superpixels(image, cell)
    chosen = jax.random.bernoulli(choice, share, (math.ceil(image.shape[0] / cell) * math.ceil(image.shape[1] / cell),))
    return jnp.where(chosen[regions][..., None], jax.random.uniform(values, image.shape), image)


@functools.partial(jax.jit, static_argnames="size")
def random_crop(
    key: PRNGKeyArray,
    frames: Float[Array, "T H W C"],
    flow: Float[Array, "H W 2"],
    valid: Bool[Array, "H W"],
    size: tuple[int, int],
    *,
    octaves: tuple[Scalar, Scalar] = (-0.2, 0.5),
    stretch: Scalar = 0.2,
    flip: tuple[Scalar, Scalar] = (0.5, 0.1),
    extent: Int[Array, "2"] | None = None,
    place: Float[Array, "2"] | None = None,
) -> tuple[Float[Array, "T h w C"], Float[Array, "h w 2"], Bool[Array, "h w"]]:
    """Scales, stretches, flips and crops frames with their flow and its mask, in one resampling.

    Flow is interpolated where all four neighbours are known, and else taken from the nearest pixel. So sparse truth is
    never mixed with unknown values, and keeps its density. Truth that is not finite counts as unknown.

    Args:
        key: It decides everything.
        frames: Those of one sample.
        flow: On the frames' grid.
        valid: Where it is known.
        size: The crop's `(height, width)`. Frames that are too small are scaled up to it.
        octaves: The range of the scale's logarithm to base 2.
        stretch: Each axis's scale varies by up to this many octaves more.
        flip: The chances of mirroring x and y.
        extent: The frames' own `(width, height)`, if they were padded at the right and the bottom to stack them.
        place: Where the crop lies along x and y, from 0 at the start to 1 at the end; by default anywhere.
    """
    if frames.ndim != 4 or flow.shape != (*frames.shape[1:3], 2) or valid.shape != flow.shape[:2]:
        raise ValueError(
            f"Need frames (T, H, W, C), flow (H, W, 2) and a mask (H, W), got {frames.shape}, {flow.shape} and "
            f"{valid.shape}."
        )
    keys, new = jax.random.split(key, 4), jnp.array(size[::-1])
    old = jnp.array(flow.shape[1::-1]) if extent is None else extent
    place = jax.random.uniform(keys[2], (2,)) if place is None else place
    zoom = jnp.maximum(2 ** jax.random.uniform(keys[0], minval=octaves[0], maxval=octaves[1]), (new / old).max())
    scale = jnp.maximum(zoom * 2 ** (stretch * jax.random.uniform(keys[1], (2,), minval=-1)), new / old)
    centre = new / scale / 2 - 0.5 + place * (old - new / scale)
    scale *= jnp.where(jax.random.uniform(keys[3], (2,)) < jnp.array(flip), -1, 1)
    points = centre + (ops.pixel_grid(*size) - (new - 1) / 2) / scale

    known = (valid.astype(bool) & jnp.isfinite(flow).all(axis=-1))[..., None]
    truth = jnp.concatenate([jnp.where(known, flow, 0), ~known], axis=-1)
    blended, nearest = ops.sample(truth, jnp.stack([points, jnp.round(points)]), fill=None)
    truth = jnp.where(blended[..., 2:] == 0, blended, nearest)
    return ops.sample(frames, points, fill=None), truth[..., :2] * scale, truth[..., 2] == 0

"""Conversions of pixel values."""

import math
from typing import TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched

Image: TypeAlias = Real[Array, "H W C"] | Real[Array, "H W"]
"""A colour, feature or grey image. With batch axes, a grey image needs its channel axis."""

_LUMA = (0.299, 0.587, 0.114)


@batched
def to_float(image: Image) -> Float[Array, "H W K"]:
    """Gives an image a channel axis, and scales uint8 and uint16 to 0..1. Other types keep their values."""
    image = jnp.atleast_3d(image)
    if image.dtype in (jnp.uint8, jnp.uint16):
        return image.astype(jnp.float32) / jnp.iinfo(image.dtype).max
    return image.astype(jnp.promote_types(image.dtype, jnp.float32))


@batched
def to_grey(image: Image) -> Float[Array, "H W 1"]:
    """The BT.601 luma of an RGB image; for any other number of channels, their mean. Scaled as by `to_float`."""
    image = to_float(image)
    if image.shape[-1] != 3:
        return image.mean(axis=-1, keepdims=True)
    return _LUMA[0] * image[..., :1] + _LUMA[1] * image[..., 1:2] + _LUMA[2] * image[..., 2:]


@batched
def contrast(images: Float[Array, "N H W C"]) -> Float[Array, ""]:
    """The standard deviation of the values of `N` images about each channel's mean. It is never zero."""
    # The floor, far below one step of 16 bits, keeps flat images and their gradients finite.
    return jnp.sqrt(jnp.mean((images - images.mean(axis=(0, 1, 2))) ** 2) + 1e-12)


@batched
def exposure_ratio(image1: Float[Array, "H W C"], image2: Float[Array, "H W C"]) -> Float[Array, ""]:
    """The gain, in steps of 1%, that gives `image2` the exposure of `image1`; exactly 1 unless there is a clear change.

    Many pixels stay within a region of one shade as things move, so it is the commonest ratio of two pixels at one
    place. That can be misled by a large motion over smooth shading, and the ratio of the means by an object that
    enters. A change is clear if both find one of over 6%, in the same direction.

    Examples:
        >>> image = jnp.linspace(0.1, 1, 48).reshape(6, 8, 1)
        >>> round(float(exposure_ratio(image, image / 2)), 1), float(exposure_ratio(image, image[::-1]))
        (2.0, 1.0)
    """
    step = math.ceil(math.sqrt(image1.shape[0] * image1.shape[1] / 5000))
    values = jnp.stack([image[::step, ::step].mean(axis=-1).ravel() for image in (image1, image2)])
    values = materialize(lax.stop_gradient(values))
    means = values.mean(axis=1, keepdims=True)
    usable = ((values > 0.1 * means) & (values < 0.98 * values.max(axis=1, keepdims=True))).all(axis=0)  # Not clipped.
    overall = jnp.round(100 * jnp.log(means[0, 0] / means[1, 0])) / 100
    candidates = overall + jnp.arange(-100, 101) / 100
    ratios = materialize(jnp.where(usable, jnp.log(values[0] / values[1]), jnp.inf))
    commonest = overall + ((1 / (1 + ((candidates[:, None] - ratios) / 0.02) ** 2)).sum(axis=1).argmax() - 100) / 100
    clear = (jnp.minimum(overall, commonest) > 0.06) | (jnp.maximum(overall, commonest) < -0.06)
    intensities = usable.any() & (values > -0.5 * means).all()  # Signed features have no exposure.
    return jnp.where(clear & intensities, jnp.exp(commonest), 1).astype(image1.dtype)


@batched
def standard_grey(image: Image) -> Float[Array, "H W 1"]:
    """The grey image with mean 0 and standard deviation 1, which does not depend on exposure or bit depth."""
    grey = materialize(to_grey(image))
    return materialize((grey - grey.mean()) / contrast(grey[None]))


@batched
def standard_channels(image: Float[Array, "H W C"]) -> Float[Array, "H W C"]:
    """Gives each channel mean 0 and standard deviation 1. A flat one becomes 0."""
    centred = image - image.mean(axis=(0, 1))
    return centred * lax.rsqrt((centred**2).mean(axis=(0, 1)) + 1e-10)


@batched
def brighten(images: Float[Array, "N H W C"]) -> Float[Array, "N H W C"]:
    """Scales `N` images that use at most a quarter of 0..1 by a power of two, up to 256, until they use over half.

    That undoes the storage of 10, 12 or 14 bits in 16 exactly. Other images are left as they are.

    Examples:
        >>> brighten(jnp.array([0.0125, 0.05]).reshape(2, 1, 1, 1)).ravel().tolist() == jnp.array([0.2, 0.8]).tolist()
        True
    """
    return images * dark_gain(images.max())


def dark_gain(peak: Float[Array, ""]) -> Int[Array, ""]:
    """The factor by which `brighten` scales images with this highest value."""
    gains = 2 ** jnp.arange(2, 9)
    return jnp.where(peak * gains <= 1, gains, 1).max()

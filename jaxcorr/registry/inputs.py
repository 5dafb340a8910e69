"""Checking what users pass to an estimator. Shapes and types are checked always; values where they are concrete."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from jaxcorr import ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.ops.batching import is_concrete


def _as_array(value: Any) -> Any:
    return value if isinstance(value, jax.Array) else np.asarray(value)


def check_finite(array: Any, name: str) -> Any:
    """Returns the array, unless it is known to hold NaN or infinity."""
    array = _as_array(array)
    if is_concrete(array) and (count := np.count_nonzero(~np.isfinite(np.asarray(array)))):
        raise ValueError(f"{name} holds {count} NaN or infinite values; replace them first.")
    return array


def check_image(image: Any, name: str) -> Real[Array, "H W *C"]:
    """Returns a grey or RGB image, with or without alpha, of uint8, uint16 or floats in 0..1."""
    image = _as_array(image)
    floating = jnp.issubdtype(image.dtype, jnp.floating)
    if not floating and image.dtype not in (np.uint8, np.uint16):
        hint = "read it with jaxcorr.io.read_image" if image.dtype.kind in "OUS" else "convert it"
        raise ValueError(f"{name} has type {image.dtype}; {hint}, to uint8, uint16 or floats in 0..1.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (2,), (3,), (4,)) or not image.size:
        raise ValueError(
            f"{name} has shape {image.shape}, but needs (H, W) or (H, W, C) with at most 4 channels. "
            "Move the channels last; for a batch, use jax.vmap."
        )
    if floating and is_concrete(image):
        values = np.asarray(check_finite(image, name))
        low, high = float(values.min()), float(values.max())
        if low < -0.5 or high > 1.5:  # Noise and sharpening overshoot a little, which does no harm.
            hint = "divide by 255" if low >= 0 and high <= 255 else "rescale it"
            raise ValueError(f"{name} holds floats from {low:g} to {high:g}, but floats must be in 0..1; {hint}.")
    return image


def check_pair(
    first: Any, second: Any, names: Sequence[str] = ("The first image", "the second")
) -> tuple[Array, Array]:
    """`check_image` for two images, which must have one size."""
    first, second = check_image(first, names[0]), check_image(second, names[1])
    if first.shape[:2] != second.shape[:2]:
        sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (first, second)]
        raise ValueError(f"{names[0]} is {sizes[0]} but {names[1]} is {sizes[1]}; crop or resize them to one size.")
    return first, second


def check_views(views: Any) -> Views:
    """Returns views that a sweep can use. Where it can, it also moves the world's origin to the reference camera."""
    if not isinstance(views, Views):
        raise ValueError(f"A multi-view method takes Views, such as scene.views(0), not {type(views).__name__}.")
    images = _as_array(views.images)
    camera = Camera(*(check_finite(field, "A camera") for field in views.cameras))
    depth_range = check_finite(views.depth_range, "The depth range")
    count = len(images) if images.ndim else 0
    shapes = [field.shape for field in camera]
    if count < 2 or shapes != [(count, 3, 3), (count, 3, 3), (count, 3)] or depth_range.shape != (2,):
        raise ValueError(
            "Views need at least 2 images, a stack of as many cameras and 2 depths; got images "
            f"{images.shape}, cameras {shapes} and depths {depth_range.shape}."
        )
    for index in range(count):
        check_image(images[index], f"View {index}")
    if is_concrete(depth_range) and not 0 < np.asarray(depth_range)[0] < np.asarray(depth_range)[1]:
        raise ValueError(f"The depth range needs 0 < near < far, got {depth_range.tolist()}.")
    if is_concrete(camera):
        # Far from the origin, as in map coordinates, float32 cannot tell the cameras' positions apart.
        rotation, translation = np.asarray(camera.rotation, float), np.asarray(camera.translation, float)
        translation = translation - rotation @ np.linalg.solve(rotation[0], translation[0])
        if np.abs(translation).max() < 1e-6 * float(np.asarray(depth_range)[0]):
            raise ValueError("All cameras are at the same place, so depth cannot be found; add a view from elsewhere.")
        camera = camera._replace(translation=translation)
    return Views(images, camera, depth_range)


def to_common_form(*images: Real[Array, "H W *C"], every_band: bool = False) -> list[Float[Array, "H W K"]]:
    """Float32: RGB if all the images are, and otherwise grey.

    The last of 2 or 4 bands is dropped as alpha. With `every_band`, its departure from its mean is added to the other
    bands instead, so that its texture counts, and an opaque alpha still changes nothing. It is subtracted if it runs
    against them in the first image, as a second stain may, since the sum would then cancel.
    """
    floats = [ops.to_float(image).astype(jnp.float32) for image in images]
    agreement = (ops.to_grey(floats[0][..., :-1]) * _variation(floats[0])).sum() if floats[0].shape[-1] in (2, 4) else 0
    share = jnp.where(agreement < 0, -1, 1) if every_band else 0
    floats = [image[..., :-1] + share * _variation(image) if image.shape[-1] in (2, 4) else image for image in floats]
    return floats if len({image.shape[-1] for image in floats}) == 1 else [ops.to_grey(image) for image in floats]


def _variation(image: Float[Array, "H W C"]) -> Float[Array, "H W 1"]:
    """The last band less its mean."""
    return image[..., -1:] - image[..., -1].mean()

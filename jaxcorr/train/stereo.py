"""The parts that supervised stereo recipes share: data and losses."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr import losses, ops
from jaxcorr.data import Dataset, Sample, Truth, augment, layered
from jaxcorr.data.samples import generated_samples
from jaxcorr.io.buckets import as_path
from jaxcorr.ops.intensity import dark_gain
from jaxcorr.registry.inputs import check_pair
from jaxcorr.train.feed import Feed, Mixture, as_deep_colour, check_crop
from jaxcorr.train.recipe import Loss, Scalars
from jaxcorr.train.validation import announce
from jaxcorr.train.validation import validation as validation


class Pair(NamedTuple):
    """What a loss gets, with a leading batch axis. The images, left and right, are RGB in 0..1."""

    images: Float[Array, "*B 2 H W 3"]
    disparity: Float[Array, "*B H W"]
    valid: Bool[Array, "*B H W"]


def _read_crop(
    crop: tuple[int, int], labels: int, rough: float, sample: Sample, rng: np.random.Generator
) -> tuple[Any, ...]:
    """Each image gets an affine map of its own that keeps rows together. Their difference tilts the whole scene."""
    left, right = sample.inputs()
    left, right = map(as_deep_colour, check_pair(left, right, (f"{sample.name}: the left image", "the right one")))
    truth, known = sample.truth()
    if known.shape != left.shape[:2]:
        raise ValueError(f"{sample.name}: the images have shape {left.shape[:2]}, but the disparity has {known.shape}.")
    y, x = np.indices(crop) - (np.array(crop)[:, None, None] - 1) / 2
    zoom = 2 ** (rng.uniform(-0.6, 0.25) + rng.uniform(-0.15, 0.15, 2))
    reach = np.minimum(np.divide(crop, zoom), known.shape) / 2
    middle_y, middle_x = rng.uniform(reach, known.shape - reach) - 0.5
    rows = middle_y + rng.choice([-1, 1]) * y / zoom[0]
    columns = middle_x + (x + rng.uniform(-0.2, 0.2) * y) / zoom[1]

    def take(array: np.ndarray, columns: np.ndarray, rows: np.ndarray, kind: int) -> np.ndarray:
        return cv2.remap(array, columns.astype("f4"), rows.astype("f4"), kind, borderMode=cv2.BORDER_REPLICATE)

    old, sure = (
        take(field.astype("f4"), columns, rows, cv2.INTER_NEAREST) for field in (np.where(known, truth, 0), known)
    )
    valid = (sure > 0) & (columns - old >= 0) & (columns <= known.shape[1] - 1)
    tilt = rng.uniform(-0.4, 0.4) * (rng.random() < 0.4) * y + rng.uniform(-0.1, 0.1) * (rng.random() < 0.4) * x
    squeeze = tilt[0, 1] - tilt[0, 0] if crop[1] > 1 else 0
    tilt += (np.median((zoom[1] * old)[valid]) if valid.any() else 0) - rng.uniform(0.25, 0.6) * labels
    disparity = (zoom[1] * old - tilt) / (1 - squeeze)
    if rng.random() < 0.75:  # A crop has far more pixels whose match is cut off than a photo has.
        valid &= disparity <= np.arange(crop[1])
    harsh = rough > 0 and rng.random() < rough
    shaken = rows + rng.normal(0, 0.6 if harsh else 0.15)  # No rig is perfectly rectified.
    images = [
        take(left, columns, rows, cv2.INTER_CUBIC),
        take(right, columns - tilt / zoom[1], shaken, cv2.INTER_CUBIC),
    ]
    return np.stack(images), disparity.astype("f4"), valid, np.float32(max(left.max(), right.max()) / 65535), harsh


def _roughen(key: PRNGKeyArray, images: Float[Array, "2 H W 3"]) -> Float[Array, "2 H W 3"]:
    """What a cheap camera sees outdoors: reflections at a depth of their own, hard light, and blotchy colour noise."""
    keys, size = jax.random.split(key, 4), images.shape[1:3]
    shift, gloss, hardness, grain, sharpening = jax.random.uniform(keys[0], (5,))
    mirrored = jnp.stack([jnp.roll(images[0, ::-1, ::-1], -step, axis=1) for step in (0, (30 * shift).astype(int))])
    patches, shade = (ops.resize(jax.random.normal(key, (3, 5, 1)), size) for key in keys[1:3])
    images += gloss * jax.nn.sigmoid(8 * patches - 2) * (mirrored - images / 2)
    images = images * 2 ** (2 * hardness * jnp.tanh(2 * shade))
    images += 0.06 * grain**2 * ops.gaussian_filter(jax.random.normal(keys[3], images.shape), 0.7)
    return jnp.clip(images + sharpening * (images - ops.gaussian_filter(images, 1.0)), 0, 1)


def crops(
    datasets: Sequence[Dataset],
    crop: tuple[int, int],
    labels: int,
    *,
    weights: Sequence[float] | None = None,
    rough: float = 0.0,
) -> Feed:
    """Scaled, sheared, tilted and recoloured crops of stereo data sets.

    Args:
        datasets: From `open_dataset` or `scenes`.
        crop: `(height, width)`.
        labels: The right crop is moved so that most disparities lie in `0..labels - 1`, whatever they were.
        weights: Each data set's share; by default that of its pairs.
        rough: The share of examples that get poor rectification, reflections, hard light and colour noise.
    """
    check_crop(crop)
    for dataset in datasets:
        announce(dataset, "stereo")

    def prepare(key: PRNGKeyArray, read: tuple[Any, ...]) -> Pair:
        (images, disparity, valid, peak, harsh), keys = read, jax.random.split(key, 5)
        images = augment.jitter_colours(keys[0], ops.to_float(images) * dark_gain(peak), hue=0.1, separately=0.0)
        if rough:
            images = jnp.where(harsh, _roughen(jax.random.fold_in(key, 99), images), images)
        gamma, gain, softness = jax.random.uniform(keys[1], (3, 2, 1, 1, 1), minval=-1)
        images += jnp.maximum(softness, 0) ** 4 * (ops.gaussian_filter(images, 0.8) - images)
        images = jnp.where(jax.random.uniform(keys[2]) < 0.2, ops.to_grey(images), images)
        light, noise = jax.random.uniform(keys[3], (2,))
        exposure = 2 ** (1.5 * light - 0.8 + 0.3 * gain**3)
        return Pair(
            augment.add_noise(keys[4], exposure * images ** (1.15**gamma), deviation=0.015 * noise**3), disparity, valid
        )

    parts = [dataset.samples for dataset in datasets]
    return Feed(
        Mixture(parts, weights or list(map(len, parts))), functools.partial(_read_crop, crop, labels, rough), prepare
    )


def scenes(count: int, size: tuple[int, int] = (96, 256)) -> Dataset:
    """Scenes of `layered.stereo_scene`, which are rendered when they are read."""

    def render(number: int) -> tuple[Any, Any]:
        left, right, *truth = layered.stereo_scene(jax.random.key(number), size)
        return (left, right), Truth(*truth)

    samples = generated_samples(count, render)
    return Dataset("middlebury-stereo", "stereo", as_path("generated scenes"), "visible", samples)


def in_memory(dataset: Dataset) -> Dataset:
    """A small data set that reads each of its files only once."""
    samples = (
        dataclasses.replace(sample, inputs=functools.cache(sample.inputs), truth=functools.cache(sample.truth))
        for sample in dataset.samples
    )
    return dataclasses.replace(dataset, samples=tuple(samples))


def supervised(
    labels: int, loss: Callable[..., Float[Array, ""]] = losses.label_loss, volumes: Mapping[str, float] | None = None
) -> Loss:
    """A loss of `jaxcorr.losses` on a `StereoNetwork` and a `Pair`. It also logs the first volume's `bad_1`.

    Args:
        labels: How many disparities to search, from 0.
        loss: Of one cost volume.
        volumes: The weight of each, by its name among the extras; by default only `cost`.
    """
    volumes = volumes or {"cost": 1.0}

    def objective(model: Any, batch: Pair, key: PRNGKeyArray, step: Array) -> tuple[Float[Array, ""], Scalars]:
        extras = model(batch.images[:, 0], batch.images[:, 1], max_disparity=labels, keep_all=True).extras
        terms = [weight * loss(extras[name], batch.disparity, batch.valid) for name, weight in volumes.items()]
        counted = batch.valid & (batch.disparity >= 0) & (batch.disparity <= labels - 1)
        wrong = jnp.abs(ops.winner_take_all(jax.lax.stop_gradient(extras[next(iter(volumes))])) - batch.disparity) > 1
        return jnp.stack(terms).sum(), {"bad_1": 100 * (wrong & counted).sum() / jnp.maximum(counted.sum(), 1)}

    return objective

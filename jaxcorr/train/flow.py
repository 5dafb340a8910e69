"""The parts that supervised flow recipes share: data and losses."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr import losses, metrics, ops
from jaxcorr.data import Dataset, Sample, Truth, augment, layered
from jaxcorr.data.samples import generated_samples
from jaxcorr.io.buckets import as_path
from jaxcorr.models import FlowNetwork
from jaxcorr.ops.intensity import dark_gain
from jaxcorr.registry.inputs import check_pair
from jaxcorr.results import Prediction
from jaxcorr.train.feed import Feed, Mixture, as_deep_colour, brightest, check_crop
from jaxcorr.train.recipe import Loss, Scalars
from jaxcorr.train.validation import announce
from jaxcorr.train.validation import held_out as held_out
from jaxcorr.train.validation import validation as validation


class Pair(NamedTuple):
    """What a loss gets, with a leading batch axis. Frames are RGB in 0..1."""

    frames: Float[Array, "*B 2 H W 3"]
    flow: Float[Array, "*B H W 2"]
    valid: Bool[Array, "*B H W"]


class Source(NamedTuple):
    """A data set in a mixture.

    Attributes:
        dataset: From `open_dataset`.
        weight: How often each of its pairs is drawn, relative to a pair of another source.
        octaves: The range of the random scale's logarithm to base 2.
    """

    dataset: Dataset
    weight: float = 1.0
    octaves: tuple[float, float] = (-0.2, 0.5)


def _read_window(
    canvas: np.ndarray, entry: tuple[Sample, tuple[float, float]], rng: np.random.Generator
) -> dict[str, Any]:
    """Cuts or pads a pair to the canvas. The crop takes the same `place` in that, so all places are as likely."""
    sample, octaves = entry
    first, second = sample.inputs()
    images, (flow, valid) = check_pair(first, second, (f"{sample.name}: the first image", "the second")), sample.truth()
    if valid.shape != images[0].shape[:2]:
        sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (images[0], valid)]
        raise ValueError(f"{sample.name}: the images are {sizes[0]}, but the flow is {sizes[1]}.")
    place, extent = rng.random(2, np.float32), np.minimum(valid.shape, canvas)
    (top, left), (bottom, right) = np.rint(place * (valid.shape - extent)).astype(int), canvas - extent

    def cut(array: np.ndarray, mode: Any = "constant") -> np.ndarray:
        window = array[top : top + extent[0], left : left + extent[1]]
        return np.pad(window, [(0, bottom), (0, right), (0, 0)][: array.ndim], mode)

    frames = np.stack([as_deep_colour(cut(np.asarray(image), "edge")) for image in images])
    window = {"extent": extent[::-1].astype(np.int32), "place": place[::-1], "octaves": np.array(octaves, np.float32)}
    return {"frames": frames, "peak": brightest(images), "flow": cut(flow), "valid": cut(valid), **window}


def crops(
    sources: Sequence[Source],
    crop: tuple[int, int],
    *,
    stretch: float = 0.2,
    flip: tuple[float, float] = (0.5, 0.1),
    colour: float = 0.4,
    erase: float = 0.5,
) -> Feed:
    """Augmented crops of data sets, whose pairs may have any sizes. The host only reads; the devices augment.

    Args:
        sources: What to mix.
        crop: `(height, width)`.
        stretch: See `augment.random_crop`.
        flip: Likewise.
        colour: The strength of `augment.jitter_colours`.
        erase: The chance of `augment.erase` in the second frame.
    """
    check_crop(crop)
    for source in sources:
        announce(source.dataset, "flow")
    parts = [[(sample, source.octaves) for sample in source.dataset.samples] for source in sources]
    mixture = Mixture(parts, [source.weight * len(part) for source, part in zip(sources, parts, strict=True)])
    reach = 2 ** (stretch - min(source.octaves[0] for source in sources))  # How many crops wide a crop can see.

    def prepare(key: PRNGKeyArray, example: dict[str, Any]) -> Pair:
        (crop_key, rest), window = jax.random.split(key), {name: example[name] for name in ("extent", "place")}
        frames, flow, valid = augment.random_crop(
            crop_key,
            ops.to_float(example["frames"]) * dark_gain(example["peak"]),  # As an estimator would brighten the pair.
            example["flow"],
            example["valid"],
            crop,
            octaves=tuple(example["octaves"]),
            stretch=stretch,
            flip=flip,
            **window,
        )
        return Pair(augment.disturb(rest, frames, colour=colour, erasing=erase), flow, valid)

    return Feed(mixture, functools.partial(_read_window, np.array([math.ceil(side * reach) for side in crop])), prepare)


def scenes(size: tuple[int, int], *, speed: float = 16.0, shapes: int = 8, colour: float = 0.2) -> Feed:
    """A new `layered.flow_scene` for every example, rendered on the devices. `colour=0` leaves out jitter and noise."""
    check_crop(size)

    def prepare(key: PRNGKeyArray, _: Any) -> Pair:
        scene_key, noise_key, rest = jax.random.split(key, 3)
        frames, (flow,), _ = layered.flow_scene(scene_key, size, shapes=shapes, speed=speed)
        frames = augment.add_noise(noise_key, augment.disturb(rest, frames, colour=colour)) if colour else frames
        return Pair(frames, flow, jnp.ones(size, bool))

    return Feed(prepare=prepare)


def held_out_scenes(count: int, size: tuple[int, int], *, speed: float = 16.0, shapes: int = 8) -> Dataset:
    """Generated scenes for validation. Their keys are not among those of `scenes`."""

    def render(number: int) -> tuple[Any, Any]:
        frames, (flow,), _ = layered.flow_scene(jax.random.key(2**30 + number), size, shapes=shapes, speed=speed)
        return tuple(frames), Truth(flow, np.ones(size, bool))

    return Dataset("folder", "flow", as_path("generated"), "all", generated_samples(count, render), split="validation")


def check_stride(model: FlowNetwork, crop: tuple[int, ...]) -> None:
    """Raises unless the network takes crops of this size."""
    if any(side % model.framing.stride for side in crop):
        raise ValueError(f"This network needs a crop with sides that are multiples of {model.framing.stride}.")


def on_pairs(loss: Callable[[Prediction, Pair], Float[Array, ""]]) -> Loss:
    """A loss of all that a `FlowNetwork` predicts for a `Pair`. It also logs the last estimate's `epe`."""

    def objective(model: Any, batch: Pair, key: PRNGKeyArray, step: Array) -> tuple[Float[Array, ""], Scalars]:
        check_stride(model, batch.flow.shape[1:3])
        prediction = model(batch.frames[:, 0], batch.frames[:, 1], keep_all=True)
        error = metrics.endpoint_error(jax.lax.stop_gradient(prediction.estimates[-1]), batch.flow)
        epe = jnp.where(batch.valid, error, 0).sum() / jnp.maximum(batch.valid.sum(), 1)
        return loss(prediction, batch), {"epe": epe}

    return objective


def supervised(loss: Callable[..., Float[Array, ""]] = losses.sequence_loss, **options: Any) -> Loss:
    """`on_pairs`, for a loss of `jaxcorr.losses` on the estimates."""
    return on_pairs(lambda prediction, batch: loss(prediction.estimates, batch.flow, batch.valid, **options))

"""The parts that supervised multi-view recipes share: data and losses."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr import geometry, losses, models
from jaxcorr.data import Dataset, Sample, Truth, augment, cards
from jaxcorr.data.grids import truth_on_image
from jaxcorr.data.samples import generated_samples
from jaxcorr.geometry import Views
from jaxcorr.io.buckets import as_path
from jaxcorr.io.images import as_rgb
from jaxcorr.ops.intensity import dark_gain
from jaxcorr.registry.inputs import check_views
from jaxcorr.train.feed import Feed, check_crop
from jaxcorr.train.recipe import Loss, Scalars
from jaxcorr.train.validation import announce
from jaxcorr.train.validation import held_out as held_out
from jaxcorr.train.validation import validation as validation


class Example(NamedTuple):
    """What a loss gets, with a leading batch axis. Images are RGB in 0..1, and the depth is the first view's."""

    views: Views
    depth: Float[Array, "*B H W"]
    valid: Bool[Array, "*B H W"]


def _disturb(key: PRNGKeyArray, example: Example, colour: float) -> Example:
    if not colour:
        return example
    colour_key, noise_key = jax.random.split(key)
    images = augment.jitter_colours(colour_key, example.views.images, strength=colour, hue=0.4 * colour)
    return example._replace(views=example.views._replace(images=augment.add_noise(noise_key, images)))


def _read_crop(crop: tuple[int, int], sources: int, sample: Sample, rng: np.random.Generator) -> tuple[Any, ...]:
    """The example, the crop's corner, and the brightest value of the whole views."""
    (images, cameras, depth_range), truth = check_views(*sample.inputs()), sample.truth()
    height, width = images.shape[1:3]
    if height < crop[0] or width < crop[1]:
        raise ValueError(f"{sample.name} is {width}x{height}, too small for a crop {crop[1]} wide and {crop[0]} high.")
    try:
        truth, stride = truth_on_image(truth, (height, width), subsampled=sample.subsampled)
    except ValueError as error:
        raise ValueError(f"{sample.name}: {error}") from error
    # A crop starts on a known pixel, since the losses read coarse estimates from its first pixel on.
    top, left = stride * rng.integers(((height - crop[0]) // stride + 1, (width - crop[1]) // stride + 1))
    window, chosen = (
        np.s_[top : top + crop[0], left : left + crop[1]],
        np.r_[0, 1 + np.arange(sources) % (len(images) - 1)],
    )
    fields: Any = (
        as_rgb(np.asarray(images)[chosen, *window]),
        cameras.select(chosen),
        depth_range,
    )
    views = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), Views(*fields))
    depth, valid = (field[window] for field in truth)
    return (views, depth, valid), np.array([left, top], np.float32), np.float32(images.max())


def crops(datasets: Sequence[Dataset], crop: tuple[int, int], *, sources: int = 2, colour: float = 0.0) -> Feed:
    """Crops of data sets of calibrated views, at the same place in every view.

    Args:
        datasets: From `open_dataset`. Ground truth that is `s` times smaller than the images is not enlarged: only
            every `s`-th row and column of an example is `valid`.
        crop: `(height, width)`.
        sources: How many of the best sources an example has. A view with fewer repeats them.
        colour: The strength of `augment.jitter_colours`. 0 leaves out jitter and noise.
    """
    check_crop(crop)
    if sources < 1:
        raise ValueError(f"Depth needs at least 1 source view, got {sources}.")
    for dataset in datasets:
        announce(dataset, "mvs")

    def prepare(key: PRNGKeyArray, read: tuple[Any, ...]) -> Example:
        ((images, cameras, depth_range), *truth), corner, peak = read
        views = Views(images * dark_gain(peak), geometry.crop_camera(cameras, corner), depth_range)
        return _disturb(key, Example(views, *truth), colour)

    samples = [sample for dataset in datasets for sample in dataset.samples]
    return Feed(samples, functools.partial(_read_crop, crop, sources), prepare)


def scenes(size: tuple[int, int], *, colour: float = 0.2, **options: Any) -> Feed:
    """A new `cards.depth_scene` with these `options` for every example, rendered on the devices."""
    check_crop(size)

    def prepare(key: PRNGKeyArray, _: Any) -> Example:
        scene_key, rest = jax.random.split(key)
        views, depths = cards.depth_scene(scene_key, size, **options)
        return _disturb(rest, Example(views, depths[0], jnp.ones(size, bool)), colour)

    return Feed(prepare=prepare)


def held_out_scenes(count: int, size: tuple[int, int], **options: Any) -> Dataset:
    """Generated scenes for validation. Their keys are not among those of `scenes`."""

    def render(number: int) -> tuple[Any, Any]:
        views, depths = cards.depth_scene(jax.random.key(2**30 + number), size, **options)
        return (views,), Truth(depths[0], np.ones(size, bool))

    return Dataset("mvsnet", "mvs", as_path("generated"), "all", generated_samples(count, render), split="validation")


def _error(estimate: Array, batch: Example) -> Scalars:
    return {
        "error": losses.depth_loss([jax.lax.stop_gradient(estimate)], batch.depth, batch.valid, batch.views.depth_range)
    }


def regression(weights: Sequence[float] | None = None) -> Loss:
    """`losses.depth_loss` of a `DepthNetwork` on an `Example`. It also logs the last estimate's `error`."""

    def objective(model: Any, batch: Example, key: PRNGKeyArray, step: Array) -> tuple[Float[Array, ""], Scalars]:
        estimates = model(batch.views, key=key, keep_all=True).estimates
        loss = losses.depth_loss(estimates, batch.depth, batch.valid, batch.views.depth_range, weights=weights)
        return loss, _error(estimates[-1], batch)

    return objective


def classification() -> Loss:
    """`losses.plane_loss`, likewise. As in R-MVSNet, every other step sweeps from far to near."""

    def objective(model: Any, batch: Example, key: PRNGKeyArray, step: Array) -> tuple[Float[Array, ""], Scalars]:
        ends = jnp.where(step % 2, batch.views.depth_range[..., ::-1], batch.views.depth_range)
        estimates, extras = model(batch.views._replace(depth_range=ends), key=key, keep_all=True)
        return losses.plane_loss(extras["logits"], batch.depth, batch.valid, extras["planes"]), _error(
            estimates[0], batch
        )

    return objective


def focal(gamma: float = 2.0) -> Loss:
    """`losses.focal_loss` of every stage of a `Cascade`, likewise."""

    def objective(model: Any, batch: Example, key: PRNGKeyArray, step: Array) -> tuple[Float[Array, ""], Scalars]:
        estimates, extras = model(batch.views, key=key, keep_all=True)
        stages = [
            losses.focal_loss(logits, batch.depth, batch.valid, depths, batch.views.depth_range, gamma=gamma)
            for logits, depths in zip(extras["stage_logits"], extras["stage_depths"], strict=True)
        ]
        return jnp.stack(stages).sum(), _error(estimates[-1], batch)

    return objective


def paper_loss(model: Any) -> Loss:
    """The loss of a `DepthNetwork`'s paper. A network of your own gets `regression`."""
    if isinstance(model, models.TransMVSNet):
        return focal()
    if isinstance(model, models.RecurrentNetwork | models.LearnedSweep):
        return classification()
    return regression((0.5, 1.0, 2.0) if isinstance(model, models.CasMVSNet | models.UCSNet) else None)

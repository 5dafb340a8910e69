"""The data sets of a run: what it trains on, what is held out, and the scores on that."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxcorr import viz
from jaxcorr.data import Dataset, MissingSplit, Sample, open_dataset
from jaxcorr.data.grids import resample_depth
from jaxcorr.evaluate import evaluate
from jaxcorr.io.images import nearest_pixels
from jaxcorr.registry import Estimator, Task
from jaxcorr.train.feed import as_deep_colour
from jaxcorr.train.progress import tell


def announce(dataset: Dataset, task: Task) -> None:
    """Tells the user what is trained on, or raises if it has no truth for the task."""
    truth, items = ("depth", "views") if task == "mvs" else ("flow" if task == "flow" else "disparity", "pairs")
    if dataset.task != task or dataset.split == "test":
        raise ValueError(f"The {dataset.split} split of {dataset.name} has no true {truth} to train on.")
    names = dataset.left_out
    rest = f"; left out for lack of a file are {len(names)}, such as {names[0]!r}" if names else ""
    tell(f"Training on {len(dataset.samples)} {items} of {dataset.root}{rest}.")


def held_out(dataset: Dataset, limit: int = 640) -> dict[str, Dataset]:
    """For `validation`: up to `limit` samples from all over the data set's validation split; nothing if it has none."""
    try:
        split = open_dataset(dataset.name, dataset.root, mask=dataset.mask, split="validation")
    except MissingSplit as error:
        tell(f"Nothing is held out for validation: {error}")
        return {}
    chosen = np.unique(np.linspace(0, len(split.samples) - 1, limit).round().astype(int))
    return {"validation": dataclasses.replace(split, samples=tuple(split.samples[index] for index in chosen))}


def side_by_side(image: Any, tiles: list[np.ndarray]) -> np.ndarray:
    """An image and pictures of its size, each at most 512 pixels wide."""
    stride = math.ceil(image.shape[1] / 512)
    photo = np.rint(as_deep_colour(np.asarray(image)) / 257).astype(np.uint8)
    return np.concatenate([tile[::stride, ::stride] for tile in (photo, *tiles)], axis=1)


def _picture(estimator: Estimator, sample: Sample) -> np.ndarray:
    """The first image, the estimate, the truth and the error, side by side."""
    inputs, (truth, known) = sample.inputs(), sample.truth()
    image, found = inputs[0], np.asarray(estimator(*inputs)[0])
    if estimator.method.task == "mvs":
        nearest, limits = nearest_pixels(found.shape, known.shape), tuple(image.depth_range)
        image = image.images[0][nearest]
        found = resample_depth(found, found > 0, known.shape, subsampled=sample.subsampled)[0]
        tiles = [viz.depth_picture(found, limits=limits), viz.depth_picture(truth, known, limits=limits)]
        tiles.append(viz.error_picture(found / np.where(known, truth, 1) - 1, known, threshold=0.05))
    elif estimator.method.task == "stereo":
        limits = (0.0, float(truth[known].max(initial=1)))
        tiles = [viz.disparity_picture(found, limits=limits), viz.disparity_picture(truth, known, limits=limits)]
        tiles.append(viz.error_picture(found - truth, known))
    else:
        scale = viz.flow_scale(truth, known)
        tiles = [viz.flow_picture(found, max_flow=scale), viz.flow_picture(truth, known, max_flow=scale)]
        tiles.append(viz.error_picture(np.linalg.norm(found - truth, axis=-1), known))
    return side_by_side(image, tiles)


def validation(datasets: Mapping[str, Dataset], **options: Any) -> Callable[[Estimator], dict[str, Any]]:
    """Logs the mean of the samples' errors as `NAME/epe`, `bad_1` or `abs_rel`, and a picture.

    The hosts share the samples.

    Args:
        datasets: By name.
        **options: Changes to the estimator, such as more `iterations`.
    """

    def validate(estimator: Estimator) -> dict[str, Any]:
        estimator, results = estimator.replace(**options), {}
        for name, dataset in datasets.items():
            measure = "abs_rel" if dataset.task == "mvs" else "bad_1" if dataset.name == "middlebury-stereo" else "epe"
            share = dataclasses.replace(dataset, samples=dataset.samples[jax.process_index() :: jax.process_count()])
            errors = [e for row in evaluate(estimator, share).samples.values() if (e := row[measure]) is not None]
            total, count = np.sum(
                multihost_utils.process_allgather(np.array([sum(errors), len(errors)], np.float32)), axis=0
            )
            results[f"{name}/{measure}"] = total / count if count else math.nan
            if share.samples:
                results[f"{name}/picture"] = _picture(estimator, share.samples[0])
        return results

    return validate

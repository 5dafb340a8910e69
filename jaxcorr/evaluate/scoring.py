"""Scoring an estimator on a data set."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxcorr import metrics, ops
from jaxcorr.data import Dataset, Sample, Truth
from jaxcorr.data.grids import resample_depth
from jaxcorr.evaluate.held_out import describe_training
from jaxcorr.evaluate.protocols import PROTOCOLS, Measure, Pixels
from jaxcorr.io.images import nearest_pixels
from jaxcorr.registry import Estimator
from jaxcorr.registry.devices import spread

Prediction = tuple[Float[np.ndarray, "H W *C"], Bool[np.ndarray, "H W"] | None]
"""An estimate, and for a sparse one the pixels that have a value."""


@dataclasses.dataclass(frozen=True)
class Report:
    """Scores with their protocol. `dataclasses.asdict` makes it fit for JSON.

    Attributes:
        scores: By group (`all`, or Sintel's `clean` and `final`) and measure. None where no pixel was scored.
        samples: The same by sample.
        measures: What each measure means, and how it is averaged.
        protocol: The data set, mask, counts, method and options; and of pretrained weights, the data sets that they
            were `trained_on`, and how many of the samples they have `seen`.
    """

    scores: dict[str, dict[str, float | None]]
    samples: dict[str, dict[str, float | None]]
    measures: dict[str, str]
    protocol: dict[str, Any]


def evaluate(
    estimator: Estimator,
    dataset: Dataset,
    *,
    sparse: bool = False,
    progress: Callable[[Sequence[Sample]], Iterable[Sample]] = iter,
) -> Report:
    """Runs an estimator on every sample, at the images' own size, and scores it by the benchmark's protocol.

    The samples are spread over all local devices.

    Args:
        estimator: From `jaxcorr.load`. If it has no disparity range, it gets the one that the benchmark states.
        dataset: From `jaxcorr.data.open_dataset`.
        sparse: Treat the pixels that the method marks as not valid as holes, instead of scoring its dense result.
        progress: Wraps the loop over the samples, as `tqdm` does.
    """
    predict, protocol = predictor(estimator, dataset, sparse=sparse)
    training, notes = describe_training(estimator, dataset)
    report = score(predict, dataset, progress=progress, mapper=spread)
    report.protocol.update(protocol | training)
    report.protocol["notes"] += notes
    return report


def predictor(
    estimator: Estimator, dataset: Dataset, *, sparse: bool = False
) -> tuple[Callable[[Sample], Prediction], dict[str, Any]]:
    """The estimator as the benchmark wants it run, and a description of that."""
    method = estimator.method
    if method.task != dataset.task:
        raise ValueError(f"{method.name} is a {method.task} method, but {dataset.name} needs a {dataset.task} method.")
    if sparse and PROTOCOLS[dataset.name].holes == "refuse":
        raise ValueError(f"{dataset.name} scores only dense results; leave out sparse.")
    if sparse and method.task == "flow":
        estimator = estimator.replace(check=True)
    if dataset.name.startswith("kitti") and estimator.options.get("padding") == "auto":
        estimator = estimator.replace(padding="bottom")
    open_range = method.task == "stereo" and estimator.options["max_disparity"] is None

    def predict(sample: Sample) -> Prediction:
        ranged = estimator.replace(max_disparity=sample.max_disparity) if open_range else estimator
        extras = {"previous": sample.previous()} if sample.previous and "previous" in method.parameters else {}
        estimate, _, valid = ranged(*sample.inputs(), **extras)
        return np.asarray(estimate), np.asarray(valid) if sparse else None

    options = dict(estimator.options)
    if open_range:
        stated = all(sample.max_disparity for sample in dataset.samples)
        options["max_disparity"] = "the benchmark's" if stated else "found for each pair"
    if "previous" in method.parameters:
        options["previous"] = f"given for {sum(bool(sample.previous) for sample in dataset.samples)} pairs"
    result = "sparse" if sparse else "dense"
    return predict, {"method": method.name, "weights": estimator.weights, "options": options, "result": result}


def score(
    predict: Callable[[Sample], Prediction],
    dataset: Dataset,
    *,
    progress: Callable[[Sequence[Sample]], Iterable[Sample]] = iter,
    mapper: Callable[..., Iterable[Any]] = map,
) -> Report:
    """Scores results from anywhere, such as another library or saved files, by the benchmark's protocol.

    `mapper` applies a function to the samples in order, as `map` or a thread pool's `map` does.
    """
    if dataset.split == "test":
        raise ValueError(f"The truth of {dataset.name}'s test split is not public; write a submission instead.")
    protocol = PROTOCOLS[dataset.name]

    def tally(sample: Sample) -> tuple[str, list[tuple[float, int]]]:
        try:
            truth = sample.truth()
            pixels = _compare(predict(sample), truth, sample, dataset)
        except ValueError as error:
            raise ValueError(f"{sample.name}: {error}") from error
        return sample.name, [_tally(measure.values(pixels)) for measure in protocol.measures]

    tallies = dict(mapper(tally, progress(dataset.samples)))

    def averages(names: list[str]) -> dict[str, float | None]:
        columns = zip(*(tallies[name] for name in names), strict=True)
        return {
            measure.name: _average(measure, column) for measure, column in zip(protocol.measures, columns, strict=True)
        }

    groups = dict.fromkeys(sample.group for sample in dataset.samples)
    return Report(
        scores={group: averages([s.name for s in dataset.samples if s.group == group]) for group in groups},
        samples={name: averages([name]) for name in tallies},
        measures={
            measure.name: f"{measure.meaning}; {'pooled over all pixels' if measure.pooled else 'mean of the samples'}"
            for measure in protocol.measures
        },
        protocol={
            "dataset": dataset.name,
            "root": str(dataset.root),
            "split": dataset.split,
            "mask": dataset.mask,
            "resolution": "run at the images' size, scored at the truth's",
            "scored": len(dataset.samples),
            "left_out": list(dataset.left_out),
            "notes": list(dataset.notes),
        },
    )


def _compare(prediction: Prediction, truth: Truth, sample: Sample, dataset: Dataset) -> Pixels:
    present = np.broadcast_to(True if prediction[1] is None else prediction[1], prediction[0].shape[:2])
    estimate = np.where(present[..., None], np.atleast_3d(prediction[0]), 0)
    if not np.isfinite(estimate).all():
        raise ValueError("the method returned NaN or infinite values, which cannot be scored.")
    if PROTOCOLS[dataset.name].holes == "fill" and not present.all():
        estimate = np.stack(list(ops.fill_holes(jnp.moveaxis(estimate, -1, 0), jnp.asarray(present))), axis=-1)
    if dataset.name == "middlebury-stereo":
        estimate = np.clip(estimate, 0, sample.max_disparity)
    if dataset.task == "mvs":
        depth, present = resample_depth(estimate[..., 0], present, truth.mask.shape, subsampled=sample.subsampled)
        estimate = depth[..., None]
    elif present.shape != truth.mask.shape:
        (height, width), (true_height, true_width) = present.shape, truth.mask.shape
        nearest = nearest_pixels(present.shape, truth.mask.shape)
        if nearest is None or dataset.name != "middlebury-stereo":
            raise ValueError(f"the result is {width}x{height}, but the truth is {true_width}x{true_height}.")
        estimate, present = estimate[nearest] * (true_width / width), present[nearest]  # As Middlebury's kit does.
    values = np.atleast_3d(truth.values)
    if dataset.task == "flow":
        error = np.asarray(metrics.endpoint_error(jnp.asarray(estimate), jnp.asarray(values)))
    else:
        error = np.abs(estimate - values)[..., 0]
    magnitude, found = (np.linalg.norm(field[truth.mask], axis=-1) for field in (values, estimate))
    return Pixels(error[truth.mask], magnitude, present[truth.mask], found)


def _tally(values: Any) -> tuple[float, int]:
    return float(values.sum(dtype=np.float64)) * (100 if values.dtype == bool else 1), values.size


def _average(measure: Measure, tallies: Iterable[tuple[float, int]]) -> float | None:
    counted = [(total, count) for total, count in tallies if count]
    if not counted:
        return None
    totals, counts = np.transpose(counted)
    return float(totals.sum() / counts.sum() if measure.pooled else np.mean(totals / counts))

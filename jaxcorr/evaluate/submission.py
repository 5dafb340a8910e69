"""Results in the form that the benchmarks' servers take."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxcorr import io
from jaxcorr.data import Dataset, Sample
from jaxcorr.evaluate.scoring import predictor
from jaxcorr.io.arrays import digest
from jaxcorr.io.buckets import PathLike
from jaxcorr.registry import Estimator
from jaxcorr.registry.devices import spread
from jaxcorr.resumable import OutputFolder, Result, estimator_origin

_FILES = {
    "sintel": "{}.flo",
    "kitti2012-flow": "{}.png",
    "kitti2012-stereo": "{}.png",
    "kitti2015-flow": "flow/{}.png",
    "kitti2015-stereo": "disp_0/{}.png",
}
_KITTI_RANGES = {"flow": (-512, 32767 / 64), "stereo": (0, 65535 / 256)}


def write_submission(
    estimator: Estimator,
    dataset: Dataset,
    folder: PathLike,
    *,
    sparse: bool = False,
    overwrite: bool = False,
    progress: Callable[[Sequence[Sample]], Iterable[Sample]] = iter,
) -> list[Path]:
    """Writes a file for each sample, and returns them. Values are clipped to what KITTI's files can hold.

    An interrupted run goes on. Results of another method, and files from elsewhere, are refused, so that a submission
    never mixes two; `overwrite` replaces them, and computes all again. The other arguments are those of `evaluate`.
    """
    if dataset.name not in _FILES:
        raise ValueError(f"There is no submission format for {dataset.name}. Choose from: {', '.join(_FILES)}.")
    predict, _ = predictor(estimator, dataset, sparse=sparse)
    origin, output = estimator_origin(estimator, sparse=sparse), OutputFolder(folder, overwrite=overwrite)
    files = {sample.name: output.path / _FILES[dataset.name].format(sample.name) for sample in dataset.samples}
    write = io.write_flow if dataset.task == "flow" else io.write_disparity

    def describe(sample: Sample, images: Sequence[np.ndarray]) -> Result:
        previous = [sample.previous()] if sample.previous and "previous" in estimator.method.parameters else []
        return Result(dataset.name, (files[sample.name],), origin | {"images": digest([*images, *previous])})

    def compute(sample: Sample) -> None:
        if sample.name in finished:
            return
        images = sample.inputs()
        estimate, valid = predict(dataclasses.replace(sample, inputs=lambda: images))
        if not np.isfinite(estimate).all():
            raise ValueError(f"{sample.name}: the method returned NaN or infinite values.")
        estimate = estimate if dataset.name == "sintel" else np.clip(estimate, *_KITTI_RANGES[dataset.task])
        with output.write(describe(sample, images)) as (path,):
            write(path, estimate, valid)

    with output:
        stored = [result for result in output.stored() if result.kind == dataset.name]
        if overwrite:
            output.remove_later(stored)
        else:
            output.check_alike(stored, origin)
        present = (sample for sample in dataset.samples if files[sample.name].exists())
        finished = {sample.name for sample in present if output.is_current(describe(sample, sample.inputs()))}
        collections.deque(spread(compute, progress(dataset.samples)), maxlen=0)
    return list(files.values())

"""Results in the form that the benchmarks' servers take."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxcorr import io
from jaxcorr.data import Dataset, Sample
from jaxcorr.evaluate.scoring import predictor
from jaxcorr.io.buckets import PathLike, as_path
from jaxcorr.io.files import check_writable
from jaxcorr.registry import Estimator
from jaxcorr.registry.devices import spread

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
    progress: Callable[[Sequence[Sample]], Iterable[Sample]] = iter,
) -> list[Path]:
    """Writes a file for each sample, and returns them. Values are clipped to what KITTI's files can hold.

    It replaces no file, so that a submission never mixes two methods. The other arguments are those of `evaluate`.
    """
    if dataset.name not in _FILES:
        raise ValueError(f"There is no submission format for {dataset.name}. Choose from: {', '.join(_FILES)}.")
    predict, _ = predictor(estimator, dataset, sparse=sparse)
    files = {sample.name: as_path(folder) / _FILES[dataset.name].format(sample.name) for sample in dataset.samples}
    for file in files.values():
        check_writable(file)
        if file.exists():
            raise FileExistsError(f"{file} exists already; choose another folder for the submission, or empty it.")
    write = io.write_flow if dataset.task == "flow" else io.write_disparity
    for sample, (estimate, valid) in zip(dataset.samples, spread(predict, progress(dataset.samples)), strict=True):
        if not np.isfinite(estimate).all():
            raise ValueError(f"{sample.name}: the method returned NaN or infinite values.")
        estimate = estimate if dataset.name == "sintel" else np.clip(estimate, *_KITTI_RANGES[dataset.task])
        write(files[sample.name], estimate, valid)
    return list(files.values())

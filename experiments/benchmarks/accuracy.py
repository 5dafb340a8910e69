"""Errors against ground truth: on real samples where there are some, and otherwise on generated scenes."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from experiments.benchmarks.confidence import confident_half
from experiments.benchmarks.contenders import Pythons, Run, start
from jaxcorr import io, load, ops
from jaxcorr.data import Dataset, Sample, Truth, open_dataset, synthetic
from jaxcorr.evaluate import score
from jaxcorr.registry import Task

PEERS = {
    "flow": ("OpenCV DeepFlow", "OpenCV DIS", "scikit-image TV-L1"),
    "stereo": ("OpenCV SGBM", "OpenCV BM"),
    "mvs": (),
}


class Column(NamedTuple):
    """One figure for each method."""

    title: str
    dataset: Dataset
    measure: str
    max_disparity: int | None = None


def columns(task: Task, samples: Path | None) -> list[Column]:
    """What the methods of a task are scored on."""
    if samples is None:
        return [_generated(task)]
    if task == "flow":
        return [
            Column("Middlebury EPE", open_dataset("middlebury-flow", samples / "flow/middlebury"), "epe"),
            Column("Sintel EPE", open_dataset("sintel", samples / "flow/sintel"), "epe"),
        ]
    if task == "stereo":
        kitti = open_dataset("kitti2015-stereo", samples / "stereo/kitti2015", mask="visible")
        return [
            Column("MiddEval3 bad-1, %", open_dataset("middlebury-stereo", samples / "stereo/MiddEval3"), "bad_1"),
            Column("bad-0.5, %", open_dataset("middlebury-stereo", samples / "stereo/MiddEval3"), "bad_0.5"),
            Column("KITTI D1, %", kitti, "d1", 128),
            Column("ETH3D bad-1, %", eth3d(samples / "stereo/eth3d"), "bad_1"),
        ]
    scenes = ("hololens_table", "hololens_sofa", "tartanair")
    found = [
        Column(f"{name}, %", open_dataset("mvsnet", samples / "mvs" / name, views=[2]), "within_5") for name in scenes
    ]
    return [*found, Column("within 1%", found[-1].dataset, "within_1")]


def eth3d(root: Path) -> Dataset:
    """The two-view training pairs, scored on their visible pixels with 64 disparities."""

    def sample(folder: Path) -> Sample:
        def truth() -> Truth:
            scored = root / "two_view_training_gt" / folder.name
            disparity, known = io.read_disparity(scored / "disp0GT.pfm")
            return Truth(disparity, known & (np.atleast_3d(io.read_image(scored / "mask0nocc.png"))[..., 0] == 255))

        def inputs() -> tuple[np.ndarray, ...]:
            return tuple(io.read_image(folder / name) for name in ("im0.png", "im1.png"))

        return Sample(folder.name, inputs, truth, max_disparity=64)

    pairs = tuple(map(sample, sorted((root / "two_view_training").iterdir())))
    return Dataset("middlebury-stereo", "stereo", root, "visible", pairs)


def confidence(name: str, column: Column) -> float:
    """The mean `confident_half` of a method over a column's samples."""
    ratios = []
    for sample in column.dataset.samples:
        reach = {"max_disparity": column.max_disparity or sample.max_disparity}
        options = {"flow": {"check": True}, "stereo": reach, "mvs": {}}[column.dataset.task]
        (estimate, trust, _), (truth, known) = map(np.asarray, load(name, **options)(*sample.inputs())), sample.truth()
        ratios.append(confident_half(np.linalg.norm(np.atleast_3d(estimate - truth), axis=-1)[known], trust[known]))
    return float(np.mean(ratios))


def _generated(task: Task) -> Column:
    make, protocol, measure = {
        "flow": (synthetic.flow_pair, "middlebury-flow", "epe"),
        "stereo": (synthetic.stereo_pair, "middlebury-stereo", "bad_1"),
        "mvs": (synthetic.calibrated_views, "mvsnet", "within_5"),
    }[task]
    scenes = [make(240, 320, seed=seed) for seed in range(3)]
    samples = tuple(Sample(str(i), lambda s=scene: s[:-1], lambda s=scene: s[-1]) for i, scene in enumerate(scenes))
    dataset = Dataset(protocol, task, Path(), "all", samples)
    return Column(f"Generated scenes, {measure}", dataset, measure, 32 if task == "stereo" else None)


def row(name: str, weights: Path | None, chosen: list[Column], pythons: Pythons) -> Iterator[str]:
    """A method's name and its figures. Each is the mean over the data set's groups."""
    yield name
    with start(name, pythons) as contender:
        solve = functools.partial(contender, weights=weights) if weights else contender
        for column in chosen:
            report = score(functools.partial(_predict, solve, column, name in PEERS["stereo"]), column.dataset)
            yield f"{np.mean([scores[column.measure] or 0 for scores in report.scores.values()]):.3f}"


def _predict(contender: Callable[..., Run], column: Column, has_holes: bool, sample: Sample) -> tuple[np.ndarray, None]:
    max_disparity = column.max_disparity or sample.max_disparity
    options = {"max_disparity": max_disparity} if max_disparity else {}
    if not has_holes:
        return contender(sample.inputs(), **options).result, None
    disparity = jnp.asarray(contender(sample.inputs(), padded=True, **options).result)
    return np.asarray(ops.fill_holes(disparity, disparity >= 0)), None

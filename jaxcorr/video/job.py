"""Running a flow method over a clip."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxcorr import io
from jaxcorr.io.arrays import read_npy, write_npy
from jaxcorr.registry import FlowEstimator
from jaxcorr.registry.devices import spread
from jaxcorr.registry.flow import warm_start_flow
from jaxcorr.resumable import OutputFolder, Result, estimator_origin
from jaxcorr.video import preview
from jaxcorr.video.outputs import Outputs
from jaxcorr.video.plan import Job, Pair, Plan

Progress = Callable[[Any, str], Iterable[Any]]


class Summary(NamedTuple):
    """How many pairs a run computed, how many it found finished, and the speed of the preview's full colour."""

    computed: int
    kept: int
    max_flow: float


def write_flows(
    estimator: FlowEstimator,
    clip: io.Clip,
    outputs: Outputs,
    *,
    warm_start: bool = False,
    overwrite: bool = False,
    progress: Progress = lambda items, _: items,
) -> Summary:
    """Writes the flow from each frame to the next, and then a preview video. Finished pairs are not computed again.

    Without a warm start, the pairs are spread over all local devices.

    Args:
        estimator: Any flow method.
        clip: From `jaxcorr.io.read_video`.
        outputs: What to write, and where.
        warm_start: See `FlowEstimator.stream`.
        overwrite: Compute every pair again, replace any file in the way, and remove the results of other footage or
            settings, instead of refusing.
        progress: Wraps each long loop, given as an iterable with a length, and a description.
    """
    if outputs.sparse or outputs.confidence:
        estimator = estimator.replace(check=True)
    if len(opening := [frame.shape[:2] for _, frame in zip(range(2), clip, strict=False)]) < 2:
        raise ValueError(f"Flow needs two frames, but {clip.path} gives one; add a second image, or more frames.")
    outputs.check_paths(clip)
    outputs.check_disk([clip.name(number) for number in clip.numbers[:-1]], opening[0])

    frames = {"size": opening[0], "stride": clip.numbers.step, "warm_from": clip.numbers.start if warm_start else None}
    origin = {"footage": clip.path.resolve().name} | estimator_origin(estimator, sparse=outputs.sparse, **frames)
    job = Job(clip, outputs, origin, estimator.takes_previous, warm_start)
    with OutputFolder(outputs.folder, overwrite=overwrite) as folder:
        plan, painted = job.plan(folder), list[Result]()

        def tasks() -> Iterator[tuple[Result | None, Pair]]:
            last = None
            for pair in progress(job, estimator.method.name):
                yield last, pair
                painted.append(pair.results[0])
                last = pair.handover

        # A warm start waits for the pair before it, so one device does all.
        run = functools.partial(_compute, estimator, job, plan, folder)
        computed = sum((map if warm_start else spread)(lambda task: run(*task), tasks()))
        return Summary(computed, len(painted) - computed, _paint(job, folder, painted, progress))


def _compute(
    estimator: FlowEstimator, job: Job, plan: Plan, folder: OutputFolder, handed: Result | None, pair: Pair
) -> bool:
    """Writes a pair's missing files, and returns whether there were any."""
    missing = [result for result in pair.results if (pair.name, result.kind) not in plan.current]
    if not missing and pair.name not in plan.replay:
        return False
    start = None
    if job.warm_start:
        start = warm_start_flow(pair.frames[0], read_npy(handed.files[0]) if handed else None)
    flow, confidence, valid = estimator(*pair.frames, initial_flow=start, previous=pair.previous)
    mask = np.asarray(valid) if job.outputs.sparse else None
    writers: dict[str, Callable[[Path], None]] = {
        "flow": lambda path: io.write_flow(path, flow, mask),
        "sketch": lambda path: preview.write_sketch(path, np.asarray(flow), mask),
        "confidence": lambda path: io.write_image(path, np.asarray(confidence)),
        "occlusion": lambda path: io.write_image(path, estimator.unmatched(*pair.frames, flow, initial_flow=start)),
        "start": lambda path: write_npy(path, np.asarray(flow)),
    }
    for result in [*missing, pair.handover] if job.warm_start else missing:
        with folder.write(result) as (path,):
            writers[result.kind](path)
    if job.warm_start and handed:
        folder.remove(handed)
    return bool(missing)


def _paint(job: Job, folder: OutputFolder, results: list[Result], progress: Progress) -> float:
    """Writes the preview from the files, and returns its scale. Sketches are then of no more use."""
    read = io.read_flow if job.outputs.format else preview.read_sketch
    fields = [functools.partial(read, result.files[0]) for result in results]
    with folder.write(job.preview) as (path,):
        max_flow = preview.write_preview(path, fields, job.clip.rate, job.outputs.max_flow, progress)
    for result in results:
        if result.kind == "sketch":
            folder.remove(result)
    return max_flow

"""Running a flow method over a clip."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcorr import io, ops
from jaxcorr.io.arrays import digest, read_npy, write_npy
from jaxcorr.registry import FlowEstimator
from jaxcorr.registry.devices import spread
from jaxcorr.video import preview
from jaxcorr.video.outputs import Outputs
from jaxcorr.video.records import Records

Progress = Callable[[Any, str], Iterable[Any]]

_REVISION = 2  # Of what our own methods make of the same frames.


class Summary(NamedTuple):
    """How many pairs a run computed, how many it found finished, and the speed of the preview's full colour."""

    computed: int
    kept: int
    max_flow: float


class _Task(NamedTuple):
    """A pair, the name and the first frame of the one before it, and the files that it lacks, by their content."""

    name: str
    last: str | None
    pair: tuple[np.ndarray, np.ndarray]
    previous: np.ndarray | None
    missing: dict[str, Path]


class _Pairs:
    """A clip's neighbouring frames, with the name of the first. It can be iterated over once."""

    def __init__(self, clip: io.Clip) -> None:
        rest = itertools.pairwise(clip)
        if (first := next(rest, None)) is None:
            raise ValueError(f"Flow needs two frames, but {clip.path} gives one; add a second image, or more frames.")
        self.clip, self.size, self.pairs = clip, first[0].shape[:2], itertools.chain([first], rest)

    def __len__(self) -> int:
        return len(self.clip) - 1

    def __iter__(self) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
        for index, pair in enumerate(self.pairs):
            yield self.clip.name(self.clip.numbers.start + index * self.clip.numbers.step), pair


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
        overwrite: Replace files that were made from other frames or with other settings, instead of refusing.
        progress: Wraps each long loop, given as an iterable with a length, and a description.
    """
    if outputs.sparse or outputs.confidence:
        estimator = estimator.replace(check=True)
    pairs = _Pairs(clip)
    outputs.check_paths(clip)
    outputs.check_disk([clip.name(number) for number in clip.numbers[:-1]], pairs.size)

    settings = {
        name: value for name, value in estimator.options.items() if name not in ("check", "correlation", "remat")
    }
    settings |= {"method": estimator.method.name, "sparse": outputs.sparse, "size": pairs.size}
    settings |= {"stride": clip.numbers.step, "warm_from": clip.numbers.start if warm_start else None}
    weights = digest(jax.tree.leaves(estimator.variables))
    origin = {"footage": clip.path.resolve().name, "settings": settings, "weights": weights}
    if estimator.method.is_builtin:
        origin["code"] = _REVISION
    records = Records(outputs, overwrite)
    records.clear_others(origin)
    records.claim(outputs.video, "preview", {})

    names: list[str] = []

    def tasks() -> Iterator[_Task]:
        previous = None
        for name, pair in progress(pairs, estimator.method.name):
            own = origin | {"frames": digest(pair if previous is None else (previous, *pair))}
            missing = {kind: path for kind, path in outputs.files(name).items() if records.claim(path, kind, own)}
            yield _Task(name, names[-1] if names else None, pair, previous, missing)
            names.append(name)
            previous = pair[0] if estimator.takes_previous else None

    # A warm start waits for the pair before it, so one device does all.
    run = functools.partial(_compute, estimator, outputs, warm_start)
    computed = sum((map if warm_start else spread)(run, tasks()))
    return Summary(computed, len(names) - computed, _paint(clip, outputs, names, progress))


def _compute(estimator: FlowEstimator, outputs: Outputs, warm_start: bool, task: _Task) -> bool:
    """Writes a pair's missing files, and returns whether there were any."""
    last_flow = outputs.hidden(f"{task.last}.npy") if task.last is not None else None
    if task.missing:
        start = None
        if warm_start:
            still = np.zeros((*task.pair[0].shape[:2], 2), np.float32)
            start = ops.advance_flow(jnp.asarray(read_npy(last_flow) if last_flow and last_flow.exists() else still))
        result = estimator(*task.pair, initial_flow=start, previous=task.previous)
        if warm_start:
            write_npy(outputs.hidden(f"{task.name}.npy"), np.asarray(result.flow))
        for content, path in task.missing.items():
            if content == "occlusion":
                io.write_image(path, np.asarray(estimator.unmatched(*task.pair, result.flow, initial_flow=start)))
            elif content == "confidence":
                io.write_image(path, np.asarray(result.confidence))
            else:
                write = io.write_flow if content == "flow" else preview.write_sketch
                write(path, np.asarray(result.flow), np.asarray(result.valid) if outputs.sparse else None)
    if last_flow:
        last_flow.unlink(missing_ok=True)
    return bool(task.missing)


def _paint(clip: io.Clip, outputs: Outputs, names: list[str], progress: Progress) -> float:
    """Writes the preview from the files, and returns its scale. Sketches are then of no more use."""
    content, read = ("flow", io.read_flow) if outputs.format else ("sketch", preview.read_sketch)
    paths = [outputs.files(name)[content] for name in names]
    fields = [functools.partial(read, path) for path in paths]
    max_flow = preview.write_preview(outputs.video, fields, clip.rate, outputs.max_flow, progress)
    if content == "sketch":
        for path in paths:
            path.unlink()
    return max_flow

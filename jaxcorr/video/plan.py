"""Which of a clip's results an output folder lacks, found before any of them is computed or removed."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxcorr import io
from jaxcorr.io.arrays import digest
from jaxcorr.io.clips import Picture
from jaxcorr.resumable import OutputFolder, Result
from jaxcorr.resumable.records import as_stored, differences
from jaxcorr.video.outputs import Outputs

_KINDS = ("flow", "sketch", "confidence", "occlusion", "start", "preview")


class Pair(NamedTuple):
    """Two neighbouring frames.

    Attributes:
        name: That of the first.
        frames: Both.
        previous: The frame before them, for a method that takes it.
        results: What the user asked for.
        handover: For a warm start, the hidden copy of its flow, from which a later run can start the next pair.
    """

    name: str
    frames: tuple[Picture, Picture]
    previous: Picture | None
    results: list[Result]
    handover: Result


class Plan(NamedTuple):
    """The pairs' results that are `current`, as name and kind; and the pairs to `replay` for a warm start."""

    current: set[tuple[str, str]]
    replay: set[str]


@dataclasses.dataclass(frozen=True)
class Job:
    """All that decides a clip's results. The `origin` is what all its pairs share."""

    clip: io.Clip
    outputs: Outputs
    origin: dict[str, Any]
    takes_previous: bool
    warm_start: bool

    @property
    def preview(self) -> Result:
        """The video, which every run paints again."""
        return Result("preview", (self.outputs.video,), {})

    def __len__(self) -> int:
        return len(self.clip) - 1

    def __iter__(self) -> Iterator[Pair]:
        previous, history = None, ""
        for number, frames in zip(
            itertools.count(self.clip.numbers.start, self.clip.numbers.step), itertools.pairwise(self.clip)
        ):
            name, origin = (
                self.clip.name(number),
                self.origin | {"frames": digest(frames if previous is None else (previous, *frames))},
            )
            if self.warm_start:
                origin["earlier frames"], history = history, digest([np.bytes_(history + origin["frames"])])
            results = [Result(kind, (path,), origin) for kind, path in self.outputs.files(name).items()]
            yield Pair(name, frames, previous, results, Result("start", (self.outputs.hidden(f"{name}.npy"),), origin))
            previous = frames[0] if self.takes_previous else None

    def plan(self, folder: OutputFolder) -> Plan:
        """Raises if any file is in the way. To overwrite, it marks the results of other jobs for removal."""
        planned = [self.outputs.files(self.clip.name(number)).values() for number in self.clip.numbers[:-1]]
        reach = max(
            (1 + index for index, files in enumerate(planned) if any(file.exists() for file in files)), default=0
        )
        places = {file.parent.resolve() for file in (*planned[0], self.outputs.video)}
        stored = [
            result
            for result in folder.stored()
            if result.kind in _KINDS and (folder.holds(result.files[0]) or result.files[0].parent.resolve() in places)
        ]
        if folder.overwrite:
            if stored or reach:
                collections.deque(self.clip, maxlen=0)  # A damaged frame must not come to light after the removal.
            folder.remove_later(self._superseded(stored, {file.resolve() for files in planned for file in files}))
            return Plan(set(), set())

        folder.check_alike(stored, self.origin)
        folder.check(self.preview)
        plan, waiting = Plan(set(), set()), list[str]()
        for pair in itertools.islice(self._undamaged(), reach):
            current = {(pair.name, result.kind) for result in pair.results if folder.is_current(result)}
            plan.current.update(current)
            if not self.warm_start:
                continue
            handed_over = folder.is_current(pair.handover)
            if len(current) < len(pair.results):
                plan.replay.update(waiting)
                waiting.clear()
            elif handed_over:
                waiting.clear()
            else:
                waiting.append(pair.name)
        plan.replay.update(waiting if reach < len(self) else ())
        return plan

    def _undamaged(self) -> Iterator[Pair]:
        """The run itself reports the damage, once it has finished the pairs before it."""
        with contextlib.suppress(ValueError):
            yield from self

    def _superseded(self, stored: list[Result], planned: set[Any]) -> list[Result]:
        """All results but those that this run leaves out, and that are of this very footage and these settings."""

        def agrees(result: Result, origin: dict[str, Any]) -> bool:
            return not any(differences(result.origin, as_stored(origin)))

        others = collections.defaultdict[str, list[Result]](list)
        for result in stored:
            if result.kind != "preview" and result.files[0].resolve() not in planned and agrees(result, self.origin):
                others[result.files[0].stem].append(result)
        kept = set[Any]()
        if others:
            clip, (start, step) = self.clip, (self.clip.numbers.start, self.clip.numbers.step)
            start = start if self.warm_start else start % step
            whole = io.read_video(clip.files or clip.path, start=start, stride=step, max_size=clip.max_size)
            for pair in dataclasses.replace(self, clip=whole)._undamaged():
                kept |= {result.files for result in others[pair.name] if agrees(result, dict(pair.handover.origin))}
        return [result for result in stored if result.files not in kept]

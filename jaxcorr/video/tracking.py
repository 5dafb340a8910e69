"""Writing a clip's tracks. The tracker's states are saved on the way, so that an interrupted run goes on."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import jax
import numpy as np
import safetensors.numpy

from jaxcorr import io, viz
from jaxcorr.classical.klt import Tracks
from jaxcorr.io.arrays import digest
from jaxcorr.io.clips import Picture, shrink
from jaxcorr.io.files import PathLike, atomic_write, check_writable
from jaxcorr.resumable import FileInTheWay, OutputFolder, Result
from jaxcorr.resumable.records import file_digest, short_digest
from jaxcorr.video.job import Progress
from jaxcorr.video.preview import MAX_SIZE
from jaxcorr.video.tracker import FrameTracks, Tracker, visible_tracks

_TRAIL_FRAMES = 20
_SAVED_FRAMES = 50


class TrackSummary(NamedTuple):
    """How many frames were read, and how many tracks they gave."""

    frames: int
    tracks: int


def write_tracks(
    tracker: Tracker,
    clip: io.Clip,
    path: PathLike,
    *,
    preview: PathLike | None = None,
    progress: Progress = lambda items, _: items,
) -> TrackSummary:
    """Writes a CSV with the columns `track`, `frame`, `x` and `y`, frame by frame.

    Frame numbers and coordinates are the source's, whichever frames the clip chooses and however it reduces them.
    Until the CSV is complete, a hidden folder beside it holds the work so far, from which the same call goes on.

    Args:
        tracker: One that has seen no frames yet.
        clip: From `jaxcorr.io.read_video`.
        path: The CSV file.
        preview: A video of the frames with the tracks' trails.
        progress: Wraps the loop, given as an iterable with a length, and a description.
    """
    if len(clip) < 2:
        raise ValueError(f"Tracking needs two frames, but {clip.path} gives one; choose more frames.")
    files = [Path(output).expanduser().resolve() for output in (path, preview) if output]
    for file in files:
        check_writable(file)
        if file == clip.path.resolve():
            raise ValueError(f"{file} is the clip itself, and would be overwritten; choose another name.")
    count = 0

    def record(table: BinaryIO) -> Iterator[tuple[Picture, FrameTracks]]:
        nonlocal count
        table.write(b"track,frame,x,y\n")
        for frame, reduced, found in _follow(tracker, clip, folder, progress):
            number = clip.numbers.start + count * clip.numbers.step
            rows = zip(found.ids.tolist(), _rescale(found, reduced, frame).positions.tolist(), strict=True)
            table.write("".join(f"{track},{number},{x:z.3f},{y:z.3f}\n" for track, (x, y) in rows).encode())
            count += 1
            yield reduced, found

    with OutputFolder(files[0].parent, hidden=f".jaxcorr-{short_digest(files[0].name)}", renew=True) as folder:
        with folder.replace(*files) as drafts, atomic_write(drafts[0]) as table:
            if preview:
                io.write_video(drafts[1], _trails(record(table)), clip.rate)
            else:
                collections.deque(record(table), maxlen=0)
        for pattern in ("*.safetensors", "*.json"):
            for saved in folder.hidden.glob(pattern):
                saved.unlink()
    return TrackSummary(count, int(tracker.tracks.started))


def _follow(
    tracker: Tracker, clip: io.Clip, folder: OutputFolder, progress: Progress
) -> Iterator[tuple[Picture, Picture, FrameTracks]]:
    """Each frame, its reduced copy, and its tracks: from the saved states as far as they go, and then the tracker's."""
    frames = {"start": clip.numbers.start, "stride": clip.numbers.step, "max_size": clip.max_size}
    origin = {
        "footage": _footage_digest(clip),
        "settings": tracker.options | frames | {"slots": len(tracker.tracks.ids)},
    }
    remaining = _full_frames(clip, progress)
    for part in itertools.count():
        result = Result("tracks", (folder.hidden / f"{part}.safetensors",), origin)
        saved, states = _saved_states(folder, result), list[Tracks]()
        for state, frame in zip([*saved, *[None] * (_SAVED_FRAMES - len(saved))], remaining, strict=False):
            reduced = shrink(frame, clip.max_size)
            if state is None:
                tracker(reduced)
            else:
                tracker.skip(reduced)
                tracker.tracks = state
            states.append(jax.device_get(tracker.tracks))
            yield frame, reduced, visible_tracks(states[-1])
        if len(states) < _SAVED_FRAMES:
            return
        if not saved:
            with folder.write(result) as (draft,):
                stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
                draft.write_bytes(safetensors.numpy.save(stacked._asdict()))


def _saved_states(folder: OutputFolder, result: Result) -> list[Tracks]:
    """The tracker's state after each frame of one part of the clip, if an earlier run has finished that part."""
    try:
        if not folder.is_current(result):
            return []
    except FileInTheWay:  # Nobody else writes here, so it is damaged.
        result.files[0].unlink()
        return []
    stacked = safetensors.numpy.load_file(result.files[0])
    return [Tracks(**{name: field[index] for name, field in stacked.items()}) for index in range(_SAVED_FRAMES)]


def _footage_digest(clip: io.Clip) -> str:
    """Of the video's bytes, or of those of the chosen images. One that cannot be read is reported in its turn."""
    files = [clip.files[number] for number in clip.numbers] if clip.files else [clip.path]
    return digest(np.bytes_(file_digest(file)) for file in files if file.is_file())


def _full_frames(clip: io.Clip, progress: Progress) -> Iterator[Picture]:
    """The frames before any reduction. An `OSError` would be blamed on the file that is being written."""
    try:
        yield from progress(dataclasses.replace(clip, max_size=None), "Tracking")
    except OSError as error:
        raise ValueError(f"{error.filename or clip.path} cannot be read: {error.strerror or error}.") from None


def _rescale(found: FrameTracks, old: Picture, new: Picture) -> FrameTracks:
    """From the pixels of one picture to those of a resized one."""
    return found._replace(positions=(found.positions + 0.5) * np.divide(new.shape[1::-1], old.shape[1::-1]) - 0.5)


def _trails(steps: Iterable[tuple[Picture, FrameTracks]]) -> Iterator[Picture]:
    recent: collections.deque[FrameTracks] = collections.deque(maxlen=_TRAIL_FRAMES)
    for frame, found in steps:
        small = shrink(frame, MAX_SIZE)
        recent.append(_rescale(found, frame, small))
        yield viz.tracks_picture(small, recent)

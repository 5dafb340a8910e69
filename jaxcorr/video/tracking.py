"""Running the KLT tracker over a stream of frames, and writing its tracks."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxcorr import io, ops, viz
from jaxcorr.classical.klt import empty_tracks, update_tracks
from jaxcorr.io.clips import Picture, shrink
from jaxcorr.io.files import PathLike, atomic_write
from jaxcorr.registry.inputs import check_image, check_pair, to_common_form
from jaxcorr.video.job import Progress
from jaxcorr.video.preview import MAX_SIZE

_TRAIL_FRAMES = 20


class FrameTracks(NamedTuple):
    """The tracks that one frame shows, in the order of their ids, and their `(x, y)` in it."""

    ids: Int[np.ndarray, " N"]
    positions: Float[np.ndarray, "N 2"]


class TrackSummary(NamedTuple):
    """How many frames were read, and how many tracks they gave."""

    frames: int
    tracks: int


class Tracker:
    """Follows corners through frames that it is given one at a time. It keeps only two, and compiles once.

    Args:
        slots: The most tracks at a time.
        options: Those of `jaxcorr.classical.update_tracks`.
    """

    def __init__(self, slots: int = 500, **options: Any) -> None:
        self.tracks, self.options = empty_tracks(slots), options
        self._first: jax.Array | None = None
        self._last: jax.Array | None = None

    def __call__(self, frame: ArrayLike) -> FrameTracks:
        """Takes the next frame: grey or RGB, of uint8, uint16 or floats in 0..1."""
        checked = check_image(frame, "The frame")
        self._first = jnp.array(checked) if self._first is None else self._first
        image = _grey(self._first, checked)
        last = image if self._last is None else self._last
        if last.shape != image.shape:
            check_pair(last, image, ("The last frame", "this one"))
        # Reading the result also waits for it, after which the caller may reuse the frame's memory.
        self.tracks, self._last = update_tracks(self.tracks, last, image, **self.options), image
        positions, valid, ids = jax.device_get(self.tracks[:3])
        order = np.argsort(ids[valid])
        return FrameTracks(ids[valid][order], positions[valid][order])


@jax.jit
def _grey(first: jax.Array, image: jax.Array) -> jax.Array:
    """The `first` frame decides how the bands are mixed, so that all frames mix them alike."""
    return ops.to_grey(to_common_form(first, image, every_band=True)[1])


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

    Args:
        tracker: One that has seen no frames yet.
        clip: From `jaxcorr.io.read_video`.
        path: The CSV file.
        preview: A video of the frames with the tracks' trails.
        progress: Wraps the loop, given as an iterable with a length, and a description.
    """
    if len(clip) < 2:
        raise ValueError(f"Tracking needs two frames, but {clip.path} gives one; choose more frames.")
    for output in filter(None, (path, preview)):
        if Path(output).resolve() == clip.path.resolve():
            raise ValueError(f"{output} is the clip itself, and would be overwritten; choose another name.")
    count = 0

    def record(file: BinaryIO) -> Iterator[tuple[Picture, FrameTracks]]:
        nonlocal count
        file.write(b"track,frame,x,y\n")
        for frame in _full_frames(clip, progress):
            reduced = shrink(frame, clip.max_size)
            found = tracker(reduced)
            number = clip.numbers.start + count * clip.numbers.step
            rows = zip(found.ids.tolist(), _rescale(found, reduced, frame).positions.tolist(), strict=True)
            file.write("".join(f"{track},{number},{x:z.3f},{y:z.3f}\n" for track, (x, y) in rows).encode())
            count += 1
            yield reduced, found

    with atomic_write(path) as file:
        if preview:
            io.write_video(preview, _trails(record(file)), clip.rate)
        else:
            collections.deque(record(file), maxlen=0)
    return TrackSummary(count, int(tracker.tracks.started))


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

"""Video files, through FFmpeg's libraries. OpenCV's reader hides damage and changes of size, so this uses PyAV."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int, Real, UInt8

from jaxcorr.io.files import PathLike, atomic_write, suffix_among

_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
MOVIE_SUFFIXES = tuple(_FORMATS)
READABLE_SUFFIXES = (  # By which videos are found in a folder. A file that is named can have any.
    *MOVIE_SUFFIXES,
    *(".avi", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".flv", ".ts", ".mts", ".m2ts", ".3gp", ".ogv", ".mxf"),
    *(".gif", ".y4m", ".h264", ".264", ".hevc", ".h265"),
)
DEFAULT_RATE = Fraction(25)

Picture = Real[np.ndarray, "H W *C"]


class NoVideo(ValueError):
    """A file cannot be opened as a video at all."""


class MovieIndex(NamedTuple):
    """What the packets of a file tell without being decoded.

    Attributes:
        frames: How many there are.
        rate: In frames per second.
        whole: False if the file ends too soon.
        times: When each frame is shown, in the stream's ticks. None if they cannot be told apart by that.
    """

    frames: int
    rate: Fraction
    whole: bool
    times: Int[np.ndarray, " N"] | None


@contextlib.contextmanager
def _open(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream."""
    import av.error

    path.open("rb").close()
    # PyAV 18, the last for Python 3.11, would refuse a title that is not UTF-8.
    lenient: Any = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    try:
        # A file can be a playlist; it must not lead to the network.
        container = av.open(f"file:{path.absolute()}", options={"protocol_whitelist": "file"}, **lenient)
    except av.error.FFmpegError:
        raise NoVideo(f"{path} is cut off, damaged or not a video; copy it again.") from None
    with container:
        if not (stream := container.streams.best("video")) or stream.codec_context is None:
            raise NoVideo(f"{path} holds no video that can be decoded.")
        yield container, stream


def index_movie(path: Path) -> MovieIndex:
    """Counts the frames, since the count in a header is optional, and often an estimate."""
    import av.error

    times, end, whole = [], 0.0, True
    with _open(path) as (container, stream):
        try:
            for packet in container.demux():
                if packet.stream_index == stream.index and packet.size > 0 and not packet.is_discard:
                    times.append(packet.pts)
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        except av.error.FFmpegError:
            whole = False
        frames, rate = len(times), stream.average_rate or stream.guessed_rate or DEFAULT_RATE
        duration = Fraction(container.duration or 0, av.time_base)
        if rate > 240 and frames and duration:  # At a variable rate, a header may give the clock's ticks instead.
            rate = min(rate, frames / duration)
        # AVI's clock counts packets, which with B-frames are not in the order of the frames.
        reordered = container.format.name == "avi" and stream.codec_context.has_b_frames
        timed = None not in times and len(set(times)) == frames and not reordered
        whole = whole and (not end or duration - end < 0.1 + 2 / rate)
        return MovieIndex(frames, rate, whole, np.sort(times) if timed else None)


def _decode(container: Any, stream: Any) -> Generator[Any, None, bool]:
    """The frames from the next key frame on. It returns whether it reached the end without meeting damage."""
    import av.error

    with contextlib.suppress(av.error.FFmpegError):
        # H.264 marks the frames that it had to patch, and would "explode" on the start of a harmlessly trimmed clip.
        stream.codec_context.options = {} if stream.codec_context.name == "h264" else {"err_detect": "explode"}
        # In a transport stream, a packet is also marked where two segments were joined.
        trusts_marks = container.format.name != "mpegts"
        # A recording of a broadcast can start with frames that depend on ones before it.
        for packet in itertools.dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream)):
            if trusts_marks and packet.is_corrupt:
                return False
            frames = packet.decode()
            if any(frame.is_corrupt for frame in frames):
                return False
            yield from frames
        return True
    return False


def _as_picture(frame: Any, turn: Callable[[Picture], Picture]) -> Picture:
    return turn(frame.to_ndarray(format="rgb48le" if frame.format.components[0].bits > 8 else "rgb24"))


def decode_movie(path: Path, whole: bool) -> Iterator[Callable[[], Picture]]:
    """For each frame, a function that gives it as upright RGB. It raises at the first frame that is damaged."""
    count, turn = 0, None
    with _open(path) as opened:
        frames = _decode(*opened)
        try:
            while True:
                frame = next(frames)
                turn = turn or _upright(frame)
                yield functools.partial(_as_picture, frame, turn)
                count += 1
        except StopIteration as end:
            if end.value and whole:
                return
    advice = f"Copy it again, or stop at frame {count}." if count > 1 else "Copy it again."
    raise ValueError(f"{path} is cut off or damaged after {count} frames. {advice}")


def seek_frames(path: Path, times: Sequence[int]) -> list[Picture] | None:
    """The frames of these `MovieIndex.times`, decoded from the key frame before them. None if that fails."""
    import av.error

    for lead in (0, 12):  # In seconds. Without an index, a file can be sought only roughly.
        with _open(path) as (container, stream), contextlib.suppress(av.error.FFmpegError):
            container.seek(int(times[0] - lead / stream.time_base), stream=stream)
            due = itertools.takewhile(
                lambda frame: frame.pts is not None and frame.pts <= times[-1], _decode(container, stream)
            )
            if len(frames := [frame for frame in due if frame.pts in times]) == len(times):
                return [_as_picture(frame, _upright(frames[0])) for frame in frames]
    return None


def _upright(frame: Any) -> Callable[[Picture], Picture]:
    """Phones store the sensor's rows, and a matrix that turns or mirrors them."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    (a, b, _), (c, d, _), _ = np.eye(3) if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
    swap = abs(b) > abs(a)
    x_step, y_step = (-1 if factor < 0 else 1 for factor in ((c, b) if swap else (a, d)))
    return lambda image: np.ascontiguousarray((image.swapaxes(0, 1) if swap else image)[::y_step, ::x_step])


def write_video(path: PathLike, pictures: Iterable[UInt8[np.ndarray, "H W 3"]], rate: float | Fraction = 25) -> None:
    """Writes RGB pictures, one at a time, as H.264 that browsers play. An odd height or width grows by one pixel."""
    import av

    suffix, pictures = suffix_among(path, MOVIE_SUFFIXES, "a video"), iter(pictures)
    if (first := next(pictures, None)) is None:
        raise ValueError(f"{path}: there are no pictures to write.")
    with atomic_write(path) as file, av.open(file, "w", format=_FORMATS[suffix]) as container:
        # Without a look ahead, the encoder holds only a few frames.
        settings = {"preset": "veryfast", "tune": "zerolatency", "crf": "18"}
        stream: Any = container.add_stream("h264", Fraction(rate).limit_denominator(1001), settings)
        codec = stream.codec_context
        codec.height, codec.width = (size + size % 2 for size in first.shape[:2])
        codec.colorspace = 6  # BT.601, by which the pictures are converted.
        for picture in itertools.chain([first], pictures):
            if picture.shape != (*first.shape[:2], 3) or picture.dtype != np.uint8:
                raise ValueError(
                    f"{path}: pictures must be uint8 RGB of one size, got {picture.dtype} {picture.shape}."
                )
            even = np.pad(picture, [(0, size % 2) for size in picture.shape[:2]] + [(0, 0)], mode="edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())

"""A video file or a folder of images, as a stream of frames."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import cv2

from jaxcorr.io.files import PathLike, list_files
from jaxcorr.io.images import IMAGE_SUFFIXES, read_image, reduced_size
from jaxcorr.io.movies import DEFAULT_RATE, MovieIndex, Picture, decode_movie, index_movie, seek_frames


@dataclasses.dataclass(frozen=True)
class Clip:
    """Frames that are read as they are iterated over, so that its length costs no memory.

    Attributes:
        path: The video or the folder.
        files: The images of a folder, in order. Empty for a video.
        numbers: The positions in the source, from 0, of the chosen frames. A video's are counted by its packets, so
            a few may turn out not to be there.
        rate: Chosen frames per second. A folder is taken to hold 25 a second.
        max_size: The longest side that a frame is reduced to, or None.
    """

    path: Path
    files: tuple[Path, ...]
    numbers: range
    rate: Fraction
    max_size: int | None
    _index: MovieIndex | None = dataclasses.field(repr=False, compare=False)
    _stop: int | None  # Without one, a video is read to its end, so that damage there is noticed.

    def __len__(self) -> int:
        return len(self.numbers)

    def name(self, number: int) -> str:
        """The stem of a frame's file, or its number in a video."""
        return self.files[number].stem if self.files else f"{number:06d}"

    def __iter__(self) -> Iterator[Picture]:
        return self._checked(self.numbers, (read() for read in self._readers(self.numbers.start, self._stop)))

    @property
    def seekable(self) -> bool:
        """False for a video without time stamps, whose every `window` is decoded from the start."""
        return self._index is None or self._index.times is not None

    def window(self, first: int, count: int) -> list[Picture]:
        """`count` neighbouring ones of the chosen frames. A video is decoded from the key frame before them."""
        numbers, times = self.numbers[first : first + count], self._index and self._index.times
        if first < 0 or len(numbers) < count:
            raise IndexError(f"{self.path} has {len(self)} frames, so there are no {count} from number {first} on.")
        if times is None or (pictures := seek_frames(self.path, times[numbers].tolist())) is None:
            # If frames that were counted are not there, the last ones stand in for them.
            readers = self._readers(numbers.start if self.files else self.numbers.start, numbers[-1] + 1)
            pictures = [read() for read in collections.deque(readers, count)]
        if len(pictures) < count:
            raise ValueError(f"Too few frames of {self.path} can be decoded; remove it.")
        return list(self._checked(numbers, pictures))

    def _readers(self, start: int, stop: int | None) -> Iterator[Callable[[], Picture]]:
        if self._index is None:
            return (functools.partial(read_image, file) for file in self.files[start : stop : self.numbers.step])
        return itertools.islice(decode_movie(self.path, self._index.whole), start, stop, self.numbers.step)

    def _checked(self, numbers: range, images: Iterable[Picture]) -> Iterator[Picture]:
        expected = None
        for number, image in zip(itertools.count(numbers.start, numbers.step), images, strict=False):
            size = f"{image.shape[1]}x{image.shape[0]}"
            if size != (expected := expected or size):
                frame = self.files[number] if self.files else f"Frame {number} of {self.path}"
                raise ValueError(
                    f"{frame} is {size}, but the frames before it are {expected}. Resize it, or stop at frame {number}."
                )
            yield shrink(image, self.max_size)


def shrink(image: Picture, max_size: int | None) -> Picture:
    """Averages an image down until no side exceeds `max_size`."""
    size = reduced_size(image.shape[:2], max_size)
    return image if size == image.shape[:2] else cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


def check_names(files: Sequence[Path]) -> None:
    """Raises if two of a folder's images, in natural order, have one name."""
    for first, second in itertools.pairwise(files):
        if first.stem.casefold() == second.stem.casefold():
            raise ValueError(f"{first} and {second.name} would be the same frame; move one of them away.")


def _find_images(source: PathLike | Sequence[Path]) -> tuple[Path, tuple[Path, ...]]:
    """The clip's path, and its files unless it is a video."""
    if not isinstance(source, str | os.PathLike):
        return source[0].parent, tuple(source)
    if not (path := Path(source)).is_dir():
        return path, ()
    if not (files := list_files(path, IMAGE_SUFFIXES)):
        raise ValueError(f"{path} holds no images ({', '.join(IMAGE_SUFFIXES)}); give the folder of the frames.")
    check_names(files)
    return path, tuple(files)


def read_video(
    path: PathLike | Sequence[Path],
    *,
    start: int = 0,
    stop: int | None = None,
    stride: int = 1,
    max_size: int | None = None,
) -> Clip:
    """Opens a video file, or a folder of images in natural order. Frames come out upright, as `read_image`'s do.

    Args:
        path: The file or the folder; or some images of a folder, in order.
        start: The first frame, counted from 0.
        stop: One past the last frame; by default the end.
        stride: The step from one chosen frame to the next.
        max_size: Reduce the frames until no side is longer than this.
    """
    if start < 0 or stride < 1 or (stop is not None and stop <= start) or (max_size is not None and max_size < 1):
        raise ValueError(
            f"Need 0 <= start < stop, and a stride and a max_size of at least 1; got start={start}, stop={stop}, "
            f"stride={stride} and max_size={max_size}."
        )
    path, files = _find_images(path)
    index = None if files else index_movie(path)
    count, rate = (index.frames, index.rate) if index else (len(files), DEFAULT_RATE)
    if start >= count:
        raise ValueError(f"{path} has {count} frames, so there is no frame {start}.")
    return Clip(path, files, range(count)[start:stop:stride], rate / stride, max_size, index, stop)

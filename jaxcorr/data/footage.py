"""Finding the clips of unlabelled footage. Nothing here opens a file of truth."""

import bisect
import collections
import dataclasses
import functools
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from jaxcorr import io
from jaxcorr.data import cuts, kinds, naming
from jaxcorr.io.clips import check_names
from jaxcorr.io.files import PathLike, list_files
from jaxcorr.io.images import IMAGE_SUFFIXES
from jaxcorr.io.movies import READABLE_SUFFIXES, NoVideo, Picture

# How the data sets, and our own commands, name pictures that are not frames.
_LABEL = (
    r"(?:optical_?|viz_|gt_)?flows?|occ|occlusions?|invalid|masks?|depths?|disp|disparity|disparities|confidence|gt"
    r"|ground_?truth|labels?|annotations?|obj_map|mb|oids"
)
_KIND = r"[_-](?:occ|noc|viz|unc|refl|weights|fwd?|bwd?|forward|backward|gt|dilate|[0-9]+)"
_LABEL_FOLDER = re.compile(rf"(?:{_LABEL})(?:{_KIND})*")
_LABEL_FILE = re.compile(rf"(?:.*[0-9][ _.-]*)?(?:{_LABEL})(?:{_KIND})*[0-9]*")
_ADVICE = "choose the frames with a pattern, such as pattern='*_rgb.png' or pattern='rgb/*'"


class Window(NamedTuple):
    """Neighbouring frames of one clip, from the `first` of its chosen ones."""

    clip: io.Clip
    first: int
    frames: int

    @property
    def name(self) -> str:
        """For messages."""
        numbers = self.clip.numbers[self.first : self.first + self.frames]
        names = (self.clip.files[number].name if self.clip.files else f"frame {number}" for number in numbers)
        return f"{' and '.join(names)} in {self.clip.path}"

    def read(self) -> list[Picture]:
        """Decodes them."""
        return self.clip.window(self.first, self.frames)

    def has_cut(self, pictures: Sequence[Picture] | None = None) -> bool:
        """Whether one shot ends among these frames and another begins. Give the `pictures` if they are read already."""
        return cuts.has_cut(self.clip, self.first, self.read() if pictures is None else pictures)


@dataclasses.dataclass(frozen=True)
class Footage:
    """Every run of `frames` neighbouring frames in some clips, as a sequence of `Window`s. None spans two clips.

    Finding all cuts would take decoding every frame. So windows across a cut are listed, and training passes over
    them when it meets them, by `Window.has_cut`.

    Attributes:
        root: The file or the folder.
        clips: Those that are long enough.
        frames: How many a window has.
        left_out: Clips that are too short or cannot be opened, and files that are named like labels.
    """

    root: Path
    clips: tuple[io.Clip, ...]
    frames: int = 2
    left_out: tuple[Path, ...] = ()

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(clip) - self.frames + 1 for clip in self.clips)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Window:
        index = range(len(self))[index]
        clip = bisect.bisect(self._starts, index) - 1
        return Window(self.clips[clip], index - self._starts[clip], self.frames)


def _runs(files: list[Path]) -> list[list[Path]]:
    """Named pairs, and runs of numbered frames. If the names tell neither, all the files are one clip."""
    try:
        check_names(files)
    except ValueError as error:
        raise ValueError(f"{str(error).rstrip('.')}, or {_ADVICE}.") from None
    images, pairs, others = {file.stem.casefold(): file for file in files}, collections.defaultdict(dict), []
    for stem, file in images.items():
        name, role = naming.role(stem)
        # `image1` and `image2` are a pair, unless an `image3` makes them the start of a series.
        if role is None or (stem[-1].isdigit() and any(stem[:-1] + digit in images for digit in "03")):
            others.append(stem)
        else:
            pairs[name][role] = file
    runs = [[pair[role] for role in sorted(pair)] for pair in pairs.values()]
    runs += [[images[stem] for stem in run] for own in naming.series(others) for run in own]
    linked = {file for run in runs if len(run) > 1 for file in run}
    if 2 * len(linked) < len(files):
        return [files]
    return [run for run in runs if len(run) > 1] + [[file] for file in files if file not in linked]


def _sources(folder: Path, pattern: str, labels: list[Path], seen: set[Path]) -> Iterator[Path | list[Path]]:
    """Each video, and the files of each run of frames. What it passes over is added to `labels`."""
    if folder.resolve() in seen:  # Links can lead in a circle.
        return
    files = list_files(folder, (*READABLE_SUFFIXES, *IMAGE_SUFFIXES))
    files = [file for file in files if PurePath(str(file.absolute()).casefold()).match(pattern.casefold())]
    wanted = [file for file in files if not _LABEL_FILE.fullmatch(file.stem.casefold())]
    if not seen and not wanted:  # The user chose this very folder, which may show the flow of a fluid.
        wanted = files
    seen.add(folder.resolve())
    labels += sorted({*files} - {*wanted})
    yield from (file for file in wanted if file.suffix.lower() in READABLE_SUFFIXES)
    yield from _runs([file for file in wanted if file.suffix.lower() in IMAGE_SUFFIXES])
    for inner in sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))):
        if _LABEL_FOLDER.fullmatch(inner.name.casefold()) or (inner / ".jaxcorr").is_dir():  # Or our own results.
            labels.append(inner)
        else:
            yield from _sources(inner, pattern, labels, seen)


def open_footage(
    path: PathLike, *, frames: int = 2, stride: int = 1, max_size: int | None = None, pattern: str | None = None
) -> Footage:
    """Lists a video, a folder of frames, or a folder with any number of either at any depth.

    It decodes no video. Of several series of images it reads a few, to see whether they are all of one kind.

    Args:
        path: The file or the folder.
        frames: How many neighbouring frames make an example.
        stride: Use only every so many frames.
        max_size: Reduce the frames until no side is longer than this.
        pattern: Use only the files of a folder whose paths end like this, in any case: `*_rgb.png`, or `clean/*/*`.
            A `*` stands for any part of one name. Without a pattern, images of several kinds are refused.
    """
    root, left_out, clips = Path(path).expanduser(), [], []
    if root.suffix.lower() in IMAGE_SUFFIXES and root.is_file():
        raise ValueError(f"{root} is one image; give a video, or the folder of the frames.")
    for source in _sources(root, pattern or "*", left_out, set()) if root.is_dir() else [root]:
        try:
            clip = io.read_video(source, stride=stride, max_size=max_size)
        except NoVideo:
            if source == root:
                raise
            left_out.append(source)
            continue
        if len(clip) >= frames:
            clips.append(clip)
        else:
            left_out.append(clip.files[0] if clip.files else clip.path)
    if not clips:
        at = f" at a stride of {stride}" if stride > 1 else ""
        rest = f"; {left_out[0]} is too short, unreadable or named like labels" if left_out else ""
        named = f" named like {pattern!r}" if pattern and root.is_dir() else ""
        raise ValueError(f"{root} has no video or series of images{named} with {frames} frames{at}{rest}.")
    if sign := kinds.mixture(clips):
        if not pattern:
            raise ValueError(f"{root} holds several kinds of image: {sign}; {_ADVICE}, or take all with pattern='*'.")
        warnings.warn(f"The pattern {pattern!r} takes several kinds of image for frames: {sign}.", stacklevel=2)
    return Footage(root, tuple(clips), frames, tuple(left_out))

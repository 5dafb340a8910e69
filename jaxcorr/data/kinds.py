"""Noticing that the images of some footage are of several kinds, such as frames and labels under unknown names."""

import collections
import contextlib
import itertools
import random
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxcorr import io
from jaxcorr.data import cuts, naming
from jaxcorr.io.movies import Picture

_SAMPLED = 48  # Series of images, so that a large data set opens quickly.
_TEXTURED = 0.25  # The share of pixels: masks have under 0.1, 8-bit disparity 0.15, and most photos 0.9.
_FLAT, _DEEP, _ORDINARY = "has flat colours, as a mask has", "is deep grey, as depth is", "is an ordinary picture"

_Series = Sequence[Path]


def _wording(path: str) -> str:
    return re.sub("[0-9]+", "0", path.casefold())


def _kind_of_picture(picture: Picture) -> str:
    grey = cuts.brightness(picture, 128)
    textured = (np.diff(grey, 2, axis=0)[:, 1:-1] != 0) & (np.diff(grey, 2, axis=1)[1:-1] != 0)
    if np.count_nonzero(textured) <= _TEXTURED * textured.size:
        return _FLAT
    return _DEEP if np.atleast_3d(picture).shape[2] == 1 and picture.dtype != np.uint8 else _ORDINARY


def _kind_of_series(files: _Series) -> dict[str, Path]:
    """The kind, with a file that shows it. Footage can have blank frames, so a flat image gets a second look."""
    found = {}
    for file in dict.fromkeys(files[len(files) * quarter // 4] for quarter in (2, 1, 3)):
        with contextlib.suppress(ValueError):  # Damage is reported when the file is read for use.
            if _FLAT not in (found := {_kind_of_picture(io.read_image(file)): file}):
                break
    return found


def _sampled(series: Sequence[_Series]) -> list[_Series]:
    """The same ones at every call. Each wording of the paths gets one before any gets a second."""
    by_wording = collections.defaultdict(list)
    for files in random.Random(0).sample(series, len(series)):
        by_wording[_wording(str(files[0]))].append(files)
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_wording.values()))
    return list(itertools.islice(filter(None, in_turn), _SAMPLED))


def _different_content(series: Sequence[_Series]) -> str | None:
    kinds = {kind: file for files in _sampled(series) for kind, file in _kind_of_series(files).items()}
    return ", but ".join(f"{file} {kind}" for kind, file in sorted(kinds.items())[:2]) if len(kinds) > 1 else None


def _unlike_companions(series: Sequence[_Series]) -> str | None:
    """Series that share a folder and their numbers go together. They are frames if they look alike, as a rig's do."""
    by_start = collections.defaultdict(dict[str, _Series])
    for files in series:
        if len(files) > 1:
            by_start[files[0].parent, naming.numbers(files[0].stem)][_wording(files[0].name)] = files
    pairs = (pair for group in by_start.values() for pair in itertools.pairwise(group.values()))
    # Pictures of flow are one fewer than the frames.
    for one, other in itertools.islice(((a, b) for a, b in pairs if abs(len(a) - len(b)) <= 1), _SAMPLED):
        files = one[(len(one) - 1) // 2], other[(len(one) - 1) // 2]
        with contextlib.suppress(ValueError):
            if cuts.similarity(*(cuts.thumbnail(io.read_image(file)) for file in files)) < cuts.SAME_SHOT:
                return f"{files[0]} and {files[1].name} are numbered alike, but do not look alike"
    return None


def mixture(clips: Sequence[io.Clip]) -> str | None:
    """A sign that the images of these clips are of several kinds, as part of a message. None if there is none."""
    by_name = collections.defaultdict(list[Path])
    for index, clip in enumerate(clips):
        for file in clip.files:
            by_name[index, _wording(file.name)].append(file)
    series = list(by_name.values())
    return (_different_content(series) or _unlike_companions(series)) if len(series) > 1 else None

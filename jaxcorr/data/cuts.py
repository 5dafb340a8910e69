"""Finding the cuts of edited footage, where one shot ends and another begins.

Frames are compared as thumbnails, block by block, and each block may have moved anywhere. Normalised cross-correlation
ignores a change of exposure. Two frames that do not match are a cut only if the frames on each side of them do, and if
the footage does not come back to what it showed before, as it does after a flash.
"""

import contextlib
import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from jaxcorr import io
from jaxcorr.io.movies import Picture

_SIDE, _BLOCK = 96, 24
SAME_SHOT = 0.6
"""The `similarity` from which frames match. Unrelated photos have 0.3 to 0.55, and frames of fast action 0.7."""
_CONTRAST = 0.75  # Across a cut, frames are at most this share as similar as those beside it.
_CONTEXT = 3  # In frames on each side.

Thumbnail = Float[np.ndarray, "S S"]


def brightness(picture: Picture, side: int) -> Float[np.ndarray, "H2 W2"]:
    """The sum of the colours, at every so many pixels, such that the shorter side keeps at least `side` of them."""
    step = max(min(picture.shape[:2]) // side, 1)
    colours = np.atleast_3d(picture)[::step, ::step, :3].astype(np.float32)
    return np.nan_to_num(colours @ np.ones(colours.shape[2], np.float32), posinf=0, neginf=0)


def thumbnail(picture: Picture) -> Thumbnail:
    """The detail of a picture, at the same contrast everywhere, and without black bars, which all shots share."""
    grey = brightness(picture, 3 * _SIDE)
    rows, columns = (np.flatnonzero(np.ptp(grey, axis) > 0.05 * np.ptp(grey)) for axis in (1, 0))
    if len(rows) and len(columns):
        grey = grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    grey = cv2.resize((grey - grey.min()) / (np.ptp(grey) or 1), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2.0)
    return detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 2.0) + 0.002**2)


def _blocks(image: Thumbnail) -> list[Float[np.ndarray, "B B"]]:
    """Those that are not blank."""
    corners = itertools.product(range(0, _SIDE, _BLOCK), repeat=2)
    return [block for y, x in corners if (block := image[y : y + _BLOCK, x : x + _BLOCK]).std() > 0.1]


def similarity(first: Thumbnail, second: Thumbnail) -> float:
    """The mean correlation of the better half of the blocks with their best matches, since the rest may be hidden.

    A blank picture matches only another blank one.
    """
    if not (blocks := _blocks(first)) or not _blocks(second):
        return float(not blocks and not _blocks(second))
    best = sorted(cv2.matchTemplate(second, block, cv2.TM_CCOEFF_NORMED).max() for block in blocks)
    return float(np.mean(best[len(best) // 2 :]))


def _is_cut(before: Sequence[Thumbnail], after: Sequence[Thumbnail]) -> bool:
    """Whether a shot ends between these frames. Without a third frame, that cannot be told from a large motion."""
    beside = [similarity(*pair) for pair in (before[-2:], after[:2]) if len(pair) == 2]
    most = min(SAME_SHOT, _CONTRAST * min(beside, default=0))
    return most > 0 and all(similarity(*pair) < most for pair in itertools.product(before, after))


def has_cut(clip: io.Clip, first: int, pictures: Sequence[Picture]) -> bool:
    """Whether there is a cut among `pictures`, the frames of `clip.window` from `first` on.

    The frames around them are decoded only where two do not match.
    """
    for later, pair in enumerate(itertools.pairwise(map(thumbnail, pictures)), first + 1):
        if similarity(*pair) < SAME_SHOT:
            start, stop = max(later - _CONTEXT, 0), min(later + _CONTEXT, len(clip))
            with contextlib.suppress(ValueError):  # Damage nearby is reported when those frames are read for use.
                around = [thumbnail(picture) for picture in clip.window(start, stop - start)]
                if _is_cut(around[: later - start], around[later - start :]):
                    return True
    return False

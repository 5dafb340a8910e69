"""What the names of a folder's images tell about which frames follow each other."""

import collections
import itertools
import re
from collections.abc import Iterable

_ROLES = {
    **dict.fromkeys(("img1", "image1", "first", "before", "prev", "previous"), "first"),
    **dict.fromkeys(("img2", "image2", "second", "after", "next"), "second"),
    "flow": "flow",
}
_NAMED = re.compile(rf"(?:(.*)[_-])?({'|'.join(_ROLES)})")
_CAMERA = re.compile(r"(cam|camera|view)[_-]?$")


def role(stem: str) -> tuple[str, str | None]:
    """The pair that a file belongs to, and which of its `first`, `second` and `flow` it is, if its name says so."""
    match = _NAMED.fullmatch(stem.casefold())
    return (match[1] or "", _ROLES[match[2]]) if match else (stem, None)


def numbers(stem: str) -> tuple[int, ...]:
    """All those in a name.

    Examples:
        >>> numbers("take2_007")
        (2, 7)
    """
    return tuple(map(int, re.findall("[0-9]+", stem)))


def _by_counter(stems: Iterable[str]) -> list[list[tuple[int, str]]]:
    """Names that differ only in their counter, each with its value. That is the last number that varies.

    A camera's number, as in `frame7_cam1`, comes into question only if it is the only one, as in `view1` and `view2`.
    """
    patterns: dict[tuple[str, ...], list[list[str]]] = collections.defaultdict(list)
    for parts in (re.split("([0-9]+)", stem) for stem in stems):
        patterns[tuple(parts[::2])].append(parts)
    groups = collections.defaultdict(list)
    for names in patterns.values():
        places = range(1, len(names[0]), 2)
        ranks = {n: (len({parts[n] for parts in names}) > 1, not _CAMERA.search(names[0][n - 1]), n) for n in places}
        for parts in names if places else ():
            n = max(places, key=ranks.__getitem__)
            groups["".join(parts[:n]), "".join(parts[n + 1 :])].append((int(parts[n]), "".join(parts)))
    return list(groups.values())


def series(stems: Iterable[str]) -> list[list[list[str]]]:
    """Names that differ only in their counter, in its order. Each series is cut into runs where frames are missing.

    Examples:
        >>> series(["a_10", "a_9", "a_8", "a_14", "b_1"])
        [[['a_8', 'a_9', 'a_10'], ['a_14']], [['b_1']]]
    """
    found = []
    for frames in map(sorted, _by_counter(stems)):
        gaps = [later[0] - earlier[0] for earlier, later in itertools.pairwise(frames)]
        usual, runs = min(sorted(gap for gap in gaps if gap)[len(gaps) // 4 :], default=0), [[frames[0][1]]]
        for gap, (_, stem) in zip(gaps, frames[1:], strict=True):
            if 0 < gap <= 1.5 * usual:
                runs[-1].append(stem)
            else:
                runs.append([stem])
        found.append(runs)
    return found

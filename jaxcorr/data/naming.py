"""What the names of a folder's images tell about which frames follow each other."""

import collections
import itertools
import re
import statistics
from collections.abc import Iterable

_ROLES = {
    **dict.fromkeys(("img1", "image1", "first", "before", "prev", "previous"), "first"),
    **dict.fromkeys(("img2", "image2", "second", "after", "next"), "second"),
    "flow": "flow",
}
_NAMED = re.compile(rf"(?:(.*)[_-])?({'|'.join(_ROLES)})")
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)")


def role(stem: str) -> tuple[str, str | None]:
    """The pair that a file belongs to, and which of its `first`, `second` and `flow` it is, if its name says so."""
    match = _NAMED.fullmatch(stem.casefold())
    return (match[1] or "", _ROLES[match[2]]) if match else (stem, None)


def series(stems: Iterable[str]) -> list[list[list[str]]]:
    """Names that differ only in their last number, in its order. Each series is cut into runs where frames are missing.

    Examples:
        >>> series(["a_10", "a_9", "a_8", "a_14", "b_1"])
        [[['a_8', 'a_9', 'a_10'], ['a_14']], [['b_1']]]
    """
    groups: dict[tuple[str, str], list[tuple[int, str]]] = collections.defaultdict(list)
    for stem in stems:
        if match := _NUMBERED.fullmatch(stem):
            groups[match[1], match[3]].append((int(match[2]), stem))
    found = []
    for frames in map(sorted, groups.values()):
        gaps = [later[0] - earlier[0] for earlier, later in itertools.pairwise(frames)]
        usual, runs = statistics.median_low(gaps or [0]), [[frames[0][1]]]
        for gap, (_, stem) in zip(gaps, frames[1:], strict=True):
            if 0 < gap <= 1.5 * usual:
                runs[-1].append(stem)
            else:
                runs.append([stem])
        found.append(runs)
    return found

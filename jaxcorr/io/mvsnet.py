"""The text files of MVSNet's scene layout: `cam.txt` and `pair.txt`."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jaxcorr.geometry import Camera
from jaxcorr.io.calibration import check_intrinsics, is_rotation
from jaxcorr.io.files import PathLike, parse_number, read_lines

DepthLine: TypeAlias = Literal["auto", "min-max", "min-interval"]

DTU_RANGE = (425.0, 935.0)
"""In mm. DTU's cameras say `425 2.5`, and the authors of MVSNet and its successors stretch that interval by 1.06."""

_DEFAULT_PLANES = 192


class CamFile(NamedTuple):
    """What a `cam.txt` says.

    Attributes:
        camera: In NumPy's float64.
        depth_range: The nearest and the farthest depth.
        reading: In words, how the depth line was understood.
    """

    camera: Camera
    depth_range: tuple[float, float]
    reading: str


def _tokens(path: PathLike) -> list[str]:
    return " ".join(read_lines(path)).split()


def read_cam(path: PathLike, *, depth_line: DepthLine = "auto") -> CamFile:
    """Reads `extrinsic` and a 4x4 matrix, `intrinsic` and a 3x3 matrix, and a depth line.

    Args:
        path: The file.
        depth_line: What the first two numbers mean: `min-max` or `min-interval`. `auto` takes the second as the
            maximum if it is the last and exceeds the first, and DTU's `425 2.5` as 425 to 935. A third is the count
            of planes, by default 192, and a fourth is `max`.
    """
    tokens = _tokens(path)
    words = [token.lower().rstrip("s:") for token in tokens]
    if words[:1] != ["extrinsic"] or "intrinsic" not in words:
        raise ValueError(f"{path} is not a cam.txt, which starts with the word 'extrinsic' and later has 'intrinsic'.")
    split = words.index("intrinsic")
    pose, rest = ([parse_number(token, path) for token in part] for part in (tokens[1:split], tokens[split + 1 :]))
    if len(pose) != 16 or not 11 <= len(rest) <= 13:
        raise ValueError(
            f"{path} needs 16 numbers after 'extrinsic', and after 'intrinsic' 9 and a depth line of 2 to 4; "
            f"it has {len(pose)} and {len(rest)}. Is it cut off?"
        )
    extrinsic = np.reshape(pose, (4, 4))
    rotation = extrinsic[:3, :3]
    if not is_rotation(rotation) or not np.allclose(extrinsic[3], [0, 0, 0, 1]):
        raise ValueError(f"{path}: the extrinsic matrix must be a rotation and a translation, above the row 0 0 0 1.")
    fields: list[Any] = [check_intrinsics(np.reshape(rest[:9], (3, 3)), path), rotation, extrinsic[:3, 3]]
    return CamFile(Camera(*fields), *_depth_range(rest[9:], depth_line, path))


def _depth_range(numbers: list[float], depth_line: DepthLine, path: PathLike) -> tuple[tuple[float, float], str]:
    if depth_line not in ("auto", "min-max", "min-interval"):
        raise ValueError(f"depth_line must be 'auto', 'min-max' or 'min-interval', got {depth_line!r}.")
    near, second, *more = numbers
    if len(more) == 2:
        far, reading = more[1], "min interval count max"
    elif more and depth_line == "min-max":
        far, reading = second, "min max count"
    elif more:
        far, reading = near + second * (more[0] - 1), "min interval count"
    elif depth_line == "min-max" or (depth_line == "auto" and second > near):
        far, reading = second, "min max"
    elif depth_line == "auto" and (near, second) == (DTU_RANGE[0], 2.5):
        far, reading = DTU_RANGE[1], "min interval, with DTU's usual range"
    else:
        far, reading = near + second * (_DEFAULT_PLANES - 1), f"min interval, with {_DEFAULT_PLANES} planes"
    if not 0 < near < far:
        raise ValueError(
            f"{path}: read as '{reading}', the depth line gives {near:g} to {far:g}, but needs 0 < min < max."
        )
    return (near, far), reading


def read_pairs(path: PathLike) -> dict[int, list[int]]:
    """For each view's id, the ids of its source views, best first. A view is never its own source."""
    tokens = iter(_tokens(path))

    def number() -> float:
        if (token := next(tokens, None)) is None:
            raise ValueError(f"{path} ends before all the views and sources that it announces. Is it cut off?")
        return parse_number(token, path)

    def whole() -> int:
        if (value := number()) < 0 or not value.is_integer():
            raise ValueError(f"{path}: expected a count or a view's id, found {value:g}. Is a count before it wrong?")
        return int(value)

    pairs: dict[int, list[int]] = {}
    for _ in range(whole()):
        view = whole()
        if view in pairs:
            raise ValueError(f"{path} lists view {view} twice, or a count of sources before it is wrong.")
        scored = [(whole(), number()) for _ in range(whole())]
        pairs[view] = list(dict.fromkeys(source for source, _ in scored if source != view))
    if next(tokens, None) is not None:
        raise ValueError(f"{path} goes on after the {len(pairs)} views that its first line announces.")
    return pairs

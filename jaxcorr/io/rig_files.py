"""The calibration of a stereo pair from whichever file describes it: Middlebury's, KITTI's or OpenCV's."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import yaml
from jaxtyping import Float

from jaxcorr.io.calibration import StereoCalibration, check_intrinsics, is_rotation, read_calibration
from jaxcorr.io.files import PathLike, parse_number, read_text
from jaxcorr.io.images import read_image
from jaxcorr.io.lenses import Lens
from jaxcorr.io.rigs import Picture, StereoRig

_MAX_BYTES = 4 * 2**20
_MATRIX, _DISTORTION = "m|k|mtx|cameramatrix|intrinsics?", "d|dist|distcoeffs?|distortion(coefficients)?"


class CalibratedPair(NamedTuple):
    """A rectified pair with its calibration, and a `note` for the user on how they came about."""

    left: Picture
    right: Picture
    calibration: StereoCalibration
    note: str = ""


class _Entries:
    """The named lists of numbers in some files. Names count without their case and punctuation."""

    def __init__(self, texts: Sequence[tuple[Path, str]]) -> None:
        self.source = " and ".join(str(path) for path, _ in texts)
        self.entries = [
            (re.sub(r"[\W_]", "", str(name).lower()), value)
            for path, text in texts
            for name, value in _parse(path, text)
        ]

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, name) for name, _ in self.entries)

    def numbers(self, title: str, pattern: str, *counts: int) -> Float[np.ndarray, " N"]:
        """The entry whose name fits the pattern. Messages call it by the title."""
        found = [_tokens(value) for name, value in self.entries if re.fullmatch(pattern, name)]
        if not found:
            raise ValueError(f"{self.source} has no {title}; if that is in another file, give both.")
        values, *repeats = ([parse_number(token, self.source) for token in tokens] for tokens in found)
        if any(repeat != values for repeat in repeats):
            raise ValueError(f"{self.source} gives {title} more than once, with different values; keep one.")
        if len(values) not in counts:
            raise ValueError(
                f"{self.source}: {title} needs {' or '.join(map(str, counts))} numbers, not {len(values)}."
            )
        return np.array(values)

    def intrinsics(self, title: str, pattern: str) -> Float[np.ndarray, "3 3"]:
        return check_intrinsics(self.numbers(title, pattern, 9).reshape(3, 3), self.source)

    def rotation(self, title: str, pattern: str) -> Float[np.ndarray, "3 3"]:
        matrix = self.numbers(title, pattern, 9).reshape(3, 3)
        if not is_rotation(matrix):
            raise ValueError(f"{self.source}: {title} is not a rotation.")
        return matrix


def _parse(path: Path, text: str) -> list[tuple[Any, ...]]:
    """KITTI's `name: numbers` are lines. The YAML loader builds only lists, dictionaries and text."""
    if re.search(r"(?im)^\s*(P_rect_0\d|K_0\d|P\d)\s*:\s*[-+\d]", text):
        return [line.partition("#")[0].partition(":")[::2] for line in text.splitlines()]
    try:
        if text.lstrip().startswith("<"):
            return [(node.tag, node.findtext("data") or node.text) for node in ElementTree.fromstring(text.strip())]
        tree = yaml.load(re.sub(r"(?m)^%YAML.*", "", text), yaml.BaseLoader)  # OpenCV's first line is not YAML's.
    except (yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(tree, dict):
        raise ValueError(f"{path} is not a calibration of Middlebury, KITTI or OpenCV.")
    return list(tree.items())


def _tokens(value: Any) -> list[str]:
    """Of a text, a list, a list of rows, or OpenCV's matrix."""
    value = value.get("data", "") if isinstance(value, dict) else value or ""
    rows = value[:32] if isinstance(value, list) else value.split()
    items = (item for row in rows for item in (row[:32] if isinstance(row, list) else [row]))
    return [item if isinstance(item, str) else "a nested entry" for item in items]


def _text(size: Sequence[float]) -> str:
    return f"{size[1]:g}x{size[0]:g}"


def _check_size(source: str, stated: Sequence[float], size: tuple[int, int]) -> None:
    if tuple(stated) != size:
        raise ValueError(
            f"{source} describes {_text(stated)} images, but these are {_text(size)}; use a calibration of that size."
        )


def _check_middle(source: str, intrinsics: Float[np.ndarray, "3 3"], size: tuple[int, int]) -> None:
    """For a file that states no size."""
    x, y = intrinsics[:2, 2]
    if not (0.42 < x / size[1] < 0.58 and 0.35 < y / size[0] < 0.65):
        raise ValueError(
            f"{source} has a principal point of ({x:.0f}, {y:.0f}), far from the middle of {_text(size)} images. "
            "Use a calibration of that size; if it is one, add image_width and image_height to it."
        )


def _opencv(entries: _Entries, size: tuple[int, int]) -> StereoRig:
    if any(
        re.search("fisheye|equidistant", str(value).lower()) for _, value in entries.entries if isinstance(value, str)
    ):
        raise ValueError(f"{entries.source} describes fisheye cameras; rectify those with cv2.fisheye first.")
    lenses = []
    for number, side in enumerate(("left", "right"), start=1):
        matrix, distortion = (f"({kind})({number}|{side[0]}|{side})|{side}({kind})" for kind in (_MATRIX, _DISTORTION))
        intrinsics = entries.intrinsics(f"M{number} or K{number}", matrix)
        lenses.append(Lens(size, intrinsics, tuple(entries.numbers(f"D{number}", distortion, 4, 5, 8, 12, 14))))
    if entries.has("(image)?size"):
        _check_size(entries.source, entries.numbers("image_size", "(image)?size", 2)[::-1].tolist(), size)
    elif entries.has("(image)?width"):
        sides = [entries.numbers(f"image_{side}", f"(image)?{side}", 1)[0] for side in ("height", "width")]
        _check_size(entries.source, sides, size)
    else:
        _check_middle(entries.source, lenses[0].intrinsics, size)
    rotation, translation = entries.rotation("R", "r|rot|rotation"), entries.numbers("T", "t|trans|translation", 3)
    return StereoRig(lenses[0], lenses[1], rotation, translation)


def _kitti(entries: _Entries, size: tuple[int, int], first: int) -> StereoRig | StereoCalibration:
    """Cameras `first` and `first + 1`. Images of the sensors' size are raw, and others have been rectified."""
    cameras = first, first + 1
    if entries.has(f"s0{first}") and tuple(entries.numbers(f"S_0{first}", f"s0{first}", 2)[::-1]) == size:
        left, right = (
            Lens(size, entries.intrinsics(f"K_0{n}", f"k0{n}"), tuple(entries.numbers(f"D_0{n}", f"d0{n}", 5)))
            for n in cameras
        )
        turns = [entries.rotation(f"R_0{n}", f"r0{n}") for n in cameras]
        shifts = [entries.numbers(f"T_0{n}", f"t0{n}", 3) for n in cameras]
        rotation = turns[1] @ turns[0].T
        return StereoRig(left, right, rotation, shifts[1] - rotation @ shifts[0])
    left, right = (entries.numbers(f"P_rect_0{n} or P{n}", f"p(rect0)?{n}", 12).reshape(3, 4) for n in cameras)
    intrinsics = check_intrinsics(left[:, :3], entries.source)
    if entries.has(f"srect0{first}"):
        _check_size(entries.source, entries.numbers(f"S_rect_0{first}", f"srect0{first}", 2)[::-1].tolist(), size)
    else:
        _check_middle(entries.source, intrinsics, size)
    if (baseline := float(left[0, 3] - right[0, 3]) / intrinsics[0, 0]) <= 0:
        raise ValueError(f"{entries.source}: camera {first + 1} is not to the right of camera {first}.")
    return StereoCalibration(intrinsics, float(baseline), float(right[0, 2] - left[0, 2]), size)


def _kitti_camera(entries: _Entries, paths: Sequence[PathLike], grey: bool) -> int:
    """The left one: by the images' folders, such as `image_02`, or else 0 for grey images and 2 for colour."""
    named = [re.findall(r"image_0?([0-3])(?![0-9])", os.fspath(Path(path).absolute().parent))[-1:] for path in paths]
    if named in ([["1"], ["0"]], [["3"], ["2"]]):
        raise ValueError(f"The pair is swapped: {paths[0]} is from KITTI's right camera. Give the left image first.")
    if named in ([["0"], ["1"]], [["2"], ["3"]]):
        return int(named[0][0])
    preferred = 0 if grey else 2
    return preferred if entries.has(f"(p|prect0|k0){preferred + 1}") else 2 - preferred


def read_stereo_pair(left: PathLike, right: PathLike, *calibration: PathLike) -> CalibratedPair:
    """Reads two images with their calibration, and rectifies them if it says that they are not.

    Args:
        left: The left image. EXIF rotation is not applied.
        right: The right one.
        *calibration: Middlebury's `calib.txt`; one of KITTI's files; or OpenCV's YAML, XML or JSON, which may be split
            into intrinsics and extrinsics. The content tells which.
    """
    texts = [(Path(path), read_text(path, _MAX_BYTES)) for path in calibration]
    if not texts:
        raise ValueError("A calibrated pair needs the file of its calibration.")
    first, second = (read_image(path, upright=False) for path in (left, right))
    size = first.shape[0], first.shape[1]
    if size != second.shape[:2]:
        raise ValueError(
            f"{left} is {_text(size)} but {right} is {_text(second.shape)}; a calibrated pair has one size."
        )
    if re.search(r"(?im)^\s*(cam[01]|baseline|doffs)\s*=", texts[0][1]):
        found = read_calibration(calibration[0])
        _check_size(str(calibration[0]), found.size or size, size)
        return CalibratedPair(first, second, found)

    entries, cameras = _Entries(texts), "the cameras"
    if entries.has("prect0[0-3]|k0[0-3]|p[03]"):
        number = _kitti_camera(entries, (left, right), grey=first.ndim == 2 or first.shape[2] < 3)
        found, cameras = _kitti(entries, size, number), f"KITTI's cameras {number} and {number + 1}"
    else:
        found = _opencv(entries, size)
    if isinstance(found, StereoCalibration):
        return CalibratedPair(first, second, found, f"The pair is taken to be rectified, from {cameras}.")
    try:
        rectified = found.rectify(first, second)
    except ValueError as error:
        raise ValueError(f"{entries.source}: {error}") from None
    zoom = rectified[2].intrinsics[0, 0] / found.left.intrinsics[0, 0]
    note = f"Rectified the pair for {cameras}, at a zoom of {zoom:.2f}. The results are those of the new left image."
    return CalibratedPair(*rectified, note)

"""COLMAP's sparse models, binary or text (Schönberger and Frahm, CVPR 2016). Rigs and frames are not needed."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxcorr.io.files import by_lower_name, parse_number, read_bytes
from jaxcorr.io.lenses import Lens

MAX_MODEL_BYTES = 4 * 2**30

# In the order of their numbers in binary files, with their parameters.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": None,
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": None,
}


class Shot(NamedTuple):
    """A registered photo. Its pose maps world to camera, and `points` are the ids of those that it sees."""

    name: str
    lens: int
    rotation: Float[np.ndarray, "3 3"]
    translation: Float[np.ndarray, "3"]
    points: Int[np.ndarray, " K"]


class Model(NamedTuple):
    """Lenses by id, photos in the order of their names, and points by rising id."""

    lenses: dict[int, Lens]
    shots: list[Shot]
    point_ids: Int[np.ndarray, " N"]
    points: Float[np.ndarray, "N 3"]


def _parameters(model: str, path: Path) -> list[str]:
    if not (names := _MODELS.get(model.upper())):
        raise ValueError(
            f"{path}: the camera model {model[:40]} is not supported; run `colmap image_undistorter` first."
        )
    return names.split()


def _lens(model: str, width: int, height: int, values: Any, path: Path) -> Lens:
    names = _parameters(model, path)
    if len(values) != len(names):
        raise ValueError(f"{path}: a {model} camera has the parameters {' '.join(names)}, but {len(values)} are given.")
    named = dict(zip(names, values, strict=True))
    fx, fy = named.get("fx", values[0]), named.get("fy", values[0])
    if not (np.isfinite(values).all() and min(fx, fy, width, height) > 0):
        raise ValueError(f"{path}: a camera needs a size and a focal length above 0, and finite parameters.")
    fisheye = "FISHEYE" in model.upper()
    terms = "k1 k2 k3 k4" if fisheye else "k1 k2 p1 p2 k3 k4 k5 k6"
    intrinsics = np.array(
        [[fx, 0, named["cx"] - 0.5], [0, fy, named["cy"] - 0.5], [0, 0, 1]]
    )  # Its centres are at 0.5.
    return Lens((height, width), intrinsics, tuple(named.get(term, 0.0) for term in terms.split()), fisheye)


def _shot(name: str, lens: int, pose: Any, points: np.ndarray, path: Path) -> Shot:
    """The pose is Hamilton's quaternion, with the scalar first, and then the translation."""
    if not (np.isfinite(pose).all() and 0.9 < (length := np.linalg.norm(pose[:4])) < 1.1):
        raise ValueError(f"{path}: the pose of {name} needs a quaternion of length 1, and a finite translation.")
    scalar, *axis = np.array(pose[:4]) / length
    cross = np.cross(np.eye(3), axis)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    return Shot(name.replace("\\", "/"), lens, rotation, np.array(pose[4:]), np.unique(points[points >= 0]))


class _Binary:
    """Little-endian records, behind their count."""

    def __init__(self, path: Path) -> None:
        self.data, self.offset = read_bytes(path), 0

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.data, self.offset)
        self.offset += struct.calcsize(f"<{layout}")
        return values

    def records(self) -> Iterator[None]:
        for _ in range(self.take("Q")[0]):
            yield
        if self.offset != len(self.data):
            raise struct.error

    def name(self) -> str:
        return self.take(f"{max(self.data.find(0, self.offset) - self.offset, 0)}sx")[0].decode(
            errors="surrogateescape"
        )

    def array(self, columns: int) -> Int[np.ndarray, "N C"]:
        """Rows of 8-byte words, behind their count."""
        (count,) = self.take("Q")
        return np.frombuffer(self.take(f"{8 * columns * count}s")[0], "<i8").reshape(count, columns)


def _cameras_bin(path: Path) -> Iterator[tuple[int, Lens]]:
    for _ in (file := _Binary(path)).records():
        number, kind, width, height = file.take("IiQQ")
        model = dict(enumerate(_MODELS)).get(kind, f"number {kind}")
        yield number, _lens(model, width, height, file.take(f"{len(_parameters(model, path))}d"), path)


def _images_bin(path: Path) -> Iterator[Shot]:
    for _ in (file := _Binary(path)).records():
        _, *pose, lens = file.take("I7dI")
        yield _shot(file.name(), lens, pose, file.array(3)[:, 2], path)


def _points_bin(path: Path) -> Iterator[tuple[int, list[float]]]:
    for _ in (file := _Binary(path)).records():
        number, *position = file.take("q3d11x")
        file.array(1)
        yield number, position


def _lines(path: Path) -> Iterator[str]:
    """Unlike `read_lines`, it streams, and leaves a `#` in a photo's name alone."""
    with path.open(encoding="utf-8-sig") as file:
        yield from (line for line in map(str.strip, file) if line and not line.startswith("#"))


def _numbers(tokens: list[str], count: int, path: Path) -> list[float]:
    if len(tokens) < count:
        raise ValueError(f"{path}: a line needs at least {count} numbers, but has only {' '.join(tokens)[:80]!r}.")
    return [parse_number(token, path) for token in tokens]


def _cameras_txt(path: Path) -> Iterator[tuple[int, Lens]]:
    for tokens in map(str.split, _lines(path)):
        number, width, height, *values = _numbers([tokens[0], *tokens[2:]], 3, path)
        yield int(number), _lens(tokens[1], int(width), int(height), values, path)


def _images_txt(path: Path) -> Iterator[Shot]:
    """A photo's second line is empty if it has no points. So the lines are told apart by what ends them."""
    shots: list[Shot] = []
    for line in _lines(path):
        if shots and line.rsplit(maxsplit=1)[-1].lstrip("-").isdecimal():
            if len(tokens := line.split()) % 3 or not all(token.lstrip("-").isdecimal() for token in tokens[2::3]):
                raise ValueError(f"{path}: the points of {shots[-1].name} are not triples of x, y and an id.")
            seen = np.array(tokens[2::3], float).astype(np.int64)
            shots[-1] = shots[-1]._replace(points=np.unique(seen[seen >= 0]))
        else:
            *tokens, name = line.split(maxsplit=9)
            _, *pose, lens = _numbers(tokens, 9, path)
            shots.append(_shot(name, int(lens), pose, np.empty(0, np.int64), path))
    return iter(shots)


def _points_txt(path: Path) -> Iterator[tuple[int, list[float]]]:
    for line in _lines(path):
        number, *position = _numbers(line.split(maxsplit=4)[:4], 4, path)
        yield int(number), position


_READERS = {".bin": (_cameras_bin, _images_bin, _points_bin), ".txt": (_cameras_txt, _images_txt, _points_txt)}


def find_model(folder: Path) -> list[Path] | None:
    """The files of cameras, images and points in this folder. Binary ones have priority."""
    files = by_lower_name(folder)
    for suffix in _READERS:
        if f"cameras{suffix}" in files and f"images{suffix}" in files:
            names = (f"{stem}{suffix}" for stem in ("cameras", "images", "points3D"))
            return [files.get(name.lower(), folder / name) for name in names]
    if part := next(
        (files[name] for name in ("cameras.bin", "images.bin", "points3d.bin", "points3d.txt") if name in files), None
    ):
        raise ValueError(
            f"{part} is part of a COLMAP model, but its cameras or images file is missing; copy all three."
        )
    return None


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ValueError(f"{path} is over {MAX_MODEL_BYTES // 2**30} GiB; split the model.")
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except struct.error:
        raise ValueError(f"{path} is cut off, damaged or not from COLMAP; export it again.") from None


def read_model(files: list[Path]) -> Model:
    """Reads the files of `find_model`."""
    contents: list[Any] = []
    for path, reader in zip(files, _READERS[files[0].suffix.lower()], strict=True):
        with _explained(path):
            contents.append(list(reader(path)))
    lenses, shots, points = dict(contents[0]), sorted(contents[1], key=lambda shot: shot.name), dict(contents[2])
    if lost := next((shot for shot in shots if shot.lens not in lenses), None):
        raise ValueError(f"{files[1]} gives {lost.name} the camera {lost.lens}, which {files[0].name} does not have.")
    ids = sorted(number for number, position in points.items() if np.isfinite(position).all())
    return Model(lenses, shots, np.array(ids, np.int64), np.array([points[number] for number in ids]).reshape(-1, 3))

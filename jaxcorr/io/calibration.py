"""Middlebury's `calib.txt`, which describes a rectified pair."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxcorr import geometry
from jaxcorr.io.files import PathLike, parse_number, read_lines


class StereoCalibration(NamedTuple):
    """The cameras of a rectified pair.

    Attributes:
        intrinsics: Of the left camera.
        baseline: The distance between the cameras. Depth comes out in its unit: millimetres, for Middlebury.
        offset: The right camera's `cx` less the left one's (`doffs`).
        size: The images' `(height, width)`, if stated.
        max_disparity: One past the largest disparity (`ndisp`), if stated.
    """

    intrinsics: Float[np.ndarray, "3 3"]
    baseline: float
    offset: float = 0.0
    size: tuple[int, int] | None = None
    max_disparity: int | None = None

    def depth(self, disparity: Float[Array, "H W"]) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
        """The depth of every left pixel, and where it is finite."""
        return geometry.disparity_to_depth(disparity, float(self.intrinsics[0, 0]), self.baseline, self.offset)

    def points(self, disparity: Float[Array, "H W"]) -> tuple[Float[Array, "H W 3"], Bool[Array, "H W"]]:
        """The point of every left pixel in the left camera's coordinates, and where it is finite."""
        depth, finite = self.depth(disparity)
        return geometry.depth_to_points(depth, geometry.Camera.at_origin(jnp.asarray(self.intrinsics))), finite


def check_intrinsics(matrix: Float[np.ndarray, "3 3"], path: PathLike) -> Float[np.ndarray, "3 3"]:
    """Returns a matrix that was read from `path`, if it has the form of a pinhole camera's."""
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or not np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1], atol=1e-4):
        raise ValueError(f"{path}: the intrinsics must be [fx 0 cx; 0 fy cy; 0 0 1], with fx and fy above 0.")
    return matrix


def is_rotation(matrix: Float[np.ndarray, "3 3"]) -> bool:
    """Whether its rows are orthonormal, to the few digits that a text file may have."""
    return np.allclose(matrix @ matrix.T, np.eye(3), atol=0.02)


def read_calibration(path: PathLike) -> StereoCalibration:
    """Reads lines of `key=value`. It needs `cam0`, `baseline`, and `doffs` or `cam1`; unknown keys are ignored."""
    entries: dict[str, list[list[str]]] = {}
    for key, _, value in (line.partition("=") for line in read_lines(path)):
        tokens = value.replace(", ", " ").translate(str.maketrans("[];", "   ")).split()
        entries.setdefault(key.strip().lower(), []).append(tokens)

    def numbers(key: str, count: int = 1) -> list[float]:
        if key not in entries:
            raise ValueError(f"{path} has no line '{key}=...', which a Middlebury calib.txt needs.")
        tokens, *repeats = entries[key]
        if any(repeat != tokens for repeat in repeats):
            raise ValueError(f"{path} gives {key} more than once, with different values; keep one.")
        values = [parse_number(token, path) for token in tokens]
        if len(values) != count:
            raise ValueError(f"{path}: {key} needs {count} number{'s' * (count > 1)}, but has {len(values)}.")
        return values

    def positive(key: str) -> float:
        if (value := numbers(key)[0]) <= 0:
            raise ValueError(f"{path}: {key} must be above 0, but is {value:g}.")
        return value

    left = check_intrinsics(np.reshape(numbers("cam0", 9), (3, 3)), path)
    derive_offset = "doffs" not in entries and "cam1" in entries
    return StereoCalibration(
        intrinsics=left,
        baseline=positive("baseline"),
        offset=numbers("cam1", 9)[2] - float(left[0, 2]) if derive_offset else numbers("doffs")[0],
        size=(round(positive("height")), round(positive("width"))) if {"height", "width"} & entries.keys() else None,
        max_disparity=round(positive("ndisp")) if "ndisp" in entries else None,
    )

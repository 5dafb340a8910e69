"""Scenes of the Middlebury multi-view benchmark (Seitz et al., CVPR 2006): photos beside a `NAME_par.txt`."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxcorr.geometry import Camera
from jaxcorr.io.calibration import check_intrinsics, is_rotation
from jaxcorr.io.files import list_files, parse_number, read_lines
from jaxcorr.io.probing import plan_by_matching
from jaxcorr.io.scenes import Photo, Scene, find_photos, resized_camera
from jaxcorr.io.sparse import NO_PLAN

_NUMBERS = 21


def find_par(folder: Path) -> Path | None:
    """The folder's file of cameras."""
    files = [path for path in list_files(folder, (".txt",)) if path.stem.lower().rpartition("_")[2] == "par"]
    if len(files) > 1:
        raise ValueError(f"{files[0]} and {files[1].name} both hold cameras; keep one.")
    return files[0] if files else None


def read_par(path: Path) -> dict[str, Camera]:
    """The number of photos; then a line for each, with its name and `K`, `R` and `t` row by row."""
    count, *lines = read_lines(path) or [""]
    if not count.isdecimal() or int(count) != len(lines):
        raise ValueError(
            f"{path} must start with the number of its photos, {len(lines)}, not {count[:40]!r}. Is it cut off?"
        )
    cameras = {}
    for line in lines:
        name, *tokens = line.rsplit(maxsplit=_NUMBERS)
        if len(tokens) < _NUMBERS:
            raise ValueError(f"{path}: {name[:80]} needs {_NUMBERS} numbers for K, R and t, but has {len(tokens)}.")
        numbers = np.reshape([parse_number(token, path) for token in tokens], (7, 3))
        fields: Any = check_intrinsics(numbers[:3], path), numbers[3:6], numbers[6]
        if not is_rotation(numbers[3:6]):
            raise ValueError(f"{path}: R of {name[:80]} is not a rotation.")
        if (name := name.replace("\\", "/")) in cameras:
            raise ValueError(f"{path} lists {name[:80]} twice.")
        cameras[name] = Camera(*fields)
    return cameras


def read_middlebury_scene(folder: Path, file: Path, camera_scale: float | None) -> Scene:
    """A view's id is its place in the file, from 0."""
    cameras = read_par(file)
    if len(cameras) < 2:
        raise ValueError(f"{file} has {len(cameras)} photos; depth needs 2.")
    images, scale = find_photos([folder, folder / "images"], list(cameras), file), camera_scale or 1
    photos = [
        Photo(image, resized_camera(camera, (1, 1), (scale, scale)), NO_PLAN[1], ())
        for image, camera in zip(images, cameras.values(), strict=True)
    ]
    return plan_by_matching(Scene(folder, dict(enumerate(photos)), check_cameras=camera_scale is None), file)

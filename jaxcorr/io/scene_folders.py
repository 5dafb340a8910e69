"""Telling which kind of scene a folder holds."""

import dataclasses
import errno
import math
from pathlib import Path

from jaxcorr.io.colmap_scenes import find_colmap, read_colmap_scene
from jaxcorr.io.depth_ranges import DepthRange, check_depth_range
from jaxcorr.io.files import PathLike
from jaxcorr.io.middlebury_scenes import find_par, read_middlebury_scene
from jaxcorr.io.mvsnet import DepthLine
from jaxcorr.io.mvsnet_scenes import has_cams, read_mvsnet_scene
from jaxcorr.io.scenes import Scene


def has_cameras(folder: PathLike) -> bool:
    """Whether a folder has the files of one of the kinds of scene that `read_scene` knows."""
    if not (folder := Path(folder)).is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(folder))
    return bool(has_cams(folder) or find_colmap(folder) or find_par(folder))


def read_scene(
    folder: PathLike,
    *,
    max_size: int | None = 1600,
    depth_line: DepthLine = "auto",
    camera_scale: float | None = None,
    photos: PathLike | None = None,
    depth_range: DepthRange | None = None,
) -> Scene:
    """Reads a scene in MVSNet's layout, or else photos with a COLMAP model, or else with Middlebury's `_par.txt`.

    Args:
        folder: The scene.
        max_size: Photos are reduced, with their cameras, until no side is longer. None keeps their size.
        depth_line: For MVSNet's layout: what a depth line of two numbers means; see `read_cam`.
        camera_scale: For MVSNet's layout and `_par.txt`: how many times larger the images are than the cameras
            describe. By default it is 1, unless the principal point shows otherwise; then the depth maps' size must
            explain it.
        photos: For a COLMAP model: the folder of its photos, if that is elsewhere.
        depth_range: The nearest and the farthest depth to search in every view, in the unit of the cameras. By default
            each view has that of its cam file, or else one that holds the points in its frame.
    """
    if not has_cameras(folder := Path(folder)):
        raise ValueError(
            f"{folder} is not a scene. It needs a COLMAP model, at its root or in sparse/ or sparse/0/; "
            "a NAME_par.txt; or MVSNet's images/00000000.jpg, cams/00000000_cam.txt and pair.txt. For plain photos, "
            "use `jaxcorr mvs` or reconstruct.find_cameras."
        )
    if max_size is not None and max_size < 1:
        raise ValueError(f"max_size must be at least 1, got {max_size}.")
    if camera_scale is not None and not 0 < camera_scale < math.inf:
        raise ValueError(f"The camera scale must be above 0, got {camera_scale}.")
    depth_range = None if depth_range is None else check_depth_range(depth_range)

    def refuse(kind: str, **given: object) -> None:
        if names := [name.replace("_", " ") for name, value in given.items() if value not in (None, "auto")]:
            raise ValueError(f"{folder} has {kind}, which needs no {' or '.join(names)}; leave that out.")

    if has_cams(folder):
        refuse("MVSNet's layout", folder_of_photos=photos)
        scene = read_mvsnet_scene(folder, depth_line, camera_scale)
    elif files := find_colmap(folder):
        refuse("a COLMAP model", depth_line=depth_line, camera_scale=camera_scale)
        scene = read_colmap_scene(folder, files, None if photos is None else Path(photos))
    else:
        refuse("a _par.txt", depth_line=depth_line, folder_of_photos=photos)
        scene = read_middlebury_scene(folder, find_par(folder) or folder, camera_scale)
    if depth_range:
        ranged = {view: photo._replace(depth_range=depth_range) for view, photo in scene.photos.items()}
        note = (
            f"Every view is searched from {depth_range[0]:g} to {depth_range[1]:g}, as asked, whatever the scene says."
        )
        scene = dataclasses.replace(scene, photos=ranged, notes=(*scene.notes, note))
    sizes = [photo.lens.size for photo in scene.photos.values() if photo.lens]
    if max_size and (longest := max(map(max, sizes or [scene.read(min(scene.photos))[0].shape[:2]]))) > max_size:
        note = (
            f"Photos are reduced from up to {longest} to {max_size} px; --max-size (max_size= in Python) changes that."
        )
        scene = dataclasses.replace(scene, notes=(*scene.notes, note))
    return dataclasses.replace(scene, max_size=max_size)

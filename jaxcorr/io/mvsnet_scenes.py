"""Scenes in MVSNet's layout."""

from collections.abc import Collection
from pathlib import Path

from jaxcorr.geometry import Camera
from jaxcorr.io.fields import DEPTH_SUFFIXES, read_depth
from jaxcorr.io.files import by_lower_name
from jaxcorr.io.images import IMAGE_SUFFIXES, read_image
from jaxcorr.io.mvsnet import DepthLine, read_cam, read_pairs
from jaxcorr.io.scenes import Photo, Scene, apparent_scale, resized_camera


def has_cams(folder: Path) -> bool:
    """Whether the folder looks like one."""
    return bool(by_lower_name(folder).keys() & {"cams", "cams_1", "pair.txt"})


def read_mvsnet_scene(folder: Path, depth_line: DepthLine, camera_scale: float | None) -> Scene:
    """Reads `images/`, `cams/*_cam.txt`, `pair.txt` and, if present, `depths/`."""
    entries = by_lower_name(folder, folder / "cams")
    images = _numbered(entries, ("images", "blended_images"), IMAGE_SUFFIXES)
    cams = _numbered(entries, ("cams", "cams_1"), ("_cam.txt",))
    truths = _numbered(entries, ("depths", "rendered_depth_maps"), DEPTH_SUFFIXES)
    needed = {"images/00000000.jpg": images, "cams/00000000_cam.txt": cams, "pair.txt": "pair.txt" in entries}
    if missing := [name for name, found in needed.items() if not found]:
        raise ValueError(f"{folder} is not a scene in MVSNet's layout: it has no file like {' or '.join(missing)}.")
    pairs, ids = read_pairs(entries["pair.txt"]), sorted(images.keys() & cams.keys())
    if not ids:
        raise ValueError(f"{folder}: no image has the same number as a cam file.")

    files = {view: read_cam(cams[view], depth_line=depth_line) for view in ids}
    readings = {file.reading: (view, *file.depth_range) for view, file in reversed(files.items())}
    notes = [
        f"Depth lines read as '{text}': view {v}, for one, spans {near:g} to {far:g}."
        for text, (v, near, far) in readings.items()
    ]
    if incomplete := sorted((images.keys() | cams.keys() | pairs.keys()) - set(ids)):
        notes.append(f"Left out, for lack of an image or a cam file: views {', '.join(map(str, incomplete))}.")
    scale = camera_scale or _camera_scale(files[ids[0]].camera, images[ids[0]], truths.get(ids[0]))
    if scale != 1:
        notes.append(f"Cameras scaled by {scale:g} to fit the images.")
    photos = {
        view: Photo(
            images[view],
            file.camera if scale == 1 else resized_camera(file.camera, (1, 1), (scale, scale)),
            file.depth_range,
            tuple(source for source in pairs.get(view, ()) if source in files),
            truths.get(view),
        )
        for view, file in files.items()
    }
    return Scene(folder, photos, tuple(notes), check_cameras=camera_scale is None)


def _numbered(entries: dict[str, Path], names: tuple[str, ...], endings: Collection[str]) -> dict[int, Path]:
    """In the first of these subfolders that exists, the files named by a number and one of the endings."""
    found: dict[int, Path] = {}
    for name, path in sorted(by_lower_name(*[entries[name] for name in names if name in entries][:1]).items()):
        for number in (name.removesuffix(ending) for ending in endings if name.endswith(ending)):
            if number.isdecimal() and found.setdefault(int(number), path) != path:
                raise ValueError(f"{found[int(number)]} and {path} are both view {int(number)}; keep one.")
    return found


def _camera_scale(camera: Camera, image: Path, truth: Path | None) -> float:
    """That of cameras which were made for the size of the depth maps, and not for the images."""
    if truth is None:
        return 1.0
    size = read_image(image, upright=False).shape
    if (apparent := apparent_scale(camera, size)) == 1:
        return 1.0
    scale = size[1] / read_depth(truth)[0].shape[1]
    return scale if 0.8 < scale / apparent < 1.25 else 1.0

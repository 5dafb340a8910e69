"""Data sets of calibrated views: one scene, DTU (Jensen et al., CVPR 2014) and BlendedMVS (Yao et al., CVPR 2020)."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorr import io
from jaxcorr.data.samples import Listing, Sample, Split, Truth
from jaxcorr.io.files import by_lower_name, read_lines
from jaxcorr.io.images import read_grey_values
from jaxcorr.io.mvsnet import DTU_RANGE

Listed = tuple[Listing, tuple[str, ...]]
"""With notes for the user."""

DTU_TEST_SCANS = (1, 4, 9, 10, 11, 12, 13, 15, 23, 24, 29, 32, 33, 34, 48, 49, 62, 75, 77, 110, 114, 118)
_DTU_VALIDATION_SCANS = (3, 5, 17, 21, 28, 35, 37, 38, 40, 43, 56, 59, 66, 67, 82, 86, 106, 117)
_DTU_UNUSED_SCANS = (25, 26, 27, 54, 73, 78, 79, 80, 81)
_DTU_CAMERAS = ("Cameras", "Cameras_1")  # In the archives of MVSNet and of PatchmatchNet.
_MASKED = "Ground truth outside the searched range is masked."
_BLENDED_LISTS = {
    "training": ("training_list.txt", "BlendedMVS_training.txt", "BlendedMVG_training.txt"),
    "validation": ("validation_list.txt",),
}


def _whole_truth(file: Path, photo: io.Photo) -> Truth:
    return Truth(*io.read_depth(file))


def _searched_truth(file: Path, photo: io.Photo) -> Truth:
    """MVSNet's authors mask what lies outside the searched range, in training and in validation."""
    (depth, known), (near, far) = io.read_depth(file), photo.depth_range
    return Truth(depth, known & (depth >= near) & (depth <= far))


def _dtu_truth(file: Path, photo: io.Photo) -> Truth:
    """A map of `Depths_raw` is cut as the photos were: halved, and cropped at the centre. Its picture masks it."""
    depth, known = _searched_truth(file, photo)
    if file.parent.parent.name != "Depths_raw":
        return Truth(depth, known)
    picture = file.with_name(file.stem.replace("depth_map", "depth_visual") + ".png")
    shown, size = read_grey_values(picture) > 10, io.read_image(photo.image, upright=False).shape[:2]
    top, left = 2 * ((np.array(depth.shape) // 2 - size) // 2)
    if shown.shape != depth.shape or min(top, left) < 0:
        raise ValueError(
            f"{file} and {picture.name} need one size, at least twice the photo's {size[1]}x{size[0]}; they are "
            f"{depth.shape[1]}x{depth.shape[0]} and {shown.shape[1]}x{shown.shape[0]}."
        )
    window = np.s_[top : top + 2 * size[0] : 2, left : left + 2 * size[1] : 2]
    return Truth(depth[window], (known & shown)[window])


def _samples(
    scene: io.Scene,
    views: Iterable[int],
    sources: int,
    read: Callable[[Path, io.Photo], Truth],
    prefix: str = "",
    subsampled: bool = False,
) -> Listing:
    def sample(view: int, name: str) -> Sample | None:
        if (photo := scene.photo(view)).truth is None or not photo.sources:
            return None
        truth = functools.partial(read, photo.truth, photo)
        return Sample(name, lambda: (scene.views(view, sources),), truth, subsampled=subsampled)

    names = {view: prefix + scene.photo(view).image.stem for view in views}
    return {name: sample(view, name) for view, name in names.items()}


def _note(sources: int, others: Mapping[str, Any]) -> str:
    if others:
        raise ValueError(f"This data set has many scenes; leave out the options for one ({', '.join(others)}).")
    return f"Each view is matched with up to {sources} sources."


def _whole_views(folder: Path, photos: Mapping[int, io.Photo], pairs: Mapping[int, list[int]]) -> io.Scene:
    """A scene of these photos, each with those of its sources that are among them."""
    sources = {view: tuple(other for other in pairs.get(view, ()) if other in photos) for view in photos}
    return io.Scene(folder, {view: photo._replace(sources=sources[view]) for view, photo in photos.items()})


def list_scene(root: Path, split: Split, views: Collection[int] = (), sources: int = 4, **options: Any) -> Listed:
    """The views of one scene."""
    scene = io.read_scene(root, **{"max_size": None, **options})
    notes = (*scene.notes, _note(sources, {}))
    if views:
        notes += (f"Scoring {len(set(views))} of the scene's {len(scene)} views, as asked.",)
    return _samples(scene, views or scene.photos, sources, _whole_truth), notes


def _dtu_depths(root: Path, scan: int, views: Iterable[int]) -> tuple[dict[int, Path | None], list[int]]:
    """Each view's depth map, and the views whose map is in `Depths_raw`, with its mask."""
    raw, small = by_lower_name(root / f"Depths_raw/scan{scan}"), by_lower_name(root / f"Depths/scan{scan}_train")
    names = {view: f"depth_map_{view:04d}.pfm" for view in views}
    full = [view for view, name in names.items() if name in raw and f"depth_visual_{view:04d}.png" in raw]
    return {view: (raw if view in full else small).get(name) for view, name in names.items()}, full


def _dtu_note(full: int, maps: int) -> str:
    if full == maps:
        return "Ground truth is from Depths_raw, at the photos' size."
    return (
        f"Ground truth of {maps - full} of {maps} views is from Depths, which has only every 4th row and column; "
        "to train or score a network at full resolution, add Depths_raw with its depth_visual masks."
    )


def list_dtu(root: Path, split: Split, sources: int = 4, **others: Any) -> Listed:
    """MVSNet's training archive: all seven lightings for training, and the brightest for validation."""
    note, listing, full, maps = _note(sources, others), {}, 0, 0
    places = (path / name for path in (root, root / "dtu", root / "mvs_training/dtu") for name in _DTU_CAMERAS)
    cams = next((place for place in places if place.is_dir()), root / "Cameras")
    root = cams.parent
    folders = {
        int(found[1]): path
        for name, path in by_lower_name(root / "Rectified").items()
        if (found := re.fullmatch(r"scan(\d+)_train", name))
    }
    if not folders:
        return {}, ()
    pairs = io.read_pairs(cams / "pair.txt")
    # The cameras describe the small depth maps, and were made by dividing the photos' by 4.
    small = {view: io.read_cam(cams / f"train/{view:08d}_cam.txt").camera for view in pairs}
    cameras = {view: camera._replace(intrinsics=camera.intrinsics * [[4], [4], [1]]) for view, camera in small.items()}
    trained = folders.keys() - {*DTU_TEST_SCANS, *_DTU_VALIDATION_SCANS, *_DTU_UNUSED_SCANS}
    for scan in sorted(trained if split == "training" else folders.keys() & _DTU_VALIDATION_SCANS):
        images, (depths, raw) = by_lower_name(folders[scan]), _dtu_depths(root, scan, pairs)
        full, maps = full + len(raw), maps + sum(map(bool, depths.values()))
        for light in range(7) if split == "training" else (3,):
            stems = {view: f"rect_{view + 1:03d}_{light}_r5000" for view in pairs}
            photos = {
                view: io.Photo(image, cameras[view], DTU_RANGE, (), depths[view])
                for view, stem in stems.items()
                if (image := images.get(f"{stem}.png"))
            }
            scene = _whole_views(folders[scan], photos, pairs)
            listing |= {f"scan{scan}/{stem}": None for stem in stems.values()}
            listing |= _samples(scene, photos, sources, _dtu_truth, f"scan{scan}/", subsampled=True)
    return listing, (note, "Depth is searched from {:g} to {:g} mm.".format(*DTU_RANGE), _MASKED, _dtu_note(full, maps))


def list_blended(root: Path, split: Split, sources: int = 4, **others: Any) -> Listed:
    """The scenes that the split's list names. With no list for training, all but those for validation."""
    note, listing = _note(sources, others), {}
    root = root / "dataset_low_res" if (root / "dataset_low_res").is_dir() else root
    entries = by_lower_name(root)

    def listed(part: str) -> list[str] | None:
        files = (entries[name.lower()] for name in _BLENDED_LISTS[part] if name.lower() in entries)
        return next(map(read_lines, files), None)

    if (names := listed(split)) is None:
        present = {path.name for path in entries.values() if (path / "cams").is_dir()}
        names = sorted(present - set(listed("validation") or ())) if split == "training" else []
    for name in names:
        if (folder := entries.get(name.lower())) is None:
            listing[name] = None
            continue
        pairs, photos = io.read_pairs(folder / "cams/pair.txt"), {}
        images, depths, cams = (
            by_lower_name(folder / part) for part in ("blended_images", "rendered_depth_maps", "cams")
        )
        for view in pairs:
            image = images.get(f"{view:08d}.jpg") or images.get(f"{view:08d}_masked.jpg")
            if image and (cam := cams.get(f"{view:08d}_cam.txt")):
                with contextlib.suppress(
                    ValueError
                ):  # As in the authors' code, a view with no usable range is left out.
                    photos[view] = io.Photo(image, *io.read_cam(cam)[:2], (), depths.get(f"{view:08d}.pfm"))
        listing |= {f"{name}/{view:08d}": None for view in pairs.keys() - photos.keys()}
        listing |= _samples(_whole_views(folder, photos, pairs), photos, sources, _searched_truth, f"{name}/")
    return listing, (note, _MASKED)

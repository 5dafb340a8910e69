"""Data sets of calibrated views: one scene, DTU (Jensen et al., CVPR 2014) and BlendedMVS (Yao et al., CVPR 2020)."""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from jaxcorr import io
from jaxcorr.data.samples import Listing, Sample, Split, Truth
from jaxcorr.io.files import by_lower_name, read_lines

Listed = tuple[Listing, tuple[str, ...]]
"""With notes for the user."""

DTU_TEST_SCANS = (1, 4, 9, 10, 11, 12, 13, 15, 23, 24, 29, 32, 33, 34, 48, 49, 62, 75, 77, 110, 114, 118)
_DTU_VALIDATION_SCANS = (3, 5, 17, 21, 28, 35, 37, 38, 40, 43, 56, 59, 66, 67, 82, 86, 106, 117)
_DTU_UNUSED_SCANS = (25, 26, 27, 54, 73, 78, 79, 80, 81)
_DTU_RANGE = (425.0, 935.0)
_BLENDED_LISTS = {
    "training": ("training_list.txt", "BlendedMVS_training.txt", "BlendedMVG_training.txt"),
    "validation": ("validation_list.txt",),
}


def _samples(scene: io.Scene, views: Iterable[int], sources: int, prefix: str = "") -> Listing:
    def sample(view: int, name: str) -> Sample | None:
        if (truth := scene.photo(view).truth) is None or not scene.photo(view).sources:
            return None
        return Sample(name, lambda: (scene.views(view, sources),), lambda: Truth(*io.read_depth(truth)))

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
    return _samples(scene, views or scene.photos, sources), notes


def list_dtu(root: Path, split: Split, sources: int = 4, **others: Any) -> Listed:
    """MVSNet's training archive: all seven lightings for training, and the brightest for validation."""
    note, listing = _note(sources, others), {}
    root = next((path for path in (root, root / "dtu", root / "mvs_training/dtu") if (path / "Cameras").is_dir()), root)
    folders = {
        int(found[1]): path
        for name, path in by_lower_name(root / "Rectified").items()
        if (found := re.fullmatch(r"scan(\d+)_train", name))
    }
    if not folders:
        return {}, ()
    pairs = io.read_pairs(root / "Cameras/pair.txt")
    # The cameras describe the depth maps, and were made by dividing the photos' by 4.
    small = {view: io.read_cam(root / f"Cameras/train/{view:08d}_cam.txt").camera for view in pairs}
    cameras = {view: camera._replace(intrinsics=camera.intrinsics * [[4], [4], [1]]) for view, camera in small.items()}
    trained = folders.keys() - {*DTU_TEST_SCANS, *_DTU_VALIDATION_SCANS, *_DTU_UNUSED_SCANS}
    for scan in sorted(trained if split == "training" else folders.keys() & _DTU_VALIDATION_SCANS):
        images, depths = by_lower_name(folders[scan]), by_lower_name(root / "Depths" / folders[scan].name)
        for light in range(7) if split == "training" else (3,):
            stems = {view: f"rect_{view + 1:03d}_{light}_r5000" for view in pairs}
            photos = {
                view: io.Photo(image, cameras[view], _DTU_RANGE, (), depths.get(f"depth_map_{view:04d}.pfm"))
                for view, stem in stems.items()
                if (image := images.get(f"{stem}.png"))
            }
            listing |= {f"scan{scan}/{stem}": None for stem in stems.values()}
            listing |= _samples(_whole_views(folders[scan], photos, pairs), photos, sources, f"scan{scan}/")
    return listing, (note, "Depth is searched from {:g} to {:g} mm.".format(*_DTU_RANGE))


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
        listing |= _samples(_whole_views(folder, photos, pairs), photos, sources, f"{name}/")
    return listing, (note,)

"""Scenes of photos with a COLMAP model."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxcorr.geometry import Camera
from jaxcorr.io.colmap import find_model, read_model
from jaxcorr.io.files import list_files
from jaxcorr.io.images import IMAGE_SUFFIXES
from jaxcorr.io.probing import plan_by_matching
from jaxcorr.io.scenes import Photo, Scene, find_photos
from jaxcorr.io.sparse import NO_PLAN, plan_views


def find_colmap(folder: Path) -> list[Path] | None:
    """The files of the model at the root, in `sparse/`, or in the first numbered folder of that."""
    numbered = sorted(
        (path for path in folder.glob("sparse/*") if path.name.isdecimal()), key=lambda path: int(path.name)
    )
    return next(filter(None, map(find_model, (folder, folder / "sparse", *numbered))), None)


def read_colmap_scene(folder: Path, files: list[Path], photo_folder: Path | None = None) -> Scene:
    """A view's id is its place among the names of the registered photos."""
    model = read_model(files)
    if len(model.shots) < 2:
        raise ValueError(f"{files[1]} has {len(model.shots)} photos; depth needs 2.")
    home = photo_folder or folder
    above = folder.resolve().parents[:2] if find_model(folder) and not photo_folder else ()  # Beside `sparse`.
    places = [home / "images", home, *(parent / "images" for parent in above)]
    images = find_photos(
        places,
        [shot.name for shot in model.shots],
        files[1],
        "; if they lie elsewhere, give --photos (photos= in Python)",
    )
    try:
        pinholes = {number: model.lenses[number].pinhole() for number in {shot.lens for shot in model.shots}}
    except ValueError as error:
        raise ValueError(f"{files[0]}: {error}") from None

    observed = np.concatenate([shot.points for shot in model.shots])
    has_points = 2 * np.isin(observed, model.point_ids).sum() > len(observed)  # Of a cut-off file, too few are left.
    plans, photos = plan_views(model, pinholes) if has_points else [NO_PLAN] * len(images), {}
    for view, (shot, image, (sources, depth_range)) in enumerate(zip(model.shots, images, plans, strict=True)):
        fields: Any = pinholes[shot.lens], shot.rotation, shot.translation
        photos[view] = Photo(image, Camera(*fields), depth_range, sources, lens=model.lenses[shot.lens])
    if has_points and not any(photo.sources for photo in photos.values()):
        raise ValueError(f"{files[1]}: no two cameras see a point from different places, so there is no baseline.")
    notes = [f"COLMAP model in {files[0].parent}, with {len(photos)} photos and {len(model.points)} points."]
    if distorted := sum(model.lenses[shot.lens].distorts for shot in model.shots):
        notes.append(f"{distorted} photos are undistorted, and their depth maps are of those images.")
    beside = {path for place in {image.parent for image in images} for path in list_files(place, IMAGE_SUFFIXES)}
    if unused := sorted(beside - set(images)):
        notes.append(f"Left out, since the model does not have them: {len(unused)} photos, such as {unused[0].name}.")
    scene = Scene(folder, photos, tuple(notes))
    return scene if has_points else plan_by_matching(scene, files[1])

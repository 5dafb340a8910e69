"""Choosing each photo's source views and depth range where a scene has no sparse points, from a coarse match."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxcorr import geometry
from jaxcorr.geometry import Camera
from jaxcorr.io.depth_ranges import FoundRange
from jaxcorr.io.scenes import Scene, centre_of, seen_from
from jaxcorr.io.sparse import NO_PLAN, rank_sources

_SIZE = (160, 160)  # One for all photos, so that the match compiles once.
_PARTNERS = (0, 1, 3, 7, 15)  # By their rank in distance. In a video, the nearest frames show too little parallax.
_WIDEST_TURN = 0.5  # The cosine between two optical axes.
_TOLERANCE = 0.1
_LEAST_POINTS, _MOST_POINTS = 50, 400


def _matched_points(
    view: int, thumbnails: tuple[np.ndarray, ...], cameras: Camera, centres: Float[np.ndarray, "V 3"]
) -> Float[np.ndarray, "N 3"]:
    """In the scene's coordinates, the points of a view that two partners find; if those are too few, that one does."""
    distances, axes = np.linalg.norm(centres - centres[view], axis=1), np.asarray(cameras.rotation)[:, 2]
    fit = np.flatnonzero((distances > 1e-6 * distances.max()) & (axes @ axes[view] > _WIDEST_TURN))
    nearest = fit[np.argsort(distances[fit], kind="stable")]
    partners = [int(nearest[rank]) for rank in _PARTNERS if rank < len(nearest)]
    points, found = np.empty((len(partners), *_SIZE, 3)), np.empty((len(partners), *_SIZE), bool)
    for number, other in enumerate(partners):
        first, second = (seen_from(cameras.select(member), centres[view], distances[other]) for member in (view, other))
        images: Any = thumbnails[view], thumbnails[other]
        depth, found[number] = geometry.probe_depth(images[0], images[1], first, second)
        points[number] = distances[other] * np.asarray(geometry.depth_to_points(depth, first), float)
    inverse = 1 / np.where(found, points @ axes[view], np.nan)
    pixel = 1 / (np.asarray(cameras.intrinsics)[view, 0, 0] * distances[partners, None, None])  # Of parallax.
    confirmed = (np.abs(inverse - inverse[:, None]) < np.maximum(_TOLERANCE * inverse, pixel + pixel[:, None])).sum(
        axis=0
    ) > 1
    return centres[view] + points[confirmed if confirmed.sum() >= _LEAST_POINTS else found]


def plan_by_matching(scene: Scene, file: Path) -> Scene:
    """Fills in the sources and the ranges of a scene whose ids count from 0. `file` holds its cameras."""
    small = (scene.read(view, _SIZE) for view in scene.photos)
    thumbnails, singles = zip(*((image.mean(axis=2, keepdims=True), camera) for image, camera in small), strict=True)
    fields: list[Any] = [np.stack(field) for field in zip(*singles, strict=True)]
    (intrinsics, rotations, translations), cameras = fields, Camera(*fields)
    centres, photos = np.array([centre_of(camera) for camera in singles]), {}
    if np.ptp(centres, axis=0).max() <= 1e-9 * np.abs(centres).max():
        raise ValueError(f"{file}: all cameras are at the same place, so there is no baseline to find depth from.")
    for view, photo in scene.photos.items():
        points = _matched_points(view, thumbnails, cameras, centres)
        sources, depth_range = NO_PLAN
        if len(points) >= _LEAST_POINTS:
            few = points[:: -(-len(points) // _MOST_POINTS)]
            x, y, z = (intrinsics @ (rotations @ few.T + translations[..., None])).swapaxes(0, 1)
            others, seen = np.nonzero((x > 0) & (y > 0) & (x < _SIZE[1] * z) & (y < _SIZE[0] * z))
            depths = points @ rotations[view, 2] + translations[view, 2]
            sources, depth_range = rank_sources(centres, view, few[seen], others), FoundRange.around(depths, depths[:0])
        photos[view] = photo._replace(sources=sources, depth_range=depth_range)
    if not any(photo.sources for photo in photos.values()):
        raise ValueError(
            f"{file}: with these cameras, no two photos match. Check that they map world to camera, with x right, "
            "y down and z forward, and that the photos overlap."
        )
    note = "For lack of sparse points, the sources and the depth ranges come from a coarse match."
    return dataclasses.replace(scene, photos=photos, notes=(*scene.notes, note))

"""Fusing depth maps into a point cloud, with one view and one of its neighbours in memory at a time."""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from jaxcorr import geometry, ops
from jaxcorr.geometry import Camera
from jaxcorr.io.images import as_rgb
from jaxcorr.io.scenes import centre_of, seen_from
from jaxcorr.reconstruct.depth_maps import DepthMaps
from jaxcorr.registry.programs import make_room

_NEIGHBOURS = 8
_CANVAS_STEP = 64  # Maps are padded to a multiple of this, so that photos of nearly one size compile once.
_FLAT = 1 / 255  # A window that varies by less than this share of the brightest value holds only noise.
_CROWD = 0.65
_FULL_VOTE = 0.9  # The paper of the dynamic check asks for 1.8 in all.
_FILTERS = {
    "photometric": "the photos have no texture there, or the method did not trust its matches; check the cameras and "
    "the depth range",
    "geometric": "the depth maps do not agree; check the cameras, lower --agreeing, or leave out --dynamic",
    "visibility": "more views contradict the points than support them; check the cameras",
}


class Cloud(NamedTuple):
    """Points in the scene's coordinates, and the number of pixels that each filter `removed`."""

    points: Float[np.ndarray, "N 3"]
    colors: UInt8[np.ndarray, "N 3"]
    normals: Float[np.ndarray, "N 3"]
    removed: dict[str, int]


def _padded(array: np.ndarray, mode: Any = "constant") -> Any:
    height, width = array.shape[:2]
    return np.pad(array, [(0, -height % _CANVAS_STEP), (0, -width % _CANVAS_STEP), (0, 0)][: array.ndim], mode)


def _textured(image: Float[np.ndarray, "H W C"]) -> np.ndarray:
    """Pixels that lie in or beside no flat window. The one around each would leave a rim of backdrop on objects."""
    grey = ops.to_grey(_padded(image, "edge"))
    variance = ops.box_filter(grey**2, 7) - ops.box_filter(grey, 7) ** 2
    return np.asarray(ops.box_filter(variance <= (_FLAT * image.max()) ** 2, 11))[..., 0] == 0


class _Fusion:
    """Fuses one view after the other, and notes which pixels of the views to come are in the cloud already."""

    def __init__(self, maps: DepthMaps, views: Sequence[int], agreeing: int, dynamic: bool) -> None:
        self.maps, self.agreeing, self.dynamic = maps, agreeing, dynamic
        self.chosen, self.waiting = set(views), set(views)
        self.camera_of = functools.cache(lambda view: maps.scene.read(view)[1])  # Finding it decodes the photo.
        self.covered: dict[int, UInt8[np.ndarray, " N"]] = {}  # A bit for each pixel.

    def _cover(self, view: int, pixels: Float[np.ndarray, "N 2"], size: tuple[int, ...]) -> None:
        mask, (x, y) = np.zeros(size, bool), np.rint(pixels).astype(int).T
        mask[y.clip(0, size[0] - 1), x.clip(0, size[1] - 1)] = True
        self.covered[view] = self.covered.get(view, np.uint8(0)) | np.packbits(mask)

    def add(self, view: int) -> Cloud:
        """The view's new points."""
        self.waiting.discard(view)
        photo, image = self.maps.scene.photo(view), self.maps.scene.read(view)[0]
        others = [other for other in photo.sources if other in self.chosen and other != view][:_NEIGHBOURS]
        centre, unit = centre_of(photo.camera), photo.depth_range[0]

        def load(member: int) -> tuple[Any, Any, Camera]:
            depth, known = self.maps.read(member)
            return _padded(depth / np.float32(unit)), _padded(known), seen_from(self.camera_of(member), centre, unit)

        (depth, known, camera), backers = load(view), {}
        make_room()
        total, support, conflicts = depth.copy(), np.zeros(depth.shape, int), np.zeros(depth.shape, int)
        graded = np.zeros(depth.shape, np.float32)
        for other in others:
            votes = geometry.compare_depths(depth, known, camera, *(theirs := load(other)))
            backers[other] = np.asarray(votes.agrees), theirs[2], theirs[0].shape
            total, support = total + np.asarray(votes.depth), support + backers[other][0]
            conflicts += np.asarray(votes.sees_through | votes.occludes)
            if self.dynamic:
                graded += np.asarray(geometry.depth_consistency(depth, known, camera, *theirs)) / _FULL_VOTE

        keep, removed = _padded(np.ones(image.shape[:2], bool)), {}
        textured = known & _textured(image)
        confirmed = known & (support >= (needed := min(self.agreeing, len(others))))
        # Agreement by chance leaves specks, where a surface leaves a patch. Its rim shows the backdrop.
        crowded = np.asarray(ops.box_filter(confirmed[..., None].astype(np.float32), 15))[..., 0] > _CROWD
        confirmed = known & (graded >= needed) if self.dynamic else confirmed
        for name, passed in zip(_FILTERS, (textured, confirmed & crowded, conflicts <= support), strict=True):
            removed[name], keep = np.count_nonzero(keep & ~passed), keep & passed
        fused = (total / (1 + support)).astype(np.float32)
        points, estimated = geometry.depth_to_points(fused, camera), self.maps.read_normals(view)
        normals = geometry.surface_normals(fused, keep, camera) if estimated is None else _padded(estimated)

        for other in self.waiting.intersection(others):
            agrees, their_camera, size = backers[other]
            self._cover(other, np.asarray(geometry.project(their_camera, points)[0])[keep & agrees], size)
        covered = (
            np.unpackbits(self.covered.pop(view)).reshape(keep.shape) > 0 if view in self.covered else keep & False
        )
        removed["duplicate"], keep = np.count_nonzero(keep & covered), keep & ~covered
        colors = as_rgb(image)[keep[: image.shape[0], : image.shape[1]]]
        colors = np.rint(255 * colors.clip(0, 1)).astype(np.uint8)
        return Cloud(centre + unit * np.asarray(points)[keep].astype(float), colors, np.asarray(normals)[keep], removed)


def fuse(
    maps: DepthMaps,
    views: Sequence[int],
    *,
    agreeing: int = 2,
    dynamic: bool = False,
    progress: Callable[[Sequence[int]], Iterable[int]] = iter,
) -> Cloud:
    """The points of these views that pass three filters, each at the mean depth of the views that agree on it.

    The photometric filter wants texture, and the method's own trust. The geometric one wants `agreeing` neighbours to
    agree, or all if there are fewer, and the same of most of the pixels around. The one of visibility wants no
    more neighbours to contradict a point than to support it. A point that an earlier view has added is a duplicate.
    With `dynamic`, a neighbour agrees by degrees: see `geometry.depth_consistency`.

    A view's neighbours are its best sources among the `views`, all of which need their depth maps. Normals are the
    method's own if it has any, and otherwise those of the fused depth.
    """
    views = list(dict.fromkeys(views))
    parts, fusion, removed = [], _Fusion(maps, views, agreeing, dynamic), collections.Counter[str]()
    for view in progress(views):
        *fields, counts = fusion.add(view)
        parts.append(fields)
        removed.update(counts)
    cloud = Cloud(*(np.concatenate(field) for field in zip(*parts, strict=True)), removed=dict(removed))
    if not len(cloud.points):
        last = next(name for name in reversed(_FILTERS) if removed[name])
        cause = maps.range_fault(views) or _FILTERS[last]
        raise ValueError(f"No point is left: the {last} filter removed the last {removed[last]}, since {cause}.")
    return cloud

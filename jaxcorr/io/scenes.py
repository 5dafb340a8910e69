"""Scenes: folders of calibrated photos."""

import dataclasses
import errno
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Real

from jaxcorr import geometry
from jaxcorr.geometry import Camera, Views
from jaxcorr.io.files import by_lower_name
from jaxcorr.io.images import as_rgb, read_image, reduced_size
from jaxcorr.io.lenses import Lens


class Photo(NamedTuple):
    """One view of a scene.

    Attributes:
        image: The file.
        camera: For the pixels as stored, or with a `lens` that distorts, as undistorted.
        depth_range: The nearest and the farthest depth to search. If it was found and not stated, then
            `reconstruct.DepthMaps` widens it to what the images show.
        sources: The ids of the views to match it with, best first.
        truth: The file of its true depth, if there is one.
        lens: What it was taken with, where the scene tells more than the camera does.
    """

    image: Path
    camera: Camera
    depth_range: tuple[float, float]
    sources: tuple[int, ...]
    truth: Path | None = None
    lens: Lens | None = None


@dataclasses.dataclass(frozen=True)
class Scene:
    """Calibrated photos, whose pixels are read when they are needed.

    Attributes:
        folder: Where they are.
        photos: By id, in rising order.
        notes: For the user: how files that could mean several things were read, and what was left out.
        max_size: Photos are reduced until no side is longer.
        check_cameras: Refuse a photo with no `lens` if its principal point shows a camera for another size.
    """

    folder: Path
    photos: Mapping[int, Photo]
    notes: tuple[str, ...] = ()
    max_size: int | None = None
    check_cameras: bool = False

    def __len__(self) -> int:
        return len(self.photos)

    def photo(self, view: int) -> Photo:
        """The photo with this id."""
        if view not in self.photos:
            raise ValueError(
                f"{self.folder} has no view {view}; its ids lie in {min(self.photos)}..{max(self.photos)}."
            )
        return self.photos[view]

    def _group(self, view: int, sources: int) -> list[int]:
        reference = self.photo(view)
        if sources < 1:
            raise ValueError(f"Depth needs at least 1 source view, got sources={sources}.")
        if not reference.sources:
            raise ValueError(
                f"View {view} of {self.folder} has no source view, so {reference.image.name} can get no depth."
            )
        group = [view, *reference.sources[:sources]]
        centres = np.array([centre_of(self.photo(member).camera) for member in group])
        if np.abs(centres - centres[0]).max() < 1e-6 * reference.depth_range[0]:
            raise ValueError(
                f"{reference.image} has its camera at the same place as those of its sources, views "
                f"{', '.join(map(str, group[1:]))}, so there is no baseline to find depth from."
            )
        return group

    def check_views(self, views: Iterable[int], sources: int = 4) -> None:
        """Raises now what `views` would raise later for any of these, such as for a damaged image."""
        for member in sorted({member for view in views for member in self._group(view, sources)}):
            _read_stored(self.photos[member], self.check_cameras)

    def read(self, view: int, size: tuple[int, ...] | None = None) -> tuple[Float[np.ndarray, "H W C"], Camera]:
        """A photo as float32 in 0..1, undistorted, and reduced to `max_size` or resized to `size`; and its camera."""
        photo = self.photo(view)
        image = _unit_range(_read_stored(photo, self.check_cameras))
        image, old = photo.lens.undistort(image) if photo.lens else image, image.shape[:2]
        if (size := size or reduced_size(old, self.max_size)) == old:
            return image, photo.camera
        resized = cv2.resize(image, size[::-1], interpolation=_filter_for(image, size))
        return np.atleast_3d(resized), resized_camera(photo.camera, old, size)

    def views(self, view: int, sources: int = 4) -> Views:
        """A view with up to `sources` of its best source views, as `read` gives them, all in the first one's size."""
        _, *others = self._group(view, sources)
        size = (first := self.read(view))[0].shape[:2]
        images, cameras = zip(first, *(self.read(other, size) for other in others), strict=True)
        alike = len({image.shape[2] for image in images}) == 1
        fields: list[Any] = [np.stack(field) for field in zip(*cameras, strict=True)]
        stack: Any = np.stack([image if alike else as_rgb(image) for image in images])
        depth_range: Any = np.array(self.photos[view].depth_range)
        return Views(stack, Camera(*fields), depth_range)


def _read_stored(photo: Photo, check_camera: bool) -> Real[np.ndarray, "H W *C"]:
    image = read_image(photo.image, upright=False)
    if photo.lens and image.shape[:2] != photo.lens.size:
        (height, width), (made_height, made_width) = image.shape[:2], photo.lens.size
        raise ValueError(
            f"{photo.image} is {width}x{height}, but its camera was made for {made_width}x{made_height}; use the "
            "photos that the model was made from, neither resized nor turned."
        )
    if check_camera and not photo.lens and (scale := apparent_scale(photo.camera, image.shape)) != 1:
        height, width = image.shape[:2]
        raise ValueError(
            f"{photo.image} is {width}x{height}, but its camera seems made for about {width / scale:.0f}x"
            f"{height / scale:.0f}. Give the factor, such as --camera-scale {scale:.2g} (camera_scale= in Python), "
            "or 1 if the camera is right."
        )
    return image


def apparent_scale(camera: Camera, size: tuple[int, ...]) -> float:
    """How many times larger an image is than its camera says: 1, unless the principal point is far off in x and y."""
    x, y = (max(2 * float(camera.intrinsics[axis, 2]) + 1, 1) / side for axis, side in enumerate(size[1::-1]))
    return 1.0 if 0.7 < (x + y) / 2 < 1.4 or not 0.8 < x / y < 1.25 else 2 / (x + y)


def find_photos(places: Sequence[Path], names: Sequence[str], listing: Path, advice: str = "") -> list[Path]:
    """The photos that the file `listing` names, in the place that holds most of them. Letter case may differ."""
    by_case = functools.cache(by_lower_name)

    def find(path: Path) -> Path:
        return path if path.is_file() else by_case(path.parent).get(path.name.lower(), path)

    options = ([find(place / name) for name in names] for place in places)
    photos = max(options, key=lambda paths: sum(map(Path.is_file, paths)))
    if missing := [photo for photo in photos if not photo.is_file()]:
        cause = f"No such photo, but {listing.name} lists it; {len(missing)} of its {len(names)} are missing{advice}"
        raise FileNotFoundError(errno.ENOENT, cause, str(missing[0]))
    return photos


def _unit_range(image: Real[np.ndarray, "H W *C"]) -> Float[np.ndarray, "H W K"]:
    return np.atleast_3d(image).astype(np.float32) / (np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1)


def _filter_for(image: np.ndarray, size: tuple[int, ...]) -> int:
    return cv2.INTER_AREA if image.shape[0] > size[0] and image.shape[1] > size[1] else cv2.INTER_LINEAR


def resized_camera(camera: Camera, old: tuple[float, ...], new: tuple[float, ...]) -> Camera:
    """`resize_camera` that leaves the pose in float64."""
    return camera._replace(intrinsics=np.asarray(geometry.resize_camera(camera, old, new).intrinsics, float))


def centre_of(camera: Camera) -> Float[np.ndarray, "3"]:
    """`camera_centre` in float64."""
    return -np.asarray(camera.rotation, float).T @ np.asarray(camera.translation, float)


def seen_from(camera: Camera, origin: Float[np.ndarray, "3"], unit: float) -> Camera:
    """With the world's origin and unit changed, in float64. Then float32 is enough for any scene."""
    translation: Any = (np.asarray(camera.translation) + np.asarray(camera.rotation) @ origin) / unit
    return camera._replace(translation=translation)

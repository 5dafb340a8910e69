"""Calibrated photos with no truth, as the data of a run: opening scenes, cropping views, and watching progress."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray
from tqdm.auto import tqdm

from jaxcorr import geometry, io, losses, viz
from jaxcorr.geometry import Camera, Views
from jaxcorr.io.arrays import digest
from jaxcorr.io.files import PathLike
from jaxcorr.io.images import as_rgb
from jaxcorr.io.mvsnet import DepthLine
from jaxcorr.io.mvsnet_scenes import has_cams
from jaxcorr.io.scenes import centre_of, resized_camera, seen_from
from jaxcorr.ops.intensity import dark_gain
from jaxcorr.registry import Estimator
from jaxcorr.train import hosts
from jaxcorr.train.depth import Example
from jaxcorr.train.feed import Feed, check_crop
from jaxcorr.train.progress import tell
from jaxcorr.train.validation import side_by_side

SOURCES = 4
"""A view is matched with this many of its sources, the best, as it is by `jaxcorr mvs`."""

_KEPT = 24  # Decoded photos in memory.
_JITTER = 16  # In pixels.


@dataclasses.dataclass(frozen=True, eq=False)
class Shot:
    """A photo of a scene, at the size at which it is trained on.

    Attributes:
        scene: Which reads it.
        view: Its id there.
        size: `(height, width)`.
        camera: For that size.
        peak: Its highest value, by which an estimator would decide to brighten it.
        fingerprint: Of its pixels, its camera, its range and its sources.
        neighbours: The shots of its source views, best first.
    """

    scene: io.Scene = dataclasses.field(repr=False)
    view: int
    size: tuple[int, int]
    camera: Camera = dataclasses.field(repr=False)
    peak: float
    fingerprint: str
    neighbours: list["Shot"] = dataclasses.field(default_factory=list, repr=False)

    @property
    def depth_range(self) -> tuple[float, float]:
        """The nearest and the farthest depth to search."""
        return self.scene.photo(self.view).depth_range

    def cameras(self, shots: Sequence["Shot"]) -> Camera:
        """A stack of theirs, with the world's origin at this one's centre, so that float32 is enough."""
        moved = (seen_from(shot.camera, centre_of(self.camera), 1) for shot in shots)
        fields: Any = (np.stack(field).astype(np.float32) for field in zip(*moved, strict=True))
        return Camera(*fields)

    def views(self, finer: int = 1) -> Views:
        """With its best sources, all at `finer` times its size."""
        size, group = (finer * self.size[0], finer * self.size[1]), [self, *self.neighbours[:SOURCES]]
        images, cameras = zip(*(self.scene.read(shot.view, size) for shot in group), strict=True)
        intrinsics: Any = np.stack([camera.intrinsics for camera in cameras]).astype(np.float32)
        stack: Any = np.stack([as_rgb(image) for image in images])
        depth_range: Any = np.array(self.depth_range, np.float32)
        return Views(stack, self.cameras(group)._replace(intrinsics=intrinsics), depth_range)

    def image(self) -> Float[np.ndarray, "H W 3"]:
        """RGB in 0..1."""
        return as_rgb(self.scene.read(self.view, self.size)[0])


def _read_scene(folder: Path, camera_scale: float | None, **options: Any) -> io.Scene:
    if camera_scale is None and has_cams(folder):  # Left to itself, it would ask a depth file for the cameras' scale.
        return dataclasses.replace(io.read_scene(folder, camera_scale=1, **options), check_cameras=True)
    return io.read_scene(folder, camera_scale=camera_scale, **options)


def _shots(scene: io.Scene, multiple: int) -> list[Shot]:
    def shot(view: int) -> Shot:
        (image, camera), photo = scene.read(view), scene.photo(view)
        height, width = (multiple * max(round(side / multiple), 1) for side in image.shape[:2])
        camera = resized_camera(camera, image.shape[:2], (height, width))
        fingerprint = digest([image, *camera, (height, width), photo.depth_range, photo.sources])
        return Shot(scene, view, (height, width), camera, float(image.max()), fingerprint)

    views = tqdm(scene.photos, f"Reading {scene.folder.name}", unit="photo", leave=False, disable=not hosts.is_leader())
    shots = {view: shot(view) for view in views}
    for view, own in shots.items():
        others = [shots[other] for other in scene.photo(view).sources]
        baselines = [np.abs(centre_of(other.camera) - centre_of(own.camera)).max() for other in others]
        apart = [baseline > 1e-6 * own.depth_range[0] for baseline in baselines]
        own.neighbours.extend(other for other, useful in zip(others, apart, strict=True) if useful)
    return [own for own in shots.values() if own.neighbours]


def open_scenes(
    folder: PathLike,
    *,
    max_size: int | None = 800,
    multiple: int = 32,
    depth_line: DepthLine = "auto",
    camera_scale: float | None = None,
) -> list[Shot]:
    """The views of a scene, or of the scenes in a folder, that have a source at another place. No depth file is read.

    Every photo is read once, so that a damaged one stops a run before it starts.

    Args:
        folder: Anything that `io.read_scene` takes, or a folder of such.
        max_size: Photos are reduced until no side is longer.
        multiple: Then they are stretched to the nearest multiple of this. So a network can take them, and photos of
            nearly one size compile once.
        depth_line: As for `io.read_scene`.
        camera_scale: Likewise.
    """
    folder = Path(folder).expanduser()
    inner = [] if io.has_cameras(folder) else sorted(filter(io.has_cameras, filter(Path.is_dir, folder.iterdir())))
    scenes = [_read_scene(path, camera_scale, max_size=max_size, depth_line=depth_line) for path in inner or [folder]]
    if not (shots := [shot for scene in scenes for shot in _shots(scene, multiple)]):
        raise ValueError(f"No view of {folder} has a source view at another place, so there is nothing to learn from.")
    for note in dict.fromkeys(note for scene in scenes for note in scene.notes):
        tell(note)
    tell(f"Training on {len(shots)} of the {sum(map(len, scenes))} views of {folder}.")
    return shots


def _landing(cameras: Camera, pixel: np.ndarray, depth: float) -> Float[np.ndarray, "V 2"]:
    """Where each camera sees a point of the first. In NumPy, since the threads that read must not wait for a device."""
    intrinsics, rotation, translation = map(np.asarray, cameras)
    point = rotation[0].T @ (depth * np.linalg.solve(intrinsics[0], np.r_[pixel, 1]) - translation[0])
    seen = np.einsum("vij,vj->vi", intrinsics, rotation @ point + translation)
    return seen[:, :2] / np.maximum(seen[:, 2:], 1e-6 * depth)


def crops(
    shots: Sequence[Shot], crop: tuple[int, int], *, sources: int = 2, labels: Mapping[Shot, Path] | None = None
) -> Feed:
    """Random crops, as a `depth.Example`. Each source is cropped where it shows the reference's crop.

    Args:
        shots: From `open_scenes`.
        crop: `(height, width)`. It shrinks to fit the smallest photo.
        sources: How many an example has. They are drawn from the view's best four, and repeat if there are too few.
        labels: A depth file for each shot, such as from `depth_labels.label_scenes`. Without, no depth is valid.
    """
    check_crop(crop)
    if sources < 1:
        raise ValueError(f"Depth needs at least 1 source view, got {sources}.")
    sides = np.min([crop, *(member.size for shot in shots for member in (shot, *shot.neighbours))], axis=0)[::-1]
    image_of = functools.lru_cache(_KEPT)(Shot.image)

    def cut(array: np.ndarray, corner: np.ndarray) -> np.ndarray:
        return array[corner[1] : corner[1] + sides[1], corner[0] : corner[0] + sides[0]]

    def read(shot: Shot, rng: np.random.Generator) -> tuple[Any, ...]:
        pool = shot.neighbours[: max(SOURCES, sources)]
        group = [shot, *(pool[index] for index in np.resize(rng.permutation(len(pool)), sources))]
        cameras, room = shot.cameras(group), np.array([member.size[::-1] for member in group]) - sides
        # Some crops are pushed against the frame, or the pixels there would hardly ever be learnt.
        corner = rng.integers(-sides // 4, room[0] + sides // 4 + 1).clip(0, room[0])
        depth = cut(io.read_depth(labels[shot])[0] if labels else np.zeros(shot.size, np.float32), corner)
        typical = np.median(depth[depth > 0]) if depth.any() else 2 / np.sum(np.reciprocal(shot.depth_range))
        corners = _landing(cameras, corner + sides / 2, float(typical)) - sides / 2
        corners = (corners + rng.uniform(-_JITTER, _JITTER, corners.shape)).clip(0, room).round().astype(int)
        corners[0] = corner
        images = np.stack([cut(image_of(member), own) for member, own in zip(group, corners, strict=True)])
        peak = np.float32(max(member.peak for member in group))
        return images, cameras, np.array(shot.depth_range, np.float32), depth, corners.astype(np.float32), peak

    def prepare(key: PRNGKeyArray, example: tuple[Any, ...]) -> Example:
        images, cameras, depth_range, depth, corners, peak = example
        views = Views(images * dark_gain(peak), geometry.crop_camera(cameras, corners), depth_range)
        return Example(views, depth, depth > 0)

    return Feed(shots, read, prepare)


@jax.jit
def _mismatch(views: Views, depth: Any) -> Any:
    return losses.synthesis_loss(views.images, views.cameras, depth)


def validation(shots: Sequence[Shot], start: Estimator, count: int = 2) -> Callable[[Estimator], dict[str, Any]]:
    """Logs `losses.synthesis_loss` of `count` whole views as `photos/census`, and a picture of the depth.

    `photos/census_at_start` is the same for `start`, the weights before training. It is a sign of progress, not an
    error of depth.
    """
    chosen = [shots[index] for index in np.unique(((np.arange(count) + 0.5) * len(shots) / count).astype(int))]

    def score(estimator: Estimator) -> tuple[float, np.ndarray]:
        mismatches, pictures = [], []
        for views in map(Shot.views, chosen):
            mismatches.append(float(_mismatch(views, depth := estimator(views).depth)))
            pictures = pictures or [side_by_side(views.images[0], [viz.depth_picture(np.asarray(depth))])]
        return float(np.mean(mismatches)), pictures[0]

    at_start = functools.cache(lambda: score(start)[0])

    def validate(estimator: Estimator) -> dict[str, Any]:
        mismatch, picture = score(estimator)
        return {"photos/census": mismatch, "photos/census_at_start": at_start(), "photos/picture": picture}

    return validate

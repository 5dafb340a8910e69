"""A scene's depth maps in a folder. Each has a record of what made it, so that an interrupted run can go on."""

import collections
import functools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxcorr import io, viz
from jaxcorr.io.arrays import digest
from jaxcorr.io.depth_ranges import FoundRange
from jaxcorr.io.files import PathLike, atomic_write
from jaxcorr.reconstruct.programs import ProgramLimit
from jaxcorr.reconstruct.ranges import describe_missed, estimate_whole_scene
from jaxcorr.registry import Estimator
from jaxcorr.registry.devices import spread

FORMAT_VERSION = 1

_REVISION = 2  # Of what our own code makes of the same inputs. Records without one have end planes that are valid.
_SUSPECTS = 3


class Files(NamedTuple):
    """Those of one view. The last two are hidden."""

    depth: Path
    confidence: Path
    preview: Path
    valid: Path
    record: Path


class DepthMaps:
    """The depth maps of a scene's views, named as their photos are."""

    def __init__(self, scene: io.Scene, folder: PathLike) -> None:
        self.scene, self.folder = scene, Path(folder)
        self._programs = ProgramLimit()
        self._stems = collections.Counter(photo.image.stem.casefold() for photo in scene.photos.values())

    def files(self, view: int) -> Files:
        """Photos of one name, as in the folders of a rig's cameras, get their view's id added."""
        stem = self.scene.photo(view).image.stem
        stem = stem if self._stems[stem.casefold()] == 1 else f"{stem}.view{view}"
        names = ("depths/{}.pfm", "confidence/{}.pfm", "previews/{}.png", ".jaxcorr/{}.png", ".jaxcorr/{}.json")
        return Files(*(self.folder / name.format(stem) for name in names))

    def _normals_file(self, view: int) -> Path:
        """Hidden, and only there if the method has normals."""
        return self.files(view).record.with_suffix(".pfm")

    def _fingerprint(self, view: int) -> str:
        """Of the results, which a later run with other settings may have replaced in part."""
        normals = filter(Path.is_file, [self._normals_file(view)])
        return digest(np.fromfile(file, np.uint8) for file in (*self.files(view)[:-1], *normals))

    def check_own(self, view: int) -> None:
        """Raises if a file from elsewhere, such as a true depth, lies where one of the view's would go."""
        files = self.files(view)
        if not files.record.is_file() and (other := next(filter(Path.exists, files), None)):
            raise ValueError(f"{other} is not from an earlier run, and would be replaced; choose another folder.")

    def compute(self, estimator: Estimator, view: int, *, sources: int = 4, sparse: bool = False) -> bool:
        """Writes a view's files, and returns True; unless these very inputs and settings have already made them.

        A depth range that the scene states is kept to. One that was found is widened to what the images show.
        """
        self.check_own(view)
        views, files = self.scene.views(view, sources), self.files(view)
        origin = {
            "format": FORMAT_VERSION,
            "method": estimator.method.name,
            "options": estimator.options | {"sparse": sparse},
            "inputs": digest(jax.tree.leaves((views, estimator.variables))),
        }
        found = given if isinstance(given := self.scene.photo(view).depth_range, FoundRange) else None
        if estimator.method.is_builtin or estimator.method.is_network:
            origin["revision"] = _REVISION
        if found:
            origin["bulk"] = digest([np.array(found.bulk)])

        def record() -> bytes:
            return json.dumps(origin | {"results": self._fingerprint(view)}, default=repr, sort_keys=True).encode()

        if all(file.is_file() for file in files) and files.record.read_bytes() == record():
            return False
        self._programs.make_room(views.images.shape)
        result = estimate_whole_scene(estimator, views, found) if found else estimator(views)
        with atomic_write(files.record) as file:  # It marks the files as ours, even if the run ends among them.
            file.write(b"{}")
        valid = result.valid if sparse else None
        io.write_depth(files.depth, result.depth, valid)
        io.write_pfm(files.confidence, result.confidence)
        io.write_image(files.preview, viz.depth_picture(result.depth, valid))
        io.write_image(files.valid, result.valid)
        if result.normals is None:
            self._normals_file(view).unlink(missing_ok=True)
        else:
            io.write_pfm(self._normals_file(view), result.normals)
        with atomic_write(files.record) as file:
            file.write(record())
        return True

    def compute_all(self, estimator: Estimator, views: Iterable[int], **options: Any) -> int:
        """`compute` for each view, spread over all local devices. Returns how many were not there yet."""
        return sum(spread(functools.partial(self.compute, estimator, **options), views))

    def read(self, view: int) -> tuple[Float[np.ndarray, "H W"], Bool[np.ndarray, "H W"]]:
        """A view's depth, and where the method trusted it."""
        depth, known = io.read_depth(self.files(view).depth)
        return depth, known & (io.read_image(self.files(view).valid) > 0)

    def range_fault(self, views: Sequence[int], sources: int = 4) -> str | None:
        """In words, how a stated depth range misses the scene, if it does in one of the least valid of these maps."""
        stated = [view for view in views if not isinstance(self.scene.photo(view).depth_range, FoundRange)]
        suspects = sorted(stated, key=lambda view: np.mean(io.read_image(self.files(view).valid) > 0))[:_SUSPECTS]
        faults = ((view, describe_missed(self.scene.views(view, sources))) for view in suspects)
        return next((f"view {view}'s {fault}" for view, fault in faults if fault), None)

    def read_normals(self, view: int) -> Float[np.ndarray, "H W 3"] | None:
        """A view's normals in the world's axes; None unless they were written together with the depth that is there."""
        if not all(file.is_file() for file in (*self.files(view), self._normals_file(view))):
            return None
        belongs = self._fingerprint(view).encode() in self.files(view).record.read_bytes()
        return io.read_pfm(self._normals_file(view)) if belongs else None

"""A scene's depth maps in an output folder."""

import collections
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxcorr import io, viz
from jaxcorr.io.arrays import digest
from jaxcorr.io.depth_ranges import FoundRange
from jaxcorr.io.files import PathLike
from jaxcorr.reconstruct.ranges import describe_missed, estimate_whole_scene
from jaxcorr.registry import Estimator
from jaxcorr.registry.devices import spread
from jaxcorr.resumable import OutputFolder, Result, estimator_origin

_SUSPECTS = 3


class Files(NamedTuple):
    """Those of one view. The last two are hidden, and only a method that has normals writes the last."""

    depth: Path
    confidence: Path
    preview: Path
    valid: Path
    normals: Path


class DepthMaps:
    """The depth maps of a scene's views, named as their photos are.

    Args:
        scene: From `io.read_scene`.
        folder: For the files, or the `OutputFolder` of a larger job. Our maps of other settings are replaced.
        overwrite: Compute every map again, and also replace files that are from elsewhere or have been edited.
    """

    def __init__(self, scene: io.Scene, folder: PathLike | OutputFolder, *, overwrite: bool = False) -> None:
        self.output = (
            folder if isinstance(folder, OutputFolder) else OutputFolder(folder, overwrite=overwrite, renew=True)
        )
        self.scene, self.folder = scene, self.output.path
        self._stems = collections.Counter(photo.image.stem.casefold() for photo in scene.photos.values())

    def files(self, view: int) -> Files:
        """Photos of one name, as in the folders of a rig's cameras, get their view's id added."""
        stem = self.scene.photo(view).image.stem
        stem = stem if self._stems[stem.casefold()] == 1 else f"{stem}.view{view}"
        names = ("depths/{}.pfm", "confidence/{}.pfm", "previews/{}.png", ".jaxcorr/{}.png", ".jaxcorr/{}.pfm")
        return Files(*(self.folder / name.format(stem) for name in names))

    def check_own(self, view: int) -> None:
        """Raises if a file from elsewhere, such as a true depth, or an edited one lies where the view's would go."""
        self.output.check(Result("depth", self.files(view), {}))

    def compute(self, estimator: Estimator, view: int, *, sources: int = 4, sparse: bool = False) -> bool:
        """Writes a view's files, and returns True; unless these very inputs, settings and code have made them.

        A depth range that the scene states is kept to. One that was found is widened to what the images show.
        """
        views = self.scene.views(view, sources)
        found = given if isinstance(given := self.scene.photo(view).depth_range, FoundRange) else None
        inputs = digest(jax.tree.leaves((views, found and found.bulk)))
        result = Result("depth", self.files(view), estimator_origin(estimator, sparse=sparse) | {"views": inputs})
        with self.output:
            if self.output.is_current(result):
                return False
            estimate = estimate_whole_scene(estimator, views, found) if found else estimator(views)
            with self.output.write(result) as paths:
                drafts, valid = Files(*paths), estimate.valid if sparse else None
                io.write_depth(drafts.depth, estimate.depth, valid)
                io.write_pfm(drafts.confidence, estimate.confidence)
                io.write_image(drafts.preview, viz.depth_picture(estimate.depth, valid))
                io.write_image(drafts.valid, estimate.valid)
                if estimate.normals is not None:
                    io.write_pfm(drafts.normals, estimate.normals)
        return True

    def compute_all(self, estimator: Estimator, views: Iterable[int], **options: Any) -> int:
        """`compute` for each view, spread over all local devices. Returns how many were not there yet."""
        with self.output:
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
        files = self.files(view)
        belongs = files.normals.is_file() and self.output.is_intact(Result("depth", files, {}))
        return io.read_pfm(files.normals) if belongs else None

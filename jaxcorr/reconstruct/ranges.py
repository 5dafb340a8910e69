"""Testing a view's depth range against its images, and searching what it misses."""

from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcorr import geometry
from jaxcorr.geometry import Views
from jaxcorr.geometry.probing import probe_range
from jaxcorr.geometry.sweep import PEAK_WIDTH
from jaxcorr.io.depth_ranges import DepthRange, FoundRange, range_around, widened
from jaxcorr.io.scenes import centre_of, resized_camera, seen_from
from jaxcorr.registry import Estimator
from jaxcorr.results import DepthResult

_SIZE, _SOURCES = 160, 4
_STRAYS = 0.002  # The share of the pixels that may match by chance beyond each end.
_ONE_SEARCH = 1.5  # Planes that are spread up to so many times wider lose next to no accuracy.
_LEAST_REACH = 2.0  # In pixels of the small copies, which cannot tell a surface that close from the range's middle.
_LEAST_PARALLAX = 1.5  # Likewise. With less, a surface is as far as the sky.
_FAR_SHARE, _FAR_PARALLAX = (
    1 / 8,
    0.25,
)  # The far search takes this share, if the end has so much parallax.
_NOTABLE = 0.05


class _Matches(NamedTuple):
    """The depths of all pixels that match, of those that the range misses, and of a point with a pixel of parallax."""

    depths: Float[np.ndarray, " N"]
    missed: Float[np.ndarray, " K"]
    horizon: float

    def bounds(self, depths: Float[np.ndarray, " M"], pixels: float = 0.5) -> Float[np.ndarray, " 2*M"]:
        """The depths with so much more and less parallax; by default, the error of a match."""
        inverse, error = 1 / depths, pixels / self.horizon
        return 1 / np.concatenate([inverse + error, np.maximum(inverse - error, inverse / 2)])


def _match_small_copies(views: Views) -> _Matches:
    old, (near, far) = views.images.shape[1:3], map(float, views.depth_range)
    size = min(old[0], _SIZE), min(old[1], _SIZE)  # One for all large photos, so that it compiles once.
    images = np.asarray(views.images[: 1 + _SOURCES])
    small = np.stack([np.atleast_3d(cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)) for image in images])
    cameras = resized_camera(views.cameras.select(slice(len(images))), old, size)
    cameras = seen_from(cameras, centre_of(cameras.select(0)), near)
    fields: Any = small.mean(axis=-1, keepdims=True), cameras, np.array([1, far / near])
    depth, matched, missed = map(np.asarray, probe_range(Views(*fields)))

    depth, strays = near * depth.astype(float), round(_STRAYS * depth.size)
    outside, middle = np.sort(depth[missed]), 2 / (1 / near + 1 / far)
    outside = np.concatenate([outside[outside < middle][strays:], outside[outside >= middle][::-1][strays:]])
    baseline = near * np.linalg.norm(cameras.translation, axis=-1).max()
    return _Matches(depth[matched], outside, float(cameras.intrinsics[0, 0, 0] * baseline))


def estimate_whole_scene(estimator: Estimator, views: Views, found: FoundRange) -> DepthResult:
    """The depth in a range that is widened to all that the images show.

    A wide range spreads the planes, so then the bulk of the scene gets a search of its own. So does the far end of a
    scene that is so deep that its farthest points lie on the end planes.
    """

    def search(depth_range: Any) -> DepthResult:
        return estimator(views._replace(depth_range=np.array(depth_range)))

    def span(depth_range: DepthRange) -> float:
        return 1 / depth_range[0] - 1 / depth_range[1]

    matches = _match_small_copies(views)
    middle = np.array([2 / (1 / found[0] + 1 / found[1])])
    whole = widened(found, np.concatenate([matches.bounds(matches.missed), matches.bounds(middle, _LEAST_REACH)]))
    finer = [found.bulk] if span(whole) > _ONE_SEARCH * span(found.bulk) else []
    end = PEAK_WIDTH * span(whole)  # A range reaches at most twice as far as its points.
    if 2 / found[1] - 1 / whole[1] < end and end * matches.horizon > _FAR_PARALLAX:
        finer.append((1 / (1 / whole[1] + _FAR_SHARE * span(whole)), whole[1]))
    result = search(whole)
    for depth_range in finer:
        result = _merge(search(depth_range), result, jnp.array(depth_range))
    return result


@jax.jit
def _merge(fine: DepthResult, wide: DepthResult, fine_range: Float[jax.Array, "2"]) -> DepthResult:
    """Each search has the say in its own depths, unless the other has a valid and better match."""
    take = jnp.where(
        geometry.inside_range(wide.depth, fine_range),
        wide.valid & ~fine.valid,
        ~fine.valid | (wide.confidence >= fine.confidence),
    )
    return jax.tree.map(lambda new, old: jnp.where(jnp.expand_dims(take, range(2, new.ndim)), new, old), wide, fine)


def describe_missed(views: Views) -> str | None:
    """How the range fails to hold what the images show, if it does, as a clause. The sky does not count."""
    matches = _match_small_copies(views)
    depths, missed = (each[each < matches.horizon / _LEAST_PARALLAX] for each in (matches.depths, matches.missed))
    if len(missed) <= _NOTABLE * len(depths):
        return None
    (near, far), better = views.depth_range, range_around(matches.bounds(depths))
    return (
        f"depth range, {near:g} to {far:g}, misses {len(missed) / len(depths):.0%} of what the photos show, or has "
        f"it on an end plane; try --depth-range {better[0]:.3g} {better[1]:.3g} (depth_range= in Python)"
    )
